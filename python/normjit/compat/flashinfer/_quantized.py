"""The norms with quantized outputs."""

import torch
from torch import Tensor

from normjit._errors import ArgumentError
from normjit.compat._parts import Dtypes, as_bytes, present, static_quant
from normjit.compat.flashinfer._norms import rms_steps
from normjit.torch._description import Op
from normjit.torch._kernel import Kernels

# By block size: the format, FlashInfer's name for its scales, and their dtype there.
_FP4_FORMATS = {16: ("nvfp4", "e4m3", torch.float8_e4m3fn), 32: ("mxfp4", "ue8m0", torch.uint8)}


def _scale(scale: Tensor | float, like: Tensor) -> Tensor:
    if isinstance(scale, Tensor):
        return scale.to(like.device, torch.float32)
    return like.new_full((1,), scale, dtype=torch.float32)


@Kernels
def _static(dtypes: Dtypes, eps: float) -> Op:
    return {"steps": [*rms_steps(dtypes, eps), {"quant": static_quant(dtypes["q"])}]}


def rmsnorm_quant(
    out: Tensor,
    input: Tensor,
    weight: Tensor,
    scale: Tensor | float,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
) -> None:
    _static(eps, x=input, weight=weight, q_scale=_scale(scale, input), q=out)


def fused_add_rmsnorm_quant(
    out: Tensor,
    input: Tensor,
    residual: Tensor,
    weight: Tensor,
    scale: Tensor | float,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
) -> None:
    scale = _scale(scale, input)
    _static(eps, x=input, residual=residual, weight=weight, q_scale=scale, q=out, sum=residual)


@Kernels
def _static_layer(dtypes: Dtypes, eps: float) -> Op:
    return {"norm": "layer", "eps": eps, "bias": True, "quant": static_quant(dtypes["q"])}


def layernorm_quant(
    out: Tensor,
    input: Tensor,
    gemma: Tensor,
    beta: Tensor,
    scale: Tensor | float,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
) -> None:
    """Unlike the RMS norms, it quantizes its result as rounded to the input's type."""
    _static_layer(eps, x=input, weight=gemma, bias=beta, q_scale=_scale(scale, input), q=out)


@Kernels
def _blocks(dtypes: Dtypes, eps: float) -> Op:
    quant = {"dtype": dtypes["q"], "scale": "group", "group": 128, "scale_layout": "columns"}
    quant |= {"amax_floor": 1e-4, "scaling": "ratio"}
    outputs = [{"round": dtypes["y"]}, {"store": "y"}, {"quant": quant}]
    return {"steps": rms_steps(dtypes, eps) + outputs}


def fused_add_rmsnorm_fp8_block_quant(
    out: Tensor,
    block_scale: Tensor,
    normed_out: Tensor,
    input: Tensor,
    residual: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
) -> None:
    """`block_scale` is [hidden / 128, rows rounded up to 4]."""
    outputs = {"sum": residual, "y": normed_out, "q": out, "q_scale": block_scale.T[: len(input)]}
    _blocks(eps, x=input, residual=residual, weight=weight, **outputs)


@Kernels
def _silu(dtypes: Dtypes, eps: float) -> Op:
    output: Op = {"store": "y"}
    if "q" in dtypes:
        output = {
            "quant": {"format": "nvfp4"} if "q_global" in dtypes else static_quant(dtypes["q"])
        }
    return {"steps": [*rms_steps(dtypes, eps), {"act": "silu"}, output]}


