"""The op that `fusions` lists for a QK norm, its rotation and the write to the cache."""

import pytest
import torch

import normjit
from test_rope_models import FAMILIES, attention_op, build


def rotations(config):
    return [entry for entry in normjit.model(config, "bf16", fusions=True) if "parts" in entry.op]


def canonical(op):
    return normjit.Kernel(op).op


@pytest.mark.parametrize("model_type", FAMILIES)
@torch.no_grad()
def test_it_is_the_op_that_matches_the_models_attention(model_type):
    attention, _ = build(model_type)
    config, head = attention.config, attention.head_dim
    width = head // 2 if model_type == "glm4_moe" else head
    (op,) = [op for _, op in rotations(config.to_dict()) if op["parts"][0]["hidden"] == head]
    assert op == canonical(attention_op(model_type, head, width, config.rms_norm_eps))


def test_the_rotary_settings_of_older_configs():
    text = {"head_dim": 64, "rope_scaling": {"mrope_section": [8, 4, 4]}}
    config = {"model_type": "qwen3_5", "text_config": text | {"partial_rotary_factor": 0.5}}
    ((sites, op),) = rotations(config)
    attention = "model.language_model.layers.N.self_attn"
    assert sites == [f"{attention}.q_norm (q_weight) | {attention}.k_norm (k_weight)"]
    (rope,) = [step for step in op["parts"][0]["steps"] if "rope" in step]
    assert (rope["width"], rope["sections"]) == (32, [8, 4, 4])


def test_gemma_4s_global_layers_have_their_own_heads():
    config = {"model_type": "gemma4_text", "num_key_value_heads": 8, "num_attention_heads": 16}
    config |= {"attention_k_eq_v": True, "num_global_key_value_heads": 2}
    keys = [op["parts"][1] for _, op in rotations(config)]
    assert [(part["hidden"], part["inner"]) for part in keys] == [(256, 8), (512, 2)]


def test_only_a_norm_of_each_head_is_listed():
    for model_type in ("llama", "olmo2", "minimax_m2", "glm4_moe"):
        assert rotations({"model_type": model_type}) == []


def test_a_rotation_that_no_op_has_leaves_the_other_ops():
    with pytest.warns(UserWarning, match="not listed with its rotation"):
        assert rotations({"model_type": "qwen3", "head_dim": 2048}) == []


def test_precompile_bundles_it(tmp_path):
    config = {"model_type": "qwen3", "hidden_size": 64, "head_dim": 32}
    normjit.precompile(rotations(config), output=tmp_path)
    alone = set(tmp_path.rglob("*"))
    normjit.precompile(config, output=tmp_path / "all", fusions=True, dtype="bf16")
    assert {path.name for path in alone} < {path.name for path in (tmp_path / "all").rglob("*")}
