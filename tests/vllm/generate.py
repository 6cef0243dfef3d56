"""Has vLLM generate text with normjit and with its native norms. `./dev vllm` runs this.

Each engine is a process of its own, in which vLLM loads the plug-in by itself.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = ["The capital of France is", "def fibonacci(n):", "Once upon a time", "Water boils at"]
MODES = ["eager", "compiled"]
TOKENS = 32
# Two candidates are tied if rounding errors could swap them. A bf16 logit near 16 moves by 1/8.
TIE = 0.26


def generate(mode, provider, dtype, path):
    os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
    import vllm

    priority = {"rms_norm": [provider], "fused_add_rms_norm": [provider]}
    engine = vllm.LLM(
        MODEL,
        dtype=dtype,
        enforce_eager=mode == "eager",
        ir_op_priority=priority,
        max_model_len=128,
        kv_cache_memory_bytes=1 << 28,
        distributed_executor_backend="uni",
    )
    sampling = vllm.SamplingParams(temperature=0, max_tokens=TOKENS, ignore_eos=True, logprobs=2)
    outputs = [each.outputs[0] for each in engine.generate(PROMPTS, sampling, use_tqdm=False)]
    result = {
        "tokens": [list(output.token_ids) for output in outputs],
        "leads": [[lead(step) for step in output.logprobs] for output in outputs],
        "text": outputs[0].text,
        "kernels": sum(sys.modules["normjit"].counters()[:4]),
    }
    Path(path).write_text(json.dumps(result))


def lead(step):
    """By how much the likeliest token's log-probability exceeds the next one's."""
    best, second = sorted((each.logprob for each in step.values()), reverse=True)[:2]
    return best - second


def run_engine(mode, provider, dtype):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "result.json")
        command = [sys.executable, __file__, "--engine", mode, provider, dtype, path]
        process = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        if process.returncode != 0:
            raise SystemExit(f"{process.stdout}\nvLLM failed in {mode} mode with {provider}")
        return json.loads(path.read_text())


def compare(mode, dtype):
    """Eager engines must agree. Compiled ones may part, but only at a tie."""
    native, ours = (run_engine(mode, provider, dtype) for provider in ("native", "normjit"))
    print(f"{mode}, {dtype}: {PROMPTS[0]}{ours['text']!r}")
    if native["kernels"] > 0 or ours["kernels"] == 0:
        print("  the setting did not decide whether normjit ran")
        return False
    is_good = True
    for index, pair in enumerate(zip(native["tokens"], ours["tokens"], strict=True)):
        first = next((step for step in range(TOKENS) if pair[0][step] != pair[1][step]), None)
        if first is None:
            print(f"  prompt {index + 1}: the same {TOKENS} tokens")
            continue
        margin = native["leads"][index][first]
        print(f"  prompt {index + 1}: differs from token {first + 1}, which led by {margin:.3f}")
        is_good &= mode == "compiled" and margin <= TIE
    return is_good


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--engine", nargs=4, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.engine:
        generate(*arguments.engine)
    elif not all([compare(mode, arguments.dtype) for mode in arguments.modes]):  # noqa: C419
        raise SystemExit("vLLM does not generate the same with normjit")


if __name__ == "__main__":
    main()
