"""Timing for the Python benchmarks."""

import ctypes
import statistics
import time
from collections.abc import Callable, Sequence

Work = Callable[[], object]

# glibc's names for mallopt().
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4


def keep_freed_memory() -> None:
    """Makes malloc reuse large blocks. Page faults on fresh outputs would hide the kernels."""
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, -1)


def _seconds_per_call(work: Work, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) / calls


def best_seconds(contenders: Sequence[Work], budget: float) -> list[float]:
    """Returns each contender's best time for a call, after taking turns for `budget` seconds."""
    calls = []
    for work in contenders:
        work()
        calls.append(max(1, round(0.002 / _seconds_per_call(work, 2))))
    best = [float("inf")] * len(contenders)
    deadline, turns = time.perf_counter() + budget, 0
    while turns < 5 or time.perf_counter() < deadline:
        for index, work in enumerate(contenders):
            best[index] = min(best[index], _seconds_per_call(work, calls[index]))
        turns += 1
    return best


def take_turns(contenders: Sequence[Work], budget: float, calls: int = 1) -> list[list[float]]:
    """Returns each contender's seconds for a call, turn by turn, in this thread's CPU time."""
    for work in contenders:
        work()
    times: list[list[float]] = [[] for _ in contenders]
    order = list(range(len(contenders)))
    deadline = time.thread_time() + budget
    while len(times[0]) < 10 or time.thread_time() < deadline:
        for index in order:
            work, start = contenders[index], time.thread_time()
            for _ in range(calls):
                work()
            times[index].append((time.thread_time() - start) / calls)
        order.reverse()
    return times


def median_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> float:
    """The median over the turns, so that a slow spell of the machine cancels out."""
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))
