"""A kernel in the place of a norm module's own code, wherever it does the same."""

import collections
import dataclasses
import functools
import json
import math
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from normjit._errors import ArgumentError, StorageError
from normjit.lib import _native
from normjit.torch import _probe, _state
from normjit.torch._description import describe, has_kernels
from normjit.torch._operators import record, run
from normjit.torch._probe import Finding, NoOpError
from normjit.torch._storage import require_storage

_SETTING_TYPES = (int, float, str, tuple, torch.dtype, type(None))
_MODULE_MEMBERS = {*vars(nn.Module()), "_compiled_call_impl"}
# On fewer, the way through Python to a backward kernel takes longer than all of LayerNorm's own.
_LEAST_BACKWARD_ELEMENTS = 1 << 17
ONE_LAUNCH = "on CUDA its own code is one launch already"
COMPILED = "torch.compile or torch.export traced it, and a compiler fuses such code itself"


def settings_of(module: nn.Module) -> dict[str, Any]:
    """The plain values that its code may depend on, such as eps under whatever name."""
    return {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, _SETTING_TYPES)
        and not (isinstance(value, tuple) and any(isinstance(each, Tensor) for each in value))
        and name not in _MODULE_MEMBERS
    }


def parameter_shapes(module: nn.Module) -> dict[str, torch.Size]:
    return {name: each.shape for name, each in module._parameters.items() if each is not None}


def obstacle(tensors: Sequence[Any]) -> str | None:
    """Why only a module's own code can take these tensors now, if so."""
    if torch.compiler.is_compiling():
        return COMPILED
    for tensor in tensors:
        if type(tensor) not in _state.PLAIN_TYPES:
            return f"it was given a {type(tensor).__name__}"
        if tensor.is_nested or tensor.layout != torch.strided or _state.has_lazy_sign(tensor):
            return "it was given a nested, sparse or lazily negated tensor"
        if not has_kernels(tensor):
            return f"there is no kernel for the device {tensor.device.type}"
    if _state.is_transformed() or _state.is_in_forward_mode():
        return "it ran under torch.func or forward-mode AD"
    if not _native.is_watched():
        return None
    modes = torch.utils._python_dispatch._get_current_dispatch_mode_stack()
    if _state.is_jit_tracing() or any(mode.is_infra_mode() for mode in modes):
        return "a tracer ran it"
    return None


def refusal(error: ArgumentError) -> str:
    """It leaves out the sizes, which would make a new reason of each call."""
    return "a kernel refused it: " + re.sub(r"\[[\d, ]*\]|0x\w+", "...", str(error))


def _with_own_backward(module: Any, x: Tensor, y: Tensor) -> Tensor:
    """A kernel's y, with the backward of `nn.LayerNorm`, which does not read its result."""
    recorded = nn.LayerNorm.forward(module, x)
    recorded.data = y
    return recorded


class Counts:
    """What became of the calls of whatever one substitute stands for."""

    def __init__(self) -> None:
        self.launches = 0
        self.declined: collections.Counter[str] = collections.Counter()

    def kernel_calls(self) -> int:
        return self.launches

    def __deepcopy__(self, _: object) -> "Counts":
        return self


@dataclasses.dataclass(frozen=True)
class _Variant:
    """What a module computes for one combination of types."""

    text: str
    hidden: int
    shape: tuple[int, ...]

    @property
    def is_plain(self) -> bool:
        """Whether its rows are the input's last axis."""
        return self.shape == (self.hidden,)


