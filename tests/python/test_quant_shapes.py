"""The arrays of quantized outputs, and the formulas in which engines differ."""

import ml_dtypes
import numpy as np
import pytest
import torch

import normjit

FP8 = torch.float8_e4m3fn
GROUPS = {"dtype": "f8e4m3", "scale": "group"}


def kernel(quant, hidden=640, dtype="bf16"):
    return normjit.Kernel({"hidden": hidden, "dtype": dtype, "steps": [{"quant": quant}]})


def randn(*shape):
    return torch.randn(shape).bfloat16()


def same_bytes(a, b):
    return torch.equal(a.view(torch.uint8), b.view(torch.uint8))


@pytest.mark.parametrize("leading", [(), (1,), (4,), (2, 3), (0,)])
def test_columns_are_a_transposed_matrix_with_aligned_columns(leading):
    x = randn(*leading, 640)
    rows = x.numel() // 640
    scale = kernel({**GROUPS, "scale_layout": "columns"})(x=x).q_scale
    assert torch.equal(scale, kernel(GROUPS)(x=x).q_scale.view(rows, 5))
    assert rows == 0 or scale.stride() == (1, -(-rows // 4) * 4)


def test_packed_scales_are_exponents_in_words_with_zeros_around_them():
    x = randn(6, 640)
    packed = kernel({**GROUPS, "scale_layout": "packed"})(x=x).q_scale
    assert (packed.dtype, packed.shape, packed.stride()) == (torch.int32, (6, 2), (1, 8))
    powers = kernel({**GROUPS, "scale_rule": "rceil"})(x=x).q_scale
    wanted = torch.zeros(8, 8, dtype=torch.uint8)
    wanted[:6, :5] = powers.log2() + 127
    assert same_bytes(packed.as_strided((8, 2), (1, 8)).contiguous(), wanted)


def test_given_columns_have_any_pitch_and_keep_what_lies_between_them():
    x = randn(6, 640)
    columns = kernel({**GROUPS, "scale_layout": "columns"})
    for pitch in 6, 9:
        memory = torch.full((5, pitch), -1.0)
        columns(x=x, q_scale=memory.T[:6])
        assert torch.equal(memory.T[:6], columns(x=x).q_scale)
        assert (memory[:, 6:] == -1).all()
    with pytest.raises(ValueError, match=r"must have shape \[6, 5\] and strides such as \[1, 8\]"):
        columns(x=x, q_scale=torch.empty(6, 5))


def test_tiles_number_the_rows_in_order_whatever_the_strides():
    tiles = kernel({"format": "mxfp4", "scale_layout": "128x4"}, hidden=64)
    x = randn(5, 6, 7, 64).permute(2, 1, 0, 3)
    wanted = tiles(x=x.reshape(-1, 64))
    assert wanted.q_scale.shape == (256, 4)
    assert same_bytes(tiles(x=x).q_scale, wanted.q_scale)
    # As vLLM and PyTorch type them.
    q = torch.empty(7, 6, 5, 32, dtype=torch.float4_e2m1fn_x2)
    words = torch.empty(256, 1, dtype=torch.int32)
    tiles(x=x, q=q, q_scale=words)
    assert same_bytes(words, wanted.q_scale)
    assert same_bytes(q.view(-1, 32), wanted.q)
    with pytest.raises(ValueError, match="have the bytes of"):
        tiles(x=x, q_scale=torch.empty(210, 2, dtype=torch.uint8))


def test_numpy_gets_the_same():
    x = torch.randn(6, 640)
    for quant in {"format": "mxfp8"}, {**GROUPS, "scale_layout": "columns"}:
        both = kernel(quant, dtype="f32")
        q, scale = both(x=x.numpy())
        assert q.dtype == ml_dtypes.float8_e4m3fn
        assert np.array_equal(scale.astype(np.float32), both(x=x).q_scale.float().numpy())


def to_fp8(values):
    return values.clamp(-448, 448).to(FP8)


def rows_of_all_sizes():
    return (torch.randn(64, 5, 128) * torch.logspace(-14, 2, 64).view(-1, 1, 1)).bfloat16()


def test_vllms_fused_formula():
    y, cap = rows_of_all_sizes(), torch.tensor([3.0])
    floor = 1 / (512 * 448)
    quant = {**GROUPS, "amax_floor": 0, "scale_floor": floor, "scale_ub": True}
    q, scale = kernel(quant)(x=y.flatten(1), q_scale_ub=cap)
    wanted = (y.float().abs().amax(-1).minimum(cap) / 448).clamp(min=floor)
    assert torch.equal(scale, wanted)
    assert same_bytes(q, to_fp8(y.float() / wanted[..., None]).flatten(1))


def test_flashinfers_formula():
    y = rows_of_all_sizes()
    q, scale = kernel({**GROUPS, "amax_floor": 1e-4, "scaling": "ratio"})(x=y.flatten(1))
    amax = y.float().abs().amax(-1).clamp(min=1e-4)
    assert torch.equal(scale, amax / 448)
    factor = torch.full_like(amax, 448) / amax
    assert same_bytes(q, to_fp8(y.float() * factor[..., None]).flatten(1))


def test_deepgemms_formula():
    y = rows_of_all_sizes()
    q, scale = kernel({**GROUPS, "amax_floor": 1e-4, "scaling": "reciprocal"})(x=y.flatten(1))
    wanted = y.float().abs().amax(-1).clamp(min=1e-4) / 448
    assert torch.equal(scale, wanted)
    assert same_bytes(q, to_fp8(y.float() * wanted.reciprocal()[..., None]).flatten(1))


def test_int8_with_a_value_for_each_column():
    y = randn(50, 640)
    smooth, offset = torch.rand(640) + 0.5, torch.randn(640) * 20
    q, scale = kernel({"dtype": "i8", "scale": "row", "smooth": True})(x=y, q_smooth=smooth)
    assert torch.equal(scale, (y * smooth).abs().amax(-1) / 127)
    assert torch.equal(q, (y * smooth / scale[:, None]).round().char())
    static = kernel({"dtype": "i8", "scale": "column", "offset": True})
    q = static(x=y, q_scale=smooth / 60, q_offset=offset).q
    assert torch.equal(q, (y / (smooth / 60) + offset).round().clamp(-128, 127).char())
