import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from c_api import Kernel, open_library
from gpu_check import __main__ as command
from gpu_check import phases, programs, report, steps, timing
from gpu_check.cases import OPTIONS, Case
from gpu_check.peers import PEERS
from gpu_check.steps import Outcome, Step, run_together

LIBRARY = Path(os.environ["NORMJIT_TEST_LIBRARY"])
ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("kind", [*OPTIONS, "attention"])
def test_each_peer_computes_what_its_kernel_does(kind):
    case = Case(kind, 7, 128 if kind == "attention" else 768)
    kernel = Kernel(open_library(LIBRARY), case.op, "cpu", {})
    inputs = timing.case_inputs(case, kernel, "cpu")
    outputs, expected = kernel(inputs), PEERS[kind](inputs)
    assert outputs.keys() == expected.keys()
    timing.check_agreement(outputs, expected)

    for tensor in outputs.values():
        tensor.fill_(float("nan") if tensor.is_floating_point() else 0)
    with pytest.raises(RuntimeError, match="differs"):
        timing.check_agreement(outputs, expected)


@pytest.mark.parametrize(
    ("seconds", "missed"),
    [
        ({}, []),
        ({"copy": 0.96}, ["c: 96.0% of the copy's bandwidth"]),
        ({"compile": 0.5}, ["c: 2.000 times torch.compile's time"]),
        ({"mlir": 1.06}, ["c: MLIR's kernel takes 1.060 times NVRTC's"]),
    ],
)
def test_goals(seconds, missed):
    met = {"normjit": 1.0, "copy": 0.98, "compile": 1.0, "mlir": 1.04}
    timings = [{"case": "c", "least_share_of_copy": 0.97, "seconds": met | seconds}]
    assert report.missed_goals(timings) == missed


@pytest.mark.parametrize(
    ("commands", "status"),
    [
        ([["true"], ["true"]], "passed"),
        ([["false"], ["true"]], "failed"),
        ([["/no/such/program"]], "failed"),
        ([["echo", "[doctest] test cases:  0 |  0 passed"]], "failed"),
    ],
)
def test_a_step_passes_only_if_all_its_commands_did_their_work(commands, status):
    assert run_together([Step("step", commands)], time.monotonic() + 60)[0].status == status


def test_a_step_is_stopped_at_the_deadline():
    assert run_together([Step("step", [["sleep", "600"]])], 0)[0].status == "out of time"


@pytest.fixture
def measure(monkeypatch):
    """Times a case on the CPU, with kernels that it compiles there."""
    monkeypatch.setattr(timing, "Kernel", lambda *arguments: Kernel(*arguments[:-1], {}))

    def run(case, rivals):
        bench = timing.Bench(open_library(LIBRARY), case, "cpu", Path("unused"))
        assert bench.inputs()["x"].is_contiguous() != case.transposed
        return timing.measure(case, bench, rivals, "cpu")

    return run


def test_rows_that_are_not_dense_are_timed_and_right(measure):
    result = measure(Case("rms", 8, 256, transposed=True), {})
    assert (result["seconds"].keys(), result["errors"]) == ({"normjit", "copy"}, {})


def test_unaligned_rows_are_timed_and_right(measure):
    result = measure(Case("rms", 8, 256, unaligned=True), {})
    assert (result["seconds"].keys(), result["errors"]) == ({"normjit", "copy"}, {})


