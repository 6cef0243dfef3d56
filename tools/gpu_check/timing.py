"""Times every case beside its peers, and appends one line of JSON to a file for each."""

import argparse
import ctypes
import json
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from c_api import Kernel, open_library
from gpu_check.cases import CASES, Case
from gpu_check.peers import EPS, PEERS, Tensors

Contender = Callable[[Tensors], Tensors]

# Launches take turns among input sets of this many bytes in all, several times an H100's L2 cache.
ROTATION_BYTES = 400 << 20
MIN_SETS, MAX_SETS = 2, 100
TURNS = 15
REHEARSAL_ROWS = 8
# Of the norm of an output. The numerical contract is checked elsewhere; this catches a contender
# that computes something else, or a graph that replays nothing.
TOLERANCE = 0.05


def size_of(tensors: Tensors) -> int:
    return sum(tensor.nbytes for tensor in tensors.values())


def random_inputs(kernel: Kernel, rows: int, device: str) -> Tensors:
    inputs = {
        name: kernel.allocate(name, rows, device).normal_()
        for name, info in kernel.operands.items()
        if not info.is_output
    }
    if "rstd" in inputs:
        variance, mean = torch.var_mean(inputs["x"].float(), dim=1, correction=0, keepdim=True)
        inputs.update(mean=mean, rstd=torch.rsqrt(variance + EPS))
    return inputs


class GraphReplay:
    """One launch on each input set, captured in a CUDA graph so that the host adds no time."""

    def __init__(self, contender: Contender, input_sets: list[Tensors]) -> None:
        contender(input_sets[0])  # Compiles and tunes, which a capture would forbid.
        torch.cuda.synchronize()
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            # Holding every output keeps the launches from writing to the same, cached, memory.
            self.outputs = [contender(inputs) for inputs in input_sets]

    def seconds(self) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self._graph.replay()  # Keeps the GPU busy while the host queues the timed replay.
        start.record()
        self._graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3 / len(self.outputs)


class HostReplay:
    """The same on the CPU, for rehearsals."""

    def __init__(self, contender: Contender, input_sets: list[Tensors]) -> None:
        self._contender, self._input_sets = contender, input_sets
        self.outputs = list(map(contender, input_sets))

    def seconds(self) -> float:
        start = time.perf_counter()
        self.outputs = list(map(self._contender, self._input_sets))
        return (time.perf_counter() - start) / len(self.outputs)


def check_agreement(name: str, outputs: Tensors, expected: Tensors) -> None:
    for operand, tensor in expected.items():
        wanted = tensor.float()
        error = float((outputs[operand].float() - wanted).square_().sum() / wanted.square().sum())
        if not error**0.5 <= TOLERANCE:
            raise RuntimeError(f"{name}: {operand} differs from eager PyTorch by {error**0.5:.3g}")


def make_contenders(case: Case, kernels: dict[str, Kernel], device: str) -> dict[str, Contender]:
    torch.compiler.reset()
    peer = PEERS[case.kind]
    # A rehearsal traces the same functions, but spares the C++ compiler's minutes.
    backend = "inductor" if device == "cuda" else "aot_eager"
    return {
        **kernels,
        "dependent": partial(kernels["normjit"], dependent=True),
        "eager": peer,
        "compile": torch.compile(peer, dynamic=False, fullgraph=True, backend=backend),
    }


def measure(case: Case, kernels: dict[str, Kernel], device: str) -> dict[str, Any]:
    kernel = kernels["normjit"]
    input_sets = [random_inputs(kernel, case.rows, device)]
    moved = size_of(input_sets[0]) + size_of(kernel(input_sets[0]))
    count = min(max(ROTATION_BYTES // moved, MIN_SETS), MAX_SETS if device == "cuda" else MIN_SETS)
    input_sets += [random_inputs(kernel, case.rows, device) for _ in range(count - 1)]
    sources = [{"x": torch.randn(moved // 8, device=device)} for _ in range(count)]

    replay = GraphReplay if device == "cuda" else HostReplay
    replays = {
        name: replay(contender, input_sets)
        for name, contender in make_contenders(case, kernels, device).items()
    }
    replays["copy"] = replay(lambda source: {"y": source["x"].clone()}, sources)
    turns = [{name: each.seconds() for name, each in replays.items()} for _ in range(TURNS)]
    for name in replays.keys() - {"copy", "eager"}:
        check_agreement(name, replays[name].outputs[-1], replays["eager"].outputs[-1])
    return {
        "case": case.name,
        "op": json.loads(case.op),
        "rows": case.rows,
        "bytes": moved,
        "should_match_copy": case.should_match_copy,
        "seconds": {name: statistics.median(turn[name] for turn in turns) for name in replays},
    }


def make_kernels(
    library: ctypes.CDLL, case: Case, device: str, bundle: Path | None
) -> dict[str, Kernel]:
    """On the CPU, a build without LLVM can take its kernels only from the bundle."""
    from_bundle = {"bundle_path": str(bundle), "no_compile": True}
    own = {"toolchain": "nvrtc"} if device == "cuda" else from_bundle
    kernels = {"normjit": Kernel(library, case.op, device, own)}
    if bundle is not None:
        kernels["mlir"] = Kernel(library, case.op, device, {**from_bundle, "toolchain": "mlir"})
    return kernels


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--bundle", type=Path, help="kernels precompiled through MLIR")
    arguments = parser.parse_args()
    library, device = open_library(arguments.library), arguments.device
    print(f"PyTorch {torch.__version__}")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.zeros(1, device=device)  # Makes PyTorch's context current before any kernel is created.

    failures = 0
    for listed in CASES:
        case = listed if device == "cuda" else replace(listed, rows=REHEARSAL_ROWS)
        try:
            result = measure(case, make_kernels(library, case, device, arguments.bundle), device)
        except RuntimeError as error:
            print(f"{case.name}: {error}", flush=True)
            failures += 1
            continue
        with arguments.output.open("a") as output:
            print(json.dumps(result), file=output)
    return 1 if failures else 0


if __name__ == "__main__":
    raise SystemExit(main())
