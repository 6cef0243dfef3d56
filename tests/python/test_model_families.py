"""The best-known families, with real kernels, against the modules that transformers builds."""

import functools
import inspect
import math

import pytest
import torch
from transformers.models.kimi_linear import modeling_kimi_linear
from transformers.models.qwen3_next import modeling_qwen3_next

import normjit
from small_models import CONFIGS, build, inputs, norm_modules, site_of, small_config

FAMILIES = [name for name in CONFIGS if "/" not in name]
# These read a sum of embeddings, which is no residual add.
NOT_RESIDUAL_SUMS = ("embeddings.LayerNorm", "pre_layrnorm")


def plain_ops(config):
    """The ops without a residual that are listed for each module's site."""
    ops = {}
    for sites, op in normjit.model(config, dtype="bf16"):
        for site in sites:
            if not op.get("residual") and not site.endswith("()"):
                ops.setdefault(site, []).append(op)
    return ops


def run(op, **operands):
    return normjit.Kernel(op)(**operands).y


def computes(module, op):
    """Whether the module, with random bf16 parameters, gives the bits of the op's kernel."""
    hidden = op["hidden"]
    parameters = {
        name: torch.randn(parameter.shape).bfloat16()
        for name, parameter in module.named_parameters()
    }
    wanted = {"weight": op.get("weight", True), "bias": op.get("bias", False)}
    gated = "gate" in inspect.signature(module.forward).parameters
    if set(parameters) != {name for name in wanted if wanted[name]} or gated != ("gate" in op):
        return False
    shape = (
        parameters["weight"].shape if parameters else getattr(module, "normalized_shape", [hidden])
    )
    if math.prod(shape) % hidden != 0:
        return False

    # Half of the rows are so small that eps decides their result.
    rows = max(2, 8192 // math.prod(shape))
    x = torch.randn(2, rows, *shape) + 0.5
    x[1] *= math.sqrt(op.get("eps", 1e-5))
    arguments = {"x": x.bfloat16()} | ({"gate": torch.randn(x.shape).bfloat16()} if gated else {})
    expected = torch.func.functional_call(module, parameters, tuple(arguments.values()))

    # A weight that is wider than the op has a row for each head or group.
    groups = (math.prod(shape) // hidden, hidden)
    operands = {name: value.reshape(-1, *groups) for name, value in arguments.items()}
    operands |= {name: value.reshape(groups) for name, value in parameters.items()}
    return (run(op, **operands).view(x.shape) == expected).float().mean() >= 0.995


def check_modules(config, model):
    listed = plain_ops(config)
    # One module of each site and shape stands for the other layers.
    modules = {
        (site_of(path), *(parameter.shape for parameter in module.parameters())): module
        for path, module in norm_modules(model).items()
    }
    assert {site for site, *_ in modules} == set(listed)
    unused = [(site, op) for site, ops in listed.items() for op in ops]
    for (site, *_), module in modules.items():
        matching = [op for op in listed[site] if computes(module, op)]
        assert matching, f"{site} is {module}, which is none of {listed[site]}"
        unused = [(other, op) for other, op in unused if other != site or op not in matching]
    assert not unused


def follows_add(x):
    """The autograd node of the add that made `x`, or None."""
    node = x.grad_fn
    while node is not None and any(word in node.name() for word in ("View", "ToCopy", "Reshape")):
        node = node.next_functions[0][0]
    return node if node is not None and node.name() == "AddBackward0" else None


@functools.cache
def small_model(name):
    return build(small_config(name))


@pytest.mark.parametrize("name", CONFIGS)
def test_changed_widths_and_eps(name):
    check_modules(small_config(name), small_model(name))


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_that_transformers_saved(name, tmp_path):
    small_model(name).config.save_pretrained(tmp_path)
    assert normjit.model(tmp_path, dtype="bf16") == normjit.model(small_config(name), dtype="bf16")


@pytest.mark.parametrize("family", FAMILIES)
def test_omitted_keys_have_the_defaults_of_transformers(family):
    config = {"model_type": family} | {
        # Switched on, these reach the defaults of the norms that they add.
        "cohere": {"use_qk_norm": True},
        "gemma4": {"vision_config": {}, "audio_config": {}},
        "glm4_moe": {"use_qk_norm": True},
        "phi": {"qk_layernorm": True},
        # transformers cannot build these two from their defaults alone.
        "nemotron": {"num_key_value_heads": 8},
        "mamba2": {"n_groups": 1},
    }.get(family, {})
    check_modules(config, build(config, device="meta"))


@pytest.mark.parametrize("name", CONFIGS)
def test_widths_and_residual_adds_in_a_forward_pass(name):
    model = small_model(name)
    widths, adds, sums_seen = {}, {}, set()

    def record(site, _, arguments):
        widths.setdefault(site, set()).add(arguments[0].shape[-1])
        # Only the first norm to read a sum can do the add. The last layer counts, since the first
        # one's input is the embeddings.
        add = follows_add(arguments[0])
        adds[site] = add is not None and add not in sums_seen
        sums_seen.add(add)

    hooks = [
        module.register_forward_pre_hook(functools.partial(record, site_of(path)))
        for path, module in norm_modules(model).items()
    ]
    model(**inputs(model))
    for hook in hooks:
        hook.remove()

    config = small_config(name)
    for site, ops in plain_ops(config).items():
        if site in widths and not any("gate" in op for op in ops):
            assert widths[site] == {op["hidden"] for op in ops}, site
    fused = {site for sites, op in normjit.model(config) if op.get("residual") for site in sites}
    found = {site for site in adds if adds[site] and not site.endswith(NOT_RESIDUAL_SUMS)}
    assert found == fused & set(adds)


@pytest.mark.parametrize(
    ("name", "changes"), [("mamba2", {"n_groups": 3}), ("granitemoehybrid", {"mamba_n_groups": 3})]
)
def test_mamba2_normalizes_each_group_alone(name, changes):
    config = small_config(name, **changes)
    (op,) = [op for _, op in normjit.model(config, dtype="bf16") if "gate" in op]
    assert op["hidden"] == 96
    check_modules(config, build(config, device="meta"))


def test_a_sigmoid_gate_is_listed_as_a_chain():
    config = {"model_type": "kimi_linear", "linear_head_dim": 96, "rms_norm_eps": 1e-3}
    with pytest.raises(normjit.Error, match="only --fusions"):
        normjit.model(config)
    ((sites, op),) = [
        each for each in normjit.model(config, "bf16", fusions=True) if "steps" in each.op
    ]
    assert sites == ["model.layers.N.self_attn.o_norm"]
    module = modeling_kimi_linear.KimiLinearRMSNormGated(96, 1e-3).requires_grad_(False)
    module.bfloat16().weight.normal_()
    x, gate = (torch.randn(2, 128, 96) * 0.05).bfloat16()
    actual = run(op, x=x, gate=gate, weight=module.weight)
    assert (actual == module(x, gate)).float().mean() >= 0.995


def test_the_l2_norm_of_a_delta_net():
    config = small_config("qwen3_next")
    (op,) = [op for _, op in normjit.model(config, dtype="bf16") if op["norm"] == "l2"]
    x = (torch.randn(64, config["linear_key_head_dim"]) * 1e-3).bfloat16()
    expected = modeling_qwen3_next.l2norm(x.float())
    torch.testing.assert_close(run(op, x=x), expected, rtol=5e-6, atol=5e-6)
