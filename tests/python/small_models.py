"""Small configs of the best-known model families, and what transformers builds from them."""

import copy
import re

import torch
import transformers

# Every spelling of eps has its own value, so that reading the wrong key gives a wrong answer.
EPS = {
    "rms_norm_eps": 2e-4,
    "layer_norm_eps": 3e-4,
    "layer_norm_epsilon": 5e-4,
    "norm_eps": 7e-4,
    "norm_epsilon": 9e-4,
}
SMALL = {
    **EPS,
    "hidden_size": 96,
    "num_attention_heads": 4,
    "num_hidden_layers": 2,
    "intermediate_size": 32,
    "vocab_size": 64,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
TEXT = {**SMALL, "num_key_value_heads": 2}
HEADS = {**TEXT, "head_dim": 16}  # not hidden_size / num_attention_heads
EXPERTS = {"num_experts_per_tok": 1, "moe_intermediate_size": 16}
LOCAL_EXPERTS = {**EXPERTS, "num_local_experts": 2}
QWEN_EXPERTS = {**EXPERTS, "num_experts": 2, "shared_expert_intermediate_size": 16}
ROUTED_EXPERTS = {
    **EXPERTS,
    "n_routed_experts": 2,
    "n_group": 1,
    "topk_group": 1,
    "first_k_dense_replace": 2,
}
LATENT = {
    **SMALL,
    **ROUTED_EXPERTS,
    "num_key_value_heads": 4,
    "q_lora_rank": 48,
    "kv_lora_rank": 40,
}
DELTA_NET = {
    **HEADS,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 40,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
    "layer_types": ["linear_attention", "full_attention"],
}
VISION = {
    **SMALL,
    "hidden_size": 48,
    "layer_norm_eps": 4e-3,
    "rms_norm_eps": 6e-3,
    "image_size": 8,
    "patch_size": 4,
}
QWEN_TEXT = {
    **TEXT,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 4, 4]},
}
QWEN_VISION = {
    **EPS,
    "hidden_size": 48,
    "depth": 2,
    "num_heads": 2,
    "intermediate_size": 32,
    "out_hidden_size": 96,
}
GEMMA4 = {
    **HEADS,
    "global_head_dim": 40,
    "hidden_size_per_layer_input": 8,
    "vocab_size_per_layer_input": 64,
    "layer_types": ["sliding_attention", "full_attention"],
}
GEMMA4_AUDIO = {
    **SMALL,
    "hidden_size": 40,
    "subsampling_conv_channels": [16, 8],
    "output_proj_dims": 24,
    "residual_weight": 0.3,
}
GRANITE_HYBRID = {
    **TEXT,
    **LOCAL_EXPERTS,
    "residual_multiplier": 0.3,
    "mamba_n_heads": 4,
    "mamba_d_state": 8,
}
LLAMA4 = {**HEADS, **LOCAL_EXPERTS, "intermediate_size_mlp": 32}
MAMBA = {**EPS, "hidden_size": 96, "num_hidden_layers": 2, "vocab_size": 64, "state_size": 8}
WHISPER = {
    "encoder_layers": 2,
    "decoder_layers": 2,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
}

