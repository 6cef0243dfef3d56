"""What `fusions` lists for each kind of quantization_config."""

import json

import pytest

import normjit

LLAMA = {"model_type": "llama", "hidden_size": 256, "num_hidden_layers": 3, "dtype": "bfloat16"}
ATTENTION, MLP = "model.layers.N.input_layernorm", "model.layers.N.post_attention_layernorm"
FP8 = {"dtype": "f8e4m3"}
BLOCKS = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
GROUPS = FP8 | {"scale": "group", "group": 128}


def compressed(targets=("Linear",), ignore=("lm_head",), **inputs):
    group = {"targets": targets, "weights": {"num_bits": 8}, "input_activations": inputs or None}
    return {"quant_method": "compressed-tensors", "config_groups": {"a": group}, "ignore": ignore}


def canonical(quant):
    (op,) = normjit.model(
        {"model_type": "a"},
        families={
            "a": {"norms": [{"sites": ["a"], "op": {"norm": "rms", "hidden": 256, "quant": quant}}]}
        },
    )
    return op.op["quant"]


def quantized(quantization, config=LLAMA):
    """Each site's quantized outputs. All else must be as it is without the quantization."""
    config = config | {"quantization_config": quantization}
    ops = normjit.model(config, fusions=True)
    plain = normjit.model(config)
    assert plain == normjit.model(config | {"quantization_config": None}) == ops[: len(plain)]
    found = {}
    for sites, op in ops:
        if "quant" in op:
            rest = {key: value for key, value in op.items() if key != "quant"}
            assert any(rest == other and set(sites) <= set(theirs) for theirs, other in plain)
            for site in sites if "residual" not in op else []:
                found.setdefault(site, []).append(op["quant"])
    return found


@pytest.mark.parametrize(
    ("quantization", "quant"),
    [
        ({"quant_method": "fp8", "activation_scheme": "static"}, FP8 | {"scale": "static"}),
        ({"quant_method": "fp8", "activation_scheme": "dynamic"}, FP8 | {"scale": "row"}),
        (BLOCKS, GROUPS),
        (BLOCKS | {"scale_fmt": "ue8m0"}, GROUPS | {"scale_rule": "rceil"}),
        ({"quant_method": "fbgemm_fp8"}, FP8 | {"scale": "row", "scale_ub": True}),
        ({"quant_method": "mxfp8"}, {"format": "mxfp8"}),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, {"format": "nvfp4"}),
        ({"quant_method": "modelopt", "quant_algo": "FP8"}, FP8 | {"scale": "static"}),
        (
            compressed(type="float", num_bits=8, strategy="token", dynamic=True),
            FP8 | {"scale": "row"},
        ),
        (
            compressed(type="float", num_bits=8, strategy="group", group_size=128, dynamic=True),
            GROUPS,
        ),
        (compressed(type="float", num_bits=4, group_size=16, dynamic="local"), {"format": "nvfp4"}),
        (compressed(type="float", num_bits=4, group_size=32, dynamic=True), {"format": "mxfp4"}),
        (
            compressed(type="int", num_bits=8, strategy="token", dynamic=True),
            {"dtype": "i8", "scale": "row"},
        ),
        (
            compressed(type="int", num_bits=8, strategy="tensor", symmetric=False),
            {"dtype": "i8", "scale": "static", "offset": True},
        ),
        (
            {
                "quant_method": "quark",
                "global_quant_config": {
                    "input_tensors": {"dtype": "fp4", "group_size": 32, "is_dynamic": True}
                    | {"scale_calculation_mode": "even"}
                },
            },
            {"format": "mxfp4", "scale_rule": "even"},
        ),
    ],
)
def test_each_scheme(quantization, quant):
    assert quantized(quantization) == {ATTENTION: [canonical(quant)], MLP: [canonical(quant)]}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "quantization",
    [
        {"quant_method": "gptq", "bits": 4},
        {"quant_method": "awq"},
        {"quant_method": "mxfp4"},
        {"quant_method": "bitsandbytes", "load_in_4bit": True},
        {"quant_method": "modelopt", "quant_algo": "W4A16_NVFP4"},
        {"group_size": 64, "bits": 4},
        compressed(),
    ],
)
def test_weights_alone_add_nothing(quantization):
    assert quantized(quantization) == {}


