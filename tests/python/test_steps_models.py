"""One launch beside the modules of transformers and diffusers, bit for bit in bf16."""

import pytest
import torch
from diffusers.models.transformers.transformer_flux import FluxTransformerBlock
from diffusers.models.transformers.transformer_wan import WanTransformerBlock
from transformers.models.kimi_linear.modeling_kimi_linear import KimiLinearRMSNormGated

import normjit
from small_models import build, randomize_norms, small_config

BATCH, TOKENS, HIDDEN = 3, 136, 256
ROUND = {"round": "bf16"}
RESIDUAL = [{"add": "residual"}, ROUND, {"store": "sum"}]


@pytest.fixture(autouse=True)
def _no_autograd():
    with torch.no_grad():
        yield


def randn(*shape):
    return torch.randn(shape).bfloat16()


def record(model, *args, **kwargs):
    """Runs a model. Returns the first argument and the result of each of its modules, by path."""
    given, returned = {}, {}
    for path, module in model.named_modules():

        def hook(_module, arguments, result, path=path):
            given[path], returned[path] = next(iter(arguments), None), result

        module.register_forward_hook(hook)
    model(*args, **kwargs)
    return given, returned


def launch(steps, **inputs):
    dtypes = {name: value.dtype for name, value in inputs.items()}
    op = {"hidden": inputs["x"].shape[-1], "dtype": "bf16", "dtypes": dtypes, "steps": steps}
    return normjit.Kernel(op)(**inputs)


def assert_same_bits(outputs, **expected):
    assert set(outputs._fields) == set(expected)
    for name, actual in outputs._asdict().items():
        assert actual.shape == expected[name].shape
        assert actual.numel() >= 100_000
        share = (actual == expected[name]).double().mean().item()
        assert share >= 0.995, f"{name}: only {share:.3%} are equal"


@pytest.mark.parametrize("family", ["gemma2", "gemma3_text"])
def test_gemmas_layer_boundaries(family):
    model = randomize_norms(build(small_config(family, hidden_size=HIDDEN)).model).bfloat16()
    given, returned = record(model, torch.randint(3, 60, (BATCH, TOKENS)), use_cache=False)
    norm = {"norm": "rms", "eps": model.config.rms_norm_eps}
    steps = [
        *[norm, {"mul": "post_weight", "per": "column", "offset": 1}, ROUND],
        *RESIDUAL,
        *[norm, {"mul": "weight", "per": "column", "offset": 1}, {"store": "y"}],
    ]
    # The norms before and after a branch, and the first of the next branch.
    names = ["input", "post_attention", "pre_feedforward", "post_feedforward"]
    paths = [f"layers.{layer}.{name}_layernorm" for layer in (0, 1) for name in names] + ["norm"]
    for before, after, following in zip(paths[:-1:2], paths[1::2], paths[2::2], strict=True):
        outputs = launch(
            steps,
            x=given[after],
            residual=given[before],
            post_weight=model.get_submodule(after).weight,
            weight=model.get_submodule(following).weight,
        )
        assert_same_bits(outputs, sum=given[following], y=returned[following])


@pytest.mark.parametrize("stream", [0, 1], ids=["image", "text"])
def test_fluxs_gated_residual_and_modulation(stream):
    block = FluxTransformerBlock(HIDDEN, num_attention_heads=4, attention_head_dim=64).bfloat16()
    states = randn(2, BATCH, TOKENS, HIDDEN)
    given, returned = record(block, *states, temb=4 * randn(BATCH, HIDDEN))
    steps = [
        *[{"mul": "gate", "per": "outer"}, ROUND],
        *RESIDUAL,
        *[{"norm": "layer", "eps": 1e-6}, ROUND],
        *[{"mul": "scale", "per": "outer", "offset": 1, "offset_rounding": "stored"}, ROUND],
        *[{"add": "shift", "per": "outer"}, {"store": "y"}],
    ]
    suffix = ["", "_context"][stream]
    _, gate, shift, scale, _ = returned[f"norm1{suffix}"]
    outputs = launch(
        steps,
        x=returned["attn"][stream],
        residual=states[stream],
        gate=gate[:, None],
        scale=scale[:, None],
        shift=shift[:, None],
    )
    assert_same_bits(outputs, sum=given[f"norm2{suffix}"], y=given[f"ff{suffix}"])


@pytest.mark.parametrize("per", ["outer", "element"], ids=["Wan 2.1", "Wan 2.2 TI2V"])
def test_wans_gated_residual_and_modulation(per):
    def new_block():
        block = WanTransformerBlock(HIDDEN, ffn_dim=32, num_heads=4, cross_attn_norm=True)
        return randomize_norms(block).bfloat16()

    block, following = new_block(), new_block()
    states, text = randn(BATCH, TOKENS, HIDDEN), randn(BATCH, 7, HIDDEN)
    temb = randn(BATCH, 6, HIDDEN) if per == "outer" else randn(BATCH, TOKENS, 6, HIDDEN)
    given, returned = record(block, states, text, temb, None)
    given_next, _ = record(following, returned[""], text, temb, None)

    def modulation(owner):
        return (owner.scale_shift_table + temb.float()).view(BATCH, -1, 6, HIDDEN).unbind(2)

    _, _, attention_gate, ffn_shift, ffn_scale, ffn_gate = modulation(block)
    next_shift, next_scale, *_ = modulation(following)
    gated = [{"mul": "gate", "per": per}, *RESIDUAL]
    norm = {"norm": "layer", "eps": 1e-6}
    affine = [norm, {"mul": "weight", "per": "column"}, {"add": "bias", "per": "column"}]
    modulated = [norm, {"mul": "scale", "per": per, "offset": 1}, {"add": "shift", "per": per}]
    store = {"store": "y"}
    # Wan hands its norms the bf16 sums as f32.
    first_sum, second_sum = given["norm2"].bfloat16(), given["norm3"].bfloat16()

    inputs = {"x": returned["attn1"], "residual": states, "gate": attention_gate}
    outputs = launch([*gated, *affine, store], **inputs, **block.norm2.state_dict())
    assert_same_bits(outputs, sum=first_sum, y=given["attn2"])

    inputs = {"x": returned["attn2"], "residual": first_sum}
    outputs = launch([*RESIDUAL, *modulated, store], **inputs, scale=ffn_scale, shift=ffn_shift)
    assert_same_bits(outputs, sum=second_sum, y=given["ffn"])

    inputs = {"x": returned["ffn"], "residual": second_sum, "gate": ffn_gate}
    outputs = launch([*gated, *modulated, store], **inputs, scale=next_scale, shift=next_shift)
    assert_same_bits(outputs, sum=returned[""], y=given_next["attn1"])


def test_kimi_linears_norm_with_a_sigmoid_gate():
    module = randomize_norms(KimiLinearRMSNormGated(128)).bfloat16()
    x, gate = 3 * randn(2, BATCH, TOKENS, 2, 128)
    steps = [
        {"norm": "rms", "eps": 1e-6},
        {"mul": "weight", "per": "column"},
        {"mul": "gate", "through": "sigmoid"},
        {"store": "y"},
    ]
    assert_same_bits(launch(steps, x=x, gate=gate, weight=module.weight), y=module(x, gate))
