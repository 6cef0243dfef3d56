"""What the extension asks of array libraries. It imports none that the caller has not."""

import collections
import enum
import functools
import json
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from normjit._errors import ArgumentError

Shape = tuple[int, ...]
# It takes a dtype by the name that the libraries share, such as "bfloat16".
Allocator = Callable[[Any, Shape, str], Any]


class Framework(enum.IntEnum):
    OTHER = 0
    NUMPY = 1
    TORCH = 2


class ArrayType(NamedTuple):
    framework: int
    is_subclass: bool
    """Whether it is a kind of tensor that may change what PyTorch's functions do."""
    exchange_api: object
    empty: Allocator
    """Allocates beside one of its arrays."""


def _exchange_api(array_type: type) -> object:
    return getattr(array_type, "__dlpack_c_exchange_api__", None)


def classify(array_type: type) -> ArrayType:
    """Returns what the extension remembers about a type."""
    torch = sys.modules.get("torch")
    if torch is not None and issubclass(array_type, getattr(torch, "Tensor", ())):
        is_subclass = array_type not in (torch.Tensor, torch.nn.Parameter)
        # A subclass has no say in where its memory is.
        return ArrayType(Framework.TORCH, is_subclass, _exchange_api(torch.Tensor), _empty_torch)
    if issubclass(array_type, getattr(sys.modules.get("numpy"), "ndarray", ())):
        return ArrayType(Framework.NUMPY, False, _exchange_api(array_type), _empty_numpy)
    return ArrayType(Framework.OTHER, False, _exchange_api(array_type), _empty_other)


def ask_tensor(method: Callable[[Any], object], tensor: Any) -> object:
    """Calls a method of `torch.Tensor`, past any `__torch_function__`."""
    with sys.modules["torch"]._C.DisableTorchFunction():
        return method(tensor)


@functools.cache
def _torch_dtype(dtype: str) -> Any:
    return getattr(sys.modules["torch"], dtype)


@functools.cache
def _numpy_dtype(dtype: str) -> Any:
    try:
        return sys.modules["numpy"].dtype(dtype)
    except TypeError:
        raise ArgumentError(
            f"NumPy has no {dtype} for the output; import ml_dtypes, which adds it"
        ) from None


def _empty_torch(like: Any, shape: Shape, dtype: str) -> Any:
    return like.new_empty(shape, dtype=_torch_dtype(dtype))


def _empty_numpy(_like: Any, shape: Shape, dtype: str) -> Any:
    return sys.modules["numpy"].empty(shape, _numpy_dtype(dtype))


def _namespace(array: Any) -> Any:
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    return sys.modules.get(type(array).__module__.partition(".")[0])


def _empty_other(like: Any, shape: Shape, dtype: str) -> Any:
    namespace = _namespace(like)
    if not hasattr(namespace, "empty") or not hasattr(namespace, dtype):
        raise ArgumentError(
            f"cannot allocate {dtype} on the device of a {type(like).__name__}: "
            f"its library has no empty() or no such dtype"
        )
    place = {"device": like.device} if hasattr(like, "__array_namespace__") else {}
    return namespace.empty(shape, dtype=getattr(namespace, dtype), **place)


def adopt(like: Any, array: Any) -> Any:
    """Returns a DLPack array as one of the library of `like`, if that library can import it."""
    namespace = _namespace(like)
    return namespace.from_dlpack(array) if hasattr(namespace, "from_dlpack") else array


def transposed(columns: Any, rows: int) -> Any:
    """Returns the first rows of the matrix that has these columns, as a view."""
    return columns.T[:rows, :]


def contiguous(array: Any) -> Any:
    """Returns a dense copy, if the array's library can make one."""
    if hasattr(array, "contiguous"):
        return array.contiguous()
    namespace = _namespace(array)
    return namespace.ascontiguousarray(array) if hasattr(namespace, "ascontiguousarray") else array


