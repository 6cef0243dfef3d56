"""Descriptions that both the benchmarks and gpu-check time."""

from typing import Any

# A quant of each kind, by a short name.
QUANTS: dict[str, dict[str, Any]] = {
    "fp8": {"dtype": "f8e4m3", "scale": "row"},
    "fp8_group": {"dtype": "f8e4m3", "scale": "group"},
    "fp8_columns": {"dtype": "f8e4m3", "scale": "group", "scale_layout": "columns"},
    "fp8_packed": {"dtype": "f8e4m3", "scale": "group", "scale_layout": "packed"},
    "i8": {"dtype": "i8", "scale": "row"},
    "i8_smooth": {"dtype": "i8", "scale": "row", "smooth": True},
    "i8_column": {"dtype": "i8", "scale": "column", "offset": True},
    "mxfp8": {"format": "mxfp8", "scale_layout": "128x4"},
    "mxfp4": {"format": "mxfp4", "scale_layout": "128x4"},
    "nvfp4": {"format": "nvfp4", "scale_layout": "128x4"},
    "q8_0": {"format": "q8_0"},
    "q8_1": {"format": "q8_1"},
    "q8_k": {"format": "q8_k"},
}

# Qwen3-8B's heads.
HEADS = {"q": 32, "k": 8, "v": 8}
HEAD_EPS = 1e-6


def attention_op(head: int) -> dict[str, Any]:
    """Returns the QK norm, the rotation and the cache write, which round only as they store."""

    def rotated(weight: str) -> list[dict[str, Any]]:
        return [
            {"norm": "rms", "eps": HEAD_EPS},
            {"mul": weight, "per": "column"},
            {"rope": "neox"},
        ]

    chains = {
        "q": [*rotated("q_weight"), {"store": "q"}],
        "k": [*rotated("k_weight"), {"store": "k_cache", "at": "slots"}],
        "v": [{"store": "v_cache", "at": "slots"}],
    }
    parts = [
        {"from": f"{name}_in", "hidden": head, "inner": HEADS[name], "steps": steps}
        for name, steps in chains.items()
    ]
    return {"dtype": "bf16", "parts": parts}


# The recipes of docs/steps.md, without their width and type.
ROUND = {"round": "bf16"}
RMS = {"norm": "rms"}
CHAINS: dict[str, dict[str, Any]] = {
    "sandwich": {
        "steps": [
            *(RMS, {"mul": "post_weight", "per": "column", "offset": 1}, ROUND),
            *({"add": "residual"}, ROUND, {"store": "sum"}),
            *(RMS, {"mul": "weight", "per": "column", "offset": 1}, {"store": "y"}),
        ]
    },
    "modulation": {
        "steps": [
            *({"mul": "gate", "per": "outer"}, ROUND, {"add": "residual"}, ROUND, {"store": "sum"}),
            *({"norm": "layer"}, ROUND),
            *({"mul": "scale", "per": "outer", "offset": 1, "offset_rounding": "stored"}, ROUND),
            *({"add": "shift", "per": "outer"}, {"store": "y"}),
        ]
    },
    "wide_modulation": {
        "dtypes": dict.fromkeys(("gate", "scale", "shift"), "f32"),
        "steps": [
            *({"mul": "gate", "per": "outer"}, {"add": "residual"}, ROUND, {"store": "sum"}),
            *({"norm": "layer"}, {"mul": "scale", "per": "outer", "offset": 1}),
            *({"add": "shift", "per": "outer"}, {"store": "y"}),
        ],
    },
    "sigmoid_gate": {
        "steps": [
            *(RMS, {"mul": "weight", "per": "column"}),
            *({"mul": "gate", "through": "sigmoid"}, {"store": "y"}),
        ]
    },
    "swiglu_fp8": {
        "steps": [{"act": "silu"}, ROUND, {"mul": "up"}, ROUND, {"quant": QUANTS["fp8_group"]}]
    },
}
