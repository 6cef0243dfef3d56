"""The table as a whole, and a seeded sample of it against the modules that transformers builds."""

import json
import random
import warnings
from pathlib import Path

import pytest
import transformers

import normjit
from family_check import CAUSAL, check

TABLE = json.loads((Path(__file__).parents[2] / "runtime/model/families.json").read_text())
OTHERS = sorted(set(transformers.CONFIG_MAPPING.keys()) - set(CAUSAL))
# The causal types that docs/families.md names.
NOT_LISTED = {"deepseek_v4", "dots3_note", "ergo", "gemma3n", "hy_v4", "xlstm", "zaya"}


def test_the_table_has_every_model_type():
    assert set(transformers.CONFIG_MAPPING.keys()) - set(TABLE) == set()


def test_every_entry_gives_ops_or_a_reason():
    reasons = "cannot be listed|has no RMSNorm|is missing|must be a whole number"
    for name in TABLE:
        with warnings.catch_warnings(record=True) as notes:
            warnings.simplefilter("always")
            try:
                outcome = normjit.model({"model_type": name}, fusions=True)
            except normjit.Error as error:
                outcome = str(error)
        assert outcome, name
        assert isinstance(outcome, list) or any(x in outcome for x in reasons.split("|")), outcome
        assert all("is not a site" not in str(note.message) for note in notes), name


@pytest.mark.parametrize("name", random.Random(18).sample(CAUSAL, 12))
def test_a_sample_of_causal_models(name):
    verdict, why = check(name, seed=1)
    assert verdict in (("refused", "unbuilt") if name in NOT_LISTED else ("exact", "chains")), why


def test_a_sample_of_other_models():
    verdicts = {name: check(name, seed=1) for name in random.Random(18).sample(OTHERS, 10)}
    assert {name: why for name, (verdict, why) in verdicts.items() if verdict == "wrong"} == {}
    assert sum(verdict == "exact" for verdict, _ in verdicts.values()) >= 5


def test_modules_of_other_kinds_are_named():
    with pytest.warns(UserWarning, match="no op describes: GroupNorm"):
        assert normjit.model({"model_type": "wav2vec2"})
    with pytest.raises(normjit.Error, match="has no RMSNorm or LayerNorm"):
        normjit.model({"model_type": "resnet"})


def test_the_way_past_a_refusal_works():
    config = {"model_type": "deepseek_v4"}
    with pytest.raises(normjit.Error, match="DeepseekV4UnweightedRMSNorm") as refusal:
        normjit.model(config)
    text = str(refusal.value)
    ops = normjit.model(config, families=json.loads(text[text.index("{") :]))
    assert "model.layers.N.input_layernorm" in ops[0].sites


def test_a_key_whose_effect_has_no_formula_must_keep_its_default():
    assert normjit.model({"model_type": "swin", "depths": [2, 2, 18, 2]})
    with pytest.raises(normjit.Error, match=r'"depths.length" changes .* only where it is 4'):
        normjit.model({"model_type": "swin", "depths": [2, 2]})
