"""normjit.torch.patch on small models with random weights."""

import collections
import copy
import io

import accelerate
import diffusers
import peft
import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.utils import parametrize, prune
from torch.utils import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import normjit
from normjit.torch import patch
from small_models import CONFIGS, build, inputs, norm_modules, randomize_norms, small_config


def small_model(name="llama", dtype=torch.float32):
    return randomize_norms(build(small_config(name))).to(dtype)


def norm_pair(name="llama", path="model.norm", dtype=torch.float32):
    """A swapped module, a copy from before the swap, and the report."""
    module = small_model(name, dtype).get_submodule(path)
    original = copy.deepcopy(module)
    report = patch(module)
    assert list(report.swapped) == [""]
    return module, original, report


def assert_same_bits(actual, expected):
    """Another order of summation may change a few."""
    assert actual.dtype == expected.dtype
    assert (actual == expected).float().mean() >= 0.995


def assert_all_ran_kernels(report):
    assert (report.other_calls, report.kernel_calls > 0) == ({}, True)


def test_training_may_add_to_the_input_in_place_where_the_original_module_allowed_it():
    module, original, report = norm_pair(dtype=torch.bfloat16)
    start = torch.randn(3, module.weight.numel(), dtype=torch.bfloat16, requires_grad=True)

    def gradient(norm):
        x = start * 1
        x += norm(x)
        return torch.autograd.grad(x.square().sum(), start)[0]

    # The first call probes, and the second takes the short way.
    for _ in range(2):
        torch.testing.assert_close(gradient(module), gradient(original), rtol=0.05, atol=0.1)
    assert_all_ran_kernels(report)


@pytest.mark.parametrize("name", CONFIGS)
def test_every_norm_of_every_family_is_swapped_and_keeps_its_bits(name):
    model = small_model(name, torch.bfloat16)
    originals = copy.deepcopy(norm_modules(model))
    report = patch(model)
    assert report.left == {}
    assert set(report.swapped) == set(originals)

    calls = {}
    for path in originals:
        model.get_submodule(path).register_forward_pre_hook(
            lambda _, arguments, path=path: calls.update({path: arguments})
        )
    with torch.no_grad():
        model(**inputs(model))
        assert calls
        for path, arguments in list(calls.items()):
            # As the model calls it, with more rows.
            rows = 8192 // arguments[0].numel() + 1
            arguments = [torch.randn(rows, *tensor.shape).bfloat16() for tensor in arguments]
            before = report.kernel_calls
            y = model.get_submodule(path)(*arguments)
            assert report.kernel_calls == before + 1, path
            assert_same_bits(y, originals[path].forward(*arguments))


@pytest.mark.parametrize("name", ["llama", "gemma2", "gpt2", "qwen3_next", "nemotron_h"])
def test_greedy_tokens_in_f32(name):
    model = small_model(name)
    prompt = torch.randint(3, 60, (2, 5))
    expected = model.generate(prompt, min_new_tokens=8, max_new_tokens=8, do_sample=False)
    report = patch(model)
    tokens = model.generate(prompt, min_new_tokens=8, max_new_tokens=8, do_sample=False)
    assert torch.equal(tokens, expected)
    assert report.other_calls == {}
    assert report.kernel_calls >= 8 * len(report.swapped) > 0


def test_the_state_dict_and_the_random_stream_are_kept():
    model = small_model()
    before, random_state = model.state_dict(keep_vars=True), torch.get_rng_state()
    patch(model)
    after = model.state_dict(keep_vars=True)
    assert list(after) == list(before)
    assert all(after[key] is before[key] for key in before)
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_patched_model_can_be_loaded_converted_copied_and_saved():
    model = small_model()
    report = patch(model)
    other = randomize_norms(small_model())
    model.load_state_dict(copy.deepcopy(other.state_dict()), assign=True)
    file = io.BytesIO()
    torch.save(model.bfloat16().model.norm, file)
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)

    x = torch.randn(200, 96).bfloat16()
    for norm in (model.model.norm, copy.deepcopy(model).model.norm, loaded):
        assert_same_bits(norm(x), other.bfloat16().model.norm(x))
    assert (report.kernel_calls, loaded._substitute.launches) == (2, 1)


@pytest.mark.parametrize("name", ["llama", "cohere", "qwen3_next", "nemotron_h", "bert"])
def test_gradients_are_the_originals(name):
    original, model = small_model(name), small_model(name)
    report = patch(model)
    arguments = inputs(model)
    for each in (original, model):
        each(**arguments)[0].sin().mean().backward()
    assert_all_ran_kernels(report)
    torch.testing.assert_close(
        *({name: each.grad for name, each in m.named_parameters()} for m in (model, original))
    )


