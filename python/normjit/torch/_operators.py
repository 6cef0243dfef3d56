"""Runs a description on tensors: directly, under autograd, or as a `torch.library` operator.

The operators are private. Each takes a description's text, and tensors in the order of its
operands.
"""

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from normjit._errors import Error
from normjit.lib import _native
from normjit.torch import _fake, _state
from normjit.torch._description import (
    describe,
    input_names,
    kernel_for,
    operator_shortcut,
    output_names,
    stores_at_slots,
)
from normjit.torch._gradients import differentiable_outputs, gradients
from normjit.torch._storage import require_storage

# Computes what a kernel does with PyTorch's operators, from the same inputs by name.
Twin = Callable[..., Sequence[Tensor]]

library = torch.library.Library("normjit", "FRAGMENT")
# PyTorch would remove the operators at exit, while other threads may be inside them.
for _reference in weakref.getweakrefs(library):
    if isinstance(_reference.__callback__, weakref.finalize):
        _reference.__callback__.atexit = False

for _schema in (
    "_kernel(str op, Tensor[] inputs) -> Tensor[]",
    # The same without autograd's rule, which is Python code and would run in every call.
    "_kernel_no_grad(str op, Tensor[] inputs) -> Tensor[]",
    "_kernel_into(str op, Tensor[] inputs, Tensor(a!)[] outputs) -> ()",
    # Allocates the outputs that are not given. `names` has those of the given ones.
    "_empty_outputs(str op, Tensor[] inputs, str names, Tensor[] given) -> Tensor[]",
):
    library.define(_schema, tags=torch.Tag.pt2_compliant_tag)

_kernel = torch.ops.normjit._kernel.default
_kernel_no_grad = torch.ops.normjit._kernel_no_grad.default
_kernel_into = torch.ops.normjit._kernel_into.default
_empty_outputs = torch.ops.normjit._empty_outputs.default
_backward_shortcut = _native.Shortcut()


