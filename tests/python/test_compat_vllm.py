"""normjit.compat.vllm against the formulas of vLLM's kernels. tests/vllm has its plug-in."""

import pytest
import torch

import normjit
from compat_formulas import (
    EPS,
    FP8,
    HIDDEN,
    ROWS,
    assert_bits,
    assert_traces,
    randn,
    rms,
    rows_and_weight,
)
from normjit.compat import vllm

TOKENS, Q_HEADS, KV_HEADS, HEAD = 9, 4, 2, 64


def test_the_plain_norms_round_the_sum_and_then_once(device):
    x, residual, weight = rows_and_weight(device)
    result = torch.empty_like(x)
    for given, factor in ((weight, weight), (None, 1)):
        assert vllm.rms_norm(result, x, given, EPS) is None
        assert_bits(result, rms(x) * factor)
    total = x + residual
    assert_traces(vllm.fused_add_rms_norm, x, residual, weight, EPS)
    vllm.fused_add_rms_norm(x, residual, weight, EPS)
    assert torch.equal(residual, total)
    assert_bits(x, rms(total) * weight)


def test_the_ir_ops_normalize_the_exact_sum_and_round_before_the_weight(device):
    x, residual, weight = rows_and_weight(device)
    assert_bits(vllm.ir.rms_norm(x, weight, EPS), rms(x).bfloat16() * weight)
    y, total = vllm.ir.fused_add_rms_norm(x, residual, weight, EPS)
    assert torch.equal(total, x + residual)
    assert_bits(y, rms(x.float() + residual).bfloat16() * weight)


def test_each_call_takes_its_own_width_types_and_eps():
    for _ in range(2):  # The second time, each is remembered.
        for width, dtype, eps in [
            (8, torch.float32, 1),
            (16, torch.float32, 1),
            (8, torch.half, 2),
        ]:
            x = torch.randn(300, width).to(dtype)
            assert_bits(vllm.ir.rms_norm(x, None, eps), rms(x, eps))
    with pytest.raises(normjit.ArgumentError, match="weight has shape"):
        vllm.ir.rms_norm(x, torch.ones(3), 1)
    with pytest.raises(TypeError, match="a number was expected, not a Tensor"):
        vllm.ir.rms_norm(x, None, torch.tensor(1.0))


def test_static_fp8(device):
    x, residual, weight = rows_and_weight(device)
    result, scale = torch.empty_like(x, dtype=FP8), torch.tensor([0.011], device=device)
    vllm.rms_norm_static_fp8_quant(result, x, weight, scale, EPS)
    assert_bits(result, (rms(x) * weight).bfloat16().float() * (1 / scale))
    total = x + residual
    vllm.fused_add_rms_norm_static_fp8_quant(result, x, residual, weight, scale, EPS)
    assert torch.equal(residual, total)
    assert_bits(result, (rms(total) * weight).bfloat16().float() * (1 / scale))


@pytest.mark.parametrize(("dtype", "cap"), [(FP8, None), (FP8, 2.0), (torch.int8, None)])
@pytest.mark.parametrize(("group", "is_transposed"), [(HIDDEN, False), (64, False), (128, True)])
def test_dynamic_quantization(dtype, cap, group, is_transposed, device):
    x, residual, weight = rows_and_weight(device)
    x[0] = residual[0] = 0  # Its scale is the floor.
    total = x.float() + residual
    y = (rms(total).bfloat16() * weight).float().unflatten(1, (-1, group))
    largest, floor = (448, 1 / (512 * 448)) if dtype == FP8 else (127, 2.0**-23)
    expected = (y.abs().amax(2).clamp(max=cap or torch.inf) / largest).clamp(min=floor)

    result, scale = torch.empty_like(x, dtype=dtype), torch.zeros_like(expected)
    scale = scale.T.contiguous().T if is_transposed else scale
    cap = cap and torch.tensor([cap], device=device)
    arguments = (result, x, weight, scale, EPS, cap, residual)
    if group == HIDDEN:
        vllm.rms_norm_dynamic_per_token_quant(*arguments)
    else:
        vllm.rms_norm_per_block_quant(*arguments, group, is_transposed)
    assert torch.equal(residual, total.bfloat16())
    assert (scale == expected).float().mean() >= 0.97
    torch.testing.assert_close(scale, expected, rtol=2**-7, atol=0)
    assert_bits(result, (y / scale[..., None]).flatten(1))


