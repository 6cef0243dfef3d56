"""Times contenders in turns."""

import contextlib
import functools
import itertools
import math
import os
import resource
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from peers.native import Run

T = TypeVar("T")

SAMPLE_SECONDS = 0.0004
# A call this long outlasts whatever state the previous contender left in the caches.
LONG_CALL_SECONDS = 0.01
VERY_LONG_CALL_SECONDS = 0.1
# A peer with long calls that is this many times slower than another takes no further turns.
OUTCLASSED = 2
# The interpreter causes a few page faults by itself.
STRAY_FAULTS = 16
POOL_TIMEOUT_SECONDS = 20
PROCESSORS = sorted(os.sched_getaffinity(0))


def _page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def _is_running(thread: int) -> bool:
    return Path(f"/proc/self/task/{thread}/stat").read_text().rpartition(") ")[2][0] == "R"


def _settle_threads() -> None:
    """Gives the next contender the processors to itself.

    Workers spin for a while after their last task, so this waits for them to sleep. It also keeps
    them off the caller's processor, where they would spin for milliseconds waiting for each other.
    """
    os.sched_setaffinity(0, PROCESSORS[:1])
    deadline = time.perf_counter() + POOL_TIMEOUT_SECONDS
    for thread in set(map(int, os.listdir("/proc/self/task"))) - {threading.get_native_id()}:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # It may have ended.
            os.sched_setaffinity(thread, PROCESSORS[1:] or PROCESSORS)
            while _is_running(thread):
                if time.perf_counter() > deadline:
                    raise RuntimeError("a worker does not go to sleep: is the machine overloaded?")
    # The caller stays where it is. Were it pinned, normjit would take that for the process's limit.
    os.sched_setaffinity(0, PROCESSORS)


class Timer:
    """The best time of a run so far, and whether that sample had page faults."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._estimate = SAMPLE_SECONDS
        self.seconds = math.inf
        self.faulted = False
        self.turns = 0

    def _sample(self, work: Callable[[], T], calls: int) -> T:
        faults, start = _page_faults(), time.perf_counter()
        result = work()
        seconds = (time.perf_counter() - start) / calls
        if seconds < self.seconds:
            self.seconds, self.faulted = seconds, _page_faults() - faults > STRAY_FAULTS
        return result

    def first_call(self, work: Callable[[], T]) -> T:
        """Only a long call counts as a sample. A short one just tells how many to make."""
        _settle_threads()
        result = self._sample(work, calls=1)
        self._estimate = self.seconds
        if self.seconds < LONG_CALL_SECONDS:
            self.seconds = math.inf
        elif not self.faulted:
            self.turns += 1
        return result

    def take_turn(self) -> None:
        _settle_threads()
        if self._estimate < LONG_CALL_SECONDS:
            # This wakes the contender's threads, and brings the caches to its own steady state.
            self._run(math.ceil(SAMPLE_SECONDS / self._estimate))
        for _ in range(3 if self._estimate < 3 * SAMPLE_SECONDS else 1):
            calls = math.ceil(SAMPLE_SECONDS / self._estimate)
            self._sample(functools.partial(self._run, calls), calls)
            self._estimate = self.seconds
        self.turns += 1


def take_turns(
    timers: Sequence[Timer], peers: Sequence[Timer], rounds: int, seconds: float
) -> None:
    """Goes on for at least so many rounds and seconds. `peers` are some of `timers`."""

    def outclassed(timer: Timer) -> bool:
        fastest = min((peer.seconds for peer in peers), default=math.inf)
        # An interruption can make a short call look long, so one sample is rarely enough.
        least = LONG_CALL_SECONDS if timer.turns > 1 else VERY_LONG_CALL_SECONDS
        limit = max(least, OUTCLASSED * fastest)
        return timer in peers and limit < timer.seconds < math.inf and not timer.faulted

    order = list(timers)
    deadline = time.perf_counter() + seconds
    for finished in itertools.count():
        if finished >= rounds and time.perf_counter() > deadline:
            return
        for timer in order:
            if timer.turns <= finished and not outclassed(timer):
                timer.take_turn()
        order.reverse()
