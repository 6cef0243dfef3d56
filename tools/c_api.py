"""libnormjit's C API over PyTorch tensors, for gpu-check and the benchmarks.

They need what the Python package does not offer: a toolchain for each kernel, dependent launch,
and a launch that a C loop can repeat.
"""

import ctypes
import json
from collections.abc import Mapping
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p, pointer
from functools import partial
from pathlib import Path
from typing import Any

import torch

# In the order of normjit_dtype.
DTYPES = [
    torch.float16,
    torch.bfloat16,
    torch.float32,
    torch.float64,
    torch.complex64,
    torch.complex128,
    torch.float8_e4m3fn,
    torch.float8_e5m2,
    torch.int8,
    torch.float8_e8m0fnu,
    torch.uint8,
    torch.int32,
    torch.int64,
]
PER_COLUMN, INDEXED, SCALE_TILES, SCALE_COLUMNS, SCALE_PACKED = 1, 6, 8, 9, 10
MAX_OPERANDS = 24
LAUNCH_DEPENDENT = 1
MAX_RANK, MAX_INPUTS, MAX_OUTPUTS = 16, 8, 4
ABSENT = -1
RMS_NORM = 6


class OperandInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("operand", c_int),
        ("dtype", c_int),
        ("layout", c_int),
        ("is_output", c_int),
        ("width", c_int64),
    )


class Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("outer_stride", c_int64), ("inner_stride", c_int64))


class Extent(ctypes.Structure):
    _fields_ = (
        ("operand", c_int),
        ("count", c_int64),
        ("stride", c_int64),
        ("page_size", c_int64),
        ("page_stride", c_int64),
    )


class LaunchArgs(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("outer", c_int64),
        ("inner", c_int64),
        ("operands", Buffer * MAX_OPERANDS),
        ("workspace", c_void_p),
        ("workspace_size", c_size_t),
        ("stream", c_void_p),
        ("parallel_for", c_void_p),
        ("parallel_for_data", c_void_p),
        ("flags", c_uint64),
        ("extents", POINTER(Extent)),
        ("extent_count", c_size_t),
    )


class TensorView(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int),
        ("ndim", ctypes.c_int32),
        ("shape", c_int64 * MAX_RANK),
        ("strides", c_int64 * MAX_RANK),
    )


class Call(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("which", c_int),
        ("inputs", POINTER(TensorView) * MAX_INPUTS),
        ("normalized_shape", POINTER(c_int64)),
        ("normalized_ndim", c_size_t),
        ("eps", POINTER(ctypes.c_double)),
        ("output_mask", ctypes.c_uint32),
    )


class RunOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("target", c_char_p),
        ("threads", c_int),
        ("workspace", c_void_p),
        ("workspace_size", c_size_t),
        ("stream", c_void_p),
        ("parallel_for", c_void_p),
        ("parallel_for_data", c_void_p),
    )


def _call(library: ctypes.CDLL, function: str, *arguments: Any) -> None:
    if getattr(library, function)(*arguments) != 0:
        raise RuntimeError(library.normjit_last_error().decode())


def _current_stream(device: str) -> int | None:
    return torch.cuda.current_stream().cuda_stream if device == "cuda" else None


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _inner_rows(op: str) -> dict[str, int]:
    """Returns the inner rows of each part's input, and of what it stores."""
    return {
        name: part.get("inner", 1)
        for part in json.loads(op).get("parts", [])
        for name in (part["from"], *(step["store"] for step in part["steps"] if "store" in step))
    }


def open_library(path: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(path))
    for name in ("normjit_version", "normjit_last_error", "normjit_kernel_describe"):
        getattr(library, name).restype = c_char_p
    library.normjit_kernel_operands.restype = POINTER(OperandInfo)
    library.normjit_kernel_workspace_size.restype = c_size_t
    return library


