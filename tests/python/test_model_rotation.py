"""The op that `fusions` lists for a QK norm, its rotation and the write to the cache."""

import pytest
import torch
from transformers import AutoConfig, AutoModel
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

import normjit
from test_rope_models import FAMILIES, attention_op, build

TOKENS, HEAD = 200, 32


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


def parameters_of(module, part):
    """StableLM has a module for each head."""
    if hasattr(module, "norms"):
        return {f"{part}_weight": torch.stack([each.weight for each in module.norms])}
    return {f"{part}_{name}": each for name, each in module.named_parameters()}


def table_of(embeddings):
    if isinstance(embeddings, torch.Tensor):  # Llama 4's are complex.
        return torch.cat([embeddings.real, embeddings.imag], -1)[0]
    return torch.cat([each[0].chunk(2, -1)[0] for each in embeddings], -1)


@pytest.mark.parametrize(
    ("model_type", "keys"),
    [
        ("hunyuan_v1_dense", {}),
        ("llama4_text", {"intermediate_size_mlp": 32, "num_local_experts": 1}),
        ("lfm3", {"layer_types": ["full_attention"]}),
        ("phi", {"qk_layernorm": True}),
        ("stablelm", {"qk_layernorm": True}),
    ],
)
@torch.no_grad()
def test_other_orders_tables_and_norms_give_what_attention_gets(model_type, keys, monkeypatch):
    seen = {}

    def record(_module, q, k, v, *_others, **_options):
        seen.update(q=q, k_cache=k, v_cache=v)
        return q.transpose(1, 2), None

    monkeypatch.setitem(ALL_ATTENTION_FUNCTIONS, "recorded", record)
    sizes = {"hidden_size": 4 * HEAD, "head_dim": HEAD, "intermediate_size": 32}
    sizes |= {"num_hidden_layers": 1, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = AutoConfig.for_model(model_type, vocab_size=8, pad_token_id=0, **sizes, **keys)
    model = AutoModel.from_config(config, dtype=torch.bfloat16)
    attention = model.layers[0].self_attn
    attention.config._attn_implementation = "recorded"
    for parameter in attention.parameters():
        parameter.normal_(0.1, 0.3)
    hidden, positions = torch.randn(1, TOKENS, 4 * HEAD).bfloat16(), torch.arange(TOKENS)[None]
    embeddings = model.rotary_emb(hidden, positions, *keys.get("layer_types", []))
    attention(hidden, position_embeddings=embeddings, attention_mask=None)

    (((site,), op),) = rotations(config.to_dict())
    inputs = {f"{part}_in": getattr(attention, f"{part}_proj")(hidden) for part in "qkv"}
    for part, path in zip("qk", site.split(" | "), strict=True):
        name = path.partition("self_attn.")[2].split()[0].removesuffix(".norms.N")
        inputs |= parameters_of(getattr(attention, name), part)
    inputs |= {f"{part}_cache": torch.zeros(TOKENS, 2, HEAD).bfloat16() for part in "kv"}
    outputs = normjit.Kernel(op)(
        **inputs, cos_sin=table_of(embeddings), positions=positions, slots=positions
    )
    for name, output in outputs._asdict().items():
        same = output.view(TOKENS, -1, HEAD) == seen[name][0].transpose(0, 1)
        assert same.double().mean() >= 0.995, name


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


def test_gemma_4s_counts_of_heads_have_defaults():
    assert [op["parts"][0]["inner"] for _, op in rotations({"model_type": "gemma4"})] == [8, 8]


def test_only_a_norm_of_each_head_is_listed():
    for model_type in ("llama", "olmo2", "minimax_m2", "glm4_moe"):
        assert rotations({"model_type": model_type}) == []
    assert len(rotations({"model_type": "molmo3_text", "qk_norm_type": "qwen3"})) == 1
    assert rotations({"model_type": "molmo3_text", "qk_norm_type": "olmo"}) == []


def test_a_rotation_that_no_op_has_leaves_the_other_ops():
    with pytest.warns(UserWarning, match="not listed with its rotation"):
        assert rotations({"model_type": "qwen3", "head_dim": 2048}) == []


def test_precompile_bundles_it(tmp_path):
    config = {"model_type": "qwen3", "hidden_size": 64, "head_dim": 32}
    normjit.precompile(rotations(config), output=tmp_path)
    alone = set(tmp_path.rglob("*"))
    normjit.precompile(config, output=tmp_path / "all", fusions=True, dtype="bf16")
    assert {path.name for path in alone} < {path.name for path in (tmp_path / "all").rglob("*")}
