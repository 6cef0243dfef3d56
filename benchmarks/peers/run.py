"""Measures the cases that the command line selects."""

import argparse
import gc
import itertools
import os
import platform
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import torch
from measure import keep_freed_memory

from peers import inductor, report, scaling
from peers.cases import ON_PAGES, Norm
from peers.compare import HOPELESS, compare, hopeless_peers
from peers.contenders import normjit, onednn, onnx_runtime
from peers.problem import Problem
from peers.results import COPIES, OURS, Case, Results

SCALING_WIDTH = 4096


def _describe_host(peers: list[str]) -> Results:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = models[0] if models else platform.machine()
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    versions = {
        "normjit": normjit.version(),
        "PyTorch": str(torch.__version__),
        "ONNX Runtime": onnx_runtime.version(),
    }
    if "onednn" in peers:
        versions["oneDNN"] = onednn.version()
    return Results(
        processor=f"{name} ({torch.backends.cpu.get_cpu_capability()})",
        cache_bytes=max(1024 * int(size.read_text().rstrip("K\n")) for size in sizes),
        versions=versions,
        load_average=os.getloadavg()[0],
    )


def _norms(options: argparse.Namespace, widths: list[int]) -> list[Norm]:
    return list(itertools.starmap(Norm, itertools.product(options.op, options.dtype, widths)))


def warm(options: argparse.Namespace) -> None:
    """Compiles the kernels of torch.compile, or loads them from its cache."""
    norms = _norms(options, options.hidden)
    for index, norm in enumerate(norms):
        print(f"\rtorch.compile: {index + 1} of {len(norms)}", end="", file=sys.stderr, flush=True)
        inductor.graph_of(norm)
    print(file=sys.stderr)


def _compare_all(norm: Norm, placement: str, options: argparse.Namespace) -> Iterator[Case]:
    earlier: dict[int, Case] = {}
    for rows in options.rows:
        problem = Problem(norm, rows, placement)
        # Placement matters alike to each thread.
        for threads in options.threads if placement == ON_PAGES else options.threads[:1]:
            spared = hopeless_peers(earlier[threads], rows) if threads in earlier else []
            names = [OURS, *COPIES, *(name for name in options.peers if name not in spared)]
            earlier[threads] = case = compare(
                problem, threads, names, options.rounds, options.seconds
            )
            for name in spared:
                case.notes[name] = (
                    f"left out: over {HOPELESS} times slower than another peer on fewer rows"
                )
            yield case


def run(options: argparse.Namespace) -> Results:
    results = _describe_host(options.peers)
    keep_freed_memory()
    if "compile" in options.peers:
        warm(options)
    # A collection that walks PyTorch's modules takes longer than a case.
    gc.freeze()

    try:
        for norm in _norms(options, [SCALING_WIDTH]):
            if options.scaling and not norm.consumed:
                for record in scaling.measure(
                    norm, options.threads, results.cache_bytes, options.rounds
                ):
                    results.scaling.append(record)
                    print(report.scaling_line(record), file=sys.stderr)
        norms = _norms(options, options.hidden)
        for norm, placement in itertools.product(norms, options.placement):
            for case in _compare_all(norm, placement, options):
                results.cases.append(case)
                print(report.case_line(case), file=sys.stderr)
    finally:
        results.save(options.json)
        gc.unfreeze()
    return results
