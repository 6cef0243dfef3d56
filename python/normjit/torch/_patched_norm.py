"""A norm module that runs a kernel where that does what its own code does."""

import functools
import inspect
import json
from typing import Any

import torch
from torch import Tensor, nn

from normjit._errors import ArgumentError
from normjit.lib._native import Kernel
from normjit.torch._autograd import is_unobserved
from normjit.torch._storage import require_storage

Op = dict[str, Any]

DTYPES = {torch.float16: "f16", torch.bfloat16: "bf16", torch.float32: "f32", torch.float64: "f64"}


@functools.cache
def _kernel(op: str, hidden: int, dtype: torch.dtype, device: str) -> Kernel:
    return Kernel({**json.loads(op), "hidden": hidden, "dtype": dtype}, target=device)


def _parameter_shapes(module: nn.Module) -> dict[str, torch.Size]:
    return {name: each.shape for name, each in module._parameters.items() if each is not None}


class Substitute:
    """An op, with the state of the module for which it was found to stand."""

    def __init__(self, module: nn.Module, op: Op) -> None:
        self.op = json.dumps(op)
        self.hidden: int = op["hidden"]
        self.argument_names = list(inspect.signature(module.forward).parameters)
        self.parameter_shapes = _parameter_shapes(module)
        # Such as eps, under whatever name the family gives it.
        self.settings = {
            name: value
            for name, value in vars(module).items()
            if isinstance(value, int | float | str | tuple | None)
            and not name.startswith("_")
            and name != "training"
        }
        # What the input's shape must end in. A module that knows no width takes any.
        self.last_axes = tuple(
            self.parameter_shapes.get("weight", getattr(module, "normalized_shape", ()))
        )

    def try_call(
        self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Tensor | None:
        """The module's result, or None if only its own code can give it."""
        values: list[Any] = [*args, *map(kwargs.get, self.argument_names[len(args) :])]
        if len(args) + len(kwargs) != len(self.argument_names) or not self._takes(module, values):
            return None
        try:
            return self.run_kernel(module, dict(zip(("x", "gate"), values, strict=False)))
        except ArgumentError:  # Such as a sparse tensor, or a weight on another device.
            return None

    def _takes(self, module: nn.Module, inputs: list[Any]) -> bool:
        x, tensors = inputs[0], (*inputs, *module._parameters.values())
        if x is None or not is_unobserved(*tensors):
            return False
        if x.dtype not in DTYPES or x.is_nested or not (x.is_cpu or x.is_cuda):
            return False
        if torch.is_autocast_enabled("cpu" if x.is_cpu else "cuda"):
            return False
        # Each family promotes mixed types in a way of its own.
        for tensor in tensors[1:]:
            if tensor is not None and tensor.dtype is not x.dtype:
                return False
        shape = x.shape
        if not shape or shape[len(shape) - len(self.last_axes) :] != self.last_axes:
            return False
        if len(inputs) > 1 and (inputs[1] is None or inputs[1].shape != shape):
            return False
        has_same_settings = self.settings.items() <= vars(module).items()
        return has_same_settings and self.parameter_shapes == _parameter_shapes(module)

    def run_kernel(self, module: nn.Module, inputs: dict[str, Tensor]) -> Tensor:
        x, operands = inputs["x"], {**inputs, **module._parameters}
        hidden = self.hidden if self.last_axes else x.shape[-1]
        kernel = _kernel(self.op, hidden, x.dtype, "cpu" if x.is_cpu else "cuda")
        is_grouped = x.shape[-1] != hidden  # Each group then has its own part of the weight.
        if is_grouped:
            operands = {
                name: tensor.unflatten(-1, (-1, hidden))
                for name, tensor in operands.items()
                if tensor is not None
            }
        y: Tensor = kernel(**operands).y
        return y.flatten(-2) if is_grouped else y


class PatchedNorm(nn.Module):
    """The first base of a swapped module's class. The second is the class that it had."""

    _original_class: type[nn.Module]
    _substitute: Substitute | None = None

    def extra_repr(self) -> str:
        return ", ".join(filter(None, [super().extra_repr(), "patched by normjit"]))

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle cannot find this class by its name, but it can find the original.
        return _new_patched, (self._original_class,), self.__getstate__()  # type: ignore[no-untyped-call]


@functools.cache
def _patched_class(original: Any) -> type[PatchedNorm]:
    @functools.wraps(original.forward)  # Tracers read its signature.
    def forward(self: PatchedNorm, *args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_compiling() and self._substitute is not None:
            y = self._substitute.try_call(self, args, kwargs)
            if y is not None:
                return y
            inputs = zip(self._substitute.argument_names, args, strict=False)
            for name, tensor in (*inputs, *kwargs.items(), *self._parameters.items()):
                require_storage(name, tensor)
        return original.forward(self, *args, **kwargs)

    # The name stays, since transformers recognizes norms by it.
    members = {"forward": forward, "_original_class": original}
    return type(original.__name__, (PatchedNorm, original), members)


def _new_patched(original: type) -> PatchedNorm:
    return object.__new__(_patched_class(original))


def swap(module: nn.Module, op: Op) -> None:
    """Makes the module run `op`, unless it is already swapped."""
    if not isinstance(module, PatchedNorm):
        vars(module)["_substitute"] = Substitute(module, op)
        original: type = type(module)
        module.__class__ = _patched_class(original)
