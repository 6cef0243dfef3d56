"""diffusers' transformers: their modules, and their chains against forward passes in bf16."""

import functools
import json

import diffusers
import pytest
import torch
from torch.overrides import TorchFunctionMode

import normjit
from family_check import difference
from small_models import site_of

HEADS = {"num_attention_heads": 3, "attention_head_dim": 32, "num_layers": 2}
TEXT = {"joint_attention_dim": 40}
CONFIGS = {
    "FluxTransformer2DModel": HEADS
    | TEXT
    | {"num_single_layers": 2, "axes_dims_rope": [8, 12, 12]},
    "Flux2Transformer2DModel": HEADS
    | TEXT
    | {"num_single_layers": 2, "axes_dims_rope": [8] * 4, "eps": 3e-4, "guidance_embeds": False},
    "QwenImageTransformer2DModel": HEADS | TEXT | {"axes_dims_rope": [8, 12, 12]},
    "SD3Transformer2DModel": HEADS
    | TEXT
    | {"caption_projection_dim": 96, "qk_norm": "rms_norm", "pos_embed_max_size": 16},
    "WanTransformer3DModel": HEADS | {"text_dim": 40, "ffn_dim": 32, "eps": 3e-4},
}
VARIANTS = [
    ("SD3Transformer2DModel", {"qk_norm": None}),
    ("SD3Transformer2DModel", {"dual_attention_layers": [0]}),
    ("WanTransformer3DModel", {"image_dim": 56, "added_kv_proj_dim": 96, "cross_attn_norm": False}),
]
KEEP_VALUES = ("float", "type_as", "getitem", "cat")


def inputs(name):
    def random(*shape):
        return torch.randn(shape).bfloat16()

    common = {"encoder_hidden_states": random(2, 24, 40), "timestep": torch.tensor([0.3, 0.8])}
    axes = len(CONFIGS[name].get("axes_dims_rope", []))
    places = {"img_ids": torch.zeros(64, axes), "txt_ids": torch.zeros(24, axes)}
    return (
        common
        | {
            "FluxTransformer2DModel": places
            | {"hidden_states": random(2, 64, 64), "pooled_projections": random(2, 768)},
            "Flux2Transformer2DModel": places | {"hidden_states": random(2, 64, 128)},
            "QwenImageTransformer2DModel": {
                "hidden_states": random(2, 64, 64),
                "img_shapes": [[(1, 8, 8)]] * 2,
            },
            "SD3Transformer2DModel": {
                "hidden_states": random(2, 16, 16, 16),
                "pooled_projections": random(2, 2048),
            },
            "WanTransformer3DModel": {"hidden_states": random(2, 16, 1, 16, 16)},
        }[name]
    )


class History(TorchFunctionMode):
    """Remembers how each sum and product was made, and what each tensor went into."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **(keywords or {}))
        name = function.__name__.strip("_").removeprefix("r")
        if name in ("add", "mul", *KEEP_VALUES) and result is not arguments[0]:
            self.calls.append((name, arguments, result))
        return result

    def origin(self, tensor, wanted):
        """The arguments that made it, past casts and slices; None if `wanted` did not."""
        tensor = tensor[0] if isinstance(tensor, list) else tensor
        for name, arguments, result in self.calls:
            if result is tensor:
                is_cast = name in KEEP_VALUES
                return (
                    self.origin(arguments[0], wanted) if is_cast else name == wanted and arguments
                )
        return None

    def use(self, tensor, wanted):
        """The other argument and the result."""
        for name, arguments, result in self.calls:
            if name == wanted and any(each is tensor for each in arguments):
                return arguments[arguments[0] is tensor], result
        return None


def operands_around(history, x, normalized, module, op):
    """The chain's operands at one call of its norm, and its y. None if it has no such chain."""
    names = {step.get("add") or step.get("mul") for step in op["steps"]}
    operands = {"x": x.bfloat16(), **dict(module.named_parameters())}
    if "residual" in names:
        if not (terms := history.origin(x, "add")) or terms[0].shape != terms[1].shape:
            return None
        factors = history.origin(terms[1], "mul")
        if bool(factors) != ("gate" in names):
            return None
        operands |= {"residual": terms[0].bfloat16(), "x": terms[1].bfloat16()}
        if factors:
            gate, branch = sorted(factors, key=torch.numel)
            operands |= {"x": branch.bfloat16(), "gate": gate}
        # FLUX joins the text's tokens and the image's, and ends with the image's alone.
        if operands["x"].shape[1] < x.shape[1]:
            return None
        operands |= {name: operands[name][:, -x.shape[1] :] for name in ("x", "residual")}
    if "scale" not in names:
        return operands, normalized.bfloat16()
    factor, product = history.use(normalized, "mul")
    shift, y = history.use(product, "add")
    (scale,) = [each for each in history.origin(factor, "add") if torch.is_tensor(each)]
    scale, shift = (each.reshape(2, 1, -1) for each in (scale, shift))
    return operands | {"scale": scale, "shift": shift}, y.bfloat16()


@pytest.mark.parametrize(("name", "changes"), [(name, {}) for name in CONFIGS] + VARIANTS)
def test_the_modules_of_a_saved_config(name, changes):
    with torch.device("meta"):
        model = getattr(diffusers, name)(**CONFIGS[name] | changes)
    assert difference(json.loads(model.to_json_string()), model) is None


@pytest.mark.parametrize("name", CONFIGS)
def test_chains_give_the_bits_of_real_blocks(name):
    torch.manual_seed(0)
    model = getattr(diffusers, name)(**CONFIGS[name]).bfloat16().requires_grad_(False)
    calls = {}

    def record(path, module, arguments, output):
        calls.setdefault(site_of(path), []).append((arguments[0], output, module))

    ops = normjit.model(model.config | {"_class_name": name}, "bf16", fusions=True)
    chains = [(site, op) for sites, op in ops if "steps" in op for site in sites]
    for path, module in model.named_modules():
        if site_of(path) in dict(chains):
            module.register_forward_hook(functools.partial(record, path))
    with History() as history:
        model(**inputs(name))

    assert len(chains) >= 5
    for site, op in chains:
        found = [operands_around(history, *call, op) for call in calls[site]]
        assert any(found), (site, op)
        for operands, y in filter(None, found):
            actual = normjit.Kernel(op)(**operands).y
            assert (actual == y).float().mean() >= 0.995, (site, op)


def test_a_pipelines_folder_stands_for_its_transformer(tmp_path):
    index = {"_class_name": "FluxPipeline"}
    (tmp_path / "model_index.json").write_text(json.dumps(index))
    (tmp_path / "transformer").mkdir()
    (tmp_path / "transformer/config.json").write_text('{"_class_name": "FluxTransformer2DModel"}')
    assert [op["hidden"] for _, op in normjit.model(tmp_path)] == [3072, 128]
    with pytest.raises(normjit.Error, match="index of a diffusers pipeline"):
        normjit.model(index)
