"""normjit.compat.flashinfer against the formulas of FlashInfer's kernels."""

import pytest
import torch
from torch.nn import functional

import normjit
from compat_formulas import (
    EPS,
    FP8,
    HIDDEN,
    ROWS,
    assert_bits,
    assert_traces,
    layer,
    randn,
    rms,
    rows_and_weight,
)
from normjit.compat import flashinfer

FP4 = torch.float4_e2m1fn_x2


@pytest.mark.parametrize(("prefix", "offset"), [("", 0), ("gemma_", 1)])
def test_rms_norms(prefix, offset, device):
    norm, add_norm = (
        getattr(flashinfer, prefix + name) for name in ("rmsnorm", "fused_add_rmsnorm")
    )
    x, residual, weight = rows_and_weight(device)
    factor, out = weight.float() + offset, torch.empty_like(x)
    assert norm(x, weight, EPS, out=out) is out
    assert_bits(out, rms(x) * factor)
    assert_bits(
        norm(x.view(ROWS, 4, 64), weight[:64]), rms(x.view(ROWS, 4, 64), 1e-6) * factor[:64]
    )
    total = x.float() + residual
    assert_traces(add_norm, x, residual, weight, EPS)
    assert add_norm(x, residual, weight, EPS) is None
    assert torch.equal(residual, total.bfloat16())
    assert_bits(x, rms(total) * factor)


def test_layer_norms(device):
    x, _, _ = rows_and_weight(device)
    gamma, beta = torch.randn(2, HIDDEN, device=device)
    y = layer(x) * gamma + beta
    assert_bits(flashinfer.layernorm(x, gemma=gamma, beta=beta, eps=EPS), y)
    out = torch.empty_like(x, dtype=FP8)
    flashinfer.layernorm_quant(out, x, gamma, beta, 0.25, EPS)
    assert_bits(out, y.bfloat16() * 4)


def test_sigmoid_gate(device):
    x, gate, _ = rows_and_weight(device)
    expected = rms(x) * gate.float().sigmoid()
    flashinfer.rmsnorm_sigmoid_gate(x, gate, EPS)
    assert_bits(x, expected)


def test_gated_residuals(device):
    branch, _, weight = rows_and_weight(device)
    residual, (alpha, beta) = (
        torch.randn_like(branch.float()),
        torch.randn(2, HIDDEN, device=device),
    )
    total = alpha * residual + beta * rms(branch * (weight.float() + 1))
    arguments = (branch, residual, weight, alpha, beta, EPS)
    assert_bits(flashinfer.gated_residual_rmsnorm(*arguments, 1.0), total)
    outputs = flashinfer.gated_residual_next_rmsnorm(
        *arguments, 0.5, 2.0, post_weight=weight, post_gain_center=1.0
    )
    assert_bits(outputs[0], total)
    assert_bits(outputs[1], rms(total, 0.5) * (weight.float() + 2))
    total = residual + beta * rms(branch)
    flashinfer.gated_residual_next_rmsnorm(
        branch, residual, weight, 1.0, beta, EPS, residual_out=residual
    )
    assert_bits(residual, total)


@pytest.mark.parametrize("dtype", [FP8, torch.float8_e5m2])
def test_static_fp8_is_of_the_unrounded_result(dtype, device):
    x, residual, weight = rows_and_weight(device)
    out, scale = torch.empty_like(x, dtype=dtype), torch.tensor([0.011], device=device)
    flashinfer.rmsnorm_quant(out, x, weight, scale, EPS)
    assert_bits(out, rms(x) * weight * (1 / scale))
    total = x.float() + residual
    flashinfer.fused_add_rmsnorm_quant(out, x, residual, weight, scale, EPS)
    assert torch.equal(residual, total.bfloat16())
    assert_bits(out, rms(total) * weight * (1 / scale))


def test_fp8_blocks(device):
    x, residual, weight = rows_and_weight(device)
    x[0] = residual[0] = 0
    total = x.float() + residual
    out, y = torch.zeros_like(x, dtype=FP8), torch.zeros_like(x)
    scales = torch.zeros(2, 40, device=device)
    arguments = (out, scales, y, x, residual, weight, EPS)
    assert_traces(flashinfer.fused_add_rmsnorm_fp8_block_quant, *arguments)
    flashinfer.fused_add_rmsnorm_fp8_block_quant(*arguments)
    assert torch.equal(residual, total.bfloat16())
    assert_bits(y, rms(total) * weight)
    blocks = y.float().view(ROWS, 2, 128)
    largest = blocks.abs().amax(2, keepdim=True).clamp(min=1e-4)
    torch.testing.assert_close(scales.T[:ROWS], largest[..., 0] / 448, rtol=1e-6, atol=0)
    assert_bits(out, (blocks * (448 / largest)).flatten(1))


