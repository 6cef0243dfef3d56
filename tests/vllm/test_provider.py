"""The plug-in's provider, through vLLM's dispatch and against its native ops."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest
import tomllib
import torch
from vllm.ir import ops

OPS = [ops.rms_norm, ops.fused_add_rms_norm]
BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32


@pytest.fixture(autouse=True)
def _register_as_vllm_does():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    module, function = project["entry-points"]["vllm.general_plugins"]["normjit"].split(":")
    getattr(importlib.import_module(module), function)()
    torch.manual_seed(0)


def arguments(op, dtype=BF16, weight_dtype=BF16, variance_size=None, rows=(64,)):
    activations = [torch.randn(*rows, 576).to(dtype) for _ in op.activations]
    weight = weight_dtype and torch.randn(576).to(weight_dtype)
    return *activations, weight, 1e-5, variance_size


def results(op, provider, given):
    with op.set_priority([provider, "native"]):
        assert op.dispatch(*given).provider == provider
        outputs = op(*given)
    return outputs if isinstance(outputs, tuple) else (outputs,)


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
@pytest.mark.parametrize(
    ("dtype", "weight_dtype", "variance_size"),
    [
        (BF16, BF16, None),
        (F16, F16, None),
        (F32, F32, None),
        (BF16, F32, None),  # As Gemma's layer calls it.
        (F32, BF16, None),
        (BF16, None, None),
        (BF16, BF16, 100),
    ],
)
def test_the_native_bits(op, dtype, weight_dtype, variance_size):
    given = arguments(op, dtype, weight_dtype, variance_size, rows=(16, 4))
    before = [each.clone() for each in given[: len(op.activations)]]
    ours, native = (results(op, provider, given) for provider in ("normjit", "native"))
    assert all(map(torch.equal, before, given))
    torch.testing.assert_close(ours[1:], native[1:], rtol=0, atol=0)
    if dtype == weight_dtype == F32:
        torch.testing.assert_close(ours[0], native[0])
    else:
        # The order of summation changes a few.
        assert ours[0].dtype == native[0].dtype
        assert (ours[0] == native[0]).float().mean() >= 0.998
        torch.testing.assert_close(ours[0], native[0], rtol=0.02, atol=1e-5)


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_what_no_kernel_does_goes_to_the_next_provider(op):
    *activations, weight, eps, _ = arguments(op)
    with op.set_priority(["normjit", "native"]):
        for given in (
            arguments(op, torch.float64),
            (*activations, weight[:1], eps),
            (*activations, weight, eps, 1000),
        ):
            assert op.dispatch(*given).provider == "native"


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
@torch._dynamo.config.patch(error_on_recompile=True)
def test_one_trace_serves_any_number_of_tokens(op):
    provider = op.impls["normjit"]

    def layer(*given):
        assert provider.supports_args(*given)
        return provider.impl_fn(*given)

    torch._dynamo.reset()
    compiled = torch.compile(layer, backend="eager", fullgraph=True, dynamic=True)
    for rows in (3, 17):
        given = arguments(op, rows=(rows,))
        torch.testing.assert_close(compiled(*given), layer(*given), rtol=0, atol=0)


def test_importing_normjit_does_not_import_vllm():
    program = "import sys, normjit.compat.vllm.plugin; assert 'vllm' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