class Substitute(Counts):
    """Stands for the norm modules of one class that have the same settings and shapes.

    It probes them again for each combination of types that they meet, since each family of models
    promotes and rounds mixed types in a way of its own.
    """

    def __init__(
        self,
        finding: Finding,
        settings: dict[str, Any],
        shapes: dict[str, torch.Size],
        arguments: list[str],
        is_one_operator: bool,
    ) -> None:
        super().__init__()
        self._pickled = (finding, settings, shapes, arguments, is_one_operator)
        self.finding = finding
        self._settings = settings
        self._shapes = shapes
        self._arguments = arguments
        self._is_one_operator = is_one_operator
        self._is_layer_norm = is_one_operator and finding.op["norm"] == "layer"
        self._inputs = ("x", "gate")[: len(arguments)]
        roles = {finding.weight: "weight", finding.bias: "bias"}
        self._operand_names = {name: role for name, role in roles.items() if name is not None}
        self._variants: dict[tuple[Any, ...], _Variant | str] = {}
        self.shortcut = _native.NormShortcut()
        self.shortcut.expect(settings, tuple(self._operand_names), len(arguments))

    def __reduce__(self) -> tuple[Any, ...]:
        return Substitute, self._pickled

    def kernel_calls(self) -> int:
        return self.launches + self.shortcut.launches()

    def stands_for(self, module: nn.Module) -> bool:
        """Whether the module is still as it was probed."""
        members = vars(module)
        return self._shapes == parameter_shapes(module) and all(
            name in members and type(members[name]) is type(value) and members[name] == value
            for name, value in self._settings.items()
        )

    def record(self, module: nn.Module, text: str, *operands: Tensor) -> Tensor:
        """Tells autograd of a launch by the shortcut. The last operand is its output."""
        if self._keeps_own_backward(operands[0]):
            return _with_own_backward(module, operands[0], operands[-1])
        twin = functools.partial(self._run_original, module, operands[0].shape[-1:])
        count = len(self._inputs)
        inputs = (*map(self._for_backward, operands[:count]), *operands[count:-1])
        return record(text, inputs, operands[-1:], twin)[0]

    def _for_backward(self, tensor: Tensor) -> Tensor:
        """A module that widens its input keeps a copy, so its caller may go on to `x += y`."""
        return tensor.clone() if tensor.itemsize < 4 and not self._is_one_operator else tensor

    def _keeps_own_backward(self, x: Tensor) -> bool:
        """Every way to a launch must ask, since checkpointing compares what two passes save."""
        return self._is_layer_norm and x.numel() < _LEAST_BACKWARD_ELEMENTS

    def try_call(
        self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Tensor | None:
        """The module's result, or None if its own code must give it."""
        result = self._call(module, args, kwargs)
        if not isinstance(result, str):
            self.launches += 1
            return result
        self.declined[result] += 1
        if not torch.compiler.is_compiling():
            arguments = zip(self._arguments, args, strict=False)
            for name, tensor in (*arguments, *kwargs.items(), *module._parameters.items()):
                require_storage(name, tensor)
        return None

    def _call(
        self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Tensor | str:
        values = [*args, *map(kwargs.get, self._arguments[len(args) :])]
        if len(args) + len(kwargs) != len(self._arguments) or any(each is None for each in values):
            return f"it was not called with just {' and '.join(self._arguments)}"
        parameters = [each for each in module._parameters.values() if each is not None]
        if reason := obstacle(values + parameters):
            return reason
        if not self.stands_for(module):
            return "its settings or the shapes of its parameters have changed since patching"
        operands: dict[str, Any] = dict(zip(self._inputs, values, strict=True))
        operands |= {role: module._parameters[name] for name, role in self._operand_names.items()}
        if operands["x"].dim() == 0:
            return "its input has no rows"
        try:
            variant = self._variant(module, operands)
            return variant if isinstance(variant, str) else self._launch(module, variant, operands)
        except StorageError:
            raise
        except ArgumentError as error:
            return refusal(error)

    def _variant(self, module: nn.Module, operands: dict[str, Tensor]) -> _Variant | str:
        x = operands["x"]
        device = "cpu" if x.is_cpu else x.device.type
        autocast = torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device)
        key = (
            x.device,
            autocast,
            module.training,
            None if self.finding.shape else x.shape[-1],
            *(tensor.dtype for tensor in operands.values()),
        )
        if key not in self._variants:
            require_storage(self._arguments[0], x)
            variant = self._variants[key] = self._probe(module, operands)
            if isinstance(variant, _Variant) and variant.is_plain and not autocast:
                self.shortcut.add_route(variant.text, module.training, x)
        return self._variants[key]

    def _probe(self, module: nn.Module, operands: dict[str, Tensor]) -> _Variant | str:
        x = operands["x"]
        parameter_dtypes = {operands[name].dtype for name in self._operand_names.values()}
        if len(parameter_dtypes) > 1 or operands.get("gate", x).dtype != x.dtype:
            return "its weight and bias, or its input and gate, differ in dtype"
        if x.is_cuda and self._is_one_operator:
            return ONE_LAUNCH
        try:
            found = _probe.probe(
                module,
                x.dtype,
                parameter_dtype=next(iter(parameter_dtypes), None),
                width=x.shape[-1],
                device=x.device,
            )
        except NoOpError as error:
            return str(error)
        if dataclasses.replace(found, op=self.finding.op) != self.finding:
            return "it uses its parameters otherwise than when it was patched"
        text = describe(json.dumps(found.op)).text
        return _Variant(text, found.op["hidden"], found.shape or (x.shape[-1],))

    def _launch(
        self, module: nn.Module, variant: _Variant, operands: dict[str, Tensor]
    ) -> Tensor | str:
        shape, axes = variant.shape, len(variant.shape)
        if any(operands[name].shape[-axes:] != shape for name in self._inputs):
            return f"its input's shape does not end in {[*shape]}"
        if not _state.records_gradients(operands.values()):
            return self._run_kernel(module, variant, operands)
        if self._keeps_own_backward(operands["x"]):
            with torch.no_grad():
                y = self._run_kernel(module, variant, operands)
            return _with_own_backward(module, operands["x"], y)
        for name in self._inputs:
            require_storage(name, operands[name])
            operands[name] = self._for_backward(operands[name])
        return self._run_kernel(module, variant, operands)

    def _run_kernel(
        self, module: nn.Module, variant: _Variant, operands: dict[str, Tensor]
    ) -> Tensor:
        shape, axes = variant.shape, len(variant.shape)
        twin = functools.partial(self._run_original, module, shape)
        if variant.is_plain:
            return run(variant.text, operands, twin)[0]
        # Each head or group is a row, and has its own part of the weight.
        groups = (math.prod(shape) // variant.hidden, variant.hidden)
        for name, tensor in operands.items():
            require_storage(name, tensor)
        rows = {name: each.flatten(-axes).unflatten(-1, groups) for name, each in operands.items()}
        return run(variant.text, rows, twin)[0].reshape(operands["x"].shape)

    def _run_original(
        self, module: nn.Module, shape: tuple[int, ...], /, **operands: Tensor
    ) -> Sequence[Tensor]:
        """The module's own code on a kernel's operands, which has second derivatives."""
        tensors = {
            name: operands[role].reshape(shape) for name, role in self._operand_names.items()
        }
        inputs = [operands[name].reshape(-1, *shape) for name in self._inputs]
        y = _probe.with_tensors(module, tensors).forward(*inputs)
        return (y.reshape(operands["x"].shape),)
