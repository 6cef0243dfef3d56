"""An op description as the native code reads it. Its canonical JSON text stands for it."""

import dataclasses
import functools
import json
from typing import Any

import torch

from normjit._errors import ArgumentError
from normjit.lib import _native
from normjit.torch._state import untraced

Op = dict[str, Any]

# A program has a few dozen, unless it keeps changing an eps.
_REMEMBERED = 1024


@dataclasses.dataclass(frozen=True)
class Operand:
    dtype: torch.dtype
    per: str
    is_output: bool


@dataclasses.dataclass(frozen=True)
class Description:
    text: str
    op: Op
    chains: list[Op]
    """Its parts, or one with the steps that it has or that its short form stands for."""
    operands: dict[str, Operand]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@functools.lru_cache(_REMEMBERED)
def describe(text: str) -> Description:
    """Reads JSON text, or raises `ArgumentError`. It compiles nothing."""
    read = json.loads(_native.describe_op(text))
    operands = {
        each["name"]: Operand(getattr(torch, each["dtype"]), each["per"], each["is_output"])
        for each in read["operands"]
    }
    return Description(
        text=json.dumps(read["op"], separators=(",", ":")),
        op=read["op"],
        chains=read["op"].get("parts", [{"steps": read["steps"]}]),
        operands=operands,
        inputs=tuple(name for name, operand in operands.items() if not operand.is_output),
        outputs=tuple(name for name, operand in operands.items() if operand.is_output),
    )


@untraced
def input_names(text: str) -> tuple[str, ...]:
    return describe(text).inputs


@untraced
def output_names(text: str) -> tuple[str, ...]:
    return describe(text).outputs


@untraced
def stores_at_slots(text: str) -> bool:
    return any("at" in step for chain in describe(text).chains for step in chain["steps"])


@functools.lru_cache(_REMEMBERED)
def compiled(text: str, target: str) -> _native.Kernel:
    return _native.Kernel(text, target)


@functools.lru_cache(_REMEMBERED)
def operator_shortcut(text: str) -> _native.OperatorShortcut | None:
    return None if "parts" in describe(text).op else _native.OperatorShortcut()


def has_kernels(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu or tensor.is_cuda or tensor.device.type == "npu"


@functools.lru_cache(_REMEMBERED)
def _compiled_on_npu(text: str, device: torch.device) -> _native.Kernel:
    # A thread that has no NPU yet would otherwise open the first.
    with torch.get_device_module(device).device(device.index):
        return _native.Kernel(text, "ascend")


def kernel_for(text: str, first: torch.Tensor) -> _native.Kernel:
    """The kernel for the device of a call's first tensor."""
    if first.is_cpu or first.is_cuda:
        return compiled(text, "cpu" if first.is_cpu else "cuda")
    if not has_kernels(first):
        raise ArgumentError(
            f"{describe(text).inputs[0]} is on {first.device}, "
            "but must be on the CPU, a CUDA device or an NPU"
        )
    return _compiled_on_npu(text, first.device)
