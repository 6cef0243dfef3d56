"""The probe that finds a module's op."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import normjit
from normjit.torch._probe import NoOpError, may_be_norm, probe
from small_models import build, norm_modules, site_of, small_config


class Custom(nn.Module):
    """A module whose forward method is a function of the module and x."""

    def __init__(self, function, **shapes):
        super().__init__()
        self.function = function
        for name, shape in shapes.items():
            self.register_parameter(name, nn.Parameter(torch.ones(shape)))

    def forward(self, x):
        return self.function(self, x)


def rms(x, eps=1e-6):
    return x.float() * (x.float().square().mean(-1, keepdim=True) + eps).rsqrt()


@pytest.mark.parametrize(
    "name", ["llama", "gemma2", "cohere", "nemotron", "mamba2", "qwen3_next", "olmo", "llama4_text"]
)
def test_a_family_on_the_meta_device_has_the_ops_of_the_table(name):
    config = small_config(name)
    listed = normjit.model(config, "bf16")
    modules = norm_modules(build(config, device="meta"))
    for site, module in {site_of(path): module for path, module in modules.items()}.items():
        assert may_be_norm(module)
        ops = [op for sites, op in listed if site in sites]
        assert any(probe(module, width=op["hidden"]).op == op for op in ops), site


def test_parameters_are_found_by_what_they_do():
    def forward(m, x):
        return (functional.layer_norm(x.float(), [24], eps=3e-4) * m.bias + m.a).to(x.dtype)

    finding = probe(Custom(forward, a=24, bias=24))
    assert (finding.weight, finding.bias, finding.shape) == ("bias", "a", (24,))
    assert finding.op == {"norm": "layer", "hidden": 24, "dtype": "bf16", "eps": 3e-4, "bias": True}


@pytest.mark.parametrize("eps", [0.0, 1e-12, 1.2345678e-6, 0.5])
def test_eps(eps):
    assert probe(nn.LayerNorm(33, eps)).op["eps"] == eps


def test_eps_that_depends_on_the_dtype():
    for dtype in (torch.float32, torch.float64):
        assert probe(nn.RMSNorm(16), dtype).op["eps"] == torch.finfo(dtype).eps


def test_several_axes_and_heads():
    whole = probe(nn.LayerNorm((4, 8)))
    assert (whole.op["hidden"], whole.shape) == (32, (4, 8))
    heads = probe(Custom(lambda m, x: (rms(x) * m.w).to(x.dtype), w=(4, 8)))
    assert (heads.op["hidden"], heads.shape) == (8, (4, 8))


def test_a_module_that_takes_any_width():
    module = Custom(lambda _, x: x.float() * (x.float().square().sum(-1, True) + 1e-6) ** -0.5)
    expected = {"norm": "l2", "dtype": "bf16", "dtypes": {"y": "f32"}, "eps": 1e-6, "weight": False}
    assert (probe(module).op, probe(module).shape) == (expected, ())
    assert probe(module, width=12).op == expected | {"hidden": 12}


def test_mixed_types():
    llama = Custom(lambda m, x: m.w * rms(x).to(x.dtype), w=64)
    op = probe(llama, parameter_dtype=torch.float32).op
    assert (op["dtypes"], op["rounding"]) == ({"y": "f32", "weight": "f32"}, "before_weight")
    t5 = Custom(lambda m, x: m.w * rms(x).to(m.w.dtype), w=64)
    op = probe(t5, torch.float32, parameter_dtype=torch.float16).op
    assert op["dtypes"] == {"y": "f16", "weight": "f16", "n": "f16"}


def test_channels_first():
    def forward(m, x):
        return functional.layer_norm(x.permute(0, 2, 3, 1), [16], m.w).permute(0, 3, 1, 2)

    assert probe(Custom(forward, w=16)).is_channels_first


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        (nn.Identity(), "does not normalize each row"),
        (nn.Linear(8, 8), "more than a weight and a bias"),
        (nn.BatchNorm1d(8), "more than a weight and a bias"),
        (nn.GroupNorm(2, 8), "fails on rows of"),
        (nn.Softmax(-1), "computes none"),
        (Custom(lambda _, x: x.copy_(rms(x))), "changes its input"),
        (Custom(lambda _, x: (rms(x), x)), "does not return one tensor"),
        (Custom(lambda m, x: rms(x) * m.w, w=()), "computes none"),
        (Custom(lambda _, x: x / (x.square().mean(-1, True).sqrt() + 1e-6)), "computes none"),
        (Custom(lambda _, x: x * (x.square().mean(-1, True) + 1e-6).rsqrt()), "rounds bf16"),
    ],
)
def test_other_modules_are_refused_with_the_reason(module, reason):
    with pytest.raises(NoOpError, match=reason):
        probe(module)


def test_the_module_and_the_random_stream_are_untouched():
    module = nn.LayerNorm(8)
    weight, state = module.weight, torch.get_rng_state()
    probe(module)
    assert module.weight is weight
    assert torch.equal(weight, torch.ones(8))
    assert torch.equal(torch.get_rng_state(), state)
