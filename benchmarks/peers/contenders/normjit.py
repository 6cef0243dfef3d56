"""normjit through its C API, with the default schedule and its own thread pool."""

import ctypes
import functools
import json

import torch

from c_api import Kernel, open_library
from peers import native
from peers.cases import EPS, Norm
from peers.contender import Contender, from_calls
from peers.problem import Problem


@functools.cache
def _library() -> ctypes.CDLL:
    return open_library(native.LIBRARY_FOLDER / "libnormjit.so")


def version() -> str:
    return str(_library().normjit_version().decode())


@functools.cache
def _kernel(norm: Norm, threads: int) -> Kernel:
    op: dict[str, object] = {
        "norm": "layer" if norm.centered else "rms",
        "hidden": norm.hidden,
        "dtype": norm.dtype,
        "eps": EPS,
        "bias": norm.centered,
        "residual": norm.fused,
    }
    if norm.backward:
        op["backward"] = ["x", "weight", "bias"] if norm.centered else ["x", "weight"]
    return Kernel(_library(), json.dumps(op), "cpu", {}, threads)


def workspace_size(norm: Norm, rows: int, threads: int) -> int:
    return _kernel(norm, threads).workspace_size(rows)


def prepare(problem: Problem, threads: int) -> Contender:
    kernel = _kernel(problem.norm, threads)
    # Zeroed, so that no launch faults its pages in.
    workspace = torch.zeros(kernel.workspace_size(problem.rows), dtype=torch.uint8)
    args = kernel.launch_args(problem.rows, problem.inputs | problem.outputs, workspace)
    launch = (_library().normjit_launch, kernel.handle, args)
    return from_calls(problem, [launch], problem.outputs, kernel.target)
