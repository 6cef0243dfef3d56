"""Times normjit on this machine's GPU beside its peers, and checks it there."""

import argparse
import importlib.util
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpu_check import programs
from gpu_check.phases import BUNDLE, PHASES, Phase, Run, shared_environment
from gpu_check.report import Report, read_timings
from gpu_check.steps import Outcome, run_step

GPU_SECONDS = 540
# Without a GPU there may be few cores, and every kernel is interpreted.
NO_GPU_SECONDS = 5400


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev gpu-check", description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=["build", *(phase.name for phase in PHASES)],
        help="run just these phases; the programs are built if they are out of date",
    )
    parser.add_argument("--seconds", type=float, help=f"the time for all; {GPU_SECONDS} on a GPU")
    parser.add_argument(
        "--output", type=Path, default=programs.BUILD / "report", help="the report's folder"
    )
    parser.add_argument(
        "--rehearse", action="store_true", help="with no GPU: use the driver double and the CPU"
    )
    arguments = parser.parse_args()
    if not BUNDLE.is_dir():
        parser.error("gpu-stage/ is missing: run ./dev gpu-stage on a development machine first")
    if importlib.util.find_spec("torch") is None:
        parser.error("this interpreter has no PyTorch: set PYTHON to one that has")
    needs_gpu = not arguments.rehearse and arguments.only != ["build"]
    if needs_gpu and not shutil.which("nvidia-smi"):
        parser.error("this machine has no NVIDIA driver; --rehearse runs without one")
    if arguments.seconds is None:
        arguments.seconds = GPU_SECONDS if needs_gpu else NO_GPU_SECONDS
    return arguments


def build(deadline: float) -> Outcome:
    digest = programs.digest_of_sources()
    if programs.are_current(digest):
        return Outcome("build", "passed", log="The staged programs are of these sources.\n")
    step = programs.build_step("build", programs.TARGETS, "-DNORMJIT_PYTHON=OFF")
    outcome = run_step(step, deadline)
    if not outcome.is_failure:
        programs.keep(digest)
    return outcome


def run_phases(phases: Sequence[Phase], run: Run, seconds: float) -> Iterator[list[Outcome]]:
    """Yields the outcomes of the build, and then of each phase."""
    deadline = time.monotonic() + seconds
    built = build(deadline)
    yield [built]
    if built.is_failure:
        return
    for index, phase in enumerate(phases):
        fraction = phase.share / sum(each.share for each in phases[index:])
        yield phase.run(run, (deadline - time.monotonic()) * fraction)


def main() -> int:
    arguments = parse_arguments()
    os.environ.update(shared_environment(arguments.rehearse))
    arguments.output.mkdir(parents=True, exist_ok=True)
    run = Run(arguments.rehearse, arguments.output / "timings.jsonl")
    run.timings.write_text("")

    phases = [phase for phase in PHASES if not arguments.only or phase.name in arguments.only]
    report = Report(arguments.rehearse)
    for outcomes in run_phases(phases, run, arguments.seconds):
        report.outcomes += outcomes
        report.timings = read_timings(run.timings)
        report.write(arguments.output)

    failures = [each for each in report.outcomes if each.is_failure]
    for each in failures:
        print(f"\n==== {each.name}", *each.log.splitlines()[-20:], sep="\n")
    print(f"\n{report.summary()}\n\nThe report and the logs are in {str(arguments.output)!r}")
    return 1 if failures or report.missed_goals() else 0


if __name__ == "__main__":
    raise SystemExit(main())
