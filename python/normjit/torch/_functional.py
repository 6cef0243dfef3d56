"""The public functions. Each is also in `torch.ops.normjit`."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy
from torch.nn import functional

from normjit._errors import ArgumentError
from normjit.torch import _state
from normjit.torch._description import Op
from normjit.torch._fake import readable
from normjit.torch._kernel import Kernels
from normjit.torch._operators import library
from normjit.torch._storage import require_storage

_Shape = tuple[int, ...]
_Operands = dict[str, Any]

_DEVICES = ("cpu", "cuda", "npu", "meta")
_REAL_TYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_MAX_HIDDEN = 1 << 24
_ARGUMENT_NAMES = {"x": "input", "residual": "residual", "weight": "weight", "bias": "bias"}


def _eps_or_default(eps: float | None, dtype: torch.dtype) -> float:
    is_double = dtype in (torch.float64, torch.complex128)
    return torch.finfo(torch.float64 if is_double else torch.float32).eps if eps is None else eps


@Kernels
def _norms(
    dtypes: dict[str, torch.dtype], norm: str, shape: _Shape, eps: float | None, offset: float
) -> Op:
    op = {"norm": norm, "eps": _eps_or_default(eps, dtypes["x"]), "weight_offset": offset}
    return op | {name: name in dtypes for name in ("residual", "weight", "bias")}


def _with_pytorch(
    norm: str, shape: _Shape, eps: float | None, offset: float, /, **operands: Any
) -> Sequence[Tensor]:
    """The same from PyTorch's operators."""
    x, residual, weight, bias = map(operands.get, ("x", "residual", "weight", "bias"))
    assert x is not None
    total = x if residual is None else (x + residual).to(residual.dtype)
    dtypes = {each.dtype for each in (total, weight, bias) if each is not None}
    wide = total.dtype
    if len(dtypes) > 1 or offset != 0:
        wide = functools.reduce(torch.promote_types, dtypes, torch.float32)
    if weight is not None:
        weight = weight.to(wide) + offset if offset != 0 else weight.to(wide)
    if norm == "rms":
        y = functional.rms_norm(total.to(wide), shape, weight, _eps_or_default(eps, x.dtype))
    else:
        bias = None if bias is None else bias.to(wide)
        y = functional.layer_norm(total.to(wide), shape, weight, bias, eps or 0.0)
    return (y.to(x.dtype),) if residual is None else (y.to(x.dtype), total)


def _is_beyond_kernels(shape: _Shape, eps: float | None, tensors: Iterable[Tensor]) -> bool:
    """Whether only PyTorch's own operators can do all that is asked of this call."""
    for tensor in tensors:
        if type(tensor) not in _state.PLAIN_TYPES + _state.TRACED_TYPES:
            return True
        if tensor.is_nested or tensor.layout != torch.strided or tensor.device.type not in _DEVICES:
            return True
        if tensor.device.type == "npu" and (tensor.is_complex() or tensor.dtype == torch.float64):
            return True
        if tensor.is_complex() and _state.records_gradients(tensors):
            return True
    if torch.onnx.is_in_onnx_export() if torch.compiler.is_compiling() else _state.is_jit_tracing():
        return True
    is_possible = 0 < math.prod(shape) <= _MAX_HIDDEN and (eps is None or eps >= 0)
    return not is_possible or _state.is_transformed() or _state.is_in_forward_mode()


def _check_residual(residual: Tensor, x: Tensor) -> None:
    """It also tells a tracer that the two have the same sizes."""

    def message() -> str:
        own, whole = readable(residual.shape), readable(x.shape)
        return f"residual has shape {own}, but input has shape {whole}"

    if residual.dim() != x.dim():
        raise ArgumentError(message())
    for size, other in zip(residual.shape, x.shape, strict=True):
        if torch.compiler.is_dynamo_compiling():
            torch._check(size == other)  # It takes no message that depends on tensors.
        else:
            torch._check_with(ArgumentError, size == other, message)


def _check(norm: str, shape: _Shape, offset: float, operands: _Operands) -> None:
    """What PyTorch asks beyond a kernel's rules. Callers match the start of its messages."""
    x = operands["x"]
    if not shape:
        raise ArgumentError("Expected normalized_shape to be at least 1-dimensional, but it is []")
    for name in ("weight", "bias"):
        if name in operands and operands[name].shape != shape:
            raise ArgumentError(
                f"Expected {name} to be of same shape as normalized_shape, {[*shape]}, "
                f"but {name} has shape {[*operands[name].shape]}"
            )
    if x.shape[-len(shape) :] != shape:
        raise ArgumentError(
            f"Given normalized_shape={[*shape]}, the shape of input must end in it, "
            f"but is {readable(x.shape)}"
        )
    if "residual" in operands:
        _check_residual(operands["residual"], x)
    if offset != 0 and "weight" not in operands:
        raise ArgumentError(f"weight_offset is {offset}, but there is no weight")
    takes_complex = x.is_complex() and norm == "rms" and "residual" not in operands
    for operand, tensor in operands.items():
        name = _ARGUMENT_NAMES[operand]
        if tensor.dtype not in _REAL_TYPES and not (takes_complex and tensor.is_complex()):
            raise ArgumentError(
                f"{name} has dtype {tensor.dtype}, but must have f16, bf16, f32 or f64"
            )
        if tensor.device != x.device:
            raise ArgumentError(f"{name} is on {tensor.device}, but input is on {x.device}")