def test_quantization_traces():
    x, residual, weight = rows_and_weight("cpu")
    result, scale = torch.zeros_like(x, dtype=FP8), torch.zeros(2, ROWS).T
    assert_traces(
        vllm.rms_norm_per_block_quant, result, x, weight, scale, EPS, None, residual, 128, True
    )


def rotated(v, table, positions, is_neox):
    cos, sin = table[positions].float()[:, None].chunk(2, -1)
    pairs, rest = v[..., : table.shape[1]].float(), v[..., table.shape[1] :]
    a, b = pairs.chunk(2, -1) if is_neox else (pairs[..., ::2], pairs[..., 1::2])
    turned = torch.stack((a * cos - b * sin, a * sin + b * cos), -2 if is_neox else -1)
    return torch.cat((turned.flatten(-2), rest), -1)


def attention_inputs(device, width):
    qkv = randn(TOKENS, (Q_HEADS + 2 * KV_HEADS) * HEAD, device=device)
    heads = qkv.clone().view(TOKENS, -1, HEAD).split([Q_HEADS, KV_HEADS, KV_HEADS], 1)
    positions = torch.randint(20, (TOKENS,), device=device)
    weights = [torch.nn.Parameter(each) for each in randn(2, HEAD, device=device)]
    return qkv, heads, weights, randn(20, width, device=device), positions


@pytest.mark.parametrize(("is_neox", "width"), [(True, 64), (False, 64), (True, 16)])
def test_qk_norm_and_rope(is_neox, width, device):
    qkv, (q, k, v), weights, table, positions = attention_inputs(device, width)
    arguments = (qkv, Q_HEADS, KV_HEADS, KV_HEADS, HEAD, EPS, *weights, table, is_neox, positions)
    assert_traces(vllm.fused_qk_norm_rope, *arguments)
    vllm.fused_qk_norm_rope(*arguments)
    q, k = (
        rotated(rms(x) * w, table, positions, is_neox) for x, w in zip((q, k), weights, strict=True)
    )
    assert_bits(qkv, torch.cat((q, k, v), 1).flatten(1))


@pytest.mark.parametrize(("cache_dtype", "pairs"), [("auto", 16), ("auto", 0), ("fp8", 32)])
def test_qk_norm_rope_and_cache(cache_dtype, pairs, device):
    qkv, (q, k, v), weights, table, positions = attention_inputs(device, 2 * pairs or 64)
    q, k = ((rms(x) * (w.float() + 1)).bfloat16() for x, w in zip((q, k), weights, strict=True))
    if pairs:
        q, k = (rotated(x, table, positions, True).bfloat16() for x in (q, k))
    is_fp8 = cache_dtype == "fp8"
    outputs = [torch.zeros_like(each).flatten(1) for each in (q, k, v)]
    outputs[0] = outputs[0].to(FP8) if is_fp8 else outputs[0]
    # Heads lie outside the page's slots. The last token has no slot, and the second a negative one.
    caches = qkv.new_zeros(2, 3, KV_HEADS, 4, HEAD, dtype=torch.uint8 if is_fp8 else None)
    caches = caches.transpose(2, 3)
    slots = torch.tensor([5, -1, 0, 11, 2, 3, 8, 6], device=device)
    scales = torch.tensor([[0.5], [0.25]], device=device)

    arguments = (*outputs, qkv, *weights, *table.chunk(2, -1), positions, slots, *caches)
    arguments += (HEAD, Q_HEADS, KV_HEADS, pairs, EPS, 1.0, cache_dtype, 2.0, *scales)
    assert_traces(vllm.fused_qknorm_rope_cache, *arguments)
    vllm.fused_qknorm_rope_cache(*arguments)
    for output, expected in zip(outputs, (q / 2 if is_fp8 else q, k, v), strict=True):
        assert_bits(output, expected.flatten(1))
    for cache, rows, scale in zip(caches, (k, v), scales, strict=True):
        expected = rows.new_zeros(12, KV_HEADS, HEAD)
        expected[slots[slots >= 0]] = rows[:-1][slots >= 0]
        stored = cache.flatten(0, 1)
        assert_bits(*((stored.view(FP8), expected / scale) if is_fp8 else (stored, expected)))
