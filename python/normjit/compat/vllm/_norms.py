"""The norms of vLLM's CUDA library, rounded as they are. Each writes into its arguments."""

import torch
from torch import Tensor

from normjit.compat._parts import Dtypes, static_quant
from normjit.torch._description import Op
from normjit.torch._kernel import Kernels


def _rms(dtypes: Dtypes, eps: float) -> Op:
    return {"norm": "rms", "eps": eps} | {name: name in dtypes for name in ("weight", "residual")}


_plain = Kernels(_rms)


@Kernels
def _static(dtypes: Dtypes, eps: float) -> Op:
    return _rms(dtypes, eps) | {"quant": static_quant(dtypes["q"])}


@Kernels
def _dynamic(dtypes: Dtypes, eps: float, group: int | None, in_columns: bool) -> Op:
    dtype = dtypes["q"]
    quant = {"dtype": dtype, "scale": "row", "amax_floor": 0, "scale_ub": "q_scale_ub" in dtypes}
    if dtype.is_floating_point:
        quant |= {"scale_floor": 1 / (512 * torch.finfo(dtype).max)}
    else:
        quant |= {"scale_floor": 2.0**-23, "scaling": "reciprocal"}
    if group is not None:
        layout = "columns" if in_columns else "rows"
        quant |= {"scale": "group", "group": group, "scale_layout": layout}
    rounding = {"sum_rounding": "exact"} if "residual" in dtypes else {}
    return _rms(dtypes, eps) | rounding | {"rounding": "before_weight", "quant": quant}


def rms_norm(result: Tensor, input: Tensor, weight: Tensor | None, epsilon: float) -> None:
    _plain(epsilon, x=input, weight=weight, y=result)


def fused_add_rms_norm(
    input: Tensor, residual: Tensor, weight: Tensor | None, epsilon: float
) -> None:
    """Leaves the sum in `residual`, and its norm in `input`."""
    _plain(epsilon, x=input, residual=residual, weight=weight, y=input, sum=residual)


def rms_norm_static_fp8_quant(
    result: Tensor, input: Tensor, weight: Tensor, scale: Tensor, epsilon: float
) -> None:
    _static(epsilon, x=input, weight=weight, q_scale=scale, q=result)


def fused_add_rms_norm_static_fp8_quant(
    result: Tensor, input: Tensor, residual: Tensor, weight: Tensor, scale: Tensor, epsilon: float
) -> None:
    _static(
        epsilon, x=input, residual=residual, weight=weight, q_scale=scale, q=result, sum=residual
    )


def rms_norm_dynamic_per_token_quant(
    result: Tensor,
    input: Tensor,
    weight: Tensor,
    scale: Tensor,
    epsilon: float,
    scale_ub: Tensor | None = None,
    residual: Tensor | None = None,
) -> None:
    """Writes `result`, one `scale` for each token, and the sum into any `residual`."""
    scale = scale.view(*input.shape[:-1], 1)
    inputs = {"x": input, "residual": residual, "weight": weight, "q_scale_ub": scale_ub}
    _dynamic(epsilon, None, False, **inputs, q=result, q_scale=scale, sum=residual)


def rms_norm_per_block_quant(
    result: Tensor,
    input: Tensor,
    weight: Tensor,
    scale: Tensor,
    epsilon: float,
    scale_ub: Tensor | None,
    residual: Tensor | None,
    group_size: int,
    is_scale_transposed: bool,
) -> None:
    """`scale` is [tokens, groups]. If it is transposed, its columns are dense."""
    # No layout has the scales of int8 in columns, so those go through a copy.
    in_columns = is_scale_transposed and result.is_floating_point()
    if not in_columns:
        scale = scale.view(*input.shape[:-1], scale.shape[-1])
    inputs = {"x": input, "residual": residual, "weight": weight, "q_scale_ub": scale_ub}
    outputs = {"q": result, "q_scale": scale, "sum": residual}
    _dynamic(epsilon, group_size, in_columns, **inputs, **outputs)
