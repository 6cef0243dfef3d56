"""Compiles a norm with torch.compile, and finds the C++ kernels that it made."""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import Tensor

from peers import torch_ops
from peers.cases import Norm
from peers.problem import PARAMETERS, Problem, Tensors, allocate

# The width is a constant, as in a model. The row and thread counts are not, which keeps the number
# of compilations to minutes' worth. Inductor makes its choices for this many rows:
EXAMPLE_ROWS = 512
OPTIONS = {"cpp.dynamic_threads": True, "cpp.threads": len(os.sched_getaffinity(0))}


class KernelCall(NamedTuple):
    # A shared library that exports `kernel`.
    library: str
    arguments: tuple[Tensor | int, ...]


class Graph:
    """What Inductor compiled, without the guards that torch.compile puts around it."""

    def __init__(self, norm: Norm) -> None:
        # Importing this takes seconds, which a run without torch.compile need not spend.
        from torch._inductor.codecache import PyCodeCache

        example = {name: x.clone() for name, x in Problem(norm, EXAMPLE_ROWS).inputs.items()}
        for name in example.keys() - PARAMETERS:
            torch._dynamo.mark_dynamic(example[name], 0)
        names = {id(tensor): name for name, tensor in example.items()}

        def backend(graph: torch.fx.GraphModule, arguments: list[Any]) -> Callable[..., Any]:
            # The arguments that are not operands are the row count.
            self._argument_names = [names.get(id(argument)) for argument in arguments]
            self._function: Any = torch._inductor.compile(graph, arguments, OPTIONS)
            return lambda *arguments: self._function(*arguments)

        torch.compiler.reset()
        PyCodeCache.modules.clear()
        function = torch_ops.FUNCTIONS[norm.op]
        operands = [example[name] for name in inspect.signature(function).parameters]
        self._output_names = list(
            torch.compile(function, backend=backend, fullgraph=True)(*operands)
        )
        self._module = PyCodeCache.modules[-1]
        self.source = Path(inspect.getfile(self._module)).read_text()

    def trace(self, problem: Problem) -> tuple[list[KernelCall], Tensors]:
        """Allocates the outputs, and returns the kernel calls that would fill them."""
        calls = []

        def record(kernel: Any, *arguments: Tensor | int) -> None:
            calls.append(KernelCall(kernel.__self__.__file__, arguments))

        def allocate_strided(shape: list[int], strides: list[int], dtype: torch.dtype) -> Tensor:
            return allocate(shape, dtype, problem.placement).as_strided(shape, strides)

        recorders = {
            name: functools.partial(record, kernel)
            for name, kernel in vars(self._module).items()
            if name.startswith("cpp_fused")
        }
        arguments = [
            problem.inputs[name] if name else problem.rows for name in self._argument_names
        ]
        with mock.patch.dict(vars(self._module), recorders, empty_strided_cpu=allocate_strided):
            outputs = self._function(*arguments)
        return calls, dict(zip(self._output_names, outputs, strict=True))


@functools.cache
def _compile(norm: Norm) -> Graph:
    return Graph(norm)


def graph_of(norm: Norm) -> Graph:
    return _compile(Norm("rms", norm.dtype, norm.hidden) if norm.consumed else norm)
