"""Two chains in bf16 on one thread: one launch, beside torch.compile and beside two launches.

All are called from Python on the same tensors, and all allocate their outputs.
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from measure import best_seconds, keep_freed_memory
from torch import Tensor

import normjit

EPS = 1e-6
BATCH = 2
WIDTHS = [2304, 3072, 4096, 5120]
# Their tensors take about 1 MB, 15 MB and 120 MB in all.
ROWS = [32, 512, 4096]

ROUND = {"round": "bf16"}
RMS = {"norm": "rms", "eps": EPS}
SANDWICH = [
    *[RMS, {"mul": "post_weight", "per": "column", "offset": 1}, ROUND],
    *[{"add": "residual"}, ROUND, {"store": "sum"}],
    *[RMS, {"mul": "weight", "per": "column", "offset": 1}, {"store": "y"}],
]
GATED_RESIDUAL = [
    *[{"mul": "gate", "per": "outer"}, ROUND],
    *[{"add": "residual"}, ROUND, {"store": "sum"}],
]
MODULATION = [
    *[{"norm": "layer", "eps": EPS}, ROUND],
    *[{"mul": "scale", "per": "outer", "offset": 1, "offset_rounding": "stored"}, ROUND],
    *[{"add": "shift", "per": "outer"}, {"store": "y"}],
]

# Takes the inputs by name, and returns the sum and y.
Formula = Callable[..., Sequence[Tensor]]


class Case(NamedTuple):
    inputs: dict[str, Tensor]
    in_torch: Formula
    one_launch: Formula
    two_launches: Formula


def kernel(hidden: int, **keys: object) -> normjit.Kernel:
    return normjit.Kernel({"hidden": hidden, "dtype": "bf16", **keys}, threads=1)


def randn(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.bfloat16)


def gemma_norm(x: Tensor, weight: Tensor) -> Tensor:
    wide = x.float()
    normalized = wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + EPS)
    return (normalized * (1 + weight.float())).to(x.dtype)


def gemma(x: Tensor, residual: Tensor, post_weight: Tensor, weight: Tensor) -> Sequence[Tensor]:
    total = residual + gemma_norm(x, post_weight)
    return total, gemma_norm(total, weight)


def flux(x: Tensor, residual: Tensor, gate: Tensor, scale: Tensor, shift: Tensor) -> list[Tensor]:
    total = residual + gate * x
    normalized = torch.nn.functional.layer_norm(total, total.shape[-1:], eps=EPS)
    return [total, normalized * (1 + scale) + shift]


def gemma_case(x: Tensor, residual: Tensor) -> Case:
    hidden = x.shape[-1]
    norm = kernel(hidden, **RMS, weight_offset=1)
    add_norm = kernel(hidden, **RMS, weight_offset=1, residual=True)

    def separately(x: Tensor, post_weight: Tensor, **others: Tensor) -> Sequence[Tensor]:
        outputs = add_norm(x=norm(x=x, weight=post_weight).y, **others)
        return outputs.sum, outputs.y

    post_weight, weight = 0.3 * randn(2, hidden)
    inputs = {"x": x, "residual": residual, "post_weight": post_weight, "weight": weight}
    return Case(inputs, gemma, kernel(hidden, steps=SANDWICH), separately)


def flux_case(x: Tensor, residual: Tensor) -> Case:
    hidden = x.shape[-1]
    add, modulate = kernel(hidden, steps=GATED_RESIDUAL), kernel(hidden, steps=MODULATION)

    def separately(scale: Tensor, shift: Tensor, **others: Tensor) -> Sequence[Tensor]:
        total = add(**others).sum
        return total, modulate(x=total, scale=scale, shift=shift).y

    _, _, gate, shift, scale, _ = (0.3 * randn(BATCH, 1, 6 * hidden)).chunk(6, -1)
    inputs = {"x": x, "residual": residual, "gate": gate, "scale": scale, "shift": shift}
    return Case(inputs, flux, kernel(hidden, steps=GATED_RESIDUAL + MODULATION), separately)


CASES = {"Gemma": gemma_case, "FLUX": flux_case}


def check(case: Case, compiled: Formula) -> None:
    expected = case.in_torch(**case.inputs)
    for formula in case.one_launch, case.two_launches:
        for actual, wanted in zip(formula(**case.inputs), expected, strict=True):
            if (actual == wanted).count_nonzero() < 0.995 * wanted.numel():
                raise SystemExit("normjit and PyTorch do not compute the same thing")
    # Inductor leaves out the roundings between operators, so its bits differ.
    for actual, wanted in zip(compiled(**case.inputs), expected, strict=True):
        if not torch.allclose(actual, wanted, rtol=2**-5, atol=2**-4):
            raise SystemExit("torch.compile and eager PyTorch do not compute the same thing")


def measure(case: Case, seconds: float) -> list[float]:
    """Returns the times of one launch, of torch.compile and of two launches."""
    # Dynamo would stop compiling a function after a few shapes.
    torch.compiler.reset()
    compiled = torch.compile(case.in_torch, dynamic=False, fullgraph=True)
    check(case, compiled)
    contenders = [case.one_launch, compiled, case.two_launches]
    return best_seconds([partial(formula, **case.inputs) for formula in contenders], seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hidden", type=int, nargs="+", default=WIDTHS)
    parser.add_argument("--rows", type=int, nargs="+", default=ROWS, help=f"in {BATCH} samples")
    parser.add_argument("--seconds", type=float, default=1, help="for each case")
    arguments = parser.parse_args()
    if any(rows < 1 or rows % BATCH != 0 for rows in arguments.rows):
        parser.error(f"--rows takes positive multiples of {BATCH}")
    keep_freed_memory()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print(f"torch {torch.__version__}, one thread; the others' best times over one launch's\n")
    print("| Chain | Shape | One launch | torch.compile | Two launches |\n|---|---|---|---|---|")
    for name, make_case in CASES.items():
        for hidden in arguments.hidden:
            for rows in arguments.rows:
                case = make_case(*randn(2, BATCH, rows // BATCH, hidden))
                ours, *others = measure(case, arguments.seconds)
                ratios = " | ".join(f"{seconds / ours:.2f}" for seconds in others)
                print(
                    f"| {name} | {rows} x {hidden} | {ours * 1e6:.0f} us | {ratios} |", flush=True
                )


if __name__ == "__main__":
    main()
