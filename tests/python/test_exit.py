"""A program ends cleanly, whatever its daemon threads are doing in normjit."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import atexit, itertools, os, threading

def keep_calling(*calls):
    def loop(call, has_called):
        while True:
            call()
            has_called.set()

    for call in calls:
        has_called = threading.Event()
        threading.Thread(target=loop, args=(call, has_called), daemon=True).start()
        has_called.wait()

widths = itertools.count(1)

def new_op():
    return {"norm": "rms", "hidden": next(widths), "dtype": "f32"}
"""

CASES = {
    "numpy": """
import normjit, numpy
x = numpy.ones((256, 1024), "f")
kernel = normjit.Kernel({"norm": "rms", "hidden": 1024, "dtype": "f32"})
keep_calling(lambda: kernel(x=x, weight=x[0]), lambda: normjit.ops.rms_norm(x[:1], 1024))
""",
    "torch": """
import normjit.torch, torch
x = torch.ones(256, 1024)
module = normjit.torch.RMSNorm(1024)
keep_calling(
    lambda: module(x[:1]).sum().backward(),
    lambda: normjit.ops.rms_norm(x, 1024),
    lambda: normjit.ops.rms_norm(x[:1], 1024),
)
""",
    "compiling": """
import normjit
keep_calling(lambda: normjit.Kernel(new_op()))
""",
    "precompiling": """
import normjit, time
ops = [new_op() for _ in range(5000)]
threading.Thread(target=normjit.precompile, args=(ops,), daemon=True).start()
while normjit.counters().compilations == 0:
    time.sleep(0.001)
""",
    "failing": """
import contextlib, normjit

def fail():
    with contextlib.suppress(normjit.ArgumentError):
        normjit.Kernel({"norm": "none"})

keep_calling(fail, normjit.counters)
""",
    "an earlier atexit function needs a thread": """
is_ending = threading.Event()
thread = threading.Thread(target=lambda: is_ending.wait() and normjit.counters(), daemon=True)
thread.start()
atexit.register(lambda: (is_ending.set(), thread.join()))
import normjit
""",
    "a destructor makes the last call": """
import normjit

class Last:
    def __del__(self, counters=normjit.lib._native.counters, exit=os._exit):
        counters()
        exit(0)

last = Last()
raise SystemExit(1)
""",
    "the atexit functions are dropped": """
import normjit
atexit._clear()
thread = threading.Thread(target=normjit.counters)
thread.start()
thread.join()
""",
    "the child of a fork": """
import normjit
keep_calling(normjit.counters)
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0
""",
}


@pytest.mark.parametrize("case", CASES)
def test_the_program_ends_with_status_0(case, tmp_path):
    environment = os.environ | {"NORMJIT_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-Wignore", "-c", PROGRAM + CASES[case]]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert (process.returncode, process.stderr) == (0, "")