def _by_name(text: str, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
    """Names the inputs, or the inputs and the outputs."""
    return dict(zip(describe(text).operands, tensors, strict=False))


def _launch(text: str, inputs: list[Tensor]) -> list[Tensor]:
    shortcut = operator_shortcut(text)
    outputs = None if shortcut is None else shortcut.run(text, inputs)
    return outputs or list(kernel_for(text, inputs[0])(**_by_name(text, inputs)))


def _launch_into(text: str, inputs: list[Tensor], outputs: list[Tensor]) -> None:
    _launch(text, inputs + outputs)
    torch._C._increment_version(outputs)


def _launch_fake(text: str, inputs: list[Tensor]) -> list[Tensor]:
    return _fake.empty_outputs(text, _by_name(text, inputs))


def _launch_fake_into(text: str, inputs: list[Tensor], outputs: list[Tensor]) -> None:
    _launch_fake(text, inputs + outputs)


def _allocate(text: str, inputs: list[Tensor], names: str, given: list[Tensor]) -> list[Tensor]:
    outputs = dict(zip(names.split(), given, strict=True))
    return _fake.empty_outputs(text, _by_name(text, inputs) | outputs)


def _launch_each_sample(
    info: Any, axes: tuple[None, list[int | None]], text: str, inputs: list[Tensor]
) -> tuple[list[Tensor], list[int]]:
    def sample(index: int) -> list[Tensor]:
        pairs = zip(inputs, axes[1], strict=True)
        return [each if axis is None else each.select(axis, index) for each, axis in pairs]

    results = [_kernel(text, sample(index)) for index in range(info.batch_size)]
    outputs = [torch.stack(each) for each in zip(*results, strict=True)]
    return outputs, [0] * len(outputs)


def _save(ctx: Any, text: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    ctx.text = text
    ctx.save_for_backward(*inputs)
    ctx.set_materialize_grads(False)
    differentiable = differentiable_outputs(text)
    if len(differentiable) < len(outputs):
        pairs = zip(output_names(text), outputs, strict=True)
        ctx.mark_non_differentiable(*(each for name, each in pairs if name not in differentiable))


def _save_for_operator(ctx: Any, inputs: tuple[str, list[Tensor]], output: list[Tensor]) -> None:
    _save(ctx, *inputs, output)


def _differentiate_operator(ctx: Any, incoming: list[Tensor | None]) -> tuple[None, Any]:
    return None, gradients(ctx.text, ctx.saved_tensors, ctx.needs_input_grad[1], incoming, _apply)


def _differentiate_twin(ctx: Any, incoming: Sequence[Tensor | None]) -> list[Tensor | None]:
    """Gradients that can be differentiated again."""
    # Two inputs may be one tensor, and each must get only its own gradient.
    inputs = [each.view_as(each) for each in ctx.saved_tensors]
    outputs = ctx.twin(**_by_name(ctx.text, inputs))
    pairs = [
        (output, gradient.to(output.dtype))
        for output, gradient in zip(outputs, incoming, strict=True)
        if gradient is not None and output.requires_grad
    ]
    wanted = [each for each in inputs if each.requires_grad]
    if not pairs:
        return [None] * len(inputs)
    used, given = zip(*pairs, strict=True)
    found = iter(torch.autograd.grad(used, wanted, given, create_graph=True, allow_unused=True))
    return [next(found) if each.requires_grad else None for each in inputs]


class _Direct(torch.autograd.Function):
    """Records a launch that has been made, and that nothing else needs to see."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Any, ...], *inputs: Tensor) -> tuple[Tensor, ...]:
        text, outputs, ctx.twin = call
        _save(ctx, text, inputs, outputs)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor | None) -> tuple[Tensor | None, ...]:
        if ctx.twin is not None and torch.is_grad_enabled():
            return None, *_differentiate_twin(ctx, incoming)
        needed = ctx.needs_input_grad[1:]
        return None, *gradients(ctx.text, ctx.saved_tensors, needed, incoming, _apply_again)


def record(
    text: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], twin: Twin | None
) -> Sequence[Tensor]:
    """Tells autograd of a launch, and returns its outputs."""
    recorded: Sequence[Tensor] = _Direct.apply((text, outputs, twin), *inputs)
    return recorded


def _refuse_forward_mode(ctx: Any = None, *_: Any) -> Any:
    raise Error("normjit's kernels have no forward-mode derivative")


class _Transformed(torch.autograd.Function):
    """`_kernel` for `torch.func`, which cannot use what `register_autograd` registers."""

    generate_vmap_rule = True
    jvp = staticmethod(_refuse_forward_mode)

    @staticmethod
    def forward(text: str, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(_kernel(text, inputs))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        _save(ctx, inputs[0], inputs[1:], output)

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor | None) -> tuple[Tensor | None, ...]:
        needed = ctx.needs_input_grad[1:]
        return None, *gradients(ctx.text, ctx.saved_tensors, needed, incoming, _apply)


for _operator in (_kernel, _kernel_no_grad):
    library.impl(_operator, _launch, "CompositeExplicitAutograd")
    torch.library.register_fake(_operator, _launch_fake, lib=library)
    torch.library.register_vmap(_operator, _launch_each_sample, lib=library)
library.impl("_kernel_into", _launch_into, "CompositeExplicitAutograd")
library.impl("_empty_outputs", _allocate, "CompositeImplicitAutograd")
torch.library.register_fake(_kernel_into, _launch_fake_into, lib=library)
torch.library.register_autograd(
    _kernel, _differentiate_operator, setup_context=_save_for_operator, lib=library
)


def _check_for_dispatcher(names: Sequence[str], tensors: Sequence[Tensor]) -> None:
    if not torch.compiler.is_compiling():
        for name, tensor in zip(names, tensors, strict=True):
            require_storage(name, tensor)
    # PyTorch would drop a tangent without a word.
    if _state.is_in_forward_mode():
        for tensor in tensors:
            if forward_ad.unpack_dual(tensor).tangent is not None:
                _refuse_forward_mode()


def _apply(text: str, inputs: list[Tensor], twin: Twin | None = None) -> Sequence[Tensor]:
    """Returns new outputs, by the shortest way that all who are concerned can see."""
    outputs: Sequence[Tensor]
    if _state.needs_dispatcher(inputs):
        _check_for_dispatcher(input_names(text), inputs)
        if not torch.compiler.is_compiling() and _state.is_transformed():
            outputs = _Transformed.apply(text, *inputs)
        elif _state.compiles_without_gradients():
            outputs = _kernel_no_grad(text, inputs)
        else:
            outputs = _kernel(text, inputs)
    elif _state.records_gradients(inputs):
        outputs = record(text, inputs, _launch(text, inputs), twin)
    else:
        outputs = _launch(text, inputs)
    return outputs


def remember(
    shortcut: _native.Shortcut, settings: object, text: str, operands: dict[str, Any]
) -> None:
    """Lets the shortcut repeat a call that has just succeeded, if it was one that it can make."""
    if torch.compiler.is_compiling():
        return
    tensors = [each for each in operands.values() if each is not None]
    if not _state.records_gradients(tensors) and not _state.needs_dispatcher(tensors):
        description, kernel = describe(text), kernel_for(text, tensors[0])
        op = None if "parts" in description.op else text
        shortcut.remember(settings, operands, kernel, op, description.outputs)


def _apply_again(text: str, inputs: list[Tensor]) -> Sequence[Tensor]:
    """The same through a shortcut, for backward."""
    operands = _by_name(text, inputs)
    outputs: Sequence[Tensor] | None = _backward_shortcut.run(text, operands)
    if outputs is None:
        outputs = _apply(text, inputs)
        remember(_backward_shortcut, text, text, operands)
    return outputs


def _apply_and_copy(text: str, inputs: list[Tensor], given: Mapping[str, Tensor]) -> list[Tensor]:
    """Writes into given outputs in a way that autograd and torch.func can follow."""
    if stores_at_slots(text):
        raise Error("a kernel that stores at slots has no gradient; call it under torch.no_grad()")
    _check_for_dispatcher([*input_names(text), *given], [*inputs, *given.values()])
    _empty_outputs(text, inputs, " ".join(given), list(given.values()))  # It checks them.
    # Backward reads the inputs, which an output may be about to overwrite.
    results = _apply(text, [each.clone() for each in inputs])
    return [
        given[name].copy_(results[index]) if name in given else results[index]
        for index, name in enumerate(output_names(text))
    ]


def _apply_into(text: str, inputs: list[Tensor], given: Mapping[str, Tensor]) -> Sequence[Tensor]:
    tensors = [*inputs, *given.values()]
    if _state.records_gradients(tensors) or _state.is_transformed():
        return _apply_and_copy(text, inputs, given)
    if not _state.needs_dispatcher(tensors):
        launched = kernel_for(text, inputs[0])(**_by_name(text, inputs), **given)
        torch._C._increment_version(list(given.values()))
        return launched
    _check_for_dispatcher([*input_names(text), *given], tensors)
    new = iter(_empty_outputs(text, inputs, " ".join(given), list(given.values())))
    outputs = [given[name] if name in given else next(new) for name in output_names(text)]
    _kernel_into(text, inputs, outputs)
    return outputs


def run(text: str, operands: Mapping[str, Any], twin: Twin | None = None) -> list[Tensor]:
    """Calls a description with its operands by name, and returns all of its outputs.

    With a `twin`, the call has a second derivative.
    """
    inputs, outputs = input_names(text), output_names(text)
    for name, operand in operands.items():
        if operand is not None and name not in inputs and name not in outputs:
            listed = ", ".join(inputs + outputs)
            raise TypeError(f"this kernel has no operand {name!r}; it has {listed}")
        if operand is not None and not isinstance(operand, Tensor | torch.fx.Proxy):
            raise TypeError(f"{name} must be a tensor, not {type(operand).__name__}")
    for name in inputs:
        if operands.get(name) is None:
            listed = ", ".join(inputs + outputs)
            raise TypeError(f"the input {name} is missing; this kernel has {listed}")

    tensors = [operands[name] for name in inputs]
    given = {name: operands[name] for name in outputs if operands.get(name) is not None}
    results = _apply_into(text, tensors, given) if given else _apply(text, tensors, twin)
    return [results[index] for index in range(len(outputs))]  # A tracer's proxy has no length.
