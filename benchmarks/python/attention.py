"""QK norm, rotation and the cache write in bf16 on one thread: one launch beside torch.compile.

Both are called from Python on the same tensors. Both allocate Q, and write the caches in place.
"""

import argparse
from functools import partial

import torch
from measure import best_seconds, keep_freed_memory

import normjit
from timed_ops import HEADS, attention_op
from torch_attention import attention, attention_inputs

HEAD = 128
TOKENS = [32, 512, 8192]


def measure(tokens: int, seconds: float) -> list[float]:
    """Returns the times of normjit and of torch.compile."""
    inputs = attention_inputs(tokens, HEAD, "cpu")
    caches = [torch.zeros(tokens, HEADS[name] * HEAD, dtype=torch.bfloat16) for name in "kv"]
    expected = [attention(inputs, *caches), *(cache.clone() for cache in caches)]
    k_cache, v_cache = (cache.zero_().unflatten(1, (-1, HEAD)) for cache in caches)
    kernel = normjit.Kernel(attention_op(HEAD), threads=1)
    ours = partial(kernel, **inputs, k_cache=k_cache, v_cache=v_cache)
    for actual, wanted in zip(ours(), expected, strict=True):
        if (actual.flatten(1) == wanted).double().mean() < 0.995:
            raise SystemExit("normjit and PyTorch do not compute the same thing")
    compiled = torch.compile(attention, dynamic=False, fullgraph=True)
    return best_seconds([ours, partial(compiled, inputs, *caches)], seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, nargs="+", default=TOKENS)
    parser.add_argument("--seconds", type=float, default=2, help="for each case")
    arguments = parser.parse_args()
    keep_freed_memory()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    heads = " + ".join(map(str, HEADS.values()))
    print(f"torch {torch.__version__}, one thread, {heads} heads of {HEAD}, best times\n")
    print("| Tokens | normjit | Speed-up over torch.compile |\n|---|---|---|")
    for tokens in arguments.tokens:
        ours, theirs = measure(tokens, arguments.seconds)
        print(f"| {tokens} | {ours * 1e6:.0f} us | {theirs / ours:.2f} |", flush=True)


if __name__ == "__main__":
    main()
