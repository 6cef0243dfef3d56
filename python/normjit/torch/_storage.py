"""Keeps tensors whose storage was freed or shrunk from PyTorch's own operators.

Many of those read such a tensor without looking, and the process dies. The extension checks what it
reads itself.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch._C import _functorch

from normjit._errors import ArgumentError, StorageError
from normjit.lib import _native


def _holders(tensor: object) -> Iterator[Tensor]:
    """Yields the tensors whose storage holds its elements, as far as they can be found."""
    if not isinstance(tensor, Tensor):
        return
    if _functorch.is_functorch_wrapped_tensor(tensor):
        yield from _holders(_functorch.get_unwrapped(tensor))
    elif hasattr(tensor, "__tensor_flatten__"):
        for name in tensor.__tensor_flatten__()[0]:
            yield from _holders(getattr(tensor, name))
    elif type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__ and not (
        tensor.is_meta or tensor._is_zerotensor()
    ):
        yield tensor


def require_storage(name: str, tensor: object) -> None:
    """Raises if it is a tensor that reaches beyond its storage."""
    with torch._C.DisableTorchFunction():
        for holder in _holders(tensor):
            try:
                _native.check_array(name, holder)
            except StorageError:
                raise
            except ArgumentError:
                pass  # PyTorch takes much that normjit does not.