@pytest.mark.parametrize(
    ("quantization", "named"),
    [
        ({"quant_method": "seven_bits"}, '"seven_bits" is unknown'),
        (compressed(type="int", num_bits=4, strategy="token", dynamic=True), "4-bit integer"),
        (compressed(type="int", num_bits=8, dynamic=True, symmetric=False), "asymmetric"),
        (BLOCKS | {"weight_block_size": [96, 96]}, "width 256 is not listed quantized"),
        (BLOCKS | {"ignore": ["re:(?!a)"]}, "is not understood"),
        ("fp8", "must be an object"),
    ],
)
def test_an_unknown_scheme_is_named_and_the_plain_ops_stay(quantization, named):
    with pytest.warns(UserWarning, match=named):
        assert quantized(quantization) == {}


@pytest.mark.parametrize(
    "pattern", ["re:.*self_attn", r"re:model\.layers\.\d+\.self_attn\.(q|k|v)_proj$", "*.self_attn"]
)
def test_ignored_modules(pattern):
    assert list(quantized(BLOCKS | {"modules_to_not_convert": [pattern]})) == [MLP]


def test_a_reader_that_is_not_quantized_keeps_y():
    both = [canonical(GROUPS | {"keep_y": True})]
    assert quantized(BLOCKS | {"ignore": ["v_proj"]})[ATTENTION] == both


@pytest.mark.parametrize("model_type", ["mixtral", "qwen3_moe", "minimax_m2", "gpt_oss"])
def test_experts_read_the_quantized_output_and_their_router_y(model_type):
    assert quantized(BLOCKS, LLAMA | {"model_type": model_type}) == {
        ATTENTION: [canonical(GROUPS)],
        MLP: [canonical(GROUPS | {"keep_y": True})],
    }


def test_layers_and_modules_with_schemes_of_their_own():
    layers = {f"model.layers.2.self_attn.{name}_proj": {"quant_algo": "FP8"} for name in "qkv"}
    layers |= {f"model.layers.0.mlp.{x}_proj": {"quant_algo": "NVFP4"} for x in ("gate", "up")}
    assert quantized({"quant_algo": "MIXED_PRECISION", "quantized_layers": layers}) == {
        ATTENTION: [canonical(FP8 | {"scale": "static"})],
        MLP: [{"format": "nvfp4"}],
    }


def test_only_norms_that_feed_a_matrix_are_quantized():
    sites = quantized(BLOCKS, {"model_type": "deepseek_v3"})
    latent = [f"model.layers.N.self_attn.{name}_a_layernorm" for name in ("q", "kv")]
    assert set(sites) == {ATTENTION, MLP, *latent}
    assert set(quantized(BLOCKS, {"model_type": "qwen3"})) == {ATTENTION, MLP}


def test_a_sandwich_ends_in_the_quantized_output():
    ops = normjit.model(
        {"model_type": "gemma2", "quantization_config": BLOCKS}, "bf16", fusions=True
    )
    plain, with_q = [entry for entry in ops if "steps" in entry.op]
    assert with_q.op["steps"][-1] == {"quant": canonical(GROUPS)}
    assert with_q.sites == plain.sites[:2]  # The head is not quantized.


def test_model_optimizers_own_file(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(LLAMA))
    (tmp_path / "hf_quant_config.json").write_text('{"quantization": {"quant_algo": "NVFP4"}}')
    assert normjit.model(tmp_path, fusions=True)[-1].op["quant"] == {"format": "nvfp4"}
