"""The phases that follow the build, and their steps."""

import importlib.util
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

from gpu_check.cases import distinct_ops
from gpu_check.programs import BIN, BUILD, PROGRAMS, STAGE, build_step
from gpu_check.steps import Outcome, Step, run_step, run_together

BUNDLE = STAGE / "bundle"
PYTHON_TESTS = [
    f"tests/python/test_{name}.py"
    for name in (
        "gpu",
        "kernel",
        "ops",
        "torch",
        "torch_kernel",
        "torch_modules",
        "compat_vllm",
        "compat_flashinfer",
    )
]
PYTHON_SELECTION = "test_gpu or cuda"
# compute-sanitizer has ports for ten processes, unless it is told otherwise.
MAX_SANITIZERS = 8
# These need gigabytes or very many blocks, and have nothing more to show a sanitizer.
TOO_LARGE_TO_SANITIZE = "*2^32*,*65?535*,*very many*,*thousands*,*half a million*"
LISTING_SECONDS = 30
LIBRARIES = ("flashinfer", "quack")


@dataclass(frozen=True)
class Run:
    rehearse: bool
    timings: Path  # The file that gpu_check.timing appends to.

    @property
    def torch_environment(self) -> dict[str, str]:
        """PyTorch cannot run on the double, so it gets the CPU, with the bundle's kernels."""
        return {"LD_LIBRARY_PATH": "", "NORMJIT_BUNDLE_PATH": str(BUNDLE)} if self.rehearse else {}


def shared_environment(rehearse: bool) -> dict[str, str]:
    variables = {"NORMJIT_CACHE_DIR": str(BUILD / "cache"), "NORMJIT_TEST_TARGET": "cuda"}
    # PyTorch's NVRTC suits this driver, and lies where only Python programs would find it.
    wheels = [Path(folder, "nvidia") for folder in sys.path]
    libraries = [path for wheel in wheels for path in wheel.glob("*/lib/libnvrtc.so.1[23]")]
    if libraries and not os.environ.get("NORMJIT_NVRTC"):
        variables["NORMJIT_NVRTC"] = str(libraries[0])
    if rehearse:
        variables["LD_LIBRARY_PATH"] = str(PROGRAMS / "doubles/cuda")
        variables["CUDA_DOUBLE_DEVICES"] = "90,90,86,120"
        variables["CUDA_DOUBLE_DRIVER"] = "13090"
    return variables


def timing_step(run: Run, name: str, *rivals: str) -> Step:
    command = [sys.executable, "-m", "gpu_check.timing", str(PROGRAMS / "lib/libnormjit.so")]
    command += [str(run.timings), *rivals, f"--bundle={BUNDLE}"]
    command += [f"--device={'cpu' if run.rehearse else 'cuda'}"]
    return Step(name, [command], run.torch_environment)


def run_timings(run: Run, deadline: float) -> list[Outcome]:
    """One step at a time, each in its own process: a fault on the GPU ends only that one."""
    steps = [
        timing_step(run, "timings of normjit and the copy"),
        Step("host time of a launch", [[BIN / "bench_cuda_launch"]]),
        timing_step(run, "timings of variants and eager PyTorch", "dependent", "mlir", "eager"),
    ]
    return [run_step(step, deadline) for step in steps]


def run_compile(run: Run, deadline: float) -> list[Outcome]:
    return [run_step(timing_step(run, "timings of torch.compile", "compile"), deadline)]


def run_libraries(run: Run, deadline: float) -> list[Outcome]:
    """Both compile their kernels on first use, so each gets a process and a share of the time."""
    installed = [name for name in LIBRARIES if importlib.util.find_spec(name) and not run.rehearse]
    outcomes = [
        Outcome(f"timings of {name}", "skipped: it is not installed, or there is no GPU")
        for name in LIBRARIES
        if name not in installed
    ]
    for number, name in enumerate(installed):
        now = time.monotonic()
        own_deadline = now + (deadline - now) / (len(installed) - number)
        outcomes.append(run_step(timing_step(run, f"timings of {name}", name), own_deadline))
    return outcomes


