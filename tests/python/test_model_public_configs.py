"""Published configs against norms measured from transformers, where such a collection is at hand.

NORMJIT_MODEL_CONFIGS names a folder with NAME.json files and an expected.json about them. Those
files belong to their publishers, so the project does not hold them.
"""

import json
import os
from pathlib import Path

import pytest

import normjit

FOLDER = Path(
    os.environ.get("NORMJIT_MODEL_CONFIGS", Path(__file__).parents[3] / "shared/model-configs")
)
if not (FOLDER / "expected.json").exists():
    pytest.skip(
        "NORMJIT_MODEL_CONFIGS names no folder of published configs", allow_module_level=True
    )
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
DTYPES = {"bfloat16": "bf16", "float16": "f16", "float32": "f32"}


def measured(norm):
    return (
        norm["kind"],
        norm["width"],
        norm["eps"],
        norm["weight_offset"],
        norm["offset_added_in"] == "rounded",
        norm["rounding"].removesuffix("_at_end"),
        norm["has_weight"],
        norm["has_bias"],
        (norm["gate"] or "none").removesuffix("_norm"),
    )


def listed(op):
    return (
        op["norm"],
        op["hidden"],
        op.get("eps", 1e-5),
        op.get("weight_offset", 0),
        op.get("offset_rounding") == "stored",
        op.get("rounding", "once"),
        op.get("weight", True),
        op.get("bias", False),
        op.get("gate", "none"),
    )


def unprefixed(site):
    """A few models were measured without the head that puts them under a prefix."""
    return site.removeprefix("model.").removeprefix("backbone.")


@pytest.mark.parametrize("name", EXPECTED)
def test_published_config(name):
    path, entry = FOLDER / f"{name}.json", EXPECTED[name]
    if entry["norms"] is None:
        with pytest.raises(normjit.Error, match=entry["model_type"] or "model_type"):
            normjit.model(path)
        return
    if name == "nemotron_h":  # Since it was measured, its ungated norms have come to round once.
        entry["norms"] = [n if n["gate"] else n | {"rounding": "once"} for n in entry["norms"]]
    ops = normjit.model(path)
    assert {
        (unprefixed(site), listed(op))
        for sites, op in ops
        for site in sites
        if not site.endswith("()")
    } == {(unprefixed(site), measured(norm)) for norm in entry["norms"] for site in norm["sites"]}
    if entry["dtype_in_file"]:
        assert {op["dtype"] for _, op in ops} == {DTYPES[entry["dtype_in_file"]]}
