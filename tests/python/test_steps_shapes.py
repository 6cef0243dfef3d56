"""The shapes and strides that the operands of a chain may have in Python."""

import functools
import pickle
import re

import pytest
import torch

import normjit
from chains import assert_matches, expected

H = 12
STEPS = [
    {"mul": "gate", "per": "outer"},
    {"add": "residual"},
    {"store": "sum"},
    {"norm": "layer"},
    {"mul": "head", "per": "inner"},
    {"mul": "factor", "per": "row"},
    {"add": "shift", "per": "outer"},
    {"add": "bias", "per": "column"},
    {"store": "y"},
]
INPUTS = ("x", "gate", "residual", "head", "factor", "shift", "bias")


@functools.cache
def kernel(*backward):
    op = {"hidden": H, "dtype": "f64", "steps": STEPS}
    return normjit.Kernel(op | ({"backward": backward} if backward else {}))


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64)


def operands(rows=(3, 5), outer=(3, 1), inner=(5,), **others):
    shapes = {"gate": outer, "shift": outer, "head": inner, "x": rows, "residual": rows, "bias": ()}
    inputs = {name: randn(*leading, H) for name, leading in shapes.items()}
    return inputs | {"factor": randn(*rows)} | others


def check(inputs, backward=INPUTS, arrange=lambda tensor: tensor):
    exact, incoming = expected(STEPS, inputs)
    inputs = {name: arrange(value) for name, value in inputs.items()}
    incoming = {name: arrange(value) for name, value in incoming.items()}
    assert_matches(kernel()(**inputs), exact)
    assert_matches(kernel(*backward)(**inputs, **incoming), exact)


# The leading axes of x, of the outer operands and of the inner one.
SHAPES = [
    ((), (), ()),
    ((4,), (4,), ()),
    ((4,), (1,), (4,)),
    ((3, 5), (3, 1), (5,)),
    ((3, 3), (3, 1), (1, 3)),
    ((1, 5), (1, 1), (5,)),
    ((3, 1), (3, 1), (1,)),
    ((2, 3, 4), (2, 3, 1), (4,)),
    ((2, 3, 4), (2, 1, 1), (3, 4)),
    ((2, 1, 4), (2, 1, 1), (4,)),
    ((2, 3, 4, 5), (2, 3, 1, 1), (4, 5)),
    ((2, 3, 4, 5), (2, 3, 4, 1), (5,)),
    ((2, 3, 4, 5), (2, 1, 1, 1), (1, 3, 4, 5)),
    # Without rows, the gradients of what they would share are zero.
    ((0,), (0,), ()),
    ((0, 5), (0, 1), (5,)),
    ((3, 0), (3, 1), (0,)),
    ((0, 0), (0, 1), (0,)),
    ((2, 0, 4), (2, 0, 1), (4,)),
    ((2, 0, 4), (2, 1, 1), (0, 4)),
    ((2, 3, 0), (2, 3, 1), (0,)),
    ((0, 3, 4), (0, 1, 1), (3, 4)),
]


def reversed_axes(tensor):
    """The same values with the first axis as the dense one."""
    order = tuple(reversed(range(tensor.dim())))
    return tensor.permute(order).contiguous().permute(order)


def padded(tensor):
    """The same values as a corner of a larger tensor, so that no two axes merge."""
    larger = tensor.new_full([size + 1 for size in tensor.shape], torch.nan)
    return larger[tuple(slice(size) for size in tensor.shape)].copy_(tensor)


ARRANGEMENTS = [torch.clone, reversed_axes, padded]


@pytest.mark.parametrize("arrange", [*ARRANGEMENTS, torch.Tensor.numpy])
@pytest.mark.parametrize("shapes", SHAPES, ids=str)
def test_gradients_have_the_shapes_of_their_inputs(shapes, arrange):
    check(operands(*shapes), arrange=arrange)


@pytest.mark.parametrize("arrange", ARRANGEMENTS)
@pytest.mark.parametrize("shapes", SHAPES, ids=str)
def test_given_outputs_are_filled(shapes, arrange):
    inputs = operands(*shapes)
    exact, incoming = expected(STEPS, inputs)
    given = {name: arrange(torch.full_like(value, torch.nan)) for name, value in exact.items()}
    forward = {name: given.pop(name) for name in ("sum", "y")}
    for outputs in kernel()(**inputs, **forward), kernel(*INPUTS)(**inputs, **incoming, **given):
        assert all(value is (forward | given)[name] for name, value in outputs._asdict().items())
        assert_matches(outputs, exact)


def test_modulation_may_be_slices_of_one_tensor_and_so_may_its_gradients():
    _, _, gate, shift, _, _ = randn(3, 6 * H)[:, None].chunk(6, -1)
    inputs = operands(gate=gate, shift=shift)
    check(inputs)

    exact, incoming = expected(STEPS, inputs)
    table = torch.zeros(3, 1, 6 * H, dtype=torch.float64)
    parts = table.chunk(6, -1)
    assert_matches(kernel(*INPUTS)(**inputs, **incoming, dgate=parts[2], dshift=parts[3]), exact)
    assert table.count_nonzero() == 2 * 3 * H


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize("shapes", [SHAPES[7], SHAPES[10]], ids=str)
def test_an_input_may_be_expanded_along_any_axis(name, shapes):
    inputs = operands(*shapes)
    whole = inputs[name]
    for axis in range(whole.dim()):
        check(inputs | {name: whole.narrow(axis, 0, 1).expand_as(whole)})


