"""Checks and times every contender on one case."""

import functools
import math
from collections.abc import Callable, Mapping

import torch

from peers.contender import Contender, UnsupportedError
from peers.contenders import copy, eager, normjit, onednn, onnx_runtime, torch_compile
from peers.problem import Problem
from peers.results import OURS, PEERS, Case, Timing
from peers.timing import Timer, take_turns

Prepare = Callable[[Problem, int], Contender]

CONTENDERS: Mapping[str, Prepare] = {
    OURS: normjit.prepare,
    "memcpy": copy.prepare,
    "streaming copy": copy.prepare_streaming,
    "onednn": onednn.prepare,
    "eager": eager.prepare,
    "compile": torch_compile.prepare,
    "onnxruntime": onnx_runtime.prepare,
}

# Peers may be this many times less accurate than normjit must be.
PEER_SLACK = 16
# What is left once the overhead is subtracted cannot be measured below this share of it.
OVERHEAD_RESOLUTION = 0.1
# A peer this many times slower than another is spared more rows, if a call would take this long.
HOPELESS = 4
PATIENCE_SECONDS = 0.2


def checked_timer(name: str, contender: Contender, problem: Problem) -> tuple[Timer, list[str]]:
    """Runs a contender once. Returns its timer, and the outputs that it got too far off."""
    timer = Timer(contender.run)
    if contender.compute is None:
        timer.first_call(functools.partial(contender.run, 1))
        return timer, []
    errors = problem.errors(timer.first_call(contender.compute))
    if name == OURS and not all(error <= 1 for error in errors.values()):
        raise RuntimeError(f"normjit is wrong: {problem.norm}, {problem.rows} rows, {errors}")
    if not all(map(math.isfinite, errors.values())):
        raise UnsupportedError("its results are not finite")
    return timer, [output for output, error in errors.items() if error > PEER_SLACK]


def hopeless_peers(earlier: Case, rows: int) -> list[str]:
    """The peers that fewer rows showed to be far from the fastest, and too slow to wait for."""
    if not earlier.fastest_peer or not rows / 100 < earlier.rows < rows:
        return []
    fastest = earlier.timings[earlier.fastest_peer].seconds
    limit = max(HOPELESS * fastest, PATIENCE_SECONDS * earlier.rows / rows)
    return [
        name for name in PEERS if name in earlier.timings and earlier.timings[name].seconds > limit
    ]


def compare(problem: Problem, threads: int, names: list[str], rounds: int, seconds: float) -> Case:
    torch.set_num_threads(threads)  # For oneDNN and the copies too: all share one OpenMP library.
    case = Case(problem.norm, problem.rows, threads, placement=problem.placement)
    contenders, timers, overheads = {}, {}, {}
    for name in names:
        try:
            contenders[name] = contender = CONTENDERS[name](problem, threads)
            timers[name], inaccurate = checked_timer(name, contender, problem)
        except UnsupportedError as error:
            case.notes[name] = f"left out: {error}"
            continue
        if inaccurate:
            # It has done the work, and leaving it out would flatter normjit.
            case.notes[name] = f"timed despite inaccurate {' and '.join(inaccurate)}"
        if contender.overhead is not None:
            overheads[name] = Timer(contender.overhead)

    peers = [timer for name, timer in timers.items() if name in PEERS]
    take_turns([*timers.values(), *overheads.values()], peers, rounds, seconds)

    for name, timer in timers.items():
        overhead = overheads[name].seconds if name in overheads else 0
        kernel = max(timer.seconds - overhead, OVERHEAD_RESOLUTION * overhead)
        case.timings[name] = Timing(kernel, overhead, contenders[name].path)
        if timer.faulted:
            case.notes[name] = "its best sample had page faults"
    return case
