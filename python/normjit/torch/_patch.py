"""Swaps the norm modules of any model for kernels."""

import collections
import dataclasses
import functools
import itertools
import json
from typing import Any

import torch
from torch import nn

from normjit import _model
from normjit.torch import _probe
from normjit.torch._description import Op, describe, has_kernels, kernel_for
from normjit.torch._patched_class import (
    Patched,
    attention_methods,
    hides_forward,
    norm_methods,
    swap,
)
from normjit.torch._probe import NoOpError
from normjit.torch._rotary import Rotary, rotates
from normjit.torch._substitute import ONE_LAUNCH, Counts, Substitute, parameter_shapes, settings_of

# Their forward methods are one operator of PyTorch's.
_ONE_OPERATOR = (nn.LayerNorm.forward, nn.RMSNorm.forward)


@dataclasses.dataclass
class PatchReport:
    """What `patch` did with each norm module, and what has become of their calls since."""

    swapped: dict[str, Op] = dataclasses.field(default_factory=dict)
    """By each module's path, its op in the types that it had then."""
    left: dict[str, str] = dataclasses.field(default_factory=dict)
    """By each module's path, why it is unchanged."""
    rotary: list[str] = dataclasses.field(default_factory=list)
    """The paths of the attention modules whose rotary embedding runs a kernel where one agrees."""
    _counts: list[Counts] = dataclasses.field(default_factory=list, repr=False, compare=False)

    @property
    def kernel_calls(self) -> int:
        """How many calls of the swapped modules, and of their copies, have run kernels."""
        return sum(each.kernel_calls() for each in self._counts)

    @property
    def other_calls(self) -> dict[str, int]:
        """How many have run the module's own code, by the reason."""
        return dict(sum((each.declined for each in self._counts), collections.Counter()))

    def __str__(self) -> str:
        ops = collections.Counter(json.dumps(op) for op in self.swapped.values())
        lines = [
            f"swapped {len(self.swapped)} norm modules and left {len(self.left)}",
            *(f"  {count} x {op}" for op, count in ops.items()),
            *(f"  left {path}: {reason}" for path, reason in self.left.items()),
        ]
        if self.rotary:
            lines.append(f"took over the rotary embedding of {len(self.rotary)} attention modules")
        launched, others = self.kernel_calls, self.other_calls
        if launched or others:
            lines.append(f"{launched} calls ran kernels, and {sum(others.values())} did not")
            lines += [f"  {count} x {reason}" for reason, count in others.items()]
        return "\n".join(lines)


class _Chooser:
    """Finds each norm's substitute. Modules that are alike share one, and are probed once."""

    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._chosen: dict[Any, Substitute | str] = {}

    def choose(self, module: nn.Module) -> Substitute | str:
        """The module's substitute, or the reason to leave it."""
        if isinstance(module, Patched) and module._substitute.stands_for(module):
            return "it is already swapped"
        if hides_forward(module):
            return "something has replaced its forward method"
        if any(map(nn.parameter.is_lazy, module.parameters())):
            return "its parameters have no shape yet"
        tensors = itertools.chain(module.parameters(), self._model.parameters())
        like = next((each for each in tensors if each.is_floating_point()), torch.empty(0))
        # A function or the like is the same only as itself.
        others = [
            id(value)
            for name, value in vars(module).items()
            if not name.startswith("_") and name not in ("forward", *settings_of(module))
        ]
        key = (
            type(module),
            like.dtype,
            like.device,
            repr([settings_of(module), parameter_shapes(module), others]),
        )
        if key not in self._chosen:
            try:
                self._chosen[key] = _find_substitute(module, like)
            except NoOpError as error:
                self._chosen[key] = str(error)
        return self._chosen[key]


def _find_substitute(module: nn.Module, like: torch.Tensor) -> Substitute:
    is_one_operator = _probe.original_class(module).forward in _ONE_OPERATOR
    if is_one_operator and like.is_cuda:
        raise NoOpError(ONE_LAUNCH)
    finding = _probe.probe(module, like.dtype if like.dtype in _probe.DTYPES else torch.float32)
    if finding.is_channels_first:
        raise NoOpError("its rows lie across the channels, so a kernel would need two copies")
    if any(name not in module._parameters for name in (finding.weight, finding.bias) if name):
        raise NoOpError("its weight or bias is no parameter")
    if "hidden" in finding.op and has_kernels(like):
        # So that the first call is quick, and a failure shows now.
        kernel_for(describe(json.dumps(finding.op)).text, like)
    return Substitute(
        finding,
        settings_of(module),
        parameter_shapes(module),
        _probe.argument_names(module),
        is_one_operator,
    )


def _align_parameters(module: nn.Module) -> None:
    """A checkpoint that is mapped into memory may put them at any byte, as GPT-2's does."""
    for parameter in module.parameters():
        if type(parameter) is nn.Parameter and parameter.data_ptr() % parameter.itemsize != 0:
            parameter.data = parameter.data.clone()


def _take_over_rotary(model: nn.Module, report: PatchReport) -> None:
    @functools.cache
    def substitute_for(module_class: Any) -> Rotary | None:
        return Rotary(module_class) if rotates(module_class) else None

    for path, module in model.named_modules():
        if isinstance(module, Patched) or hides_forward(module):
            continue
        if (substitute := substitute_for(module.__class__)) is not None:
            swap(module, attention_methods, substitute)
            report.rotary.append(path)
            if substitute not in report._counts:
                report._counts.append(substitute)


def patch(model: nn.Module, families: _model.Source | None = None) -> PatchReport:
    """Makes a model's norm modules, and transformers' rotary embedding, run kernels, in place.

    Each module's op is found by running it on random data. Parameters, hooks and the state dict
    stay as they are. `families` is accepted and not needed.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"patch takes a torch.nn.Module, not {type(model).__name__}")
    norms = {
        path: module
        for path, module in model.named_modules(remove_duplicate=False)
        if next(module.children(), None) is None and _probe.may_be_norm(module)
    }
    # Choosing comes first, so that an error leaves the model untouched.
    chooser = _Chooser(model)
    choices = {module: chooser.choose(module) for module in norms.values()}

    report = PatchReport()
    for path, module in norms.items():
        choice = choices[module]
        if isinstance(choice, str):
            report.left[path] = choice
        else:
            report.swapped[path] = dict(choice.finding.op)
            _align_parameters(module)
            swap(module, norm_methods, choice)
    report._counts = [each for each in dict.fromkeys(choices.values()) if isinstance(each, Counts)]
    _take_over_rotary(model, report)
    return report