def fused_rmsnorm_silu(
    input: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    out: Tensor | None = None,
    block_scale: Tensor | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """The dtype of `out` chooses the format. For NVFP4 it returns the scales too."""
    if out is None or out.itemsize > 1:
        return _silu(eps, x=input, weight=weight, y=out)[0]
    one = _scale(1.0, input)
    if out.dtype != torch.float4_e2m1fn_x2:
        return _silu(eps, x=input, weight=weight, q_scale=one, q=out)[0]
    outputs = {"q": as_bytes(out), "q_scale": block_scale}
    return out, _silu(eps, x=input, weight=weight, q_global=one, **outputs)[1]


@Kernels
def _fp4(dtypes: Dtypes, eps: float, format: str, is_tiled: bool, has_both: bool) -> Op:
    quant = {"format": format, "scale_layout": "128x4" if is_tiled or has_both else "rows"}
    steps = [*rms_steps(dtypes, eps), *present(dtypes, "y", {"store": "y"}), {"quant": quant}]
    return {"steps": steps + [{"quant": {"format": format}, "to": "again"}] * has_both}


def _quantize_to_fp4(
    eps: float,
    block_size: int,
    scale_format: str | None,
    is_tiled: bool,
    global_scale: Tensor | None,
    operands: dict[str, Tensor | None],
    q: Tensor | None,
    scales: list[Tensor | None],
) -> tuple[Tensor, ...]:
    """`scales` has one output, or a tiled one and one in rows. Returns q and those."""
    format, own_scale_format, scale_dtype = _FP4_FORMATS.get(block_size, ("", "", torch.uint8))
    if not format or scale_format not in (None, own_scale_format):
        raise ArgumentError(
            "block_size must be 16 with e4m3 scales or 32 with ue8m0 scales, "
            f"not {block_size} with {scale_format}"
        )
    x, has_both = operands["x"], len(scales) > 1
    assert x is not None
    for name, scale in zip(("q", "again"), scales, strict=False):
        operands[f"{name}_scale"] = as_bytes(scale)
        if format == "nvfp4":
            operands[f"{name}_global"] = _scale(1.0 if global_scale is None else global_scale, x)
    outputs = _fp4(eps, format, is_tiled, has_both, **operands, q=as_bytes(q))[-2 * len(scales) :]
    first_scale = outputs[1].flatten() if is_tiled or has_both else outputs[1]
    results = [each.view(scale_dtype) for each in (first_scale, *outputs[3:])]
    pairs = zip((q, *scales), (outputs[0].view(torch.float4_e2m1fn_x2), *results), strict=True)
    return tuple(result if given is None else given for given, result in pairs)


def rmsnorm_fp4quant(
    input: Tensor,
    weight: Tensor,
    y_fp4: Tensor | None = None,
    block_scale: Tensor | None = None,
    global_scale: Tensor | None = None,
    eps: float = 1e-6,
    block_size: int = 16,
    scale_format: str | None = None,
    is_sf_swizzled_layout: bool = False,
    enable_pdl: bool | None = None,
) -> tuple[Tensor, ...]:
    """Returns `(y_fp4, block_scale)`: NVFP4 for blocks of 16, and MXFP4 for blocks of 32."""
    options = (eps, block_size, scale_format, is_sf_swizzled_layout, global_scale)
    return _quantize_to_fp4(*options, {"x": input, "weight": weight}, y_fp4, [block_scale])


def add_rmsnorm_fp4quant(
    input: Tensor,
    residual: Tensor,
    weight: Tensor,
    y_fp4: Tensor | None = None,
    block_scale: Tensor | None = None,
    global_scale: Tensor | None = None,
    eps: float = 1e-6,
    block_size: int = 16,
    scale_format: str | None = None,
    is_sf_swizzled_layout: bool = False,
    output_both_sf_layouts: bool = False,
    block_scale_unswizzled: Tensor | None = None,
    enable_pdl: bool | None = None,
    y_out: Tensor | None = None,
) -> tuple[Tensor, ...]:
    """Also leaves the sum in `residual`. With both layouts, it returns the scales in rows last."""
    options = (eps, block_size, scale_format, is_sf_swizzled_layout, global_scale)
    operands = {"x": input, "residual": residual, "weight": weight, "sum": residual, "y": y_out}
    scales = [block_scale, block_scale_unswizzled] if output_both_sf_layouts else [block_scale]
    return _quantize_to_fp4(*options, operands, y_fp4, scales)
