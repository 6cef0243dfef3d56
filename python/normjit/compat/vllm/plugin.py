"""Offers normjit to vLLM as a provider of its norms. vLLM finds `register` by an entry point."""

import torch
from torch import Tensor

from normjit.compat.vllm import ir

PROVIDER = "normjit"

# vLLM's own code computes in f32 whatever the type, where a kernel would use f64.
_DTYPES = (torch.float16, torch.bfloat16, torch.float32)


def _supports_norm(
    x: Tensor, weight: Tensor | None, epsilon: float, variance_size: int | None = None
) -> bool:
    if not (x.is_cpu or x.is_cuda) or x.dtype not in _DTYPES or x.dim() == 0:
        return False
    hidden = x.shape[-1]
    if weight is not None and (weight.dtype not in _DTYPES or weight.shape != (hidden,)):
        return False
    return epsilon >= 0 and 0 < (hidden if variance_size is None else variance_size) <= hidden


def _supports_add_norm(
    x: Tensor,
    x_residual: Tensor,
    weight: Tensor | None,
    epsilon: float,
    variance_size: int | None = None,
) -> bool:
    fits = x_residual.dtype in _DTYPES and x_residual.shape == x.shape
    return fits and _supports_norm(x, weight, epsilon, variance_size)


def register() -> None:
    """Changes nothing until `ir_op_priority` names the provider. It may be called again."""
    try:
        from vllm.ir import ops
    except ImportError:
        return  # This release of vLLM takes no providers, and must still start.
    for op, function, supports in (
        (ops.rms_norm, ir.rms_norm, _supports_norm),
        (ops.fused_add_rms_norm, ir.fused_add_rms_norm, _supports_add_norm),
    ):
        if PROVIDER not in op.impls:
            op.register_impl(PROVIDER, supports_args=supports)(function)