def test_an_installed_library_is_timed_on_inputs_of_its_own(measure, monkeypatch, tmp_path):
    (tmp_path / "flashinfer").mkdir()
    (tmp_path / "flashinfer/norm.py").write_text(
        "import torch\n"
        "def fused_add_rmsnorm(input, residual, weight, eps):\n"
        "    input.copy_(torch.rms_norm(residual.add_(input), weight.shape, weight, eps))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    case = Case("add_rms", 8, 256)
    rivals = timing.Bench(open_library(LIBRARY), case, "cpu", Path("unused")).rivals()
    assert "quack" not in rivals
    result = measure(case, {"flashinfer": rivals["flashinfer"]})
    assert (result["seconds"].keys(), result["errors"]) == ({"normjit", "copy", "flashinfer"}, {})


def test_a_rivals_error_costs_no_other_figure(measure):
    rivals = {"compile": lambda: {}["triton"], "mlir": lambda: lambda inputs: {"y": inputs["x"]}}
    result = measure(Case("rms", 8, 256), rivals)
    assert result["seconds"].keys() == {"normjit", "copy", "mlir"}
    assert result["errors"]["compile"] == "KeyError: 'triton'"
    assert "y differs" in result["errors"]["mlir"]
    assert report.missed_goals([result | {"seconds": {"normjit": 1, "copy": 1}}]) == []


def test_later_timings_add_to_earlier_ones(tmp_path):
    first = {"case": "c", "seconds": {"normjit": 1, "mlir": 2}, "errors": {}}
    second = {"case": "c", "seconds": {"normjit": 3}, "errors": {"compile": "no"}}
    path = tmp_path / "timings.jsonl"
    path.write_text(f'{json.dumps(first)}\n{json.dumps(second)}\n{{"case": "cut')
    assert report.read_timings(path) == [second | {"seconds": {"normjit": 3, "mlir": 2}}]


@pytest.fixture
def rehearse(monkeypatch, tmp_path):
    """Runs the command on phases that need no programs. The last one kills it."""

    def record_figure(run, _deadline):
        seconds = {"normjit": 2e-6, "copy": 1e-6}
        line = {"case": "shape", "bytes": 1, "seconds": seconds, "errors": {}}
        run.timings.write_text(json.dumps(line) + "\n")
        return [Outcome("figures", "passed")]

    def lose_program(_run, _deadline):
        raise FileNotFoundError

    def interrupt(_run, _deadline):
        raise KeyboardInterrupt

    functions = {"timings": record_figure, "tests": lose_program, "sanitizer": interrupt}
    listed = [phases.Phase(name, 1, function) for name, function in functions.items()]
    monkeypatch.setattr(command, "PHASES", listed)
    monkeypatch.setattr(command, "BUNDLE", tmp_path)
    monkeypatch.setattr(command, "build", lambda _deadline: Outcome("build", "passed"))
    monkeypatch.setattr(command, "shared_environment", lambda _rehearse: {})

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["", "--rehearse", f"--output={tmp_path}", *arguments])
        return command.main()

    return run


def test_figures_outlast_the_phases_after_them(rehearse, tmp_path):
    assert phases.PHASES[0].name == "timings"
    with pytest.raises(KeyboardInterrupt):
        rehearse()
    summary = (tmp_path / "gpu-check.md").read_text()
    assert "shape |    2.00" in summary
    assert "- tests: failed" in summary


def test_a_phase_can_run_alone(rehearse, tmp_path):
    assert rehearse("--only", "timings") == 0
    document = json.loads((tmp_path / "gpu-check.json").read_text())
    assert [step["name"] for step in document["steps"]] == ["build", "figures"]


def test_only_changed_sources_are_built_again(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name, path in {"BUILD": "built", "PROGRAMS": "kept", "STAMP": "kept/stamp"}.items():
        monkeypatch.setattr(programs, name, tmp_path / path)
    script = "mkdir -p built/bin built/lib built/doubles && cat runtime/a.cpp >>built/bin/a"
    monkeypatch.setattr(programs, "build_step", lambda *_: Step("build", [["sh", "-c", script]]))
    Path("CMakeLists.txt").touch()
    Path("runtime").mkdir()
    for source in ("1", "1", "2", "2"):
        Path("runtime/a.cpp").write_text(source)
        assert command.build(time.monotonic() + 60).status == "passed"
    assert Path("kept/bin/a").read_text() == "12"


def test_each_case_of_a_suite_is_a_step_of_its_own():
    suite = os.environ["NORMJIT_TEST_CONFORMANCE"]
    by_case = phases.steps_by_case([suite])

    def count(*arguments):
        return int(subprocess.check_output([*arguments, "--count"]).split()[-1])

    assert len(by_case) == count(suite)
    assert [count(*step.commands[0]) for step in by_case] == [1] * len(by_case)


def test_sanitizers_keep_within_their_ports(monkeypatch):
    threads = set()

    def run_step(_step, _deadline):
        threads.add(threading.get_ident())
        time.sleep(0.05)  # Lets the pool start all the threads that it may.

    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _process: range(64))
    monkeypatch.setattr(steps, "run_step", run_step)
    assert len(phases.run_sanitizer(phases.Run(False, Path()), 0)) > 10
    assert len(threads) <= 10


def test_every_test_that_needs_a_gpu_is_selected():
    collect = [sys.executable, "-m", "pytest", "-q", "--collect-only"]
    collect += ["-k", phases.PYTHON_SELECTION, *phases.PYTHON_TESTS]
    selected = subprocess.check_output(collect, cwd=ROOT, text=True).splitlines()
    on_streams = [name for name in selected if "test_gpu.py::" in name]
    assert len(on_streams) >= (ROOT / "tests/python/test_gpu.py").read_text().count("\ndef test_")
    assert any(name.endswith("[cuda]") for name in selected)


def test_programs_are_told_of_a_wheels_nvrtc(monkeypatch, tmp_path):
    library = tmp_path / "nvidia/cu13/lib/libnvrtc.so.13"
    library.parent.mkdir(parents=True)
    library.touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("NORMJIT_NVRTC", raising=False)
    assert phases.shared_environment(False)["NORMJIT_NVRTC"] == str(library)
    monkeypatch.setenv("NORMJIT_NVRTC", "/chosen")
    assert "NORMJIT_NVRTC" not in phases.shared_environment(False)
