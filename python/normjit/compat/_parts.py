"""Pieces of descriptions that the libraries share."""

import torch
from torch import Tensor

from normjit.torch._description import Op

Dtypes = dict[str, torch.dtype]


def present(dtypes: Dtypes, name: str, *steps: Op) -> list[Op]:
    """The steps, if the call has that operand."""
    return [*steps] if name in dtypes else []


def times(name: str, offset: float = 0.0) -> Op:
    return {"mul": name, "per": "column", "offset": offset}


def static_quant(dtype: torch.dtype) -> Op:
    """The libraries multiply by the reciprocal of a static scale."""
    return {"dtype": dtype, "scale": "static", "scaling": "reciprocal"}


def as_bytes(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.view(torch.uint8)
