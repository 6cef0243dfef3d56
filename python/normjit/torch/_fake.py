"""A kernel's outputs, for tensors without data.

The checks, dtypes, shapes and strides are those of the native rules. Those take plain numbers, so
this module only finds how their results follow from symbolic sizes, without fixing the values.
"""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from normjit._errors import ArgumentError
from normjit.lib import _native
from normjit.torch._description import output_names

_Shapes = dict[str, list[int]]
# For each output, its dtype, shape and strides.
_Plan = dict[str, list[Any]]

_SHAPE, _STRIDES = 1, 2
_ALIGNED_SIZE = 1 << 12  # A multiple of all that a layout pads its rows to.


def _traced_value(size: int | torch.SymInt) -> int | None:
    """None for a size that depends on data. Unlike `int(size)`, this adds no guard."""
    value: Any = size.node.hint if isinstance(size, torch.SymInt) else size
    return None if value is None else int(value)


def readable(shape: Sequence[int]) -> list[Any]:
    """For a message: each symbol by its value, if it has one."""
    return [size if (value := _traced_value(size)) is None else value for size in shape]


def _plain_shapes(tensors: Mapping[str, Tensor]) -> _Shapes:
    """A size that depends on data takes the value of a like tensor's on its axis, or else 1."""
    values = {name: [*map(_traced_value, tensor.shape)] for name, tensor in tensors.items()}
    known: dict[tuple[int, int], int] = {}
    for shape in values.values():
        for axis, value in enumerate(shape):
            if value not in (None, 1):
                known.setdefault((len(shape), axis), value or 0)
    return {
        name: [
            known.get((len(shape), axis), 1) if value is None else value
            for axis, value in enumerate(shape)
        ]
        for name, shape in values.items()
    }


def _plan(text: str, tensors: Mapping[str, Tensor], shapes: _Shapes, checks: bool) -> _Plan:
    given = {name: (str(tensor.dtype), tuple(shapes[name])) for name, tensor in tensors.items()}
    plan: _Plan = json.loads(_native.plan_call(text, given, checks))
    return plan


def _check(text: str, tensors: Mapping[str, Tensor], shapes: _Shapes) -> None:
    (first_name, first), *others = tensors.items()
    for name, tensor in others:
        # A call comes here as soon as one of its tensors is on the meta device.
        if tensor.device != first.device:
            raise ArgumentError(
                f"{name} is on {tensor.device}, but {first_name} is on {first.device}"
            )
    try:
        _plan(text, tensors, shapes, checks=True)
    except ArgumentError as error:
        notes = [
            f"; {name} is really {[*tensor.shape]}, which depends on data"
            for name, tensor in tensors.items()
            if None in map(_traced_value, tensor.shape)
        ]
        raise ArgumentError("".join([str(error), *notes])) from None


def _free_sizes(
    text: str, tensors: Mapping[str, Tensor], shapes: _Shapes
) -> dict[tuple[str, int], Any]:
    """The sizes that the description does not fix, by their operand and axis."""

    def may_be(value: int, name: str, axis: int) -> bool:
        changed = [*shapes[name][:axis], value, *shapes[name][axis + 1 :]]
        try:
            _plan(text, tensors, shapes | {name: changed}, checks=False)
        except ArgumentError:
            return False
        return True

    return {
        (name, axis): size
        for name, tensor in tensors.items()
        for axis, size in enumerate(tensor.shape)
        if may_be(1, name, axis) and may_be(_ALIGNED_SIZE, name, axis)
    }


def _formula(least: int, trials: Sequence[tuple[Any, int]]) -> Any:
    """A size or a stride, which is `least * ceil(product of some free sizes / padding)`.

    `least` is its value where all those are 1. Each trial has one of them, and the value where only
    that one is `_ALIGNED_SIZE`.
    """
    factors = [(symbol, value) for symbol, value in trials if value != least]
    if not factors:
        return least
    padding = least * _ALIGNED_SIZE // factors[0][1]
    return least * ((math.prod(symbol for symbol, _ in factors) + padding - 1) // padding)


def empty_outputs(text: str, tensors: Mapping[str, Tensor]) -> list[Tensor]:
    """Checks a call's operands, and allocates the outputs that are not among them."""
    shapes = _plain_shapes(tensors)
    _check(text, tensors, shapes)
    if all(name in tensors for name in output_names(text)):
        return []

    # With no symbol, the plan is for the sizes as they are.
    is_symbolic = any(
        isinstance(size, torch.SymInt) for each in tensors.values() for size in each.shape
    )
    symbols = _free_sizes(text, tensors, shapes) if is_symbolic else {}

    def plan_with(large: tuple[str, int] | None) -> _Plan:
        for name, axis in symbols:
            shapes[name][axis] = _ALIGNED_SIZE if (name, axis) == large else 1
        return _plan(text, tensors, shapes, checks=False)

    least = plan_with(None)
    trials = [(symbol, plan_with(place)) for place, symbol in symbols.items()]

    def formulas(name: str, part: int) -> list[Any]:
        return [
            _formula(value, [(symbol, plan[name][part][axis]) for symbol, plan in trials])
            for axis, value in enumerate(least[name][part])
        ]

    first = next(iter(tensors.values()))
    return [
        first.new_empty_strided(
            formulas(name, _SHAPE), formulas(name, _STRIDES), dtype=getattr(torch, dtype)
        )
        for name, (dtype, _, _) in least.items()
    ]