# One config per family, then one per switch that changes a family's norms ("family/switch").
CONFIGS = {
    "bert": SMALL,
    "bert/cross": {**SMALL, "is_decoder": True, "add_cross_attention": True},
    "bloom": SMALL,
    "bloom/n_embed": {**SMALL, "n_embed": 48},
    "clip": {"text_config": SMALL, "vision_config": VISION},
    "clip/dict": {
        "text_config": SMALL,
        "text_config_dict": {**SMALL, "hidden_size": 40},
        "vision_config": VISION,
    },
    "cohere": TEXT,
    "cohere/qk": {**TEXT, "use_qk_norm": True},
    "deepseek_v2": LATENT,
    "deepseek_v2/lite": {**LATENT, "q_lora_rank": None},
    "deepseek_v3": LATENT,
    "deepseek_v32": {**LATENT, "index_head_dim": 72, "index_n_heads": 2},
    "falcon": SMALL,
    "falcon/serial": {**SMALL, "parallel_attn": False},
    "falcon/new": {**SMALL, "new_decoder_architecture": True},
    "falcon/new_one_norm": {
        **SMALL,
        "new_decoder_architecture": True,
        "num_ln_in_parallel_attn": 1,
    },
    "gemma": HEADS,
    "gemma2": HEADS,
    "gemma3": {
        "text_config": HEADS,
        "vision_config": {**VISION, "vision_use_head": False},
        "mm_tokens_per_image": 4,
    },
    "gemma3_text": HEADS,
    "gemma4": {
        "text_config": GEMMA4,
        "vision_config": {**VISION, "head_dim": 24, "num_key_value_heads": 2},
        "audio_config": GEMMA4_AUDIO,
    },
    "gemma4_text": GEMMA4,
    "gemma4_text/moe": {**GEMMA4, **QWEN_EXPERTS, "enable_moe_block": True, "top_k_experts": 1},
    "gemma4_text/no_layer_input": {**GEMMA4, "hidden_size_per_layer_input": 0},
    "glm4": HEADS,
    "glm4_moe": {**TEXT, **ROUTED_EXPERTS},
    "glm4_moe/qk": {**HEADS, **ROUTED_EXPERTS, "use_qk_norm": True},
    "gpt2": {**EPS, "n_embd": 96, "n_layer": 2, "n_head": 4, "vocab_size": 64},
    "gpt2/cross": {**SMALL, "add_cross_attention": True},
    "gpt_neox": SMALL,
    "gpt_neox/serial": {**SMALL, "use_parallel_residual": False},
    "gpt_oss": {**HEADS, **LOCAL_EXPERTS},
    "granite": {**TEXT, "residual_multiplier": 0.3},
    "granitemoe": {**TEXT, **LOCAL_EXPERTS, "residual_multiplier": 0.3},
    "granitemoehybrid": {
        **GRANITE_HYBRID,
        "mamba_expand": 3,
        "layer_types": ["mamba", "attention"],
    },
    "granitemoehybrid/attention": {**GRANITE_HYBRID, "layer_types": ["attention", "attention"]},
    "kimi_k2": LATENT,
    "llama": TEXT,
    "llama4": {"text_config": LLAMA4, "vision_config": VISION},
    "llama4_text": LLAMA4,
    "llama4_text/no_qk": {**LLAMA4, "use_qk_norm": False},
    "llava": {"text_config": TEXT, "vision_config": VISION},
    "llava/other_towers": {
        "text_config": {**HEADS, "model_type": "qwen3"},
        "vision_config": {**VISION, "model_type": "siglip_vision_model"},
    },
    "mamba": MAMBA,
    "mamba/narrow_residual": {**MAMBA, "residual_in_fp32": False},
    "mamba2": {
        **MAMBA,
        "expand": 3,
        "num_heads": 18,
        "head_dim": 16,
        "n_groups": 1,
        "chunk_size": 8,
    },
    "minimax_m2": {**HEADS, **LOCAL_EXPERTS},
    "mistral": TEXT,
    "mixtral": {**TEXT, **LOCAL_EXPERTS},
    "modernbert": SMALL,
    "modernbert/bias": {**SMALL, "norm_bias": True},
    "mpt": {**EPS, "d_model": 96, "n_heads": 4, "n_layers": 2, "vocab_size": 64},
    "nemotron": TEXT,
    "nemotron_h": {
        **HEADS,
        "hybrid_override_pattern": "M*",
        "mamba_num_heads": 6,
        "mamba_head_dim": 8,
        "n_groups": 2,
    },
    "olmo": TEXT,
    "olmo2": TEXT,
    "olmo3": HEADS,
    "opt": {**SMALL, "ffn_dim": 32},
    "opt/post_norm": {**SMALL, "ffn_dim": 32, "do_layer_norm_before": False},
    "opt/no_affine": {**SMALL, "ffn_dim": 32, "layer_norm_elementwise_affine": False},
    "phi": TEXT,
    "phi/qk": {**TEXT, "qk_layernorm": True},
    "phi3": TEXT,
    "phimoe": {**TEXT, **LOCAL_EXPERTS, "num_experts_per_tok": 2},
    "qwen2": TEXT,
    "qwen2_5_vl": {"text_config": QWEN_TEXT, "vision_config": QWEN_VISION},
    "qwen2_5_vl/flat": {**QWEN_TEXT, "vision_config": QWEN_VISION},
    "qwen2_moe": {**TEXT, **QWEN_EXPERTS},
    "qwen2_vl": {"text_config": QWEN_TEXT, "vision_config": {**QWEN_VISION, "embed_dim": 40}},
    "qwen2_vl/flat": {**QWEN_TEXT, "vision_config": {**QWEN_VISION, "embed_dim": 40}},
    "qwen3": HEADS,
    "qwen3_5": {"text_config": DELTA_NET, "vision_config": QWEN_VISION},
    "qwen3_5_text": DELTA_NET,
    "qwen3_moe": {**TEXT, **QWEN_EXPERTS},
    "qwen3_next": {**DELTA_NET, **QWEN_EXPERTS},
    "qwen3_vl": {"text_config": HEADS, "vision_config": {**QWEN_VISION, "spatial_merge_size": 3}},
    "roberta": SMALL,
    "siglip": {"text_config": {**SMALL, "projection_size": 48}, "vision_config": VISION},
    "smollm3": TEXT,
    "starcoder2": TEXT,
    "t5": {**EPS, "d_model": 96, "num_layers": 2, "d_ff": 32, "vocab_size": 64},
    "vit": VISION,
    "whisper": {**EPS, **WHISPER, "d_model": 96, "max_source_positions": 4},
    "xlm-roberta": SMALL,
}

