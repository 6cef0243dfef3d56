"""The kernels that are counted, and what each may cost on sm_90."""

from dataclasses import dataclass

from machine_code.counts import Counts
from machine_code.cubin import Op
from timed_ops import CHAINS, QUANTS, RMS, ROUND, attention_op


@dataclass(frozen=True)
class Budget:
    """What a multiprocessor can do, and must, while it moves data as fast as a copy."""

    instructions_per_byte: float
    kib_in_flight: int


BUDGETS = {"H100": Budget(11.2, 32), "H200": Budget(7.8, 48), "B200": Budget(5.3, 64)}
MOST_OF_H100 = 0.7
MLIR_EXCESS = 1.1

# Those of the norms in 57 public models.
MODEL_WIDTHS = (
    *(32, 64, 128, 256, 512, 768, 896, 1024, 1152, 1280, 1408, 1472, 1536, 2048, 2560, 2880),
    *(3072, 3584, 4096, 5120, 5376, 6144, 7168, 8192, 12288),
)

LAYER: Op = {"norm": "layer", "bias": True}
ROUNDED_HEAD: Op = {
    "steps": [
        *(RMS, ROUND, {"mul": "weight", "per": "column"}, ROUND),
        *({"rope": "neox", "round_products": "bf16"}, {"store": "k_cache", "at": "slots"}),
    ]
}

KINDS: dict[str, Op] = {
    "rms": RMS,
    "add_rms": {**RMS, "residual": True},
    "layer": LAYER,
    **{f"rms_{name}": {**RMS, "quant": quant} for name, quant in QUANTS.items()},
    "add_rms_fp8": {**RMS, "residual": True, "quant": QUANTS["fp8"]},
    **CHAINS,
    **{
        f"{name}_head": {"steps": part["steps"]}
        for name, part in zip("qkv", attention_op(128)["parts"], strict=True)
    },
    "rounded_head": ROUNDED_HEAD,
    "rms_backward": {**RMS, "backward": ["x", "weight"]},
    "add_rms_backward": {**RMS, "residual": True, "backward": ["x", "weight"]},
    "layer_backward": {**LAYER, "backward": ["x", "weight", "bias"]},
    "add_layer_backward": {**LAYER, "residual": True, "backward": ["x", "weight", "bias"]},
    "sandwich_backward": {
        **CHAINS["sandwich"],
        "backward": ["x", "residual", "post_weight", "weight"],
    },
    "modulation_backward": {
        **CHAINS["modulation"],
        "backward": ["x", "residual", "gate", "scale", "shift"],
    },
}

# Instructions an element, from width 4096 to 8192.
LIMITS = {"rms_fp8": 18, "rms_fp8_group": 18, "layer": 16, "rms_backward": 18}
ODD_WIDTH_LIMIT = 20


@dataclass(frozen=True)
class Case:
    kind: str
    width: int
    unaligned: bool = False

    def __str__(self) -> str:
        return f"{self.kind} {self.width}{' unaligned' if self.unaligned else ''}"

    @property
    def op(self) -> Op:
        return {**KINDS[self.kind], "hidden": self.width, "dtype": "bf16"}

    @property
    def limit(self) -> int | None:
        if (self.kind, self.width) == ("rms", 4097):
            return ODD_WIDTH_LIMIT
        return LIMITS.get(self.kind) if 4096 <= self.width <= 8192 else None

    def misses(self, counts: Counts) -> list[str]:
        """The goals that its counts on sm_90 miss."""
        share = counts.per_byte / BUDGETS["H100"].instructions_per_byte
        goals = {
            "it spills": counts.spilled_bytes == 0,
            f"over {self.limit} instructions": counts.per_element <= (self.limit or float("inf")),
            f"{share:.0%} of an H100's issue slots": share <= MOST_OF_H100,
            f"{counts.kib_in_flight:.0f} KiB in flight": "backward" in self.op
            or counts.kib_in_flight >= BUDGETS["H200"].kib_in_flight,
        }
        return [miss for miss, is_met in goals.items() if not is_met]


CASES = [
    *(Case("rms", width) for width in (128, 4096, 8192, 16384, 65536, 131072, 524288, 4097)),
    Case("rms", 4096, unaligned=True),
    *(Case("add_rms", width) for width in (4096, 7168)),
    Case("layer", 768),
    *(Case(kind, width) for kind in LIMITS for width in MODEL_WIDTHS if 4096 <= width <= 8192),
    *(Case(f"rms_{name}", 4096) for name in QUANTS if f"rms_{name}" not in LIMITS),
    Case("add_rms_fp8", 4096),
    Case("sandwich", 2304),
    Case("modulation", 3072),
    Case("wide_modulation", 5120),
    Case("swiglu_fp8", 14336),
    *(Case(kind, 128) for kind in ("sigmoid_gate", "q_head", "k_head", "v_head", "rounded_head")),
    Case("layer_backward", 4096),
]
