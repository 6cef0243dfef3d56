"""The shapes that are timed. Run as a program, it prints their distinct ops, one a line."""

import json
from dataclasses import dataclass
from typing import Any

from timed_ops import QUANTS, attention_op

OPTIONS: dict[str, dict[str, Any]] = {
    "rms": {"norm": "rms"},
    "add_rms": {"norm": "rms", "residual": True},
    **{f"rms_{name}": {"norm": "rms", "quant": quant} for name, quant in QUANTS.items()},
    "layer": {"norm": "layer", "bias": True},
    "layer_backward": {"norm": "layer", "bias": True, "backward": ["x", "weight", "bias"]},
}


@dataclass(frozen=True)
class Case:
    kind: str
    rows: int
    hidden: int
    dtype: str = "bf16"
    transposed: bool = False  # The rows are not dense, so the operator rms_norm copies them first.

    @property
    def name(self) -> str:
        layout = " transposed" if self.transposed else ""
        return f"{self.kind} {self.dtype} {self.rows}x{self.hidden}{layout}"

    @property
    def op(self) -> str:
        if self.kind == "attention":
            return json.dumps(attention_op(self.hidden))
        return json.dumps({**OPTIONS[self.kind], "hidden": self.hidden, "dtype": self.dtype})

    @property
    def should_match_copy(self) -> bool:
        return self.rows >= 32768 and self.hidden >= 4096 and "backward" not in OPTIONS[self.kind]


# The most telling come first, in case time runs out.
CASES = [
    Case("rms", 32768, 4096),
    Case("add_rms", 32768, 4096),
    Case("rms", 32768, 8192),
    Case("rms", 32768, 16384),
    Case("rms", 32768, 32768),
    Case("layer", 32768, 4096),
    Case("add_rms", 1, 4096),
    Case("add_rms", 64, 4096),
    Case("add_rms", 2048, 4096),
    Case("rms", 262144, 128),
    Case("rms_fp8", 32768, 4096),
    Case("layer_backward", 32768, 4096),
    Case("add_rms", 32768, 7168),
    Case("layer", 32768, 768, "f16"),
    Case("layer", 32768, 4096, "f32"),
    Case("rms_fp8_group", 32768, 4096),
    *(Case("attention", tokens, 128) for tokens in (1, 64, 16384)),
    *(Case(f"rms_{name}", 32768, 4096) for name in QUANTS if name not in ("fp8", "fp8_group")),
    Case("rms", 8192, 65536),
    Case("rms", 4096, 131072),
    Case("rms", 8192, 4097),
    Case("layer", 32768, 1001, "f16"),
    Case("rms", 8192, 4096, transposed=True),
]


def distinct_ops() -> list[str]:
    return list(dict.fromkeys(case.op for case in CASES))


if __name__ == "__main__":
    print("\n".join(distinct_ops()))
