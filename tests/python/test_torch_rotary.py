"""patch on the rotary embeddings of transformers."""

import copy
import pickle

import pytest
import torch
from transformers.models.llama import modeling_llama

from normjit.torch import patch
from small_models import build, small_config

# Halves, a part of each head, neighbours in f32, halves spread inside, angles that come once, and
# one tensor at a time.
FAMILIES = ["llama", "phi3", "gpt_neox", "cohere", "glm4", "gpt_oss", "gemma3_text", "gemma4_text"]


def pair(name="llama", dtype=torch.bfloat16):
    """A model with only its attention patched, the original, and the report."""
    original = build(small_config(name)).to(dtype)
    model = copy.deepcopy(original)
    for module in model.modules():
        if "Norm" in type(module).__name__:
            module.forward = copy.deepcopy(module).forward  # So that patch leaves it.
    report = patch(model)
    assert report.rotary
    assert not report.swapped
    return model, original, report


def tokens(length=7):
    return torch.randint(3, 60, (2, length))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("name", FAMILIES)
@torch.no_grad()
def test_logits_keep_every_bit(name, dtype):
    model, original, report = pair(name, dtype)
    for text, start in ((tokens(), 0), (tokens(), 20), (tokens(1), 5), (tokens(1)[:1], 9)):
        positions = start + torch.arange(text.numel()).view(text.shape)
        for options in ({}, {"position_ids": positions}):
            assert torch.equal(model(text, **options).logits, original(text, **options).logits)
    assert report.other_calls == {}
    assert report.kernel_calls >= 6 * len(report.rotary)


def attention_call(model, cos, sin):
    x = torch.linspace(-1, 1, 3 * 96).view(1, 3, 96).to(cos.dtype)
    return model.model.layers[0].self_attn(x * 30, (cos, sin), None)[0]


def angles(model):
    return (
        torch.randn(2, 1, 3, model.config.head_dim // 2).to(model.dtype).repeat(1, 1, 1, 2).unbind()
    )


@torch.inference_mode()
def test_angles_that_change_in_place_or_differ_within_a_pair():
    model, original, report = pair()
    cos, sin = angles(model)
    for change in (lambda: None, cos.neg_, cos[..., 0].zero_):
        change()
        assert torch.equal(attention_call(model, cos, sin), attention_call(original, cos, sin))
    assert (report.kernel_calls, report.other_calls) == (2, {"the two angles of a pair differ": 1})


def test_first_and_second_derivatives():
    def derivatives(model):
        model.set_attn_implementation("eager")
        weight = model.model.layers[0].self_attn.k_proj.weight
        loss = attention_call(model, *given).sum()
        (plain,) = torch.autograd.grad(loss, weight, retain_graph=True)
        (first,) = torch.autograd.grad(loss, weight, create_graph=True)
        return plain, torch.autograd.grad(first.square().sum(), weight)

    model, original, report = pair(dtype=torch.float32)
    given = angles(model)
    torch.testing.assert_close(derivatives(model), derivatives(original), rtol=1e-4, atol=1e-4)
    assert report.kernel_calls == 1


@torch.no_grad()
def test_the_familys_own_function_and_later_changes_to_it(monkeypatch):
    function = modeling_llama.apply_rotary_pos_emb
    model, original, report = pair()
    assert modeling_llama.apply_rotary_pos_emb is function
    text = tokens()
    original(text)
    assert report.kernel_calls == 0
    monkeypatch.setattr(modeling_llama, "apply_rotary_pos_emb", lambda q, k, cos, sin: (q, -k))
    assert torch.equal(model(text).logits, original(text).logits)
    assert report.other_calls == {"something has replaced apply_rotary_pos_emb": 2}

    model, original, report = pair()
    assert torch.equal(model(text).logits, original(text).logits)
    assert [("no rotation" in reason, n) for reason, n in report.other_calls.items()] == [(True, 2)]


@torch.no_grad()
def test_a_model_can_still_be_compiled_copied_and_pickled():
    model, text = build(small_config("llama")), tokens()
    expected = model(text).logits
    report = patch(model)
    torch._dynamo.reset()
    compiled = torch.compile(model, backend="eager", fullgraph=True)
    assert torch.equal(compiled(text, use_cache=False).logits, expected)
    assert (report.kernel_calls, sum(report.other_calls.values())) == (0, 7)
    layers = model.model.layers
    layers[0], layers[1] = copy.deepcopy(layers[0]), pickle.loads(pickle.dumps(layers[1]))
    torch.testing.assert_close(model(text).logits, expected)
    assert patch(model).rotary == []
