"""normjit.torch's modules do all that their base classes do."""

import io
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import normjit.torch

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore:.*(nested|legacy|removed)")


@pytest.fixture(params=["RMSNorm", "LayerNorm"])
def pair(request):
    """One of our modules and one of its base class, with the same random parameters."""
    ours, base = (getattr(library, request.param)(8) for library in (normjit.torch, nn))
    for parameter in base.parameters():
        nn.init.normal_(parameter)
    ours.load_state_dict(base.state_dict())
    return ours, base


def reloaded(script):
    file = io.BytesIO()
    torch.jit.save(script, file)
    return torch.jit.load(io.BytesIO(file.getvalue()))


def with_nested(layout):
    def use(module, x):
        return module(torch.nested.nested_tensor([x[:1], x[1:]], layout=layout)).unbind()

    return use


def with_autocast(module, x):
    with torch.autocast(x.device.type, torch.bfloat16):
        return module(x), module(x.bfloat16())


def gradient_penalty(module, x):
    x = x.clone().requires_grad_()
    (dx,) = torch.autograd.grad(module(x).sin().sum(), x, create_graph=True)
    return torch.autograd.grad(dx.square().sum(), (x, module.weight))


def checkpointed(module, x):
    return torch.autograd.grad(checkpoint(module, x, use_reentrant=False).sum(), module.weight)


def on_a_default_device(module, x):
    with torch.device("meta"):
        return module(x)


class Tagged(torch.Tensor):
    pass


USES = {
    "script": lambda module, x: reloaded(torch.jit.script(module))(x),
    "trace": lambda module, x: reloaded(torch.jit.trace(module, x + 1))(x),
    "fx": lambda module, x: torch.fx.symbolic_trace(module)(x),
    "vmap": lambda module, x: torch.vmap(module)(x),
    "hessian": lambda module, x: torch.func.hessian(lambda x: module(x).sin().sum())(x[0]),
    "functionalize": lambda module, x: torch.func.functionalize(module)(x),
    "jagged": with_nested(torch.jagged),
    "subclass": lambda module, x: type(module(x.as_subclass(Tagged))) is Tagged,
    "autocast": with_autocast,
    "gradient penalty": gradient_penalty,
    "checkpoint": checkpointed,
    "default device": on_a_default_device,
    "no rows": lambda module, x: module(x[:0]),
}


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
@pytest.mark.parametrize("use", USES)
def test_a_use_gives_what_the_base_class_gives(pair, use, device):
    if use in ("script", "trace") and not hasattr(torch.jit, use):
        pytest.skip("this PyTorch no longer has TorchScript")
    x = torch.randn(3, 8, device=device)
    torch.testing.assert_close(*(USES[use](module.to(device), x) for module in pair))


def test_a_strided_nested_tensor():
    x = torch.randn(3, 8)
    modules = (normjit.torch.LayerNorm(8), nn.LayerNorm(8))
    torch.testing.assert_close(*(with_nested(torch.strided)(module, x) for module in modules))


class Functions(nn.Module):
    def forward(self, x):
        y, total = normjit.torch.add_rms_norm(x, x.cos(), [8], x[0], 1e-5, weight_offset=1.0)
        return normjit.torch.layer_norm(y * total, [8])


@pytest.mark.parametrize("dynamo", [True, False])
def test_onnx_export(dynamo, tmp_path):
    import onnxruntime  # A machine that runs only the CUDA tests need not have it.

    # PyTorch's older exporter knows no RMSNorm.
    more = [normjit.torch.RMSNorm(8, 1e-5), Functions()] if dynamo else []
    model, x = nn.Sequential(normjit.torch.LayerNorm(8), *more).eval(), torch.randn(3, 8)
    path = tmp_path / "model.onnx"
    torch.onnx.export(model, (x + 1,), path, input_names=["x"], dynamo=dynamo, verbose=False)
    (y,) = onnxruntime.InferenceSession(path).run(None, {"x": x.numpy()})
    torch.testing.assert_close(torch.from_numpy(y), model(x))


def test_sequence_parallel():
    program = Path(__file__).with_name("sequence_parallel.py")
    process = subprocess.run([sys.executable, program], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
