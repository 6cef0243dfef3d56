"""normjit's quantized outputs as a PyTorch user would write them, for peers to be timed."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

Tensors = dict[str, Tensor]
FP8 = torch.float8_e4m3fn


def quant_inputs(quant: Mapping[str, Any], hidden: int, device: str) -> Tensors:
    """Returns values for the inputs that a quant has, which suit a normalized row."""
    inputs = {}
    if quant.get("format") == "nvfp4":
        inputs["q_global"] = torch.full((1,), 200.0)
    if quant.get("smooth"):
        inputs["q_smooth"] = torch.rand(hidden) + 0.5
    if quant.get("scale") == "column":
        inputs |= {"q_scale": (torch.rand(hidden) + 1) / 30, "q_offset": torch.randn(hidden)}
    return {name: tensor.to(device) for name, tensor in inputs.items()}


def _amax(groups: Tensor) -> Tensor:
    return groups.abs().amax(-1, keepdim=True)


def _fp8(values: Tensor) -> Tensor:
    return values.clamp(-448, 448).to(FP8).flatten(1)


def _i8(values: Tensor) -> Tensor:
    return values.round().clamp(-128, 127).to(torch.int8)


def _fp4(values: Tensor) -> Tensor:
    size = values.abs()
    # The code grows by two, one and a half for each unit of the value.
    codes = torch.minimum(torch.minimum(2 * size, size + 2), size / 2 + 4).round().clamp(max=7)
    signed = codes.int() + 8 * (values.view(torch.int32) < 0)
    pairs: Tensor = signed.flatten(1).unflatten(1, (-1, 2))
    return (pairs[..., 0] + 16 * pairs[..., 1]).to(torch.uint8)


def _exponent_above(values: Tensor) -> Tensor:
    return (values.view(torch.int32) + 0x7FFFFF) >> 23


def _power(exponents: Tensor) -> Tensor:
    return (exponents << 23).view(torch.float32)


def _tiles(scales: Tensor) -> Tensor:
    """Takes and returns bytes."""
    padded = pad(scales, (0, -scales.shape[1] % 4, 0, -len(scales) % 128))
    tiles = padded.view(-1, 4, 32, padded.shape[1] // 4, 4).permute(0, 3, 2, 1, 4)
    return tiles.reshape(padded.shape)


def _columns(words: Tensor) -> Tensor:
    return pad(words.T, (0, -len(words) % 4)).contiguous().T[: len(words)]


def _plain(y: Tensor, quant: Mapping[str, Any], inputs: Tensors) -> Tensors:
    if quant["scale"] == "column":
        return {"q": _i8(y / inputs["q_scale"] + inputs["q_offset"])}
    y = y * inputs["q_smooth"] if quant.get("smooth") else y
    groups = y.unflatten(1, (-1, 128 if quant["scale"] == "group" else y.shape[1]))
    scale = _amax(groups).clamp(min=1e-10) / (127 if quant["dtype"] == "i8" else 448)
    stored = scale.flatten(1)
    if quant.get("scale_layout") == "columns":
        stored = _columns(stored)
    elif quant.get("scale_layout") == "packed":
        exponents = _exponent_above(scale)
        scale = _power(exponents)
        padded = pad(exponents.flatten(1).to(torch.uint8), (0, -stored.shape[1] % 4))
        stored = _columns(padded.view(torch.int32))
    q = _i8(groups / scale).flatten(1) if quant["dtype"] == "i8" else _fp8(groups / scale)
    return {"q": q, "q_scale": stored}


def _mx(y: Tensor, is_fp8: bool) -> Tensors:
    blocks = y.unflatten(1, (-1, 32))
    exponents = _exponent_above(_amax(blocks) / (448 if is_fp8 else 6))
    scaled = blocks * _power(254 - exponents)
    scales = _tiles(exponents.flatten(1).to(torch.uint8))
    return {"q": _fp8(scaled) if is_fp8 else _fp4(scaled), "q_scale": scales}


def _nvfp4(y: Tensor, global_scale: Tensor) -> Tensors:
    blocks = y.unflatten(1, (-1, 16))
    scales = _fp8(global_scale * (_amax(blocks) * (1 / 6)))
    decoded = scales.float()[..., None]
    factor = torch.where(decoded == 0, 0, global_scale / decoded)
    return {"q": _fp4(blocks * factor), "q_scale": _tiles(scales.view(torch.uint8))}


def _ggml(y: Tensor, name: str) -> Tensors:
    blocks = y.unflatten(1, (-1, 256 if name == "q8_k" else 32))
    if name == "q8_k":
        extreme = -blocks.gather(-1, blocks.abs().argmax(-1, keepdim=True))
    else:
        extreme = _amax(blocks)
    factor = torch.where(extreme == 0, 0, torch.full_like(extreme, 127) / extreme)
    q = _i8(blocks * factor)
    if name == "q8_k":
        sums = q.unflatten(-1, (16, 16)).sum(-1, dtype=torch.int16)
        fields = [torch.where(extreme == 0, 0, 1 / factor), q, sums]
    elif name == "q8_1":
        fields = [(extreme / 127).half(), (extreme / 127 * q.sum(-1, keepdim=True)).half(), q]
    else:
        fields = [(extreme / 127).half(), q]
    return {"q": torch.cat([field.view(torch.uint8) for field in fields], -1).flatten(1)}


def quantize(y: Tensor, quant: Mapping[str, Any], inputs: Tensors) -> Tensors:
    """Quantizes a matrix by one of timed_ops.QUANTS. Scales in tiles come as bytes."""
    name = quant.get("format")
    if name is None:
        return _plain(y.float(), quant, inputs)
    if name == "nvfp4":
        return _nvfp4(y.float(), inputs["q_global"])
    return _mx(y.float(), name == "mxfp8") if name.startswith("mx") else _ggml(y.float(), name)