@pytest.mark.parametrize(("name", "path"), [("llama", "model.norm"), ("gpt2", "transformer.ln_f")])
def test_second_derivatives_are_the_originals(name, path):
    def penalty(module):
        (dx,) = torch.autograd.grad(module(x).sin().sum(), x, create_graph=True)
        return torch.autograd.grad(dx.square().mean(), (x, module.weight))

    patched, original, report = norm_pair(name, path)
    x = torch.randn(2, 3, 96, requires_grad=True)
    torch.testing.assert_close(penalty(patched), penalty(original))
    assert_all_ran_kernels(report)


@pytest.mark.parametrize("shape", [(96,), (4, 24)])
@pytest.mark.parametrize(("rows", "keeps_own"), [(5, True), (1400, False)])
def test_layer_norm_keeps_its_own_backward_for_few_rows(rows, keeps_own, shape):
    def run(module):
        y = checkpoint.checkpoint(module, x, use_reentrant=False)
        return y, torch.autograd.grad(y, (x, *module.parameters()), x.detach().cos())

    original = randomize_norms(nn.LayerNorm(shape))
    patched, x = copy.deepcopy(original), torch.randn(rows, *shape, requires_grad=True)
    report = patch(patched)
    own_y, expected = run(original)
    for _ in range(2):  # The first call takes another way to the kernel.
        y, gradients = run(patched)
        with torch.no_grad():
            assert torch.equal(y, patched(x))
        assert not torch.equal(y, own_y)
        torch.testing.assert_close(gradients, expected, rtol=1e-4, atol=1e-3)
        assert all(map(torch.equal, gradients, expected)) == keeps_own
    assert_all_ran_kernels(report)


def test_every_gradient_mode_gives_the_same_bits():
    model = small_model(dtype=torch.bfloat16)
    report = patch(model)
    tokens = torch.randint(3, 60, (4, 64))
    expected = model(tokens).logits
    assert expected.requires_grad
    for mode in (torch.no_grad(), torch.inference_mode(), FlopCounterMode(display=False)):
        with mode:
            assert torch.equal(model(tokens).logits, expected)
    model.train().gradient_checkpointing_enable()
    logits = model(tokens, use_cache=False).logits
    logits.sum().backward()
    assert torch.equal(logits, expected)
    assert_all_ran_kernels(report)


def test_selective_checkpointing_sees_the_same_operators_twice():
    def gradient(model):
        model(**arguments).logits.sin().sum().backward()
        return model.model.layers[0].input_layernorm.weight.grad

    def keep_products_and_tables():
        kept = [torch.ops.aten.mm.default, torch.ops.aten.stack.default]
        return checkpoint.create_selective_checkpoint_contexts(kept)

    original, model = small_model().train(), small_model().train()
    arguments, report = inputs(model), patch(model)
    model.gradient_checkpointing_enable(
        {"use_reentrant": False, "context_fn": keep_products_and_tables}
    )
    torch.testing.assert_close(gradient(model), gradient(original), rtol=1e-4, atol=1e-5)
    assert_all_ran_kernels(report)


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("llama", "model.norm"),
        ("gemma2", "model.norm"),
        ("t5", "encoder.final_layer_norm"),
        ("gpt2", "transformer.ln_f"),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@torch.no_grad()
def test_mixed_types_and_autocast_keep_each_familys_rounding(name, path, dtype):
    patched, original, report = norm_pair(name, path)
    x = torch.randn(200, 96, dtype=dtype)
    for is_enabled in (False, False, True, False):
        with torch.autocast("cpu", enabled=is_enabled):
            y, expected = patched(x), original(x)
        assert y.dtype == expected.dtype
        tolerance = 0 if y.itemsize == 2 else 1e-5
        assert torch.isclose(y, expected, tolerance, tolerance).float().mean() >= 0.995
    assert (report.kernel_calls, report.other_calls) == (4, {})


@pytest.mark.parametrize("patches_first", [False, True])
def test_inside_peft(patches_first):
    def adapted(model):
        torch.manual_seed(0)
        config = peft.LoraConfig(
            target_modules=["q_proj"], modules_to_save=["norm"], init_lora_weights=False
        )
        return peft.get_peft_model(model, config)

    original, model = adapted(small_model()), small_model()
    report = patch(model) if patches_first else None
    model = adapted(model)
    report = report or patch(model)
    arguments = inputs(model)
    for each in (original, model):
        each(**arguments).logits.sin().mean().backward()
    assert_all_ran_kernels(report)
    assert report.kernel_calls >= 5
    torch.testing.assert_close(*([p.grad for p in m.parameters()] for m in (model, original)))


