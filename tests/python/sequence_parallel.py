"""Norms under SequenceParallel on two ranks, beside their base classes. A test runs this."""

import os
import tempfile

import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import SequenceParallel, parallelize_module

import normjit.torch

RANKS = 2


def patched(module):
    assert normjit.torch.patch(module).swapped
    return module


def results(module, mesh):
    torch.manual_seed(0)
    nn.init.normal_(module.weight)
    x = torch.randn(RANKS, 2, 3, 8)[mesh.get_rank()].requires_grad_()
    y = parallelize_module(module, mesh, SequenceParallel())(x)
    y.to_local().sin().sum().backward()
    return y.full_tensor(), x.grad, module.weight.grad.full_tensor()


def run(rank, path):
    distributed.init_process_group("gloo", f"file://{path}", rank=rank, world_size=RANKS)
    mesh = init_device_mesh("cpu", (RANKS,))
    for name in ("RMSNorm", "LayerNorm"):
        base = getattr(nn, name)
        for module in (getattr(normjit.torch, name)(8), patched(base(8))):
            torch.testing.assert_close(results(module, mesh), results(base(8), mesh))
    distributed.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(run, (f"{folder}/store",), RANKS, start_method="fork")
