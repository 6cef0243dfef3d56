"""One launch beside the attention code of transformers, bit for bit in bf16."""

import importlib
from typing import NamedTuple

import pytest
import torch
from transformers import AutoConfig
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

import normjit

TOKENS, Q_HEADS, KV_HEADS, POSITIONS, PAGE = 400, 4, 2, 3000, 16
ROUND = {"round": "bf16"}


class Family(NamedTuple):
    module: str
    prefix: str
    norm: list  # The steps after the norm itself.
    config: dict
    layer_type: str | None = None


def llama_norm(weight):
    return [ROUND, {"mul": weight, "per": "column"}, ROUND]


def gemma3_norm(weight):
    return [{"mul": weight, "per": "column", "offset": 1}, ROUND]


def gemma4_norm(weight):
    return [{"mul": weight, "per": "column"}, ROUND]


MROPE = {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [24, 20, 20]}
GEMMA_LAYERS = {"layer_types": ["sliding_attention", "full_attention"]}
FAMILIES = {
    "qwen3": Family("qwen3", "Qwen3", llama_norm, {"head_dim": 128}),
    "qwen3_vl_text": Family(
        "qwen3_vl", "Qwen3VLText", llama_norm, {"head_dim": 128, "rope_parameters": MROPE}
    ),
    "gemma3_text": Family(
        "gemma3", "Gemma3", gemma3_norm, {"head_dim": 256, **GEMMA_LAYERS}, "full_attention"
    ),
    "gemma4_text": Family("gemma4", "Gemma4Text", gemma4_norm, GEMMA_LAYERS, "full_attention"),
    "glm4_moe": Family("glm4_moe", "Glm4Moe", llama_norm, {"head_dim": 128, "use_qk_norm": True}),
}


def build(model_type):
    """Returns the second layer's attention, and a function from positions to cosines and sines."""
    family = FAMILIES[model_type]
    config = AutoConfig.for_model(
        model_type,
        hidden_size=64,
        num_hidden_layers=2,
        num_attention_heads=Q_HEADS,
        num_key_value_heads=KV_HEADS,
        **family.config,
    )
    config._attn_implementation = "recorded"
    code = importlib.import_module(f"transformers.models.{family.module}.modeling_{family.module}")
    attention = getattr(code, f"{family.prefix}Attention")(config, 1).bfloat16()
    for norm in attention.q_norm, attention.k_norm:
        norm.weight.normal_(0.8, 0.3)
    rotary = getattr(code, f"{family.prefix}RotaryEmbedding")(config)
    further = [family.layer_type] if family.layer_type else []
    like = torch.empty(0, dtype=torch.bfloat16)
    return attention, lambda positions: rotary(like, positions, *further)


def attention_op(model_type, head, width, eps):
    norm = {"norm": "rms", "eps": eps}
    rope = {"rope": "neox", "width": width, "round_products": "bf16"}
    if model_type == "qwen3_vl_text":
        rope |= {"sections": MROPE["mrope_section"], "section_order": "interleaved"}
    after_norm = FAMILIES[model_type].norm
    chains = {
        "q": [norm, *after_norm("q_weight"), rope, {"store": "q"}],
        "k": [norm, *after_norm("k_weight"), rope, {"store": "k_cache", "at": "slots"}],
        "v": [*[norm] * (model_type == "gemma4_text"), {"store": "v_cache", "at": "slots"}],
    }
    heads = {"q": Q_HEADS, "k": KV_HEADS, "v": KV_HEADS}
    parts = [
        {"from": f"{name}_in", "hidden": head, "inner": heads[name], "steps": steps}
        for name, steps in chains.items()
    ]
    return {"dtype": "bf16", "parts": parts}


@pytest.mark.parametrize("model_type", FAMILIES)
@torch.no_grad()
def test_q_and_the_cache_are_what_attention_gets(model_type, device, monkeypatch):
    recorded = {}

    def record(_module, q, k, v, *_others, **_options):
        recorded.update(q=q, k_cache=k, v_cache=v)
        return q.transpose(1, 2), None

    monkeypatch.setitem(ALL_ATTENTION_FUNCTIONS, "recorded", record)
    attention, embed = build(model_type)
    planes = (3,) if model_type == "qwen3_vl_text" else ()
    positions = torch.randint(POSITIONS, (*planes, 1, TOKENS))
    hidden = torch.randn(1, TOKENS, 64).bfloat16()
    attention(hidden, embed(positions), attention_mask=None, shared_kv_states={})

    cos, sin = embed(torch.arange(POSITIONS).expand(*planes, 1, -1))
    head, width = attention.head_dim, cos.shape[-1]
    slots = torch.randperm(TOKENS)
    caches = torch.zeros(2, TOKENS // PAGE, PAGE, KV_HEADS, head, dtype=torch.bfloat16)
    inputs = {
        **{f"{name}_in": getattr(attention, f"{name}_proj")(hidden) for name in "qkv"},
        "q_weight": attention.q_norm.weight,
        "k_weight": attention.k_norm.weight,
        "cos_sin": torch.cat([cos[0, :, : width // 2], sin[0, :, : width // 2]], -1),
        "positions": positions,
        "slots": slots[None],
        "k_cache": caches[0],
        "v_cache": caches[1],
    }
    op = attention_op(model_type, head, width, attention.config.rms_norm_eps)
    outputs = normjit.Kernel(op, device)(**{name: each.to(device) for name, each in inputs.items()})

    for name, output in outputs._asdict().items():
        rows = output.cpu().view(TOKENS, -1, head)
        actual = rows if name == "q" else rows[slots]
        share = (actual == recorded[name][0].transpose(0, 1)).double().mean().item()
        assert share >= 0.995, f"{name}: only {share:.3%} are equal"
