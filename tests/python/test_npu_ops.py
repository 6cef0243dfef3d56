"""torch_npu's operators in normjit.ops, on the CPU and a GPU. npu/ runs them on Ascend."""

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map_only

import npu_formulas
from accuracy import HALF_TYPES, randn
from normjit import ArgumentError, ops

X, GAMMA = torch.ones(2, 8), torch.ones(8)


@pytest.mark.parametrize("dtype", HALF_TYPES, ids=str)
def test_each_operator_follows_its_formula(dtype, device):
    for name, arguments, keywords in npu_formulas.cases(dtype):
        expected = getattr(npu_formulas, name)(*arguments, **keywords)
        placed = tree_map_only(torch.Tensor, lambda each: each.to(device), (arguments, keywords))
        outputs = getattr(ops, name)(*placed[0], **placed[1])
        assert [each is None for each in outputs] == [each is None for each in expected]
        npu_formulas.assert_agree(outputs, expected, share=0.995)


def test_gamma_may_have_several_axes_and_rstd_none_of_them():
    x, dy = randn(2, 3, 5, 4, 6)
    gamma = randn(4, 6)
    y, rstd = ops.npu_rms_norm(x, gamma)
    npu_formulas.assert_agree((y, rstd), npu_formulas.npu_rms_norm(x, gamma), share=1)
    expected = npu_formulas.npu_rms_norm_backward(dy, x, gamma, rstd)
    for statistic in (rstd, rstd.reshape(3, 5), rstd.flatten()):
        npu_formulas.assert_agree(ops.npu_rms_norm_backward(dy, x, gamma, statistic), expected, 1)


def test_known_values_in_numpy():
    x = np.array([[3.0, -3.0, 3.0, 3.0]], np.float32)
    gamma, scales = np.array([[1, 2, 3, 100], [2, 2, 0.5, 2]], np.float32)
    zero_points = np.array([-5, 0, 1, 0], np.int32)
    y1, y2, total = ops.npu_add_rms_norm_quant(
        x, x / 3, gamma, scales, zero_points, epsilon=0, div_mode=False, dst_type=np.int8
    )
    assert (y1.tolist(), y2, total.tolist()) == ([[-3, -4, 2, 127]], None, [[4, -4, 4, 4]])
    y1, y2, _, scale1, scale2 = ops.npu_add_rms_norm_dynamic_quant(
        x, x / 3, gamma * 1.27, epsilon=0, output_mask=[False, True]
    )
    assert (y1, scale1, y2.tolist(), scale2.tolist()) == (None, None, [[1, -3, 4, 127]], [1])


def test_no_rows_give_empty_outputs():
    y1, _, _, scale1, _ = ops.npu_add_rms_norm_dynamic_quant(X[:0], X[:0], GAMMA, output_mask=[])
    assert (y1.shape, scale1.shape) == ((0, 8), (0,))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x2": X.half()}, "x2 has dtype f16, but must have f32, as x1 does"),
        ({"scales1": GAMMA[:1]}, r"scales1 has shape \[1\], but must have \[8\], like gamma"),
        ({"scales1": GAMMA.int(), "div_mode": False}, "scales1 has dtype int32"),
        ({"zero_points1": GAMMA.long()}, "zero_points1 has dtype int64"),
        ({"zero_points2": GAMMA}, "zero_points2 is given, but scales2 is not"),
        ({"axis": 0}, "axis is 0, but must be -1"),
        ({"dst_type": torch.uint8}, "dst_type is torch.uint8, but must be int8"),
        ({"x1": X[:, :0], "x2": X[:, :0], "gamma": GAMMA[:0]}, "gamma .* must have elements"),
    ],
)
def test_the_rules_of_static_quantization(changes, message):
    usual = {"x1": X, "x2": X, "gamma": GAMMA, "scales1": GAMMA, "zero_points1": None}
    with pytest.raises(ArgumentError, match=message):
        ops.npu_add_rms_norm_quant(**usual | changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"gamma": X}, r"gamma has shape \[2, 8\], but must have \[8\]"),
        ({"beta": X}, r"beta has shape \[2, 8\]"),
        ({"smooth_scale2": GAMMA}, "smooth_scale2 is given, but smooth_scale1 is not"),
        ({"smooth_scale1": GAMMA, "output_mask": [False, True]}, "output_mask leaves its output"),
        ({"output_mask": [False, False]}, "must ask for y1, y2 or both"),
        ({"output_mask": [True]}, "must be two booleans"),
        ({"y_dtype": torch.quint4x2}, "y_dtype is torch.quint4x2, but must be int8"),
    ],
)
def test_the_rules_of_dynamic_quantization(changes, message):
    with pytest.raises(ArgumentError, match=message):
        ops.npu_add_rms_norm_dynamic_quant(**{"x1": X, "x2": X, "gamma": GAMMA} | changes)
