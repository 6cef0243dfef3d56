"""normjit.torch.derive on models that the table does not know."""

import textwrap

import diffusers
import pytest
import torch
import transformers
from torch import nn

import normjit
from family_check import difference

# As a model's repository would hold it.
REMOTE_CODE = """
import torch
from torch import nn
from transformers import PretrainedConfig, PreTrainedModel


class MineConfig(PretrainedConfig):
    model_type = "mine"

    def __init__(self, width=32, heads=4, head_width=None, epsilon=1e-4, blocks=2,
                 qk_norm=False, norm_kind="rms", **keywords):
        self.width, self.heads, self.epsilon, self.blocks = width, heads, epsilon, blocks
        self.head_width = head_width or width // heads
        self.qk_norm, self.norm_kind = qk_norm, norm_kind
        super().__init__(**keywords)


class Scaler(nn.Module):
    def __init__(self, width, eps):
        super().__init__()
        self.gain, self.eps = nn.Parameter(torch.zeros(width)), eps

    def forward(self, x):
        v = x.float()
        v = v * (v.square().mean(-1, keepdim=True) + self.eps).rsqrt()
        return (v * (1 + self.gain.float())).to(x.dtype)


class Block(nn.Module):
    def __init__(self, config):
        super().__init__()
        kind = nn.LayerNorm if config.norm_kind == "layer" else Scaler
        self.before = kind(config.width, config.epsilon)
        self.mix = nn.Linear(config.width, config.width)
        if config.qk_norm:
            self.keys = Scaler(config.head_width * 2, 1e-3)

    def forward(self, x):
        return x + self.mix(self.before(x))


class MineModel(PreTrainedModel):
    config_class = MineConfig

    def __init__(self, config):
        super().__init__(config)
        self.embed = nn.Embedding(8, config.width)
        self.stack = nn.Sequential(*(Block(config) for _ in range(config.blocks)))
        self.post_init()

    def forward(self, input_ids):
        return self.stack(self.embed(input_ids))
"""


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    (folder / "mine.py").write_text(textwrap.dedent(REMOTE_CODE))
    (folder / "config.json").write_text(
        '{"model_type": "mine",'
        ' "auto_map": {"AutoConfig": "mine.MineConfig", "AutoModel": "mine.MineModel"}}'
    )
    with pytest.MonkeyPatch.context() as patch:
        modules = str(tmp_path_factory.mktemp("modules"))
        patch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", modules)
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=True)
        kind = type(transformers.AutoModel.from_config(config, trust_remote_code=True))
        yield lambda **keys: kind(type(config)(**keys))


def test_remote_code_gives_its_ops_and_a_family_for_other_sizes(load, tmp_path):
    model = load(width=64, epsilon=1e-6).bfloat16()
    state = torch.get_rng_state()
    derived = normjit.torch.derive(model)
    assert torch.equal(state, torch.get_rng_state())
    op = {"norm": "rms", "hidden": 64, "dtype": "bf16", "eps": 1e-6, "weight_offset": 1}
    assert derived.ops == [(["stack.N.before"], op)]

    path = tmp_path / "families.json"
    derived.save(path)
    listed = normjit.model(model.config.to_dict(), "bf16", path)
    assert [each for _, each in listed] == [op, op | {"residual": True}]
    for keys in (
        {},
        {"width": 120, "heads": 5, "qk_norm": True},
        {"head_width": 24, "qk_norm": True, "norm_kind": "layer", "epsilon": 0.01},
    ):
        assert difference({"model_type": "mine", **keys}, load(**keys), path) is None


def test_the_refusal_of_an_unknown_family_points_to_derive():
    with pytest.raises(normjit.Error, match=r"normjit\.torch\.derive\(model\)") as refusal:
        normjit.model({"model_type": "mine"})
    assert "llama" not in str(refusal.value)


def test_a_model_of_diffusers():
    keys = {"num_attention_heads": 2, "attention_head_dim": 8, "num_layers": 1}
    keys |= {"num_single_layers": 1, "axes_dims_rope": (2, 2, 4)}
    derived = normjit.torch.derive(diffusers.ChromaTransformer2DModel(**keys))
    config = {"_class_name": "ChromaTransformer2DModel", "attention_head_dim": 64}
    ops = normjit.model(config, families=derived.families)
    assert {op["hidden"] for _, op in ops} == {64, 24 * 64, 5120}


def test_a_plain_module_has_ops_and_no_family(tmp_path):
    class OddNorm(nn.Module):
        def forward(self, x):
            return x / x.abs().amax(-1, keepdim=True)

    layers = {"a": nn.RMSNorm(8, 1e-6), "b": nn.BatchNorm1d(8), "c": OddNorm()}
    derived = normjit.torch.derive(nn.ModuleDict(layers))
    assert derived.ops == [(["a"], {"norm": "rms", "hidden": 8, "dtype": "f32", "eps": 1e-6})]
    assert list(derived.left) == ["c"]
    with pytest.raises(normjit.ArgumentError, match="has no config"):
        derived.save(tmp_path / "families.json")


def test_a_model_that_was_changed_after_it_was_built_has_no_family(load):
    model = load()
    model.stack[0].before = nn.LayerNorm(32)
    derived = normjit.torch.derive(model)
    assert {op["norm"] for _, op in derived.ops} == {"rms", "layer"}
    assert derived.families is None
    assert "have been changed" in derived.why_no_families
