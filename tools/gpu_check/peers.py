"""Each kind of case as a PyTorch user would write it, from inputs by name to outputs by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import layer_norm, rms_norm, silu

import torch_attention
from timed_ops import QUANTS
from torch_quant import quantize

Tensors = dict[str, Tensor]
EPS = 1e-5


def rms(inputs: Tensors) -> Tensors:
    weight = inputs["weight"]
    return {"y": rms_norm(inputs["x"], list(weight.shape), weight, EPS)}


def add_rms(inputs: Tensors) -> Tensors:
    total = inputs["x"] + inputs["residual"]
    return {**rms({"x": total, "weight": inputs["weight"]}), "sum": total}


def rms_quantized(quant: dict[str, Any], inputs: Tensors) -> Tensors:
    return quantize(rms(inputs)["y"], quant, inputs)


def attention(inputs: Tensors) -> Tensors:
    caches = {f"{name}_cache": torch.empty_like(inputs[f"{name}_in"]) for name in "kv"}
    return {"q": torch_attention.attention(inputs, **caches), **caches}


def layer(inputs: Tensors) -> Tensors:
    weight = inputs["weight"]
    return {"y": layer_norm(inputs["x"], list(weight.shape), weight, inputs["bias"], EPS)}


def _normalized(x: Tensor) -> Tensor:
    return rms_norm(x.float(), x.shape[-1:], eps=EPS)


def sandwich(inputs: Tensors) -> Tensors:
    def norm(x: Tensor, weight: str) -> Tensor:
        return (_normalized(x) * (1 + inputs[weight].float())).to(x.dtype)

    total = norm(inputs["x"], "post_weight") + inputs["residual"]
    return {"sum": total, "y": norm(total, "weight")}


def modulation(inputs: Tensors) -> Tensors:
    x, scale = inputs["x"], inputs["scale"]
    total = (x * inputs["gate"] + inputs["residual"]).to(x.dtype)
    normalized = layer_norm(total.to(scale.dtype), x.shape[-1:], eps=EPS)
    return {"sum": total, "y": (normalized * (1 + scale) + inputs["shift"]).to(x.dtype)}


def sigmoid_gate(inputs: Tensors) -> Tensors:
    return {"y": rms(inputs)["y"] * inputs["gate"].sigmoid()}


def swiglu_fp8(inputs: Tensors) -> Tensors:
    return quantize(silu(inputs["x"]) * inputs["up"], QUANTS["fp8_group"], inputs)


def rms_backward(inputs: Tensors) -> Tensors:
    dy, rstd = inputs["dy"].float(), inputs["rstd"]
    normalized, scaled = inputs["x"] * rstd, dy * inputs["weight"]
    dx = (scaled - normalized * (scaled * normalized).mean(1, keepdim=True)) * rstd
    dtype = inputs["x"].dtype
    return {"dx": dx.to(dtype), "dweight": (dy * normalized).sum(0).to(dtype)}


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
    **{peer.__name__: peer for peer in (rms, add_rms, attention, layer, layer_backward)},
    **{peer.__name__: peer for peer in (sandwich, modulation, sigmoid_gate, swiglu_fp8)},
    "wide_modulation": modulation,
    "rms_backward": rms_backward,
    **{f"rms_{name}": partial(rms_quantized, quant) for name, quant in QUANTS.items()},
}
