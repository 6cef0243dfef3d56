"""MX and NVFP4 beside torchao, from the same y."""

import pytest
import torch
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.mx_tensor import to_mx
from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize
from torchao.prototype.mx_formats.utils import to_blocked

import normjit

# The tiles get padding in both directions.
ROWS, HIDDEN = 200, 608
ELEMENTS = {"mxfp8": torch.float8_e4m3fn, "mxfp4": torch.float4_e2m1fn_x2}


def as_bytes(tensor):
    return tensor.view(torch.uint8).flatten()


def quantize(device, quant, weight, **inputs):
    op = {
        "norm": "rms",
        "hidden": HIDDEN,
        "dtype": weight.dtype,
        "quant": {**quant, "keep_y": True},
    }
    x = torch.randn(ROWS, HIDDEN).to(weight.dtype)
    x[7] = 0
    inputs = {"x": x, "weight": weight, **inputs}
    outputs = normjit.Kernel(op, device)(**{name: each.to(device) for name, each in inputs.items()})
    return [each.cpu() for each in outputs]


@pytest.mark.parametrize("layout", ["rows", "128x4"])
@pytest.mark.parametrize("rule", ["rceil", "floor", "even"])
@pytest.mark.parametrize("format", ELEMENTS)
def test_mx_bytes_are_torchaos(device, format, rule, layout):
    # Blocks of very different sizes, in which some elements come out subnormal.
    sizes = torch.randint(-60, 60, (HIDDEN // 32, 1)) + torch.randint(-16, 1, (HIDDEN // 32, 32))
    weight = torch.exp2(sizes.flatten().float()).bfloat16()
    quant = {"format": format, "scale_rule": rule, "scale_layout": layout}
    y, q, scale = quantize(device, quant, weight)
    wanted_scale, wanted_q = to_mx(
        y, ELEMENTS[format], 32, ScaleCalculationMode(rule), is_swizzled_scales=layout == "128x4"
    )
    assert (q.dtype, q.shape) == (wanted_q.dtype, wanted_q.shape)
    assert scale.dtype == wanted_scale.dtype
    assert scale.shape == ((256, 20) if layout == "128x4" else wanted_scale.shape)
    assert torch.equal(as_bytes(scale), as_bytes(wanted_scale))
    assert torch.equal(as_bytes(q), as_bytes(wanted_q))


@pytest.mark.parametrize("rule", ["rceil", "floor", "even"])
def test_mx_scales_of_huge_and_special_blocks_are_torchaos(rule):
    x = torch.zeros(5, 32)
    x[:, 3] = torch.tensor([0, 3.4e38, -torch.inf, torch.nan, 2.0**-130])
    steps = [{"quant": {"format": "mxfp8", "scale_rule": rule}}]
    q, scale = normjit.Kernel({"hidden": 32, "dtype": "f32", "steps": steps})(x=x)
    wanted_scale, wanted_q = to_mx(x, torch.float8_e4m3fn, 32, ScaleCalculationMode(rule))
    assert torch.equal(as_bytes(scale), as_bytes(wanted_scale))
    assert torch.equal(as_bytes(q[:3]), as_bytes(wanted_q[:3]))


@pytest.mark.parametrize("layout", ["rows", "128x4"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_nvfp4_is_torchaos_but_for_a_few_ties(device, dtype, layout):
    global_scale = torch.tensor(448 * 6 / 7.3)
    weight = (1 + 0.1 * torch.randn(HIDDEN)).to(dtype)
    quant = {"format": "nvfp4", "scale_layout": layout}
    y, q, scale = quantize(device, quant, weight, q_global=global_scale)
    wanted_scale, wanted_q = nvfp4_quantize(y, 16, per_tensor_scale=1 / global_scale)
    # torchao gives a block of zeros the least normal scale.
    wanted_scale.view(torch.uint8)[7] = 0
    assert (q.dtype, q.shape, scale.dtype) == (wanted_q.dtype, wanted_q.shape, wanted_scale.dtype)
    if layout == "128x4":
        wanted_scale = to_blocked(wanted_scale)

    def codes(packed):
        return torch.stack([packed & 15, packed >> 4])

    for ours, theirs in (codes(q), codes(wanted_q)), (as_bytes(scale), as_bytes(wanted_scale)):
        distances = (ours.int() - theirs.int()).abs()
        assert distances.max() <= 1
        assert (distances == 0).double().mean() >= 0.995