def as_float32(array: Any) -> Any:
    if classify(type(array)).framework == Framework.TORCH:
        return array.detach().float()
    namespace = _namespace(array)
    if not hasattr(namespace, "astype"):
        raise ArgumentError(f"cannot convert a {type(array).__name__}: its library has no astype()")
    return namespace.astype(array, namespace.float32)


def reciprocal(array: Any) -> Any:
    return 1 / as_float32(array)


# CANN's formats whose memory is what the strides say: NCHW, NHWC, ND, HWCN, NDHWC, NCDHW, NC, NCL.
_PLAIN_NPU_FORMATS = (0, 1, 2, 16, 27, 30, 35, 47)


def check_npu_tensor(name: str, tensor: Any) -> None:
    """Checks a tensor of PyTorch's whose DLPack device type could be any vendor's."""
    torch_npu = sys.modules.get("torch_npu")
    if torch_npu is None or tensor.device.type != "npu":
        raise ArgumentError(
            f"{name} is on {tensor.device}, but must be on the CPU, a CUDA device or an NPU"
        )
    if torch_npu.get_npu_format(tensor) not in _PLAIN_NPU_FORMATS:
        raise ArgumentError(
            f"{name} has one of the NPU's internal formats, such as FRACTAL_NZ; "
            f"convert it with torch_npu.npu_format_cast({name}, 2)"
        )


def npu_stream(device: int) -> int:
    """Returns torch_npu's current stream, once all that it has queued is on that stream."""
    stream: int = sys.modules["torch_npu"]._C._npu_getCurrentRawStream(device)
    return stream


def explain_refusal(array: Any, error: BaseException) -> str:
    """Ends a sentence that starts with the name of an array that could not be exported."""
    if getattr(array, "is_meta", False):
        return "is on the meta device, but must be on the CPU, a CUDA device or an NPU"
    return f"cannot be viewed through DLPack: {str(error).partition(chr(10))[0]}"


def request_capsule(array: Any) -> object:
    return array.__dlpack__(max_version=(1, 1))


def export(name: str, array: Any) -> tuple[object, str | None]:
    """Exports an array that refused the usual request, or says why it cannot be.

    Returns the capsule and, if the capsule misstates it, the true dtype.
    """
    if not hasattr(array, "__dlpack__"):
        raise TypeError(f"{name} must be an array with __dlpack__, not {type(array).__name__}")
    dtype = None
    # NumPy does not export the dtypes that ml_dtypes adds, but their bits it does.
    if classify(type(array)).framework == Framework.NUMPY and array.dtype.isbuiltin == 2:
        dtype = str(array.dtype)
        array = array.view(f"u{array.itemsize}")
    try:
        try:
            return request_capsule(array), dtype
        except TypeError:  # The library is older than DLPack 1.0.
            return array.__dlpack__(), dtype
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ArgumentError(f"{name} {explain_refusal(array, error)}") from error


def _plain_value(value: Any) -> object:
    """Spells the libraries' dtypes and scalars for JSON."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, type):
        return value.__name__
    return value.item() if hasattr(value, "item") else str(value)


def to_json(op: object) -> str:
    """Returns an op description as JSON text."""
    if isinstance(op, str):
        return op
    if not isinstance(op, Mapping):
        raise TypeError(f"op must be a dict or JSON text, not {type(op).__name__}")
    return json.dumps(op, default=_plain_value)


def _make_result(outputs: tuple[str, ...], *arrays: Any) -> Any:
    return result_type(outputs)(*arrays)


def _reduce_result(result: Any) -> tuple[Any, ...]:
    # Pickle cannot find the type by its name, and another process may not have made it yet.
    return _make_result, (result._fields, *result)


@functools.cache
def result_type(outputs: tuple[str, ...]) -> type:
    """Returns the named tuple for a kernel's outputs."""
    members = {"__slots__": (), "__reduce__": _reduce_result}
    # An output that is named like one of Python's keywords has only its position.
    return type("Outputs", (collections.namedtuple("Outputs", outputs, rename=True),), members)