@pytest.mark.parametrize("patches_first", [False, True])
@torch.no_grad()
def test_under_accelerates_offloading(patches_first):
    model = small_model()
    arguments = inputs(model)
    expected = model(**arguments).logits
    report = patch(model) if patches_first else None
    accelerate.cpu_offload(model, torch.device("cpu"))
    assert model.model.norm.weight.is_meta
    report = report or patch(model)
    torch.testing.assert_close(model(**arguments).logits, expected)
    launched = report.kernel_calls
    accelerate.hooks.remove_hook_from_submodules(model)
    torch.testing.assert_close(model(**arguments).logits, expected)
    assert (report.kernel_calls, report.other_calls) == (2 * launched, {})
    assert launched >= 5


@torch.no_grad()
def test_a_diffusers_model():
    sizes = {"num_layers": 1, "num_single_layers": 1, "attention_head_dim": 16, "in_channels": 4}
    widths = {"joint_attention_dim": 8, "pooled_projection_dim": 8, "axes_dims_rope": (4, 4, 8)}
    model = diffusers.FluxTransformer2DModel(num_attention_heads=2, **sizes, **widths)
    arguments = [
        torch.randn(shape) for shape in [(1, 6, 4), (1, 3, 8), (1, 8), (1,), (6, 3), (3, 3)]
    ]
    expected = model(*arguments).sample
    report = patch(model)
    torch.testing.assert_close(model(*arguments).sample, expected)
    assert (len(report.swapped), report.left) == (12, {})
    assert (report.kernel_calls, report.other_calls) == (12, {})


@torch.no_grad()
@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_tracers_and_transforms_see_the_original_code():
    patched, original, report = norm_pair()
    example, x = torch.randn(2, 3, 96)
    compiled = torch.compile(patched, backend="eager", fullgraph=True)
    exported = torch.export.export(patched, (example,)).module()
    for traced in (
        make_fx(patched)(example),
        compiled,
        exported,
        torch.fx.symbolic_trace(patched),
        torch.vmap(patched),
    ):
        assert torch.equal(traced(x), original(x))
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, example)
        ours, theirs = (forward_ad.unpack_dual(each(dual)) for each in (patched, original))
        assert torch.equal(ours.tangent, theirs.tangent)
    assert report.kernel_calls == 0
    assert [count for reason, count in report.other_calls.items() if "compile" in reason] == [2]


