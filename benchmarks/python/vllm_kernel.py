"""RMSNorm from Python beside vLLM's CPU kernel, on one thread. `./dev vllm` runs this."""

import statistics

import torch
import vllm._custom_ops  # noqa: F401  It loads the kernels.
from measure import Work, keep_freed_memory, median_ratio, take_turns

import normjit.compat.vllm
import normjit.torch

HIDDEN = 4096
EPS = 1e-6


def contenders(rows: int) -> dict[str, tuple[Work, Work]]:
    """Pairs of vLLM's call and normjit's."""
    x, residual, y = (torch.randn(rows, HIDDEN).bfloat16() for _ in range(3))
    weight = torch.ones(HIDDEN, dtype=torch.bfloat16)
    kernel = normjit.torch.Kernel({"norm": "rms", "hidden": HIDDEN, "dtype": "bf16", "eps": EPS})
    theirs, ours = torch.ops._C, normjit.compat.vllm
    their_norm, their_add_norm = theirs.rms_norm, theirs.fused_add_rms_norm
    operator, text = torch.ops.normjit._kernel_no_grad.default, kernel._text

    def given() -> None:
        their_norm(y, x, weight, EPS)

    def allocated() -> None:
        their_norm(torch.empty_like(x), x, weight, EPS)

    return {
        "`normjit.torch.Kernel`, `y` given": (given, lambda: kernel(x=x, weight=weight, y=y)),
        "`normjit.torch.Kernel`, `y` allocated": (allocated, lambda: kernel(x=x, weight=weight)),
        "The same in a traced graph": (allocated, lambda: operator(text, [x, weight])),
        "`compat.vllm.rms_norm`": (given, lambda: ours.rms_norm(y, x, weight, EPS)),
        "`compat.vllm.fused_add_rms_norm`": (
            lambda: their_add_norm(y, residual, weight, EPS),
            lambda: ours.fused_add_rms_norm(y, residual, weight, EPS),
        ),
    }


@torch.inference_mode()
def main() -> None:
    torch.set_num_threads(1)
    keep_freed_memory()
    print("| Call | Rows of 4096 in bf16 | vLLM | normjit | Speed-up |\n|---|---|---|---|---|")
    for rows in (1, 512):
        for name, pair in contenders(rows).items():
            theirs, ours = take_turns(pair, budget=1, calls=max(1, 200 // rows))
            times = " | ".join(f"{statistics.median(each) * 1e6:.1f} µs" for each in (theirs, ours))
            print(f"| {name} | {rows} | {times} | {median_ratio(theirs, ours):.2f} |", flush=True)


if __name__ == "__main__":
    main()
