"""PyTorch's streams, graphs and devices. These tests need a GPU, and skip without one."""

import copy

import pytest
import torch

import normjit
import normjit.torch
from accuracy import assert_accurate, norm, randn

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

OP = {"norm": "rms", "hidden": 1024, "dtype": "f32"}


def test_runs_on_the_current_stream():
    kernel = normjit.Kernel(OP, "cuda")
    source, weight = randn(64, 1024).cuda(), randn(1024).cuda()
    x = torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)  # A kernel on any other stream would read the zeros.
        x.copy_(source)
        y = kernel(x=x, weight=weight).y
    torch.cuda.synchronize()
    assert_accurate(y, *norm(source, weight))


def test_can_be_captured_in_a_graph():
    x, weight = randn(1024, 64).cuda().T, randn(1024).cuda()
    normjit.ops.rms_norm(x, [1024], weight, 1e-5)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = normjit.ops.rms_norm(x, [1024], weight, 1e-5)
    x.normal_()
    graph.replay()
    assert_accurate(y, *norm(x, weight))


def test_runs_on_a_device_that_is_not_current():
    if torch.cuda.device_count() < 2:
        pytest.skip("there is one GPU")
    x, weight = randn(64, 1024).cuda(1), randn(1024).cuda(1)
    y = normjit.ops.rms_norm(x, [1024], weight, 1e-5)
    assert (y.device.index, torch.cuda.current_device()) == (1, 0)
    assert_accurate(y, *norm(x, weight))


def test_a_tensor_on_the_wrong_device_is_named():
    with pytest.raises(ValueError, match="weight is on cpu, but x is on cuda:0"):
        normjit.Kernel(OP, "cuda")(x=randn(2, 1024).cuda(), weight=randn(1024))


class LlamaNorm(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(randn(1024))

    def forward(self, x):
        wide = x.float()
        return self.weight * (wide * (wide.square().mean(-1, True) + 1e-5).rsqrt()).to(x.dtype)


@pytest.mark.parametrize("autocasts", [False, True])
def test_a_patched_module_keeps_its_bits_and_gradients(autocasts):
    original = LlamaNorm().cuda().bfloat16()
    patched, x = copy.deepcopy(original), randn(64, 1024).cuda().bfloat16().requires_grad_()
    report = normjit.torch.patch(patched)
    with torch.autocast("cuda", torch.bfloat16, enabled=autocasts):
        y, expected = patched(x), original(x)
        with torch.no_grad():
            assert torch.equal(patched(x), y)
            assert torch.equal(patched(x.T.contiguous().T), y)
    assert (y == expected).float().mean() >= 0.995
    gradients = [torch.autograd.grad(each, x, x.detach().cos()) for each in (y, expected)]
    torch.testing.assert_close(*gradients, rtol=0.02, atol=0.05)
    assert (report.kernel_calls, report.other_calls) == (3, {})


@torch.no_grad()
def test_a_patched_module_can_be_captured_in_a_graph():
    module, x = LlamaNorm().cuda(), randn(64, 1024).cuda()
    report = normjit.torch.patch(module)
    module(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = module(x)
    x.normal_()
    graph.replay()
    assert_accurate(y, *norm(x, module.weight))
    assert report.kernel_calls == 2


def test_pytorchs_own_norms_are_left():
    report = normjit.torch.patch(torch.nn.LayerNorm(8).cuda())
    assert report.left == {"": "on CUDA its own code is one launch already"}
