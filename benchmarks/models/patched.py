"""Whole models before and after normjit.torch.patch, and what one norm costs inside a step."""

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers
from measure import keep_freed_memory, median_ratio, take_turns
from workloads import WORKLOADS, Workload

import normjit.torch

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


def twin(model: Any) -> Any:
    """A copy with the same parameters, so that their place in memory favours neither."""
    return copy.deepcopy(model, {id(each): each for each in model.parameters()})


def compare(workload: Workload, model: Any, budget: float) -> str:
    patched = twin(model)
    report = normjit.torch.patch(patched)
    with torch.set_grad_enabled(workload.trains):
        before, after = take_turns([workload.prepare(model), workload.prepare(patched)], budget)
    share = report.kernel_calls / (report.kernel_calls + sum(report.other_calls.values()))
    times = " | ".join(f"{statistics.median(each) * 1e3:.1f} ms" for each in (before, after))
    return f"{times} | {median_ratio(before, after):.2f} | {share:.0%}"


class Timed(torch.nn.Module):
    """Stands in a norm's place, and adds up the time of its calls."""

    def __init__(self, function: Callable[..., Any], weight: Any, total: list[int]) -> None:
        """With a `weight`, the function is a kernel."""
        super().__init__()
        self.parts = function, weight, total

    def forward(self, x: torch.Tensor) -> Any:
        function, weight, total = self.parts
        start = time.perf_counter_ns()
        y = function(x) if weight is None else function(x=x, weight=weight).y
        total[-1] += time.perf_counter_ns() - start
        return y


@torch.no_grad()
def time_norms(workload: Workload, model: Any, budget: float) -> str:
    """The time of a norm inside a step: as it was, patched, and as a bare kernel."""
    patched = twin(model)
    ops = normjit.torch.patch(patched).swapped
    kernel = normjit.Kernel(next(iter(ops.values())))

    def timed_step(source: Any, is_bare: bool, total: list[int]) -> Callable[[], object]:
        timed = twin(patched)
        for path in ops:
            norm = source.get_submodule(path)
            timer = Timed(kernel, norm.weight, total) if is_bare else Timed(norm, None, total)
            timed.set_submodule(path, timer)
        step = workload.prepare(timed)
        return lambda: (total.append(0), step())  # type: ignore[func-returns-value]

    totals: list[list[int]] = [[0], [0], [0]]
    steps = map(timed_step, (model, patched, model), (False, False, True), totals)
    take_turns(list(steps), budget)
    micros = [[each / len(ops) / 1e3 for each in total[1:]] for total in totals]
    times = " | ".join(f"{statistics.median(each):.1f} µs" for each in micros)
    return f"{times} | {median_ratio(micros[1], micros[2]):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=list(DTYPES))
    parser.add_argument("--seconds", type=float, default=8, help="for each row of the table")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()

    print("| Model and step | Type | Original | Patched | Speed-up | Calls on kernels |")
    print("|---|---|---|---|---|---|")
    norms = []
    for name in arguments.models:
        workload = WORKLOADS[name]
        model = workload.load().train(workload.trains)
        for dtype in arguments.dtypes:
            model.to(DTYPES[dtype])
            row = compare(workload, model, arguments.seconds)
            print(f"| {workload.label} | {dtype} | {row} |", flush=True)
            if name == "smollm2":
                norms.append(f"| {dtype} | {time_norms(workload, model, arguments.seconds)} |")
    if norms:
        print("\n| A norm in SmolLM2's step | Original | Patched | `Kernel` | Patched / `Kernel` |")
        print("|---|---|---|---|---|", *norms, sep="\n")


if __name__ == "__main__":
    main()
