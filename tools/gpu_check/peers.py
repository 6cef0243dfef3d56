"""Each kind of case as a PyTorch user would write it, from inputs by name to outputs by name."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import layer_norm, rms_norm

Tensors = dict[str, Tensor]
EPS = 1e-5


def rms(inputs: Tensors) -> Tensors:
    weight = inputs["weight"]
    return {"y": rms_norm(inputs["x"], list(weight.shape), weight, EPS)}


def add_rms(inputs: Tensors) -> Tensors:
    total = inputs["x"] + inputs["residual"]
    return {**rms({"x": total, "weight": inputs["weight"]}), "sum": total}


def quantize(y: Tensor, group: int) -> Tensors:
    groups = y.float().unflatten(1, (-1, group))
    largest = torch.finfo(torch.float8_e4m3fn).max
    scale = groups.abs().amax(dim=2, keepdim=True).clamp(min=1e-10) / largest
    q = (groups / scale).clamp(-largest, largest).to(torch.float8_e4m3fn)
    return {"q": q.flatten(1), "q_scale": scale.flatten(1)}


def rms_fp8(inputs: Tensors) -> Tensors:
    return quantize(rms(inputs)["y"], len(inputs["weight"]))


def rms_fp8_group(inputs: Tensors) -> Tensors:
    return quantize(rms(inputs)["y"], 128)


def layer(inputs: Tensors) -> Tensors:
    weight = inputs["weight"]
    return {"y": layer_norm(inputs["x"], list(weight.shape), weight, inputs["bias"], EPS)}


def layer_backward(inputs: Tensors) -> Tensors:
    weight = inputs["weight"]
    # On the CPU, PyTorch wants the statistics in the input's type.
    statistics = torch.float32 if weight.is_cuda else weight.dtype
    dx, dweight, dbias = torch.ops.aten.native_layer_norm_backward(
        inputs["dy"],
        inputs["x"],
        list(weight.shape),
        inputs["mean"].to(statistics),
        inputs["rstd"].to(statistics),
        weight,
        weight,  # It stands for the bias, of which only the shape and the type matter.
        [True, True, True],
    )
    return {"dx": dx, "dweight": dweight, "dbias": dbias}


PEERS: dict[str, Callable[[Tensors], Tensors]] = {
    peer.__name__: peer for peer in (rms, add_rms, rms_fp8, rms_fp8_group, layer, layer_backward)
}