def suite_commands() -> dict[str, list[str]]:
    """The CUDA target's tests, and each file of the conformance suite."""
    # The suite that is left out launches nothing.
    commands = {"CUDA tests": [str(BIN / "normjit_cuda_tests"), "--test-suite-exclude=resources"]}
    for source in sorted(Path("tests/conformance").glob("*_test.cpp")):
        only_source = f"--source-file=*/{source.name}"
        commands[f"conformance {source.stem}"] = [str(BIN / "normjit_conformance"), only_source]
    return commands


def steps_by_case(command: list[str]) -> list[Step]:
    """A step for each case of a doctest program, since a process compiles one kernel at a time."""
    query = [*command, "--list-test-cases", "--reporters=xml"]
    listing = ElementTree.fromstring(subprocess.check_output(query, timeout=LISTING_SECONDS))
    names = [case.attrib["name"] for case in listing.iter("TestCase")]
    # In a filter, a comma would start another pattern.
    return [Step(name, [[*command, f"--test-case={name.replace(',', '?')}"]]) for name in names]


def run_tests(_run: Run, deadline: float) -> list[Outcome]:
    check = [str(BIN / "normjit"), "run", "--target=cuda", "--toolchain=mlir", "--rows=33"]
    only_bundle = {"NORMJIT_BUNDLE_PATH": str(BUNDLE), "NORMJIT_NO_COMPILE": "1"}
    steps = [
        Step("doctor", [[BIN / "normjit", "doctor", "--target=cuda"]]),
        Step("graph capture", [[BIN / "example_cuda_decode"]]),
        Step("MLIR bundle", [[*check, op] for op in distinct_ops()], only_bundle),
    ]
    for command in suite_commands().values():
        steps += steps_by_case(command)
    return run_together(steps, deadline)


def run_python(run: Run, deadline: float) -> list[Outcome]:
    """It builds the package here, for this machine's interpreter."""
    name = "Python package"
    if importlib.util.find_spec("pytest") is None:
        return [Outcome(name, "skipped: there is no pytest")]
    options = ["-DNORMJIT_PYTHON=ON", f"-DPython_EXECUTABLE={sys.executable}"]
    build = build_step(name, ["normjit_python"], *options)
    pytest = [sys.executable, "-m", "pytest", "-q", "-rfEs", "-k", PYTHON_SELECTION, *PYTHON_TESTS]
    # The CPU target is not built, so a rehearsal only collects the tests.
    pytest += ["--collect-only"] if run.rehearse else []
    environment = {**build.environment, **run.torch_environment}
    environment["PYTHONPATH"] = str(BUILD / "python")
    step = replace(build, commands=[*build.commands, pytest], environment=environment)
    return [run_step(step, deadline)]


def run_sanitizer(run: Run, deadline: float) -> list[Outcome]:
    if run.rehearse:
        return [Outcome("compute-sanitizer", "skipped: it needs a GPU")]
    program = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
    steps = []
    for tool in ("memcheck", "racecheck", "synccheck"):
        sanitize = [program, "--tool", tool, "--error-exitcode", "1", "--print-limit", "10"]
        # Some tests provoke a driver error on purpose, and normjit checks every call itself.
        sanitize += ["--report-api-errors", "no"]
        for name, command in suite_commands().items():
            smaller = f"--test-case-exclude={TOO_LARGE_TO_SANITIZE}"
            steps.append(Step(f"{tool}, {name}", [[*sanitize, *command, smaller]]))
    return run_together(steps, deadline, MAX_SANITIZERS)


@dataclass(frozen=True)
class Phase:
    name: str
    share: int  # Of the time that is left when it starts, against the shares of the later phases.
    run_steps: Callable[[Run, float], list[Outcome]]

    def run(self, run: Run, seconds: float) -> list[Outcome]:
        try:
            return self.run_steps(run, time.monotonic() + seconds)
        except (OSError, subprocess.SubprocessError, ElementTree.ParseError) as error:
            return [Outcome(self.name, "failed", log=f"{error}\n")]


PHASES = [
    Phase("timings", 5, run_timings),
    Phase("tests", 4, run_tests),
    Phase("compile", 5, run_compile),
    Phase("libraries", 3, run_libraries),
    Phase("python", 4, run_python),
    Phase("sanitizer", 3, run_sanitizer),
]
