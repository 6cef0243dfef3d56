import os
from pathlib import Path

import pytest

from c_api import Kernel, open_library
from gpu_check import report, timing
from gpu_check.cases import OPTIONS, Case
from gpu_check.peers import PEERS
from gpu_check.steps import Step, run_together


@pytest.mark.parametrize("kind", OPTIONS)
def test_each_peer_computes_what_its_kernel_does(kind):
    library = open_library(Path(os.environ["NORMJIT_TEST_LIBRARY"]))
    kernel = Kernel(library, Case(kind, 8, 256).op, "cpu", {})
    inputs = timing.random_inputs(kernel, 8, "cpu")
    outputs, expected = kernel(inputs), PEERS[kind](inputs)
    assert outputs.keys() == expected.keys()
    timing.check_agreement(kind, outputs, expected)

    for tensor in outputs.values():
        tensor.fill_(float("nan"))
    with pytest.raises(RuntimeError, match="differs"):
        timing.check_agreement(kind, outputs, expected)


@pytest.mark.parametrize(
    ("seconds", "missed"),
    [
        ({}, []),
        ({"copy": 0.94}, ["c: 94.0% of the copy's bandwidth"]),
        ({"compile": 0.5}, ["c: 2.000 times torch.compile's time"]),
        ({"mlir": 1.06}, ["c: MLIR's kernel takes 1.060 times NVRTC's"]),
    ],
)
def test_goals(seconds, missed):
    met = {"normjit": 1.0, "copy": 0.96, "compile": 1.0, "mlir": 1.04}
    timings = [{"case": "c", "should_match_copy": True, "seconds": met | seconds}]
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
    assert run_together([Step("step", commands)], 60)[0].status == status


def test_a_step_is_stopped_at_the_deadline():
    assert run_together([Step("step", [["sleep", "600"]])], 0)[0].status == "out of time"
