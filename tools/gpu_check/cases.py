"""The shapes that are timed. Run as a program, it prints their distinct ops, one a line."""

import json
from dataclasses import dataclass
from typing import Any

from timed_ops import CHAINS, QUANTS, attention_op

OPTIONS: dict[str, dict[str, Any]] = {
    "rms": {"norm": "rms"},
    "add_rms": {"norm": "rms", "residual": True},
    **{f"rms_{name}": {"norm": "rms", "quant": quant} for name, quant in QUANTS.items()},
    "layer": {"norm": "layer", "bias": True},
    **CHAINS,
    "rms_backward": {"norm": "rms", "backward": ["x", "weight"]},
    "layer_backward": {"norm": "layer", "bias": True, "backward": ["x", "weight", "bias"]},
}

# Of a copy's bandwidth, on shapes of at least so many elements.
FORWARD_SHARE, BACKWARD_SHARE = 0.97, 0.85
LARGE = 32768 * 4096


@dataclass(frozen=True)
class Case:
    kind: str
    rows: int
    hidden: int
    dtype: str = "bf16"
    transposed: bool = False  # The rows are not dense, so the operator rms_norm copies them first.
    unaligned: bool = False  # x starts one element past an aligned address.

    @property
    def name(self) -> str:
        layout = " transposed" * self.transposed + " unaligned" * self.unaligned
        return f"{self.kind} {self.dtype} {self.rows}x{self.hidden}{layout}"

    @property
    def op(self) -> str:
        if self.kind == "attention":
            return json.dumps(attention_op(self.hidden))
        return json.dumps({**OPTIONS[self.kind], "hidden": self.hidden, "dtype": self.dtype})

    @property
    def least_share_of_copy(self) -> float:
        if self.rows * self.hidden < LARGE or self.transposed:
            return 0
        return BACKWARD_SHARE if self.kind.endswith("backward") else FORWARD_SHARE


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
    Case("rms_backward", 32768, 4096),
    Case("layer_backward", 32768, 4096),
    Case("rms", 4096, 131072),
    Case("add_rms", 32768, 7168),
    Case("layer", 32768, 768, "f16"),
    Case("layer", 32768, 4096, "f32"),
    Case("rms_fp8_group", 32768, 4096),
    *(Case("attention", tokens, 128) for tokens in (1, 64, 16384)),
    *(Case(f"rms_{name}", 32768, 4096) for name in QUANTS if name not in ("fp8", "fp8_group")),
    *(Case(kind, 16384, 8192) for kind in ("rms_fp8", "rms_fp8_group", "layer", "rms_backward")),
    Case("sandwich", 65536, 2304),
    Case("modulation", 65536, 3072),
    Case("wide_modulation", 32768, 5120),
    Case("sigmoid_gate", 1048576, 128),
    Case("swiglu_fp8", 16384, 14336),
    Case("rms", 8192, 65536),
    Case("rms", 512, 524288),
    Case("layer_backward", 8192, 20480),
    Case("rms", 32768, 4097),
    Case("rms", 32768, 4096, unaligned=True),
    Case("layer", 32768, 1001, "f16"),
    Case("rms", 8192, 4096, transposed=True),
]


def distinct_ops() -> list[str]:
    return list(dict.fromkeys(case.op for case in CASES))


if __name__ == "__main__":
    print("\n".join(distinct_ops()))
