"""What PyTorch is doing around a call, besides computing it."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad
from torch.utils._device import DeviceContext

from normjit.lib import _native

PLAIN_TYPES = (Tensor, torch.nn.Parameter)
# What tracers put in the place of those.
TRACED_TYPES = (FakeTensor, FunctionalTensor)

_Function = TypeVar("_Function", bound=Callable[..., object])


def untraced(function: _Function) -> _Function:
    """Makes torch.compile run the function as it traces, and take the result for a constant.

    This is `torch.compiler.assume_constant_result`, without its slow import of the compiler.
    """
    vars(function)["_dynamo_marked_constant"] = True
    return function


def has_lazy_sign(tensor: Tensor) -> bool:
    return Tensor.is_neg(tensor) or Tensor.is_conj(tensor)


def _is_watched() -> bool:
    if not _native.is_watched():
        return False
    # A default device is a mode too, but has no say over operators that are given a tensor.
    modes = torch.overrides._get_current_function_mode_stack()
    if not all(isinstance(mode, DeviceContext) for mode in modes):
        return True
    with torch._C.DisableTorchFunction():
        return _native.is_watched()


def needs_dispatcher(tensors: Iterable[Tensor]) -> bool:
    """Whether a tracer, a mode or the kind of a tensor must see a call as an operator.

    Other calls skip PyTorch's dispatcher, which takes several times as long as a small kernel.
    """
    if torch.compiler.is_compiling() or is_transformed() or _is_watched():
        return True
    return any(
        type(tensor) not in PLAIN_TYPES or tensor.is_meta or has_lazy_sign(tensor)
        for tensor in tensors
    )


def records_gradients(tensors: Iterable[Tensor]) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def compiles_without_gradients() -> bool:
    """Whether a graph is being traced that will only ever run without gradients.

    torch.compile traces again when the mode changes, but an exported graph may be trained later.
    """
    is_compiling = torch.compiler.is_dynamo_compiling() and not torch.compiler.is_exporting()
    return is_compiling and not torch.is_grad_enabled()


def is_transformed() -> bool:
    """Whether one of torch.func's transforms is under way."""
    return torch._C._are_functorch_transforms_active()


def is_jit_tracing() -> bool:
    return torch._C._get_tracing_state() is not None


def is_in_forward_mode() -> bool:
    return forward_ad._current_level >= 0