@pytest.mark.parametrize("leading", [(), (1, 1, 1), (2, 1, 1), (1, 3, 1), (3, 1)], ids=str)
@pytest.mark.parametrize("name", ["shift", "head"])
def test_an_input_whose_gradient_is_not_wanted_may_broadcast(name, leading):
    if name == "head":
        leading = (*leading[1:-1], 4) if leading else ()
    inputs = operands((2, 3, 4), (2, 3, 1), (4,), **{name: randn(*leading, H)})
    check(inputs, backward=("x", "gate"))


@pytest.mark.parametrize("leading", [(), (1,), (1, 1)], ids=str)
def test_an_outer_input_for_all_samples_has_the_sum_of_their_gradients(leading):
    check(operands(outer=leading), backward=("x", "gate"))


@pytest.mark.parametrize("shape", [(3, 5, 1), (3, 1, 1), (1, 1, 1), (3, 1), (5,), ()], ids=str)
def test_a_per_row_input_has_a_gradient_for_each_row_even_if_it_broadcasts(shape):
    inputs = operands(factor=randn(*shape))
    exact, incoming = expected(STEPS, inputs)
    assert_matches(kernel()(**inputs), exact)
    dfactor = kernel(*INPUTS)(**inputs, **incoming).dfactor
    assert dfactor.shape == ((3, 5, 1) if len(shape) == 3 else (3, 5))
    torch.testing.assert_close(dfactor.sum_to_size(shape), exact["dfactor"], rtol=0, atol=1e-11)


@pytest.mark.parametrize("arrange", ARRANGEMENTS)
def test_outputs_may_overwrite_inputs(arrange):
    original = operands((2, 3, 4), (2, 3, 1), (4,))
    exact, incoming = expected(STEPS, original)
    every = original | incoming

    own = {name: arrange(value.clone()) for name, value in original.items()}
    assert_matches(kernel()(**own, y=own["x"], sum=own["residual"]), exact)
    for dx, dresidual in ("dy", "dsum"), ("x", "residual"):
        own = {name: arrange(value.clone()) for name, value in every.items()}
        assert_matches(kernel(*INPUTS)(**own, dx=own[dx], dresidual=own[dresidual]), exact)


def test_an_output_named_like_a_keyword_has_its_position_and_pickles():
    steps = [{"store": "class"}, {"add": "in"}, {"store": "count"}, {"mul": 2}, {"store": "lambda"}]
    copy = pickle.loads(pickle.dumps(normjit.Kernel({"hidden": H, "dtype": "f64", "steps": steps})))
    x, given = randn(2, H), randn(2, H)
    outputs = copy(x=x, **{"in": x, "lambda": given})
    assert outputs[2] is given
    for result in outputs, pickle.loads(pickle.dumps(outputs)):
        assert torch.equal(torch.stack(result), torch.stack([x, 2 * x, 4 * x]))
        assert torch.equal(result.count, 2 * x)


def test_an_output_is_no_gradient_just_because_its_name_starts_with_d():
    quant = {"quant": {"dtype": "i8", "scale": "row"}, "to": "dq"}
    steps = [{"mul": "q_scale"}, quant]
    x = torch.randn(3, H)
    outputs = normjit.Kernel({"hidden": H, "dtype": "f32", "steps": steps})(x=x, q_scale=x)
    torch.testing.assert_close(outputs.dq_scale, x.square().amax(-1) / 127)


MISTAKES = [
    # As many tokens as samples, so that [B, H] would broadcast.
    ({"gate": randn(3, H)}, "gate has shape [3, 12], but must have [3, 1, 12]"),
    ({"gate": randn(3, 3, H)}, "gate has shape [3, 3, 12], but must have [3, 1, 12]"),
    ({"gate": randn(2, 1, H)}, "gate has shape [2, 1, 12], but must have [3, 1, 12]"),
    ({"gate": randn(3, 1, 6 * H)}, "gate has shape [3, 1, 72], but must have [3, 1, 12]"),
    ({"gate": randn(1, 3, 1, H)}, "gate has shape [1, 3, 1, 12], but must have [3, 1, 12]"),
    ({"gate": randn()}, "gate has shape [], but must have [3, 1, 12]"),
    ({"head": randn(3, 1, H)}, "head has shape [3, 1, 12], but must have [3, 12]"),
    ({"factor": randn(3, 3, H)}, "factor has shape [3, 3, 12], but must have [3, 3]"),
    ({"residual": randn(3, 1, H)}, "residual has shape [3, 1, 12], but must have [3, 3, 12]"),
    ({"dgate": randn(1, 1, H)}, "dgate has shape [1, 1, 12], but must have that of gate, [3, 1,"),
    ({"dhead": randn(H)}, "dhead has shape [12], but must have that of head, [3, 12]"),
    ({"dfactor": randn(3, 1)}, "dfactor has shape [3, 1], but must have [3, 3]"),
    ({"dgate": randn(1, 1, H).expand(3, 1, H)}, "dgate is broadcast along axis 0"),
    (dict.fromkeys(["gate", "dgate"], randn(3, 1, H)), "gate and dgate overlap"),
    ({"shift": randn(1, 1, H)}, "the leading axes [3, 3] must split into outer and inner ones"),
]


@pytest.mark.parametrize(("changes", "message"), MISTAKES)
def test_a_mistake_is_named(changes, message):
    inputs = operands((3, 3), (3, 1), (3,), dy=randn(3, 3, H), dsum=randn(3, 3, H))
    with pytest.raises(normjit.ArgumentError, match=re.escape(message)):
        kernel(*INPUTS)(**inputs | changes)
