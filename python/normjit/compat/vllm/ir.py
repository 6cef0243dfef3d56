"""The norms of `vllm.ir.ops`, rounded as their native forms are. They return new tensors."""

from torch import Tensor

from normjit.compat._parts import Dtypes, present, times
from normjit.torch._description import Op
from normjit.torch._kernel import Kernels

__all__ = ["fused_add_rms_norm", "rms_norm"]


@Kernels
def _norm(dtypes: Dtypes, eps: float, variance_size: int | None) -> Op:
    to_weights_type = {"round": dtypes.get("weight")}
    steps = [
        *present(dtypes, "residual", {"add": "residual"}, {"store": "sum"}),
        {"norm": "rms", "eps": eps, "over": variance_size},
        *present(dtypes, "weight", to_weights_type, times("weight"), to_weights_type),
        {"store": "y"},
    ]
    return {"steps": steps}


def rms_norm(
    x: Tensor, weight: Tensor | None, epsilon: float, variance_size: int | None = None
) -> Tensor:
    return _norm(epsilon, variance_size, x=x, weight=weight)[0]


def fused_add_rms_norm(
    x: Tensor,
    x_residual: Tensor,
    weight: Tensor | None,
    epsilon: float,
    variance_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Returns the norm of the unrounded sum, and the sum, both in the dtype of `x`."""
    total, y = _norm(epsilon, variance_size, x=x, residual=x_residual, weight=weight)
    return y, total