def untiled(scales, rows, blocks):
    """The bytes of 128 x 4 tiles, in rows."""
    tiles = scales.view(torch.uint8).view(-1, -(-blocks // 4), 32, 4, 4)
    return tiles.permute(0, 3, 2, 1, 4).flatten(3).flatten(0, 2)[:rows, :blocks]


def decoded(scales, block):
    scales = scales.view(torch.uint8)
    return scales.view(FP8).float() if block == 16 else (scales.float() - 127).exp2()


def assert_fp4(q, scales, y, global_scale=1.0):
    """Each scale is the format's for its block, and each code the nearest under that scale."""
    block = y.shape[-1] // scales.shape[-1]
    blocks, scales = y.float().unflatten(-1, (-1, block)) * global_scale, decoded(scales, block)
    ideal = blocks.abs().amax(-1) / 6
    expected = ideal.to(FP8).float() if block == 16 else ideal.log2().ceil().exp2()
    assert (scales == expected).float().mean() >= 0.995
    values = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=y.device)
    values = torch.cat((values, -values))
    codes = torch.stack((q.view(torch.uint8) & 15, q.view(torch.uint8) >> 4), -1).flatten(-2)
    scaled = (blocks / scales[..., None]).flatten(-2)
    least = (scaled[..., None] - values).abs().amin(-1)
    assert ((values[codes.long()] - scaled).abs() <= least + 1e-4).float().mean() >= 0.997


def test_silu(device):
    x, _, weight = rows_and_weight(device)
    y = functional.silu(rms(x) * weight)
    assert_bits(flashinfer.fused_rmsnorm_silu(x, weight, EPS), y)
    assert_bits(flashinfer.fused_rmsnorm_silu(x, weight, EPS, torch.empty_like(x, dtype=FP8)), y)
    out = x.new_empty(ROWS, HIDDEN // 2, dtype=FP4)
    q, scales = flashinfer.fused_rmsnorm_silu(x, weight, EPS, out)
    assert (q is out, scales.dtype) == (True, FP8)
    assert_fp4(q, scales, y)


@pytest.mark.parametrize(("block", "scale_dtype"), [(16, FP8), (32, torch.uint8)])
def test_fp4(block, scale_dtype, device):
    x, residual, weight = rows_and_weight(device)
    global_scale = torch.tensor([20.0], device=device)
    factor, blocks = 20.0 if block == 16 else 1.0, HIDDEN // block
    options = {"global_scale": global_scale, "eps": EPS, "block_size": block}
    q, scales = flashinfer.rmsnorm_fp4quant(x, weight, **options)
    assert (q.dtype, q.shape, scales.dtype) == (FP4, (ROWS, HIDDEN // 2), scale_dtype)
    assert_fp4(q, scales, rms(x) * weight, factor)
    _, tiles = flashinfer.rmsnorm_fp4quant(x, weight, **options, is_sf_swizzled_layout=True)
    assert tiles.shape == (128 * blocks,)
    assert torch.equal(untiled(tiles, ROWS, blocks), scales.view(torch.uint8))

    total, y = x.float() + residual, torch.empty_like(x)
    outputs = flashinfer.add_rmsnorm_fp4quant(
        x, residual, weight, q, tiles, **options, output_both_sf_layouts=True, y_out=y
    )
    assert (outputs[0] is q, outputs[1] is tiles) == (True, True)
    assert torch.equal(residual, total.bfloat16())
    assert_bits(y, rms(total) * weight)
    assert_fp4(q, outputs[2], rms(total) * weight, factor)
    assert torch.equal(untiled(tiles, ROWS, blocks), outputs[2].view(torch.uint8))


def test_fp4_traces_and_names_a_wrong_format():
    x, residual, weight = rows_and_weight("cpu")
    assert_traces(
        flashinfer.add_rmsnorm_fp4quant, x, residual, weight, None, None, None, EPS, 16, None, True
    )
    with pytest.raises(normjit.ArgumentError, match="not 32 with e4m3"):
        flashinfer.rmsnorm_fp4quant(x, weight, block_size=32, scale_format="e4m3")


def dit_inputs(device):
    x, residual = randn(2, 2, ROWS, HIDDEN, device=device)
    modulation = randn(2, ROWS, 6, HIDDEN, device=device).unbind(2)[:3]
    return x, residual, modulation, torch.randn(3, HIDDEN, device=device)


def test_dit_norms(device):
    x, residual, (gate, scale, shift), (a, b, c) = dit_inputs(device)
    half = torch.tensor([0.5], device=device)
    total = residual + x * (gate + a)
    cases = [
        (
            flashinfer.fused_dit_gate_residual_layernorm_gamma_beta(
                x, residual, gate, b, c, gate_bias=a, epsilon=EPS
            ),
            (total, layer(total) * b + c),
        ),
        (
            flashinfer.fused_dit_gate_residual_layernorm_scale_shift(
                x,
                residual,
                gate,
                scale,
                shift,
                gate_bias=a,
                scale_bias=b,
                shift_bias=c,
                epsilon=EPS,
            ),
            (total, layer(total) * (1 + (scale + b)) + (shift + c)),
        ),
        (
            flashinfer.fused_dit_residual_layernorm_scale_shift(
                x, scale.flatten(0, 1), shift, epsilon=EPS, input_global_scaling_factor=half
            ),
            (x / 2, layer(x / 2) * (1 + scale.float()) + shift),
        ),
    ]
    for outputs, expected in cases:
        assert_bits(outputs[0], expected[0])
        assert_bits(outputs[1], expected[1])


@pytest.mark.parametrize(("option", "block"), [("use_nvfp4", 16), ("use_mxfp8", 32)])
def test_dit_scales_are_tiled_for_each_sample(option, block, device):
    x, residual, (_, scale, shift), _ = dit_inputs(device)
    function = flashinfer.fused_dit_residual_layernorm_scale_shift
    total, y = function(x, scale, shift, residual=residual)
    tiles = x.new_zeros(2, 1, HIDDEN // block // 4, 32, 4, 4, dtype=torch.uint8)
    options = {option: True, "global_scaling_factor": torch.tensor([20.0], device=device)}
    again, q = function(x, scale, shift, residual=residual, sf_out=tiles, **options)
    assert (torch.equal(again, total), q.dtype) == (True, torch.int32)
    scales = torch.stack([untiled(each, ROWS, HIDDEN // block) for each in tiles])
    if block == 16:
        assert_fp4(q, scales, y, 20.0)
    else:
        assert_bits(q.view(FP8), y / decoded(scales, 32).repeat_interleave(32, -1))
        assert q.view(FP8).float().abs().view(-1, 32).amax(1).min() >= 224
