"""Runs commands side by side, under a deadline, and keeps what they print."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

# doctest succeeds when its filters match nothing.
NO_TEST_RAN = re.compile(r"^\[doctest\] test cases: +0 \|", re.MULTILINE)


@dataclass(frozen=True)
class Step:
    name: str
    commands: Sequence[Sequence[str | Path]]
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    name: str
    status: str  # "passed", "failed", "out of time", or "skipped: " and why
    seconds: float = 0
    log: str = ""

    @property
    def is_failure(self) -> bool:
        return self.status in ("failed", "out of time")


def run_command(command: Sequence[str | Path], step: Step, deadline: float) -> tuple[str, str]:
    """Returns the status, and the command with its output."""
    log = f"$ {' '.join(map(str, command))}\n"
    try:
        process = subprocess.Popen(
            command,
            env={**os.environ, **step.environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        return "failed", f"{log}{error}\n"
    try:
        log += process.communicate(timeout=max(deadline - time.monotonic(), 0))[0]
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)  # Compilers and the sanitizer have children.
        return "out of time", log + process.communicate()[0]
    passed = process.returncode == 0 and not NO_TEST_RAN.search(log)
    return "passed" if passed else "failed", log


def run_step(step: Step, deadline: float) -> Outcome:
    start = time.monotonic()
    status, logs = "passed", []
    for command in step.commands:
        status, log = run_command(command, step, deadline)
        logs.append(log)
        if status != "passed":
            break
    outcome = Outcome(step.name, status, round(time.monotonic() - start, 1), "".join(logs))
    print(f"{outcome.name}: {outcome.status} after {outcome.seconds:.0f} s", flush=True)
    return outcome


def run_together(steps: Iterable[Step], deadline: float, most: int | None = None) -> list[Outcome]:
    """At once it runs a step for each processor, or `most` if that is fewer."""
    processors = len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(min(processors, most or processors)) as pool:
        return list(pool.map(lambda step: run_step(step, deadline), steps))
