"""A chain and its gradients from Python, on the CUDA driver double beside the CPU."""

import numpy as np
import pytest
from device_array import Array

import normjit

STEPS = [
    {"mul": "gate", "per": "outer"},
    {"add": "residual"},
    {"store": "sum"},
    {"norm": "layer"},
    {"mul": "head", "per": "inner", "offset": 1},
    {"mul": "factor", "per": "row", "through": "sigmoid"},
    {"store": "y"},
]
INPUTS = ["x", "gate", "residual", "head", "factor"]


@pytest.fixture(scope="module", params=["forward", "backward"])
def kernels(request):
    op = {"hidden": 40, "dtype": "f32", "steps": STEPS}
    if request.param == "backward":
        op["backward"] = INPUTS
    return normjit.Kernel(op), normjit.Kernel(op, "cuda")


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("rows", [(2, 3, 4), (2, 3, 0), (0, 3, 4)], ids=str)
def test_a_chain_gives_what_it_gives_on_the_cpu(kernels, rows, order):
    on_cpu, on_gpu = kernels
    whole = ["x", "residual", "dy", "dsum"] if on_cpu.op.get("backward") else ["x", "residual"]
    shapes = dict.fromkeys(whole, (*rows, 40))
    shapes |= {"gate": (*rows[:2], 1, 40), "head": (rows[2], 40), "factor": rows}
    rng = np.random.default_rng(0)
    inputs = {
        name: np.asarray(rng.standard_normal(shape, np.float32), order=order)
        for name, shape in shapes.items()
    }
    outputs = on_gpu(**{name: Array(value) for name, value in inputs.items()})
    for actual, expected in zip(outputs, on_cpu(**inputs), strict=True):
        np.testing.assert_allclose(actual.read(), expected, rtol=2e-5, atol=2e-5, strict=True)