# The class whose module paths a family's sites follow, where that is not its causal language model.
CLASSES = {
    "bert": "AutoModel",
    "clip": "AutoModel",
    "llama4": "AutoModelForImageTextToText",
    "llava": "AutoModelForImageTextToText",
    "modernbert": "AutoModelForMaskedLM",
    "qwen2_5_vl": "AutoModelForImageTextToText",
    "qwen2_vl": "AutoModelForImageTextToText",
    "qwen3_5": "AutoModelForImageTextToText",
    "qwen3_vl": "AutoModelForImageTextToText",
    "roberta": "AutoModel",
    "siglip": "AutoModel",
    "t5": "AutoModelForSeq2SeqLM",
    "vit": "AutoModelForImageClassification",
    "whisper": "AutoModelForSpeechSeq2Seq",
    "xlm-roberta": "AutoModel",
}


def small_config(name, **changes):
    """What the config.json of an entry of CONFIGS would hold."""
    return {**CONFIGS[name], **changes, "model_type": name.split("/")[0]}


def build(config, device="cpu"):
    """The model that transformers builds from the contents of a config.json."""
    values = copy.deepcopy(config)
    family = values.pop("model_type")
    built_as = "deepseek_v3" if family == "kimi_k2" else family  # as Kimi K2's own config asks
    auto_class = getattr(transformers, CLASSES.get(family, "AutoModelForCausalLM"))
    torch.manual_seed(0)
    with torch.device(device):
        return auto_class.from_config(transformers.AutoConfig.for_model(built_as, **values)).eval()


def inputs(model):
    """Arguments for one short forward pass. Models that chat about images get text alone."""
    tokens = torch.randint(3, 60, (2, 6))
    pixels = torch.randn(2, 3, 8, 8).to(model.dtype)
    return {
        "clip": {"input_ids": tokens, "pixel_values": pixels},
        "siglip": {"input_ids": tokens, "pixel_values": pixels},
        "t5": {"input_ids": tokens, "decoder_input_ids": tokens},
        "vit": {"pixel_values": pixels},
        "whisper": {
            "input_features": torch.randn(2, 80, 8).to(model.dtype),
            "decoder_input_ids": tokens,
        },
    }.get(model.config.model_type, {"input_ids": tokens, "use_cache": False})


def site_of(path):
    """A module's path as `normjit model` writes it."""
    return re.sub(r"\.\d+(?=\.|$)", ".N", path)


def norm_modules(model):
    """The model's norm modules by path."""
    return {
        path: module for path, module in model.named_modules() if "Norm" in type(module).__name__
    }


def randomize_norms(model):
    """Fresh weights are ones and zeros, which hide the order of rounding."""
    for module in norm_modules(model).values():
        for parameter in module.parameters():
            parameter.data.add_(torch.randn_like(parameter) * 0.3)
    return model
