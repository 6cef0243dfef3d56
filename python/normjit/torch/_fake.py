"""What the private operators return, for tensors without data.

The checks, dtypes and shapes are those of runtime/operators/rules.cpp. Those rules take plain
numbers, so this module only translates symbolic sizes, without fixing their values. It counts on
every shape lining up with that of `input` at the last axis.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from normjit._errors import ArgumentError
from normjit.lib import _native

Tensors = tuple[Tensor | None, ...]
_Shapes = Mapping[str, Sequence[int]]

# Their sizes may differ from those of `input`, and come from the forward operator.
_STATISTICS = ("mean", "rstd")


def _traced_value(size: int | torch.SymInt) -> int | None:
    """None for a size that depends on data. Unlike `int(size)`, this adds no guard."""
    value: Any = size.node.hint if isinstance(size, torch.SymInt) else size
    return None if value is None else int(value)


def _plain_shapes(shapes: _Shapes) -> dict[str, list[int]]:
    """A size that depends on data takes the value of another shape's on its axis, or else 1."""
    values = {name: [*map(_traced_value, shape)] for name, shape in shapes.items()}
    known: dict[int, int] = {}
    for name in sorted(values, key=lambda name: name in _STATISTICS):
        for axis, value in enumerate(values[name], -len(values[name])):
            if value is not None:
                known.setdefault(axis, value)
    return {
        name: [
            known.get(axis, 1) if value is None else value
            for axis, value in enumerate(shape, -len(shape))
        ]
        for name, shape in values.items()
    }


def _equate(name: str, shape: Sequence[int], whole: Sequence[int]) -> None:
    """Tells the tracer what the rules have found of the values: that `whole` ends in `shape`."""
    for size, other in zip(shape, whole[-len(shape) :], strict=True):
        torch._check_with(
            ArgumentError,
            size == other,
            lambda: f"{name} has the sizes {[*shape]}, but input has shape {[*whole]}",
        )


def _empty(input: Tensor, dtype: str, shape: Sequence[int | None]) -> Tensor:
    pairs = zip(shape, input.shape[-len(shape) :], strict=True)
    sizes = [own if size is None else size for size, own in pairs]
    return input.new_empty(sizes, dtype=getattr(torch, dtype))


def _outputs(plan: Callable[..., Any], names: Sequence[str], arguments: Sequence[Any]) -> Tensors:
    """`arguments` are the tensors that `names` lists, then `normalized_shape`, then options."""
    normalized_shape, *options = arguments[len(names) :]
    tensors = {name: each for name, each in zip(names, arguments, strict=False) if each is not None}
    input = tensors["input"]
    shapes = {"normalized_shape": normalized_shape}
    for name, tensor in tensors.items():
        # A call comes here as soon as one of its tensors is on the meta device.
        if tensor.device != input.device:
            raise ArgumentError(f"{name} is on {tensor.device}, but input is on {input.device}")
        shapes[name] = tensor.shape

    plain = _plain_shapes(shapes)
    described = {name: (str(tensor.dtype), plain[name]) for name, tensor in tensors.items()}
    try:
        outputs = plan(*map(described.get, names), plain["normalized_shape"], *options)
    except ArgumentError as error:
        notes = [
            f"; {name} is really {[*shape]}, which depends on data"
            for name, shape in shapes.items()
            if None in map(_traced_value, shape)
        ]
        raise ArgumentError("".join([str(error), *notes])) from None

    for name, shape in shapes.items():
        if name not in _STATISTICS:
            _equate(name, shape, input.shape)
    return tuple(None if output is None else _empty(input, *output) for output in outputs)


def norm(*arguments: Any) -> Tensors:
    return _outputs(_native.plan_forward, ("input", "residual", "weight", "bias"), arguments)


def norm_backward(*arguments: Any) -> Tensors:
    names = ("grad_y", "grad_sum", "input", "mean", "rstd", "weight", "bias")
    return _outputs(_native.plan_backward, names, arguments)
