"""Add + RMSNorm + quantization in bf16 on one thread, beside a bf16 output and torch.compile.

All are called from Python on the same tensors, and all allocate their outputs.
"""

import argparse
from functools import partial
from statistics import geometric_mean
from typing import Any

import torch
from measure import best_seconds, keep_freed_memory
from torch import Tensor

import normjit
from timed_ops import QUANTS
from torch_quant import Tensors, quant_inputs, quantize

EPS = 1e-5
# Their tensors take about 4 MB and 240 MB in all.
ROWS = [128, 8192]


def in_torch(quant: dict[str, Any], x: Tensor, residual: Tensor, **others: Tensor) -> Tensors:
    total = x + residual
    wide = total.float()
    normalized = wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + EPS)
    return {"sum": total, **quantize((normalized * others["weight"]).to(x.dtype), quant, others)}


def check(outputs: Tensors, expected: Tensors) -> None:
    for name, wanted in expected.items():
        ours, theirs = (each.contiguous().view(torch.uint8) for each in (outputs[name], wanted))
        if (ours.flatten() == theirs.flatten()).double().mean() < 0.99:
            raise SystemExit(f"normjit and PyTorch do not compute the same {name}")


def measure(quant: dict[str, Any], rows: int, hidden: int, seconds: float) -> list[float]:
    """Returns the times with this quant, with a bf16 output, and of torch.compile."""
    x, residual = torch.randn(2, rows, hidden, dtype=torch.bfloat16)
    inputs = {"x": x, "residual": residual, "weight": (torch.rand(hidden) + 0.5).bfloat16()}
    further = quant_inputs(quant, hidden, "cpu")
    op = {"norm": "rms", "hidden": hidden, "dtype": "bf16", "eps": EPS, "residual": True}
    kernel = partial(normjit.Kernel({**op, "quant": quant}, threads=1), **inputs, **further)
    check(kernel()._asdict(), in_torch(quant, **inputs, **further))
    # Dynamo would stop compiling a function after a few forms.
    torch.compiler.reset()
    compiled = torch.compile(in_torch, dynamic=False, fullgraph=True)
    plain = partial(normjit.Kernel(op, threads=1), **inputs)
    return best_seconds([kernel, plain, partial(compiled, quant, **inputs, **further)], seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quant", nargs="+", choices=QUANTS, default=list(QUANTS))
    parser.add_argument("--hidden", type=int, default=4096)
    parser.add_argument("--rows", type=int, nargs="+", default=ROWS)
    parser.add_argument("--seconds", type=float, default=1, help="for each case")
    arguments = parser.parse_args()
    keep_freed_memory()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print(f"torch {torch.__version__}, one thread, rows of {arguments.hidden}, best times\n")
    print("| Output | Rows | normjit | Over bf16's time | Speed-up over torch.compile |")
    print("|---|---|---|---|---|")
    costs, gains = [], []
    for name in arguments.quant:
        for rows in arguments.rows:
            ours, plain, theirs = measure(QUANTS[name], rows, arguments.hidden, arguments.seconds)
            costs.append(ours / plain)
            gains.append(theirs / ours)
            ratios = f"{costs[-1]:.2f} | {gains[-1]:.1f}"
            print(f"| {name} | {rows} | {ours * 1e6:.0f} us | {ratios} |", flush=True)
    print(f"| Geometric mean | | | {geometric_mean(costs):.2f} | {geometric_mean(gains):.1f} |")


if __name__ == "__main__":
    main()
