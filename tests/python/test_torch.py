"""normjit.torch: autograd, tracing and the modules."""

import copy
import functools
import itertools
import random
import re

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv, statically_known_true
from torch.nn import functional

import normjit
import normjit.torch
from accuracy import assert_accurate, layer_norm_gradients, norm, randn, statistics

SHAPE = (2, 4)


def leaves(*shapes, dtype=torch.float64, device="cpu"):
    return [randn(*shape, dtype=dtype).to(device).requires_grad_() for shape in shapes]


def call_of(name, dtype=torch.float64, device="cpu"):
    """Returns an operator's positional arguments, with every tensor a leaf."""
    x, residual, weight, bias = leaves(
        (3, *SHAPE), (3, *SHAPE), SHAPE, SHAPE, dtype=dtype, device=device
    )
    return {
        "rms_norm": (x, SHAPE, weight),
        "layer_norm": (x, SHAPE, weight, bias),
        "add_rms_norm": (x, residual, SHAPE, weight),
    }[name]


NAMES = ["rms_norm", "layer_norm", "add_rms_norm"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("offset", [0.0, 1.0])
def test_gradcheck(name, offset, device):
    function = getattr(normjit.torch, name)
    assert torch.autograd.gradcheck(
        lambda *arguments: function(*arguments, weight_offset=offset), call_of(name, device=device)
    )


def test_gradcheck_with_any_subset_frozen_or_absent():
    x, _, weight, bias = call_of("layer_norm")
    for wanted in itertools.product([True, False], repeat=3):
        for tensor, flag in zip((x, weight, bias), wanted, strict=True):
            tensor.requires_grad_(flag)
        if any(wanted):
            assert torch.autograd.gradcheck(normjit.torch.layer_norm, (x, SHAPE, weight, bias))
    x.requires_grad_()
    assert torch.autograd.gradcheck(normjit.torch.rms_norm, (x, SHAPE))
    assert torch.autograd.gradcheck(
        normjit.torch.layer_norm, (x, SHAPE, None, bias.requires_grad_())
    )


@pytest.mark.parametrize("name", NAMES)
def test_opcheck(name, device):
    operator = getattr(torch.ops.normjit, name).default
    torch.library.opcheck(operator, call_of(name, torch.float32, device))


def test_opcheck_with_mixed_dtypes_and_strides():
    (x,) = leaves((8, 3), dtype=torch.bfloat16)
    residual, weight = leaves((3, 8), (8,), dtype=torch.float32)
    arguments = (x.detach().T.requires_grad_(), residual, [8], weight, 1e-5)
    torch.library.opcheck(torch.ops.normjit.add_rms_norm.default, arguments, {"weight_offset": 1.0})


def test_compiles_as_one_graph_with_any_row_count(device):
    first = normjit.torch.LayerNorm(8, device=device)
    second = normjit.torch.RMSNorm(8, device=device)
    (weight,) = leaves((8,), dtype=torch.float32, device=device)

    def block(x, residual):
        y, total = normjit.torch.add_rms_norm(first(x), residual, (8,), weight)
        return torch.ops.normjit.rms_norm(y, (8,)), second(total)

    compiled = torch.compile(block, fullgraph=True, dynamic=True)
    for rows in (3, 5):
        x, residual, grad = leaves(*[(rows, 8)] * 3, dtype=torch.float32, device=device)
        inputs = (x, residual, first.weight, first.bias, second.weight, weight)
        results = []
        for function in (block, compiled):
            outputs = function(x, residual)
            results.append((*outputs, *torch.autograd.grad(outputs, inputs, (grad, grad))))
        torch.testing.assert_close(results[1], results[0])


def test_tracers_and_transforms_see_calls_that_need_no_gradient():
    module = normjit.torch.LayerNorm(8).requires_grad_(False)
    example, x = randn(2, 3, 8)
    expected = module(x)
    for traced in (
        make_fx(module)(example),
        torch.export.export(module, (example,)).module(),
        torch.fx.symbolic_trace(lambda x: normjit.torch.layer_norm(x, [8])),
    ):
        assert torch.equal(traced(x), expected)
    assert torch.equal(module(x.clone().requires_grad_()), expected)
    assert module.to("meta")(x.to("meta")).shape == x.shape


@pytest.mark.parametrize("name", NAMES)
def test_torch_func_gives_pytorchs_gradients(name):
    x, residual, weight, bias = (each.detach() for each in leaves(*[(3, 8)] * 2, (8,), (8,)))

    def loss(library, x, weight):
        if name == "layer_norm":
            return library.layer_norm(x, [8], weight, bias, 1e-5).sin().sum()
        if name == "rms_norm":
            return library.rms_norm(x, [8], weight, 1e-5).sin().sum()
        if library is functional:
            total = x + residual[0]
            return (functional.rms_norm(total, [8], weight, 1e-5) * total).sum()
        y, total = library.add_rms_norm(x, residual[0].expand_as(x), [8], weight, 1e-5)
        return (y * total).sum()

    def gradients(library):
        def each(x, weight):
            return loss(library, x, weight)

        def batched(x, weight):
            return torch.vmap(each, (0, None))(x, weight).sum()

        return [
            transformed(x, weight)
            for transformed in (
                torch.func.grad(each, (0, 1)),
                torch.func.grad(batched, (0, 1)),
                torch.vmap(torch.func.grad(each, (0, 1)), (0, None)),
                torch.func.jacrev(each, (0, 1)),
            )
        ]

    for library in (normjit.torch, torch.ops.normjit):
        torch.testing.assert_close(gradients(library), gradients(functional))


def test_a_parameter_on_the_meta_device_is_refused():
    for module in (normjit.torch.LayerNorm, normjit.torch.RMSNorm):
        with pytest.raises(normjit.ArgumentError, match="weight is on meta, but input is on cpu"):
            module(8, device="meta")(randn(3, 8))
    with pytest.raises(normjit.ArgumentError, match="residual is on cpu, but input is on meta"):
        normjit.torch.add_rms_norm(randn(3, 8).to("meta"), randn(3, 8), [8])


FAKE_MISTAKES = {
    "Given normalized_shape=[7]": lambda x: normjit.torch.rms_norm(x, [7]),
    "Given normalized_shape=[1, 3, 8]": lambda x: normjit.torch.rms_norm(x, [1, 3, 8]),
    "at least 1-dimensional": lambda x: normjit.torch.rms_norm(x, []),
    "weight has shape [3, 8]": lambda x: normjit.torch.rms_norm(x, [8], x),
    "bias has shape [7]": lambda x: normjit.torch.layer_norm(x, [8], None, x[0, :7]),
    "residual has shape [8]": lambda x: normjit.torch.add_rms_norm(x, x[0], [8]),
    "input has dtype": lambda x: normjit.torch.layer_norm(x.cfloat(), [8]),
    "weight has dtype": lambda x: normjit.torch.rms_norm(x, [8], x[0].long()),
    "there is no weight": lambda x: normjit.torch.rms_norm(x, [8], weight_offset=1.0),
}


@pytest.mark.parametrize("message", FAKE_MISTAKES)
def test_tensors_without_data_meet_the_same_rules(message):
    with FakeTensorMode():
        fake = torch.empty(3, 8)
    for x in (randn(3, 8), torch.empty(3, 8, device="meta"), fake):
        with pytest.raises(normjit.ArgumentError, match=re.escape(message)):
            FAKE_MISTAKES[message](x)


def random_call(rng):
    """Returns an operator and its arguments, which are wrong now and then."""

    def mostly(usual, *others):
        return usual if rng.random() < 0.94 else rng.choice(others)

    def sizes(right):
        return mostly(right, right[1:], [*right, 1], [size + 1 for size in right], [1] * 17)

    def tensor(shape, usual=torch.float32):
        others = (torch.float16, torch.float64, torch.complex64, torch.int8, torch.int64)
        return torch.zeros(sizes(shape), dtype=mostly(usual, *others))

    def optional(shape):
        return rng.choice([None, tensor(shape)])

    rows, row = rng.choice([[], [0], [1], [3], [2, 3]]), rng.choice([[0], [1], [4], [2, 2]])
    whole = rows + row
    x = tensor(whole, rng.choice([torch.float32, torch.bfloat16, torch.float64, torch.complex64]))
    eps = mostly(1e-5, -1.0, float("nan"))
    options = {"weight_offset": mostly(rng.choice([0.0, 0.0, 1.0]), 1e300, float("inf"))}
    name, *arguments = rng.choice(
        [
            ("rms_norm", x, sizes(row), optional(row), eps),
            ("layer_norm", x, sizes(row), optional(row), optional(row), eps),
            ("add_rms_norm", x, tensor(whole), sizes(row), optional(row), eps),
        ]
    )
    return name, functools.partial(getattr(torch.ops.normjit, name), **options), arguments


def outcome(operator, arguments, convert):
    """Returns the message of a refusal, or the layouts of the outputs."""
    try:
        outputs = operator(*(convert(x) if torch.is_tensor(x) else x for x in arguments))
    except normjit.ArgumentError as error:
        return str(error)
    outputs = outputs if isinstance(outputs, tuple) else [outputs]
    return [(x.dtype, x.shape, x.is_contiguous()) for x in outputs]


def test_meta_and_real_calls_accept_refuse_and_return_the_same():
    rng = random.Random(0)
    seen, fake_mode = set(), FakeTensorMode()
    for _ in range(500):
        name, operator, arguments = random_call(rng)
        real = outcome(operator, arguments, lambda x: x)
        assert outcome(operator, arguments, lambda x: x.to("meta")) == real, arguments
        assert outcome(operator, arguments, fake_mode.from_tensor) == real, arguments
        seen.add((name, isinstance(real, str)))
    assert len(seen) == 6


@torch._dynamo.config.patch(error_on_recompile=True)
def test_one_trace_serves_any_leading_sizes():
    class Block(nn.Module):
        def forward(self, x, residual, weight):
            return normjit.torch.add_rms_norm(x, residual, [8], weight)

    calls = [leaves((a, b, 8), (a, b, 8), (8,)) for a, b in ((3, 5), (8, 8), (2, 7))]
    compiled = torch.compile(Block(), backend="aot_eager", fullgraph=True, dynamic=True)
    leading = dict(enumerate(torch.export.dims("batch", "length")))
    exported = torch.export.export(Block(), (*calls[0],), dynamic_shapes=(leading, leading, None))
    for inputs in calls:
        results = []
        for function in (Block(), compiled, exported.module()):
            y, total = function(*inputs)
            results.append((y, total, *torch.autograd.grad((y * total).sum(), inputs)))
        torch.testing.assert_close(results[1:], [results[0]] * 2)


def test_sizes_may_depend_on_data():
    environment = ShapeEnv()
    rows, other_rows, third_rows = (environment.create_unbacked_symint() for _ in range(3))
    with FakeTensorMode(shape_env=environment):
        x, weight = torch.empty(rows, 8, requires_grad=True), torch.empty(8, requires_grad=True)
        y, total = normjit.torch.add_rms_norm(x, torch.empty(other_rows, 8), [8], weight)
        assert statically_known_true(rows == other_rows)
        assert str([*y.shape, *total.shape]) == str([rows, 8, rows, 8])
        dx, dweight = torch.autograd.grad(y, (x, weight), total)
        assert (str(dx.shape[0]), dx.shape[1], dweight.shape) == (str(rows), 8, (8,))
        y, _ = normjit.torch.add_rms_norm(torch.empty(third_rows, 8), torch.empty(3, 8), [8])
        assert y.shape == (3, 8)


def test_rows_chosen_by_data_compile_and_export():
    class Block(nn.Module):
        def forward(self, x, residual):
            chosen = x[x[:, 0] > 0], residual[residual[:, 0] < 0]
            return normjit.torch.add_rms_norm(*chosen, [8])

    x = randn(6, 8)
    compiled = torch.compile(Block(), backend="aot_eager", fullgraph=True, dynamic=True)
    for traced in (compiled, torch.export.export(Block(), (x, -x)).module()):
        for rows in (x, x.abs()):
            torch.testing.assert_close(traced(rows, -rows), Block()(rows, -rows))


def test_errors_name_symbolic_sizes():
    environment = ShapeEnv()
    rows = environment.create_unbacked_symint()
    torch._check(rows <= 2)
    mode = FakeTensorMode(shape_env=environment)
    dynamic = mode.from_tensor(torch.empty(3, 8), static_shapes=False)
    with mode:
        with pytest.raises(normjit.ArgumentError, match=re.escape("end in it, but is [3, 8]")):
            normjit.torch.rms_norm(dynamic, [7])
        with pytest.raises(normjit.ArgumentError, match=re.escape("but is [u0, 8]")):
            normjit.torch.rms_norm(torch.empty(rows, 8), [7])
        with pytest.raises(normjit.ArgumentError, match=re.escape("input has shape [u0, 8]")):
            normjit.torch.add_rms_norm(torch.empty(rows, 8), torch.empty(3, 8), [8])


def test_one_size_may_stand_for_normalized_shape():
    x = randn(3, 8)
    expected = normjit.torch.rms_norm(x, [8])
    compiled = torch.compile(normjit.torch.rms_norm, backend="eager", fullgraph=True)
    for function in (normjit.torch.rms_norm, compiled):
        for needs_gradient in (False, True):
            assert torch.equal(function(x.requires_grad_(needs_gradient), 8), expected)


def test_lazy_signs_are_resolved():
    x, z = randn(3, 8), randn(3, 8, dtype=torch.complex64)
    for lazy, plain in ((torch._neg_view(x), -x), (z.conj(), z.conj().resolve_conj())):
        assert torch.equal(normjit.torch.rms_norm(lazy, [8]), normjit.torch.rms_norm(plain, [8]))


def test_half_precision_gradients_come_from_f32_statistics(device):
    x, dy = leaves((2048, 64), (2048, 64), dtype=torch.bfloat16, device=device)
    weight, bias = leaves((64,), (64,), dtype=torch.bfloat16, device=device)
    y = normjit.torch.layer_norm(x, [64], weight, bias)
    expected = layer_norm_gradients(dy, x, *statistics(x, centered=True), weight)
    gradients = torch.autograd.grad(y, (x, weight, bias), dy)
    for gradient, (exact, size) in zip(gradients, expected, strict=True):
        assert_accurate(gradient, exact, size)


def test_an_f32_residual_stream_keeps_its_dtype():
    (x,) = leaves((3, 8), dtype=torch.bfloat16)
    residual, weight = leaves((3, 8), (8,), dtype=torch.float32)
    y, total = normjit.torch.add_rms_norm(x, residual, [8], weight, 1e-5, weight_offset=1.0)
    assert y.dtype == torch.bfloat16
    assert torch.equal(total, x + residual)
    assert_accurate(y, *norm(total, 1 + weight.double()))
    (y.sum() + total.sum()).backward()
    assert torch.equal(x.grad, residual.grad.bfloat16())


def test_no_rows_give_parameter_gradients_of_zero(device):
    x, weight, bias = leaves((0, 8), (8,), (8,), device=device)
    normjit.torch.layer_norm(x, [8], weight, bias).sum().backward()
    assert x.grad.shape == (0, 8)
    assert weight.grad.tolist() == bias.grad.tolist() == [0] * 8


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("name", NAMES)
def test_second_and_forward_mode_derivatives(name):
    def function(*arguments):
        return getattr(normjit.torch, name)(*arguments, weight_offset=1.0)

    assert torch.autograd.gradgradcheck(function, call_of(name), fast_mode=True)
    assert torch.autograd.gradcheck(function, call_of(name), check_forward_ad=True, fast_mode=True)


def test_one_tensor_as_two_operands_has_the_right_second_derivative():
    (x,) = leaves((3, 8))
    y, total = normjit.torch.add_rms_norm(x, x, [8])
    plain, again = (
        torch.autograd.grad((y * total).sum(), x, retain_graph=True, create_graph=create_graph)
        for create_graph in (False, True)
    )
    torch.testing.assert_close(again, plain)


def test_complex_rows_have_gradients():
    x = randn(3, 8, dtype=torch.complex128).requires_grad_()
    assert torch.autograd.gradcheck(normjit.torch.rms_norm, (x, [8]))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("RMSNorm", {}),
        ("RMSNorm", {"eps": 0.5, "elementwise_affine": False}),
        ("LayerNorm", {}),
        ("LayerNorm", {"eps": 0.5, "bias": False}),
        ("LayerNorm", {"elementwise_affine": False}),
    ],
)
def test_modules_exchange_state_dicts_with_pytorch(name, options):
    ours, theirs = (getattr(module, name)(SHAPE, **options) for module in (normjit.torch, nn))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    for parameter in theirs.parameters():
        nn.init.normal_(parameter)
    ours.load_state_dict(theirs.state_dict())
    x = randn(3, *SHAPE)
    torch.testing.assert_close(copy.deepcopy(ours)(x), theirs(x))


