"""Times every case beside a copy and the rivals named, and appends a line of JSON for each."""

import argparse
import ctypes
import json
import statistics
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from c_api import Kernel, open_library, rms_norm_operator
from gpu_check.cases import CASES, Case
from gpu_check.libraries import LibraryKernel, installed_kernels
from gpu_check.peers import EPS, PEERS, Tensors
from torch_attention import attention_inputs
from torch_quant import quant_inputs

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
    if "rstd" in inputs and "mean" not in inputs:
        inputs["rstd"] = torch.rsqrt(inputs["x"].float().square().mean(1, keepdim=True) + EPS)
    elif "rstd" in inputs:
        variance, mean = torch.var_mean(inputs["x"].float(), dim=1, correction=0, keepdim=True)
        inputs.update(mean=mean, rstd=torch.rsqrt(variance + EPS))
    return inputs


def case_inputs(case: Case, kernel: Kernel, device: str) -> Tensors:
    if case.kind == "attention":
        return attention_inputs(case.rows, case.hidden, device)
    inputs = random_inputs(kernel, case.rows, device)
    if case.transposed:
        inputs["x"] = inputs["x"].T.contiguous().T
    if case.unaligned:
        x = inputs["x"]
        inputs["x"] = x.new_empty(x.numel() + 1)[1:].view_as(x).copy_(x)
    return inputs | quant_inputs(json.loads(case.op).get("quant", {}), case.hidden, device)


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


def check_agreement(outputs: Tensors, expected: Tensors) -> None:
    for operand, tensor in expected.items():
        wanted = tensor.float()
        error = float((outputs[operand].float() - wanted).square_().sum() / wanted.square().sum())
        if not error**0.5 <= TOLERANCE:
            raise RuntimeError(f"{operand} differs from eager PyTorch by {error**0.5:.3g}")


class Bench:
    """Makes one case's inputs and contenders."""

    def __init__(self, library: ctypes.CDLL, case: Case, device: str, bundle: Path) -> None:
        self._library, self._case, self._device = library, case, device
        self._from_bundle = {"bundle_path": str(bundle), "no_compile": True}
        # On the CPU, a build without LLVM can take its kernels only from the bundle.
        options = {"toolchain": "nvrtc"} if device == "cuda" else self._from_bundle
        self._kernel = Kernel(library, case.op, device, options)

    def inputs(self) -> Tensors:
        return case_inputs(self._case, self._kernel, self._device)

    def normjit(self) -> Contender:
        if self._case.transposed:
            return partial(rms_norm_operator, self._library, eps=EPS)
        return self._kernel

    def rivals(self) -> dict[str, Callable[[], Contender]]:
        """They are made later, since that may fail."""
        kind = self._case.kind
        peers: dict[str, Callable[[], Contender]]
        peers = {"eager": lambda: PEERS[kind], "compile": self._compiled}
        if self._case.transposed:
            return peers
        peers |= {"dependent": self._dependent, "mlir": self._mlir}
        # The libraries' kernels are for 16-bit rows that are aligned to 16 bytes.
        if self._case.dtype == "bf16" and self._case.hidden % 8 == 0 and not self._case.unaligned:
            peers |= {each.library: partial(replace, each) for each in installed_kernels(kind)}
        return peers

    def _dependent(self) -> Contender:
        return partial(self._kernel, dependent=True)

    def _mlir(self) -> Contender:
        options = {**self._from_bundle, "toolchain": "mlir"}
        return Kernel(self._library, self._case.op, self._device, options)

    def _compiled(self) -> Contender:
        torch.compiler.reset()
        # A rehearsal traces the same functions, but spares the C++ compiler's minutes.
        backend = "inductor" if self._device == "cuda" else "aot_eager"
        return torch.compile(PEERS[self._case.kind], dynamic=False, fullgraph=True, backend=backend)


@contextmanager
def noting_error(errors: dict[str, str], name: str) -> Iterator[None]:
    """One contender's trouble, of whatever type, must not cost the others their figures."""
    try:
        yield
    except Exception as error:
        traceback.print_exc()
        errors[name] = f"{type(error).__name__}: {error}".splitlines()[0]


def measure(
    case: Case, bench: Bench, rivals: Mapping[str, Callable[[], Contender]], device: str
) -> dict[str, Any]:
    ours = bench.normjit()
    input_sets = [bench.inputs()]
    # Of a table, a launch reads only one row for each token.
    unread = input_sets[0]["cos_sin"][case.rows :].nbytes if "cos_sin" in input_sets[0] else 0
    moved = size_of(input_sets[0]) - unread + size_of(ours(input_sets[0]))
    count = min(max(ROTATION_BYTES // moved, MIN_SETS), MAX_SETS if device == "cuda" else MIN_SETS)
    input_sets += [bench.inputs() for _ in range(count - 1)]
    sources = [{"x": torch.randn(moved // 8, device=device)} for _ in range(count)]

    replay = GraphReplay if device == "cuda" else HostReplay
    replays = {
        "normjit": replay(ours, input_sets),
        "copy": replay(lambda source: {"y": source["x"].clone()}, sources),
    }
    errors: dict[str, str] = {}
    first_results: dict[str, Tensors] = {}
    for name, make_rival in rivals.items():
        with noting_error(errors, name):
            rival = make_rival()
            if isinstance(rival, LibraryKernel):
                # It may work in place, and so has its right results only once.
                first_results[name] = rival(rival.prepare(input_sets[-1]))
                replays[name] = replay(rival, list(map(rival.prepare, input_sets)))
            else:
                replays[name] = replay(rival, input_sets)
    turns = [{name: each.seconds() for name, each in replays.items()} for _ in range(TURNS)]
    with noting_error(errors, "eager"):
        expected = PEERS[case.kind](input_sets[-1])
        for name in replays.keys() - {"copy", "eager"}:
            with noting_error(errors, name):
                check_agreement(first_results.get(name, replays[name].outputs[-1]), expected)
    return {
        "case": case.name,
        "op": json.loads(case.op),
        "rows": case.rows,
        "bytes": moved,
        "least_share_of_copy": case.least_share_of_copy,
        "seconds": {name: statistics.median(turn[name] for turn in turns) for name in replays},
        "errors": errors,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("rivals", nargs="*", help="columns of the report, such as eager")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--bundle", type=Path, required=True, help="kernels compiled through MLIR")
    arguments = parser.parse_args()
    library, device = open_library(arguments.library), arguments.device
    print(f"PyTorch {torch.__version__}", flush=True)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.zeros(1, device=device)  # Makes PyTorch's context current before any kernel is created.

    errors: dict[str, str] = {}
    for listed in CASES:
        case = listed if device == "cuda" else replace(listed, rows=REHEARSAL_ROWS)
        print(case.name, flush=True)
        with noting_error(errors, case.name):
            bench = Bench(library, case, device, arguments.bundle)
            rivals = {
                name: make for name, make in bench.rivals().items() if name in arguments.rivals
            }
            if arguments.rivals and not rivals:
                continue
            result = measure(case, bench, rivals, device)
            errors |= result["errors"]
            with arguments.output.open("a") as output:
                print(json.dumps(result), file=output)
    return 1 if errors else 0


if __name__ == "__main__":
    raise SystemExit(main())
