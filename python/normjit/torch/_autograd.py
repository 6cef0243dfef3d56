"""The private pair of `torch.library` operators that the public ones are made of.

Autograd can only save what an operator returns, so the forward one returns the statistics too.
Outputs that a call lacks are None, as with ATen's own backward operators.
"""

import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from normjit._errors import ArgumentError, Error
from normjit.lib import _native
from normjit.torch import _fake
from normjit.torch._fake import Tensors
from normjit.torch._storage import require_storage

library = torch.library.Library("normjit", "FRAGMENT")
# PyTorch would remove the operators at exit, while other threads may be inside them.
for _reference in weakref.getweakrefs(library):
    if isinstance(_reference.__callback__, weakref.finalize):
        _reference.__callback__.atexit = False

library.define(
    "_norm(Tensor input, Tensor? residual, Tensor? weight, Tensor? bias, "
    "SymInt[] normalized_shape, float? eps, float weight_offset, bool centered) "
    "-> (Tensor y, Tensor sum, Tensor mean, Tensor rstd)",
    tags=torch.Tag.pt2_compliant_tag,
)
library.define(
    "_norm_backward(Tensor grad_y, Tensor? grad_sum, Tensor input, Tensor? mean, Tensor rstd, "
    "Tensor? weight, Tensor? bias, SymInt[] normalized_shape, float weight_offset, "
    "bool[3] output_mask) -> (Tensor dx, Tensor dweight, Tensor dbias)",
    tags=torch.Tag.pt2_compliant_tag,
)
library.impl("_norm", _native.training_forward, "CompositeExplicitAutograd")
library.impl("_norm_backward", _native.training_backward, "CompositeExplicitAutograd")

_norm = torch.ops.normjit._norm.default
_norm_backward = torch.ops.normjit._norm_backward.default

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def is_unobserved(*tensors: Tensor | None) -> bool:
    """Whether a call on these tensors concerns no autograd, tracer, mode or subclass.

    Such a call can skip the dispatcher, which takes several times as long as a small kernel.
    """
    if torch.compiler.is_compiling():
        return False
    records = torch.is_grad_enabled()
    for tensor in tensors:
        if tensor is not None and (
            type(tensor) not in _PLAIN_TYPES or tensor.is_meta or (records and tensor.requires_grad)
        ):
            return False
    return not (
        torch._C._len_torch_dispatch_stack()
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._are_functorch_transforms_active()
        or torch._C._get_tracing_state()
        or forward_ad._current_level >= 0
    )


def _has_lazy_sign(tensor: object) -> bool:
    return isinstance(tensor, Tensor) and (Tensor.is_conj(tensor) or Tensor.is_neg(tensor))


def _refuse_forward_mode(ctx: Any = None, *_: Any) -> Tensors:
    raise Error("normjit's operators have no forward-mode derivative")


def _is_under_func_grad() -> bool:
    """Whether `torch.func.grad`, `vjp` or `jacrev` is recording."""
    if torch.compiler.is_compiling():
        return False
    transforms = torch._C._functorch.get_interpreter_stack() or ()
    return any(each.key() == torch._C._functorch.TransformType.Grad for each in transforms)


def norm(
    input: Tensor,
    residual: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    normalized_shape: int | Sequence[int],
    eps: float | None,
    weight_offset: float,
    centered: bool,
) -> tuple[Any, ...]:
    """Takes the arguments of `_norm`, and returns at least its y and its sum."""
    tensors, options = (input, residual, weight, bias), (eps, weight_offset, centered)
    if is_unobserved(*tensors):
        try:
            return _native.training_forward(*tensors, normalized_shape, *options, False)
        except ArgumentError:
            # The dispatcher resolves lazy signs.
            if not any(map(_has_lazy_sign, tensors)):
                raise
    if not torch.compiler.is_compiling() and any(map(_has_lazy_sign, tensors)):
        for name, tensor in zip(("input", "residual", "weight", "bias"), tensors, strict=True):
            require_storage(name, tensor)
    # PyTorch would drop a tangent without a word.
    if forward_ad._current_level >= 0 and any(
        tensor is not None and forward_ad.unpack_dual(tensor).tangent is not None
        for tensor in tensors
    ):
        _refuse_forward_mode()
    shape = [*normalized_shape] if isinstance(normalized_shape, Iterable) else [normalized_shape]
    operator = _Norm.apply if _is_under_func_grad() else _norm
    outputs: tuple[Any, ...] = operator(*tensors, shape, *options)
    return outputs


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensors) -> None:
    input, _, weight, bias, ctx.normalized_shape, _, ctx.weight_offset, _ = inputs
    _, total, mean, rstd = output
    ctx.save_for_backward(input if total is None else total, mean, rstd, weight, bias)
    ctx.mark_non_differentiable(*(tensor for tensor in (mean, rstd) if tensor is not None))
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, grad_y: Tensor | None, grad_sum: Tensor | None, *_: Any) -> Tensors:
    normalized, mean, rstd, weight, bias = ctx.saved_tensors
    if rstd is None:
        raise Error("normjit has no backward for complex input")
    wants_input, wants_residual, wants_weight, wants_bias = ctx.needs_input_grad[:4]
    dx, dweight, dbias = grad_sum, None, None
    if grad_y is not None:
        mask = [wants_input or wants_residual, wants_weight, wants_bias]
        operator = _NormBackward.apply if _is_under_func_grad() else _norm_backward
        dx, dweight, dbias = operator(
            *(grad_y, grad_sum, normalized, mean, rstd, weight, bias),
            *(ctx.normalized_shape, ctx.weight_offset, mask),
        )
    # Autograd converts dx to each input's own dtype.
    gradients = (dx if wants_input else None, dx if wants_residual else None, dweight, dbias)
    return *gradients, None, None, None, None


def _refuse_second_derivative(ctx: Any, *_: Any) -> Tensors:
    raise Error("normjit's operators have no second derivative")


class _Norm(torch.autograd.Function):
    """`_norm` for `torch.func`, which cannot use what `register_autograd` registers."""

    generate_vmap_rule = True
    setup_context = staticmethod(_save)
    backward = staticmethod(_differentiate)
    jvp = staticmethod(_refuse_forward_mode)

    @staticmethod
    def forward(*arguments: Any) -> Any:
        return _norm(*arguments)


class _NormBackward(torch.autograd.Function):
    """`_norm_backward` for `torch.func`."""

    generate_vmap_rule = True
    backward = staticmethod(_refuse_second_derivative)
    jvp = staticmethod(_refuse_forward_mode)

    @staticmethod
    def forward(*arguments: Any) -> Any:
        return _norm_backward(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensors) -> None:
        pass


torch.library.register_fake(_norm, _fake.norm, lib=library)
torch.library.register_fake(_norm_backward, _fake.norm_backward, lib=library)
torch.library.register_autograd(_norm, _differentiate, setup_context=_save, lib=library)
torch.library.register_autograd(_norm_backward, _refuse_second_derivative, lib=library)