class Transformer(nn.Module):
    """A causal language model of two layers, with the norm modules of `norms`."""

    VOCABULARY, LENGTH, WIDTH = 32, 16, 64

    def __init__(self, norms):
        super().__init__()
        self.tokens = nn.Embedding(self.VOCABULARY, self.WIDTH)
        self.positions = nn.Parameter(torch.zeros(self.LENGTH, self.WIDTH))
        self.layers = nn.ModuleList()
        for _ in range(2):
            layer = nn.TransformerEncoderLayer(
                self.WIDTH, 4, 128, dropout=0, activation="gelu", batch_first=True, norm_first=True
            )
            layer.norm1, layer.norm2 = norms.LayerNorm(self.WIDTH), norms.RMSNorm(self.WIDTH)
            self.layers.append(layer)
        self.head = nn.Sequential(norms.RMSNorm(self.WIDTH), nn.Linear(self.WIDTH, self.VOCABULARY))

    def forward(self, tokens):
        x = self.tokens(tokens) + self.positions
        mask = nn.Transformer.generate_square_subsequent_mask(self.LENGTH, x.device)
        for layer in self.layers:
            x = layer(x, mask, is_causal=True)
        return self.head(x)


def loss_curve(norms, device):
    """Teaches the model to count upward in a step that it must infer."""
    torch.manual_seed(0)
    model = Transformer(norms).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    losses = []
    for _ in range(50):
        start, step = torch.randint(model.VOCABULARY, (8, 1)), torch.randint(1, 3, (8, 1))
        text = ((start + step * torch.arange(model.LENGTH + 1)) % model.VOCABULARY).to(device)
        loss = functional.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def test_a_transformer_follows_pytorchs_loss_curve(device):
    ours, theirs = loss_curve(normjit.torch, device), loss_curve(nn, device)
    assert theirs[-1] < theirs[0] / 3
    assert ours == pytest.approx(theirs, rel=1e-4)
