"""torch_npu's tensors. CI runs this on a double of that package, and ./dev npu-check on an NPU."""

import copy

import pytest
import torch
import torch_npu
from torch.utils._pytree import tree_map_only

import normjit
import normjit.torch
import npu_formulas
from accuracy import assert_accurate, norm, randn
from normjit import ops

OP = {"norm": "rms", "hidden": 64, "dtype": "f16"}
IS_DOUBLE = vars(torch_npu).get("IS_DOUBLE", False)
IS_310P = normjit.Kernel(OP, "ascend").target == "ascend:310p"

needs_910b = pytest.mark.skipif(IS_310P, reason="310P has no sums over rows, and no rotation")


def on_npu(tree, device="npu"):
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), tree)


def outputs_and_gradients(function, inputs, device):
    inputs = [each.detach().to(device).requires_grad_(each.is_floating_point()) for each in inputs]
    y = function(*inputs)
    y.sum().backward()  # Its gradient is one number, expanded.
    return [y.detach().cpu(), *(each.grad.cpu() for each in inputs if each.grad is not None)]


def assert_as_on_cpu(function, *inputs):
    actual, expected = (outputs_and_gradients(function, inputs, each) for each in ("npu", "cpu"))
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("device", range(min(torch.npu.device_count(), 2)))
def test_a_kernel_runs_where_its_tensors_are_after_what_was_queued(device):
    x, weight = on_npu((randn(9, 64).half(), randn(64).half()), f"npu:{device}")
    before = torch.npu.current_device()
    y = normjit.Kernel(OP, "ascend")(x=x * 2, weight=weight).y
    assert (y.device, torch.npu.current_device()) == (x.device, before)
    assert_accurate(y, *norm(x * 2, weight))


def test_work_goes_to_the_current_stream():
    x, weight = on_npu((randn(9, 64).half(), randn(64).half()))
    torch.npu.synchronize()
    stream = torch.npu.Stream()
    with torch.npu.stream(stream):
        y = ops.rms_norm(x, [64], weight, 1e-5)
    if IS_DOUBLE:  # It runs nothing until it is waited for.
        assert not y.cpu().any()
    stream.synchronize()
    assert_accurate(y, *norm(x, weight))


def test_rows_that_are_not_dense_are_copied_by_pytorch():
    x, weight = on_npu((randn(64, 9).half(), randn(64).half()))
    assert_accurate(normjit.Kernel(OP, "ascend")(x=x.T, weight=weight).y, *norm(x.T, weight))
    assert_accurate(ops.rms_norm(x.T, [64], weight, 1e-5), *norm(x.T, weight))


def test_an_internal_format_is_refused():
    fractal_nz = 29
    x = torch_npu.npu_format_cast(randn(32, 64).half().to("npu"), fractal_nz)
    if torch_npu.get_npu_format(x) != fractal_nz:
        pytest.skip("internal formats are switched off")
    with pytest.raises(ValueError, match="input has one of the NPU's internal formats"):
        ops.rms_norm(x, [64])


@needs_910b
def test_the_operators_follow_their_formulas_and_agree_with_torch_npu():
    # Huawei's bf16 kernels round in another way for each tiling; those for f16 do not.
    for name, *given in npu_formulas.cases(torch.float16, (50, 256)):
        arguments, keywords = on_npu(given)
        outputs = getattr(ops, name)(*arguments, **keywords)
        formula = getattr(npu_formulas, name)(*given[0], **given[1])
        npu_formulas.assert_agree(outputs, formula, share=0.995)
        npu_formulas.assert_agree(outputs, getattr(torch_npu, name)(*arguments, **keywords), 0.5)


@needs_910b
def test_the_functions_have_gradients():
    def add_rms_norm(x, residual, weight):
        return normjit.torch.add_rms_norm(x, residual, [64], weight)[0]

    assert_as_on_cpu(add_rms_norm, randn(7, 64), randn(7, 64), randn(64))


@needs_910b
def test_a_chain_trains_on_heads_that_were_transposed():
    steps = [{"norm": "rms"}, {"mul": "weight", "per": "column"}, {"rope": "neox"}, {"store": "y"}]
    kernel = normjit.torch.Kernel({"hidden": 32, "dtype": "f32", "steps": steps})
    table, positions = randn(5, 32), torch.arange(5)

    def attend(x, weight):
        place = {"cos_sin": table.to(x.device), "positions": positions.to(x.device)[None, None]}
        return kernel(x=x.transpose(1, 2), weight=weight, **place).y

    assert_as_on_cpu(attend, randn(2, 5, 3, 32), randn(32))


class OwnNorm(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(randn(64))

    def forward(self, x):
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5) * self.weight


def test_a_patched_module_runs_a_kernel():
    original = torch.nn.Sequential(OwnNorm())
    patched = copy.deepcopy(original).to("npu")
    report = normjit.torch.patch(patched)
    x = randn(3, 64)
    with torch.no_grad():
        for _ in range(3):  # Later calls take a shorter way.
            torch.testing.assert_close(patched(x.to("npu")).cpu(), original(x))
    assert report.kernel_calls == 3


def apply_rotary_pos_emb(q, k, cos, sin, unsqueeze_dim=1):
    def rotate(x):
        first, second = x.chunk(2, -1)
        turned = torch.cat((-second, first), -1)
        return x * cos.unsqueeze(unsqueeze_dim) + turned * sin.unsqueeze(unsqueeze_dim)

    return rotate(q), rotate(k)


class OwnAttention(torch.nn.Module):
    def forward(self, q, k, cos, sin):
        return apply_rotary_pos_emb(q, k, cos, sin)


@needs_910b
def test_a_patched_module_rotates_with_a_kernel():
    angles = randn(2, 5, 16).repeat(1, 1, 2)
    arguments = (*randn(2, 2, 5, 3, 32).transpose(2, 3), angles.cos(), angles.sin())
    patched = torch.nn.ModuleList([OwnAttention()])
    report = normjit.torch.patch(patched)
    rotated = on_npu(patched[0](*on_npu(arguments)), "cpu")
    torch.testing.assert_close(rotated, apply_rotary_pos_emb(*arguments))
    assert report.kernel_calls > 0
    assert not report.other_calls
