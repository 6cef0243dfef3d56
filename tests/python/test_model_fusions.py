"""The chains that a model lists with `fusions`, against forward passes of real layers in bf16."""

import functools
import json
import re
from pathlib import Path

import pytest
import torch

import normjit
from small_models import CONFIGS, build, norm_modules, randomize_norms, small_config

LAYERS = 2
ADDS = {torch.Tensor.add, torch.Tensor.add_}
# Their outputs are added to another branch, or are the residual itself.
NOT_SANDWICHED = (
    "norm_out",
    "post_feedforward_layernorm_1",
    "post_feedforward_layernorm_2",
    "per_layer_projection_norm",
)
WITH_CHAINS = [name for name in CONFIGS if re.match("gemma[234]|glm4$|olmo[23]", name)]


class Trace(torch.overrides.TorchFunctionMode):
    """Records what each norm takes and returns, and what its output is added to."""

    def __init__(self, model):
        super().__init__()
        self.taken, self.returned, self.residuals, self.sums = {}, {}, {}, {}
        self.outputs = {}
        for path, module in norm_modules(model).items():
            module.register_forward_hook(functools.partial(self.record, path))

    def record(self, path, _, arguments, output):
        # Some layers go on in place.
        self.taken[path], self.returned[path] = arguments[0].clone(), output.clone()
        self.outputs[path] = output

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        paths = []
        if function in ADDS:
            for branch, residual in (arguments, arguments[::-1]):
                for path, output in self.outputs.items():
                    # After an add in place, the same tensor is the residual of the next add.
                    if output is branch and path not in self.residuals:
                        self.residuals[path] = torch.as_tensor(residual).clone()
                        paths.append(path)
        result = function(*arguments, **(keywords or {}))
        self.sums |= {path: result.clone() for path in paths}
        return result


def small_model(config):
    model = randomize_norms(build(config))
    for name, buffer in model.named_buffers():
        if name.endswith("layer_scalar"):
            buffer.uniform_(0.3, 0.9)
    return model.bfloat16().requires_grad_(False)


def run_every_tower(model):
    model(input_ids=torch.randint(3, 60, (16, 16)), use_cache=False)
    if model.config.model_type == "gemma4":
        patches = torch.randn(16, 16, model.config.vision_config.hidden_size).bfloat16()
        mask = torch.ones(16, 16, dtype=torch.bool)
        model.model.vision_tower.encoder(patches, mask, torch.randint(4, (16, 16, 2)))
        sounds = torch.randn(8, 128, 16).bfloat16()
        model.model.audio_tower(sounds, torch.ones(8, 128, dtype=torch.bool))


def places(site):
    """For each layer that has the site, its paths with the operand that each one fills."""
    links = [re.fullmatch(r"(\S+) \((\w+)\)", link).groups() for link in site.split(" -> ")]
    if "N+1" in site:
        layers = range(LAYERS - 1)
    elif all(".N." in path for path, _ in links):
        layers = range(LAYERS)
    else:
        layers = [LAYERS - 1]
    for n in layers:
        yield {
            operand: path.replace(".N+1.", f".{n + 1}.").replace(".N.", f".{n}.")
            for path, operand in links
        }


def share_equal(actual, expected):
    assert actual.dtype == expected.dtype
    return (actual == expected).float().mean().item()


def chains_of(config, **options):
    ops = normjit.model(config, dtype="bf16", fusions=True, **options)
    return [entry for entry in ops if "steps" in entry.op]


@pytest.mark.parametrize("name", WITH_CHAINS)
def test_chains_give_the_bits_of_real_layers(name):
    config = small_config(name, initializer_range=0.2)
    model = small_model(config)
    tensors = model.state_dict()
    with Trace(model) as trace:
        run_every_tower(model)

    covered = set()
    for sites, op in chains_of(config):
        kernel = normjit.Kernel(op)
        for paths in (paths for site in sites for paths in places(site)):
            post, following = paths["post_weight"], paths.get("weight")
            parameters = {
                operand: tensors[path if operand == "scale" else path + ".weight"]
                for operand, path in paths.items()
            }
            result = kernel(x=trace.taken[post], residual=trace.residuals[post], **parameters)
            total = trace.taken[following] if following else trace.sums[post]
            assert share_equal(result.sum, total) >= 0.995, paths
            if following:
                assert share_equal(result.y, trace.returned[following]) >= 0.995, paths
            covered.add(post)
    assert len(covered) >= 2 * LAYERS
    assert covered == {path for path in trace.residuals if not path.endswith(NOT_SANDWICHED)}


@pytest.mark.parametrize("name", CONFIGS)
def test_chains_come_only_when_asked_and_after_the_other_ops(name):
    config = small_config(name)
    plain = normjit.model(config, dtype="bf16")
    chains = chains_of(config)
    assert not any("steps" in op or "parts" in op for _, op in plain)
    fused = normjit.model(config, dtype="bf16", fusions=True)
    assert fused[: len(plain)] == plain
    assert [entry for entry in fused[len(plain) :] if "parts" not in entry.op] == chains
    assert bool(chains) == (name in WITH_CHAINS)


def test_a_users_sandwich_equals_its_two_launches():
    family = {
        "op": {"norm": "layer", "hidden": 96, "bias": True, "rounding": "before_weight"},
        "fused": {"x_scale": 0.3, "dtypes": {"residual": "f32"}, "sum_rounding": "input"},
        "norms": [
            {"sites": ["post"], "op": {"eps": 0.1, "dtypes": {"weight": "f32"}}},
            {"sites": ["next"], "add": True},
        ],
        "sandwiches": [{"post": "post", "next": "next"}],
    }
    post, _, fused, chain = normjit.model({"model_type": "a"}, "bf16", {"a": family}, fusions=True)
    assert chain.sites == ["post (post_weight, post_bias) -> next (weight, bias)"]

    torch.manual_seed(0)
    x, residual, post_weight = torch.randn(64, 96).bfloat16(), torch.randn(64, 96), torch.randn(96)
    post_bias, weight, bias = torch.randn(3, 96).bfloat16()
    branch = normjit.Kernel(post.op)(x=x, weight=post_weight, bias=post_bias).y
    rest = {"residual": residual, "weight": weight, "bias": bias}
    expected = normjit.Kernel(fused.op)(x=branch, **rest)
    actual = normjit.Kernel(chain.op)(x=x, post_weight=post_weight, post_bias=post_bias, **rest)
    assert share_equal(actual.sum, expected.sum) >= 0.995
    assert share_equal(actual.y, expected.y) >= 0.995


def test_precompile_takes_the_option(tmp_path):
    config = small_config("gemma2", dtype="bfloat16")

    def files(name, inputs, **options):
        normjit.precompile(inputs, output=tmp_path / name, **options)
        return {path.name for path in (tmp_path / name).rglob("*")}

    asked = files("asked", config, fusions=True)
    assert asked == files("listed", normjit.model(config, fusions=True))
    assert asked > files("plain", config)


def test_the_docs_example_of_a_chain():
    docs = (Path(__file__).parents[2] / "docs/models.md").read_text()
    op, sites = re.search(r'(\{"hidden".*?\]\})\n  sites(.*?)```', docs, re.DOTALL).groups()
    listed = [line.strip() for line in sites.strip().splitlines()]
    assert chains_of({"model_type": "gemma2"}) == [(listed, json.loads(op))]