def _require_storage(operands: _Operands) -> None:
    if not torch.compiler.is_compiling():
        for operand, tensor in operands.items():
            require_storage(_ARGUMENT_NAMES[operand], tensor)


def _sizes(normalized_shape: int | Sequence[int]) -> _Shape:
    if isinstance(normalized_shape, tuple):
        return normalized_shape
    return (*normalized_shape,) if isinstance(normalized_shape, Iterable) else (normalized_shape,)


def try_norm(
    norm: str, shape: _Shape, eps: float | None, offset: float, operands: _Operands
) -> Sequence[Tensor] | None:
    """Returns y and, with a residual, the sum; or None if the call is one for PyTorch."""
    outputs = _norms.repeat((norm, shape, eps, offset), operands)
    if outputs is not None:
        return outputs

    given = {name: each for name, each in operands.items() if each is not None or name == "x"}
    if _is_beyond_kernels(shape, eps, given.values()):
        _require_storage(given)
        return None
    _check(norm, shape, offset, given)
    if len(shape) > 1:
        _require_storage(given)
        given = {name: tensor.flatten(-len(shape)) for name, tensor in given.items()}
    settings = (norm, (math.prod(shape),), eps, offset)
    results = _norms.run(settings, given, functools.partial(_with_pytorch, *settings))
    return [each.unflatten(-1, shape) for each in results] if len(shape) > 1 else results


def _norm(
    norm: str, shape: int | Sequence[int], eps: float | None, offset: float, operands: _Operands
) -> Sequence[Tensor]:
    sizes = _sizes(shape)
    outputs = try_norm(norm, sizes, eps, offset, operands)
    if outputs is not None:
        return outputs
    for operand, tensor in operands.items():
        if not isinstance(tensor, Tensor) and (tensor is not None or operand == "x"):
            name = _ARGUMENT_NAMES[operand]
            raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
    _check(norm, sizes, offset, {name: each for name, each in operands.items() if each is not None})
    return _with_pytorch(norm, sizes, eps, offset, **operands)


def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    *,
    weight_offset: float = 0.0,
) -> Tensor:
    """As `torch.nn.functional.rms_norm`, scaling by `weight_offset + weight`."""
    if isinstance(input, Proxy):
        return _recorded("rms_norm", input, normalized_shape, weight, eps, offset=weight_offset)
    return _norm("rms", normalized_shape, eps, weight_offset, {"x": input, "weight": weight})[0]


def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    weight_offset: float = 0.0,
) -> Tensor:
    """As `torch.nn.functional.layer_norm`, scaling by `weight_offset + weight`."""
    if isinstance(input, Proxy):
        arguments = (weight, bias, eps)
        return _recorded("layer_norm", input, normalized_shape, *arguments, offset=weight_offset)
    operands = {"x": input, "weight": weight, "bias": bias}
    return _norm("layer", normalized_shape, eps, weight_offset, operands)[0]


def add_rms_norm(
    input: Tensor,
    residual: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    *,
    weight_offset: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """Returns `(rms_norm(input + residual), input + residual)` from one kernel.

    The sum has the dtype of `residual`, and the normalized result that of `input`.
    """
    if isinstance(input, Proxy):
        arguments = (residual, normalized_shape, weight, eps)
        outputs = _recorded("add_rms_norm", input, *arguments, offset=weight_offset)
    else:
        operands = {"x": input, "residual": residual, "weight": weight}
        outputs = _norm("rms", normalized_shape, eps, weight_offset, operands)
    return outputs[0], outputs[1]


def _recorded(name: str, *arguments: Any, offset: float) -> Any:
    """torch.fx knows no shapes or types, so it records the function as its operator."""
    return getattr(torch.ops.normjit, name)(*arguments, weight_offset=offset)


_SCHEMAS = {
    rms_norm: "(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, float? eps=None, "
    "*, float weight_offset=0.) -> Tensor",
    layer_norm: "(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, Tensor? bias=None, "
    "float eps=1e-05, *, float weight_offset=0.) -> Tensor",
    add_rms_norm: "(Tensor input, Tensor residual, SymInt[] normalized_shape, Tensor? weight=None, "
    "float? eps=None, *, float weight_offset=0.) -> (Tensor, Tensor)",
}

for _function, _schema in _SCHEMAS.items():
    library.define(_function.__name__ + _schema, tags=torch.Tag.pt2_compliant_tag)
    library.impl(_function.__name__, _function, "CompositeImplicitAutograd")
    # Only from here can the function see that torch.func is at work.
    library.impl(_function.__name__, _function, "FuncTorchDynamicLayerFrontMode")