CHANGES = {
    "eps": lambda norm: setattr(norm, "variance_epsilon", 1.0),
    "pruning": lambda norm: prune.l1_unstructured(norm, "weight", 0.5),
    "parametrizing": lambda norm: parametrize.register_parametrization(
        norm, "weight", torch.nn.Tanh()
    ),
    "one weight": lambda norm: setattr(norm, "weight", torch.nn.Parameter(torch.tensor([2.0]))),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("records_gradients", [False, True])
def test_changes_after_patching_take_effect(change, records_gradients):
    patched, original, report = norm_pair()
    x = torch.randn(3, 96)
    with torch.set_grad_enabled(records_gradients):
        patched(x)
        CHANGES[change](patched)
        CHANGES[change](original)
        assert torch.equal(patched(x), original(x))
    assert str(report).endswith(
        "1 calls ran kernels, and 1 did not\n"
        "  1 x its settings or the shapes of its parameters have changed since patching"
    )


@torch.no_grad()
def test_unusual_input_meets_the_original_code():
    patched, original, report = norm_pair()
    patched(torch.randn(2, 96))
    for width in (100, 192):
        with pytest.raises(RuntimeError, match="must match the size"):
            patched(torch.randn(2, width))
    for x in (torch.randn(2, 1), torch._neg_view(torch.randn(2, 96))):
        assert torch.equal(patched(x), original(x))
    with pytest.raises(TypeError, match="unexpected keyword"):
        patched(x=torch.randn(2, 96))
    assert (report.kernel_calls, sum(report.other_calls.values())) == (1, 5)


@torch.no_grad()
def test_a_swapped_module_keeps_its_class_and_its_keywords():
    patched, original, report = norm_pair("bert", "embeddings.LayerNorm")
    assert isinstance(patched, torch.nn.LayerNorm)
    assert repr(patched) == repr(original)[:-1] + ", patched by normjit)"
    x = torch.randn(3, *original.normalized_shape)
    torch.testing.assert_close(patched(input=x), original(input=x))
    assert report.kernel_calls == 1
    patched.eps = original.eps = 1.0
    assert torch.equal(patched(x), original(x))


@torch.no_grad()
def test_hooks_and_wrappers_added_later_take_effect():
    patched, _, report = norm_pair()
    x = torch.randn(3, 96)
    y = patched(x)
    for register in (patched.register_forward_hook, nn.modules.module.register_module_forward_hook):
        with register(lambda module, arguments, y: -y):
            assert torch.equal(patched(x), -y)
    for register in (
        patched.register_forward_pre_hook,
        nn.modules.module.register_module_forward_pre_hook,
    ):
        with register(lambda module, arguments: -arguments[0]):
            assert torch.equal(patched(x), -y)
    forward = patched.forward
    patched.forward = lambda x: -forward(x)
    assert torch.equal(patched(x), -y)
    assert report.kernel_calls == 6


def test_backward_hooks_added_later_take_effect():
    patched, _, _ = norm_pair()
    x = torch.randn(3, 96, requires_grad=True)
    (expected,) = torch.autograd.grad(patched(x).sin().sum(), x)
    hooks = nn.modules.module
    for register in (
        patched.register_full_backward_pre_hook,
        hooks.register_module_full_backward_pre_hook,
    ):
        with register(lambda module, gradients: (-gradients[0],)):
            assert torch.equal(torch.autograd.grad(patched(x).sin().sum(), x)[0], -expected)


@torch.no_grad()
def test_strided_and_unaligned_input_keeps_the_bits():
    patched, _, report = norm_pair()
    wide = torch.randn(3, 200)
    for x in (wide[:, :96], wide[:, 1:193:2], wide.flatten()[1:97], wide[:0, :96]):
        assert torch.equal(patched(x), patched(x.clone()))
    assert (report.kernel_calls, report.other_calls) == (8, {})


def test_a_weight_at_an_odd_address_is_moved_or_named():
    def misplaced():
        return nn.Parameter(torch.frombuffer(bytearray(33), dtype=torch.float32, offset=1))

    module, x = nn.RMSNorm(8), torch.randn(3, 8)
    module.weight = weight = misplaced()
    report = patch(module)
    assert module.weight is weight
    module(x)
    module.weight = misplaced()
    with torch.no_grad():
        assert module(x).count_nonzero() == 0
    assert report.kernel_calls == 1
    assert ["weight" in reason and "aligned" in reason for reason in report.other_calls] == [True]


def test_a_shared_module_is_reported_at_each_path():
    model = small_model()
    model.alias = model.model.norm
    assert {"alias", "model.norm"} <= set(patch(model).swapped)


class Counting(nn.RMSNorm):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return super().forward(x)


class ChannelsFirst(nn.LayerNorm):
    def forward(self, x):
        return super().forward(x.transpose(1, 2)).transpose(1, 2)


@torch.no_grad()
def test_plain_modules_are_swapped_or_left_with_the_reason():
    names = ["small", "large", "axes", "replaced", "batch", "counting", "channels", "linear"]
    modules = [nn.RMSNorm(8, 1e-6), nn.RMSNorm(8, 0.5), nn.LayerNorm((3, 8)), nn.LayerNorm(8)]
    modules += [nn.BatchNorm1d(3), Counting(8), ChannelsFirst(3), nn.Linear(8, 8)]
    model = nn.Sequential(collections.OrderedDict(zip(names, modules, strict=True)))
    model.replaced.forward = lambda x: x
    x = torch.randn(2, 3, 8)
    expected = model(x)
    report = patch(model)
    assert str(report).startswith("swapped 3 norm modules and left 4\n  1 x {")
    assert report.swapped["large"] == {"norm": "rms", "hidden": 8, "dtype": "f32", "eps": 0.5}
    assert "replaced its forward" in report.left["replaced"]
    assert "more than a weight and a bias" in report.left["batch"]
    assert "keeps state" in report.left["counting"]
    assert "across the channels" in report.left["channels"]
    torch.testing.assert_close(model(x), expected)
    assert report.kernel_calls == 3

    model.small.eps = 0.25
    again = patch(model)
    assert again.left["large"] == "it is already swapped"
    assert again.swapped["small"]["eps"] == 0.25
    with pytest.raises(TypeError, match="not dict"):
        patch({})


def test_a_model_can_be_patched_before_it_has_weights():
    model, source = build(small_config("llama"), device="meta"), small_model()
    report = patch(model)
    model.load_state_dict(source.state_dict(), assign=True)
    x = torch.randn(3, 96)
    torch.testing.assert_close(model.model.norm(x), source.model.norm(x))
    assert report.kernel_calls == 1


def test_ops_are_those_that_the_config_lists_so_a_bundle_has_them():
    model = small_model(dtype=torch.bfloat16)
    listed = normjit.model(small_config("llama"), "bf16")[0].op
    assert patch(model, families={"mine": {"like": "llama"}}).swapped["model.norm"] == listed
