"""Compiling ahead of use, and what the process has compiled so far."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from normjit._errors import ArgumentError
from normjit._frameworks import to_json
from normjit._model import ModelOp, Source, is_json_text, local_path, options_of
from normjit.lib import _native

Inputs: TypeAlias = "Source | ModelOp | Iterable[Inputs]"


class Counters(NamedTuple):
    """Each request for a kernel is one hit or one miss."""

    memory_hits: int
    bundle_hits: int
    cache_hits: int
    misses: int
    compilations: int
    compile_seconds: float


def counters() -> Counters:
    """Returns where this process's kernels have come from."""
    return Counters(*_native.counters())


def _job_inputs(inputs: Inputs) -> Iterator[object]:
    """Yields the inputs of a job, in which every string is a path."""
    if isinstance(inputs, ModelOp):
        yield inputs.op
    elif isinstance(inputs, Mapping):
        yield inputs
    elif isinstance(inputs, str) and is_json_text(inputs):
        yield json.loads(_native.rewrite_json(inputs))
    elif isinstance(inputs, str | bytes | os.PathLike):
        yield local_path(inputs)
    elif isinstance(inputs, Iterable):
        for each in inputs:
            yield from _job_inputs(each)
    else:
        raise ArgumentError(
            f"an input must be an op, a config, a path or JSON text, not {type(inputs).__name__}"
        )


def precompile(
    inputs: Inputs,
    targets: str | Iterable[str] = "cpu",
    output: str | os.PathLike[str] | None = None,
    threads: int | None = None,
    fusions: bool = False,
    *,
    dtype: object = None,
    families: Source | None = None,
) -> None:
    """Compiles kernels in parallel, for op descriptions and for what `model` takes or returns.

    A description is a dict, JSON text or a path. With `output`, it makes or adds to a
    bundle in that folder. Without, it warms up this process. Ctrl-C stops it after the kernels
    under way, and those that are finished stay. A model stands for the ops that `model`
    lists with `fusions`, `dtype` and `families`.
    """
    job = {
        "inputs": list(_job_inputs(inputs)),
        "targets": [targets] if isinstance(targets, str) else list(targets),
        "output": None if output is None else os.fspath(output),
        "threads": threads,
        "model": options_of(dtype, families, fusions),
    }
    _native.precompile(to_json(job))