class Kernel:
    """A kernel from a context of its own. It lasts as long as the process."""

    def __init__(
        self,
        library: ctypes.CDLL,
        op: str,
        target: str,
        context_options: Mapping[str, Any],
        threads: int | None = None,
    ) -> None:
        self._library = library
        self._inner_rows = _inner_rows(op)
        self.handle = c_void_p()
        context = c_void_p()
        _call(
            library, "normjit_context_create", json.dumps(context_options).encode(), byref(context)
        )
        options = json.dumps({"target": target, "threads": threads}).encode()
        _call(library, "normjit_kernel_create", context, op.encode(), options, byref(self.handle))
        library.normjit_context_destroy(context)
        self.target: str = json.loads(library.normjit_kernel_describe(self.handle))["target"]
        count = c_size_t()
        first = library.normjit_kernel_operands(self.handle, byref(count))
        self.operands: dict[str, OperandInfo] = {
            info.name.decode(): info for info in first[: count.value]
        }

    def allocate(self, name: str, rows: int, device: str) -> torch.Tensor:
        """A cache gets a slot for each row, and a part's inner rows lie end to end."""
        info = self.operands[name]
        empty = partial(torch.empty, dtype=DTYPES[info.dtype], device=device)
        if info.layout == SCALE_TILES:
            return empty(_round_up(rows, 128), _round_up(info.width, 4), dtype=torch.uint8)
        if info.layout == SCALE_COLUMNS:
            return empty(info.width, _round_up(rows, 4)).T[:rows]
        if info.layout == SCALE_PACKED:
            return empty(-(-info.width // 4), _round_up(rows, 4), dtype=torch.int32).T[:rows]
        width = info.width * self._inner_rows.get(name, 1)
        return empty((width,) if info.layout == PER_COLUMN else (rows, width))

    def workspace_size(self, rows: int) -> int:
        return int(self._library.normjit_kernel_workspace_size(self.handle, c_int64(rows)))

    def launch_args(
        self, rows: int, tensors: Mapping[str, torch.Tensor], workspace: torch.Tensor
    ) -> LaunchArgs:
        """Binds the kernel's operands to the tensors of their names, and keeps those alive."""
        args = LaunchArgs(struct_size=ctypes.sizeof(LaunchArgs), outer=rows, inner=1)
        extents = []
        for name, info in self.operands.items():
            tensor = tensors[name]
            is_per_row = info.layout != PER_COLUMN and len(tensor) == rows
            stride = tensor.stride(0) if is_per_row and info.layout < INDEXED else 0
            inner_stride = info.width if name in self._inner_rows else 0
            args.operands[info.operand] = Buffer(tensor.data_ptr(), stride, inner_stride)
            if info.layout == INDEXED:
                extents.append(Extent(info.operand, len(tensor), tensor.stride(0)))
        args.extents, args.extent_count = (Extent * len(extents))(*extents), len(extents)
        args.workspace, args.workspace_size = workspace.data_ptr(), workspace.nbytes
        args.keep_alive = (tensors, workspace)
        return args

    def __call__(
        self, inputs: Mapping[str, torch.Tensor], dependent: bool = False
    ) -> dict[str, torch.Tensor]:
        """Launches on PyTorch's current stream, into new outputs, as PyTorch's operators do."""
        first = inputs[next(iter(self.operands))]
        rows, device = len(first), first.device.type
        outputs = {
            name: self.allocate(name, rows, device)
            for name, info in self.operands.items()
            if info.is_output
        }
        workspace = torch.empty(self.workspace_size(rows), dtype=torch.uint8, device=device)
        args = self.launch_args(rows, {**inputs, **outputs}, workspace)
        args.stream = _current_stream(device)
        args.flags = LAUNCH_DEPENDENT if dependent else 0
        _call(self._library, "normjit_launch", self.handle, byref(args))
        return outputs


def _view_of(tensor: torch.Tensor) -> TensorView:
    dtype = DTYPES.index(tensor.dtype)
    return TensorView(tensor.data_ptr(), dtype, tensor.dim(), tuple(tensor.shape), tensor.stride())


def rms_norm_operator(
    library: ctypes.CDLL, inputs: Mapping[str, torch.Tensor], eps: float
) -> dict[str, torch.Tensor]:
    """Runs NORMJIT_RMS_NORM over the last axis. Unlike a kernel, it takes any strides."""
    x = inputs["x"]
    y = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    call = Call(
        struct_size=ctypes.sizeof(Call),
        which=RMS_NORM,
        inputs=(pointer(_view_of(x)), pointer(_view_of(inputs["weight"]))),
        normalized_shape=pointer(c_int64(x.shape[-1])),
        normalized_ndim=1,
        eps=pointer(ctypes.c_double(eps)),
    )
    absent = [TensorView(ndim=ABSENT)] * (MAX_OUTPUTS - 1)
    outputs = (TensorView * MAX_OUTPUTS)(_view_of(y), *absent)
    options = RunOptions(
        struct_size=ctypes.sizeof(RunOptions),
        target=x.device.type.encode(),
        stream=_current_stream(x.device.type),
    )
    size = c_size_t()
    _call(library, "normjit_call_workspace_size", byref(call), outputs, byref(options), byref(size))
    workspace = torch.empty(size.value, dtype=torch.uint8, device=x.device)
    options.workspace, options.workspace_size = workspace.data_ptr(), workspace.nbytes
    _call(library, "normjit_call_run", byref(call), outputs, byref(options))
    return {"y": y}
