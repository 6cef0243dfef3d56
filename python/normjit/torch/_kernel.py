"""Kernels that PyTorch can trace and differentiate."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from normjit import _frameworks
from normjit._errors import ArgumentError
from normjit.lib import _native
from normjit.torch import _state
from normjit.torch._description import Op, describe
from normjit.torch._operators import Twin, remember, run

if TYPE_CHECKING:
    from normjit.lib._native import Outputs

# The types that a description may choose for an operand.
_DATA_TYPES = (
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.complex64, torch.complex128),
)


class Kernel:
    """Like `normjit.Kernel`, for tensors on any device, but traceable and differentiable.

    `op` is a description, as a dict or JSON text. It is checked at once, and compiled for each kind
    of device when it first meets one.
    """

    def __init__(self, op: Mapping[str, Any] | str) -> None:
        description = describe(_frameworks.to_json(op))
        self._text = description.text
        self._result_type = _frameworks.result_type(description.outputs)
        self._shortcut = _native.Shortcut()

    @property
    def op(self) -> Op:
        """The canonical description."""
        op: Op = json.loads(self._text)
        return op

    def __call__(self, /, **operands: Tensor | None) -> "Outputs":
        """Fills the outputs that are given, allocates the rest, and returns a named tuple."""
        if not is_dynamo_compiling():
            outputs = self._shortcut.run(None, operands)
            if outputs is not None:
                return outputs
        result: Outputs = self._result_type(*run(self._text, operands))
        remember(self._shortcut, None, self._text, operands)
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._text,)

    def __repr__(self) -> str:
        return f"normjit.torch.Kernel({self.op})"


def _fixed(setting: Any) -> Any:
    """A setting as a plain value. A tracer is told to trace again if it changes."""
    if isinstance(setting, tuple):
        return tuple(_fixed(each) for each in setting)
    if isinstance(setting, Tensor | list):
        raise TypeError(f"a number was expected, not a {type(setting).__name__}")
    if isinstance(setting, torch.SymInt | torch.SymFloat) or (
        is_dynamo_compiling() and isinstance(setting, int | float)
    ):
        from torch.fx.experimental.symbolic_shapes import guard_scalar

        return guard_scalar(setting)
    return setting


@_state.untraced
def _text_for(
    kernels: "Kernels", settings: tuple[Any, ...], hidden: int, dtypes: dict[str, torch.dtype]
) -> str:
    return _complete(kernels, settings, hidden, tuple(dtypes.items()))


@functools.lru_cache(1024)
def _complete(
    kernels: "Kernels",
    settings: tuple[Any, ...],
    hidden: int,
    operands: tuple[tuple[str, torch.dtype], ...],
) -> str:
    dtypes = dict(operands)
    op = kernels.describe(dtypes, *settings)
    chosen = {name: dtype for name, dtype in dtypes.items() if dtype in _DATA_TYPES}
    whole = {"dtype": dtypes["x"], **op, "dtypes": chosen | op.get("dtypes", {})}
    if "parts" not in op:
        whole["hidden"] = hidden
    return describe(_frameworks.to_json(whole)).text


class Kernels:
    """The kernels of a description that takes its width and its types from each call's tensors.

    It decorates a function that returns the rest of the description, given the operands' dtypes by
    name and a call's settings. Settings are numbers, strings and the like. The operand x comes
    first.
    """

    def __init__(self, describe: Callable[..., Op]) -> None:
        self.describe = describe
        self._shortcut = _native.Shortcut()

    def __call__(self, /, *settings: Any, **operands: Tensor | None) -> Sequence[Tensor]:
        """Returns the outputs, in the description's order."""
        if not is_dynamo_compiling():
            outputs = self._shortcut.run(settings, operands)
            if outputs is not None:
                return outputs
        return self.run(settings, operands)

    def repeat(self, settings: tuple[Any, ...], operands: dict[str, Any]) -> "Outputs | None":
        """Runs a call only if it is like one that has succeeded, and concerns nothing else."""
        return None if is_dynamo_compiling() else self._shortcut.run(settings, operands)

    def run(
        self, settings: tuple[Any, ...], operands: dict[str, Any], twin: Twin | None = None
    ) -> Sequence[Tensor]:
        dtypes = {}
        for name, operand in operands.items():
            if isinstance(operand, Tensor):
                dtypes[name] = operand.dtype
            elif operand is not None or name == "x":
                raise TypeError(f"{name} must be a tensor, not {type(operand).__name__}")
        if operands["x"].dim() == 0:
            raise ArgumentError("x has shape [], but must have a last axis")
        settings = _fixed(settings)
        text = _text_for(self, settings, _fixed(operands["x"].shape[-1]), dtypes)
        outputs = run(text, operands, twin)
        remember(self._shortcut, settings, text, operands)
        return outputs
