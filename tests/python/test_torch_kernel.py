"""normjit.torch.Kernel: any description, traced and differentiated."""

import copy
import pickle
import random

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv, StatelessSymbolicContext

import chains
import normjit
from normjit.torch import Kernel

ROWS, HIDDEN = (2, 3), 8
SHAPES = {
    "element": [(2, 3, 8)],
    "column": [(8,), (1, 1, 8), (3, 8), (2, 1, 8), (2, 3, 8)],
    "outer": [(2, 1, 8), (1, 1, 8)],
    "inner": [(3, 8), (1, 3, 8)],
    "row": [(2, 3), (2, 3, 1), (1, 3), ()],
}
ADD_NORM = {"norm": "rms", "hidden": 128, "dtype": "f32", "residual": True}
QUANTIZED = ADD_NORM | {"quant": {"dtype": "i8", "scale": "group", "group": 64, "keep_y": True}}


def random_chain(seed, device="cpu"):
    """Returns an f64 description, and leaves for its inputs."""
    rng = random.Random(seed)
    steps, shapes = [], {"x": (*ROWS, HIDDEN)}
    for index in range(rng.randint(3, 6)):
        kind = rng.choice(["norm", "add", "mul", "mul", "act", "store"])
        if kind == "norm":
            steps.append({"norm": rng.choice(["rms", "layer", "l2"]), "eps": 0.1})
        elif kind == "act":
            steps.append({"act": rng.choice(list(chains.ACTIVATIONS))})
        elif kind == "store":
            steps.append({"store": f"out{index}"})
        else:
            per = rng.choice(list(SHAPES))
            extra = rng.choice([{}, {"offset": 1}, {"through": "silu"}])
            steps.append({kind: f"in{index}", "per": per, **extra})
            shapes[f"in{index}"] = rng.choice(SHAPES[per])
    op = {"hidden": HIDDEN, "dtype": "f64", "steps": [*steps, {"store": "y"}]}
    options = {"dtype": torch.float64, "device": device, "requires_grad": True}
    return op, {name: torch.randn(shape, **options) for name, shape in shapes.items()}


def operands(*rows, device="cpu"):
    x, residual = torch.randn(2, *rows, 128, device=device)
    return {"x": x, "residual": residual, "weight": torch.randn(128, device=device)}


class Caller(nn.Module):
    def __init__(self, op, **outputs):
        """`outputs` names the input that each is written over."""
        super().__init__()
        self.kernel, self.outputs = Kernel(op), outputs

    def forward(self, x, residual, weight):
        inputs = {"x": x, "residual": residual, "weight": weight}
        given = {output: inputs[name] for output, name in self.outputs.items()}
        result = self.kernel(**inputs, **given)
        return result.y, *result[1:]


@pytest.mark.parametrize("seed", range(16))
def test_gradcheck_on_random_chains(seed, device):
    op, inputs = random_chain(seed, device)
    kernel = Kernel(op)
    dtypes = dict.fromkeys(inputs, torch.float64)
    torch.testing.assert_close(
        kernel(**inputs)._asdict(), chains.evaluate(op["steps"], inputs, dtypes)
    )
    assert torch.autograd.gradcheck(
        lambda *values: tuple(kernel(**dict(zip(inputs, values, strict=True)))),
        tuple(inputs.values()),
        fast_mode=True,
    )


@pytest.mark.parametrize("seed", range(6))
def test_opcheck_on_random_chains(seed, device):
    op, inputs = random_chain(seed, device)
    kernel = Kernel(op)
    torch.library.opcheck(torch.ops.normjit._kernel.default, (kernel._text, [*inputs.values()]))
    values = [each.detach() for each in inputs.values()]
    torch.library.opcheck(torch.ops.normjit._kernel_no_grad.default, (kernel._text, values))
    outputs = [torch.zeros_like(each) for each in kernel(**inputs)]
    torch.library.opcheck(torch.ops.normjit._kernel_into.default, (kernel._text, values, outputs))


@pytest.mark.parametrize("op", [ADD_NORM, ADD_NORM | {"stats": "output"}, QUANTIZED])
def test_the_operator_gives_a_kernels_bits_for_any_layout(op, device):
    dense = operands(2, 3, device=device)
    layouts = [
        dense,
        dense | {"x": dense["x"].transpose(0, 1).contiguous().transpose(0, 1)},
        dense | {"weight": torch.randn(256, device=device)[::2]},
        operands(device=device),
        operands(0, device=device),
    ]
    text, kernel = Kernel(op)._text, normjit.Kernel(op, device)
    for inputs in layouts:
        expected = [*kernel(**inputs)]
        given = [torch.zeros_like(each) for each in expected]
        torch.ops.normjit._kernel_into(text, [*inputs.values()], given)
        allocated = torch.ops.normjit._kernel(text, [*inputs.values()])
        torch.testing.assert_close([allocated, given], [expected, expected], rtol=0, atol=0)


def test_the_operator_refuses_bad_operands_after_good_ones():
    text, (x, residual, weight) = Kernel(ADD_NORM)._text, operands(3).values()
    torch.ops.normjit._kernel(text, [x, residual, weight])
    with pytest.raises(TypeError, match="weight"):
        torch.ops.normjit._kernel(text, [x, residual])
    for bad in (weight.double(), weight[:64]):
        with pytest.raises(normjit.ArgumentError, match="weight"):
            torch.ops.normjit._kernel(text, [x, residual, bad])
    y = torch.zeros_like(x)
    with pytest.raises(normjit.ArgumentError, match="overlap"):
        torch.ops.normjit._kernel_into(text, [x, residual, weight], [y, y])
    assert not y.any()


def test_the_operator_allocates_no_cache():
    steps = [{"norm": "rms"}, {"store": "cache", "at": "slots"}]
    text = Kernel({"hidden": 8, "dtype": "f32", "steps": steps})._text
    with pytest.raises((TypeError, normjit.ArgumentError), match="cache"):
        torch.ops.normjit._kernel(text, [torch.randn(1, 8), torch.tensor([5])])


def test_inputs_that_split_the_rows_in_different_places():
    steps = [{"mul": name, "per": "column"} for name in "abc"] + [{"store": "y"}]
    kernel = Kernel({"hidden": 4, "dtype": "f64", "steps": steps})
    shapes = [(2, 3, 2, 4), (2, 1, 1, 4), (2, 3, 1, 4), (1, 3, 1, 4)]
    leaves = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(lambda x, a, b, c: kernel(x=x, a=a, b=b, c=c).y, leaves)


def test_a_short_form_gives_normjit_kernels_bits_in_every_gradient_mode(device):
    op = QUANTIZED | {"dtype": "bf16", "rounding": "before_weight", "stats": "output"}
    inputs = {name: each.bfloat16() for name, each in operands(5, device=device).items()}
    expected, kernel = normjit.Kernel(op, device)(**inputs), Kernel(op)
    for needs_gradient in (False, False, True):
        inputs["weight"].requires_grad_(needs_gradient)
        outputs = kernel(**inputs)
        torch.testing.assert_close(outputs._asdict(), expected._asdict(), rtol=0, atol=0)
    assert [name for name, each in outputs._asdict().items() if each.requires_grad] == ["y", "sum"]


def test_stored_values_beside_a_quantized_one_have_gradients():
    inputs = {name: each.requires_grad_() for name, each in operands(3).items()}
    ours, plain = (Kernel(op)(**inputs) for op in (QUANTIZED, ADD_NORM))
    torch.testing.assert_close(
        *(torch.autograd.grad(each.y.sin().sum(), [*inputs.values()]) for each in (ours, plain))
    )
    dx, dweight = torch.autograd.grad(
        Kernel(QUANTIZED)(**inputs).sum.sum(), (inputs["x"], inputs["weight"]), allow_unused=True
    )
    assert (dx.unique().tolist(), dweight) == ([1], None)


def test_a_graph_traced_without_gradients_can_be_trained_later():
    module, inputs = Caller(ADD_NORM), tuple(operands(3).values())
    torch._dynamo.reset()
    compiled = torch.compile(module, backend="aot_eager", fullgraph=True)
    with torch.no_grad():
        torch.testing.assert_close(compiled(*inputs), module(*inputs), rtol=0, atol=0)
        exported = [
            torch.export.export(module, inputs, strict=strict).module() for strict in (False, True)
        ]
    leaves = [each.clone().requires_grad_() for each in inputs]
    expected = torch.autograd.grad(module(*leaves)[0].sin().sum(), leaves)
    for form in (compiled, *exported):
        gradients = torch.autograd.grad(form(*leaves)[0].sin().sum(), leaves)
        torch.testing.assert_close(gradients, expected, rtol=0, atol=0)


def traced_forms(module, example):
    leading = dict(enumerate(torch.export.dims("batch", "length")))
    exported = torch.export.export(module, example, dynamic_shapes=(leading, leading, None))
    torch._dynamo.reset()
    compiled = torch.compile(module, backend="aot_eager", fullgraph=True, dynamic=True)
    return compiled, exported.module(), exported.run_decompositions().module()


@pytest.mark.parametrize("outputs", [{}, {"sum": "residual"}, {"y": "x", "sum": "residual"}])
@torch._dynamo.config.patch(error_on_recompile=True)
def test_one_trace_serves_any_rows_in_place_too(outputs, device):
    module = Caller(QUANTIZED, **outputs)
    example = tuple(each.clone() for each in operands(3, 5, device=device).values())
    for traced in traced_forms(module, example):
        for rows in ((3, 5), (4, 4), (2, 7)):
            ours = [each.clone() for each in operands(*rows, device=device).values()]
            theirs = copy.deepcopy(ours)
            torch.testing.assert_close(traced(*ours), module(*theirs), rtol=0, atol=0)
            torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


@pytest.mark.parametrize(
    "quant",
    [
        {"format": "mxfp4", "scale_layout": "128x4"},
        {"format": "q8_0"},
        {"dtype": "f8e4m3", "scale": "group", "group": 64, "scale_layout": "columns"},
        {"dtype": "f8e4m3", "scale": "group", "scale_layout": "packed"},
    ],
    ids=lambda quant: quant.get("scale_layout", "blocks"),
)
def test_symbolic_sizes_and_strides_are_those_of_a_real_call(quant):
    kernel = Kernel(ADD_NORM | {"quant": quant})
    mode = FakeTensorMode(shape_env=ShapeEnv(duck_shape=False))
    static, dynamic = DimDynamic.STATIC, DimDynamic.DYNAMIC
    context = StatelessSymbolicContext([dynamic, static, dynamic, static])
    x = mode.from_tensor(torch.empty(2, 3, 5, 128), symbolic_context=context)
    with mode:
        planned = kernel(x=x, residual=x, weight=torch.empty(128))
    for a, b in ((2, 5), (7, 7), (43, 1)):
        values = {x.shape[0].node.expr: a, x.shape[2].node.expr: b}
        for fake, real in zip(planned, kernel(**operands(a, 3, b)), strict=True):
            layout = [
                size if isinstance(size, int) else size.node.expr.subs(values)
                for size in (*fake.shape, *fake.stride())
            ]
            assert (fake.dtype, layout) == (real.dtype, [*real.shape, *real.stride()])


def heads(source, inner, *more):
    steps = [{"norm": "rms"}, {"mul": f"{source}_weight", "per": "column"}, {"rope": "neox"}]
    steps += [{"store": f"{source}_out"}, *more]
    return {"from": source, "hidden": 8, "inner": inner, "steps": steps}


def attention_inputs(tokens):
    shapes = {"q": (tokens, 3, 8), "k": (tokens, 2, 8), "q_weight": (8,), "k_weight": (8,)}
    inputs = {name: torch.randn(shape).double().requires_grad_() for name, shape in shapes.items()}
    return inputs, {"cos_sin": torch.randn(9, 8).double(), "positions": torch.arange(tokens)}


def test_parts_with_a_rotation_have_gradients_and_trace():
    kernel = Kernel({"dtype": "f64", "parts": [heads("q", 3), heads("k", 2)]})
    torch._dynamo.reset()
    compiled = torch.compile(kernel.__call__, backend="aot_eager", fullgraph=True, dynamic=True)
    for tokens in (4, 5):
        inputs, rest = attention_inputs(tokens)

        def call(*values, function=kernel, names=tuple(inputs), rest=rest):
            return tuple(function(**dict(zip(names, values, strict=True)), **rest))

        leaves = tuple(inputs.values())
        assert torch.autograd.gradcheck(call, leaves, fast_mode=True)
        losses = [call(*leaves, function=each)[1].sin().sum() for each in (compiled, kernel)]
        torch.testing.assert_close(*(torch.autograd.grad(each, leaves[1::2]) for each in losses))


def test_a_repeated_call_rotates_by_one_position_as_the_first_does(device):
    op = {"hidden": 8, "dtype": "f32", "steps": [{"rope": "neox"}, {"store": "y"}]}
    kernel, reference = Kernel(op), normjit.Kernel(op, device)
    inputs = {"x": torch.randn(1, 3, 8, device=device), "cos_sin": torch.randn(4, 8, device=device)}
    for position in (2, 2, 3, 4, -1):  # The last two are outside the table, and give NaN.
        inputs["positions"] = torch.tensor([[position]], device=device)
        outputs = (kernel(**inputs), reference(**inputs))
        torch.testing.assert_close(*outputs, rtol=0, atol=0, equal_nan=True)


def test_a_cache_must_be_given_and_has_no_gradient():
    kernel = Kernel(
        {"dtype": "f64", "parts": [heads("q", 3), heads("k", 2, {"store": "cache", "at": "slots"})]}
    )
    inputs, rest = attention_inputs(2)
    inputs |= rest | {"slots": torch.tensor([3, -1])}
    cache = torch.zeros(4, 2, 8).double()
    with pytest.raises(normjit.ArgumentError, match="cache must be given"):
        kernel(**inputs)
    with pytest.raises(normjit.Error, match="stores at slots has no gradient"):
        kernel(**inputs, cache=cache)
    with torch.no_grad():
        assert torch.equal(kernel(**inputs, cache=cache).k_out[0], cache[3])


def test_outputs_that_overlap_are_refused_on_a_repeated_call():
    kernel, inputs = Kernel(ADD_NORM), operands(3)
    rows = torch.zeros(6, 128)
    kernel(**inputs, y=rows[:3], sum=rows[3:])
    with pytest.raises(normjit.ArgumentError, match="overlap"):
        kernel(**inputs, y=rows[:3], sum=rows[2:5])


def test_inductor_writes_in_place(device):
    module = Caller(ADD_NORM, y="x", sum="residual")
    ours = [each.clone() for each in operands(3, device=device).values()]
    theirs = copy.deepcopy(ours)
    torch.compile(module, fullgraph=True)(*ours)
    module(*theirs)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_gradients_pass_through_a_call_in_place_and_through_a_trace():
    leaves = [each.clone().requires_grad_() for each in operands(3).values()]

    def gradients(module):
        y, total = module(leaves[0] * 1, leaves[1] * 1, leaves[2])
        return torch.autograd.grad((y * total).sum(), leaves)

    in_place = Caller(ADD_NORM, y="x", sum="residual")
    torch._dynamo.reset()
    for module in (in_place, Caller(ADD_NORM)):
        compiled = torch.compile(module, backend="aot_eager", fullgraph=True)
        for each in (module, compiled):
            torch.testing.assert_close(gradients(each), gradients(Caller(ADD_NORM)))
    with pytest.raises(RuntimeError, match="leaf Variable"):
        in_place(*leaves)


def test_autograd_notices_that_a_saved_tensor_was_overwritten():
    kernel, inputs = Kernel(ADD_NORM), operands(3)
    for _ in range(2):  # The second call takes the shortcut.
        product = inputs["x"] * torch.ones(128, requires_grad=True)
        assert kernel(**inputs, y=inputs["x"]).y is inputs["x"]
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            product.sum().backward()


def test_torch_func():
    kernel, (x, residual, weight) = Kernel(ADD_NORM), operands(3).values()

    def loss(x, weight):
        return kernel(x=x, residual=residual[0], weight=weight).y.sin().sum()

    per_sample = torch.vmap(torch.func.grad(loss, 1), (0, None))(x, weight)
    weight.requires_grad_()
    expected = [torch.autograd.grad(loss(row, weight), weight)[0] for row in x]
    torch.testing.assert_close(per_sample, torch.stack(expected))


MISTAKES = {
    "x has shape": {"x": torch.ones(3, 7)},
    "residual has shape": {"residual": torch.ones(4, 128)},
    "weight has dtype f64": {"weight": torch.ones(128).double()},
    "q_scale has shape": {"q_scale": torch.ones(3, 1)},
    "q has dtype": {"q": torch.ones(3, 128)},
}


@pytest.mark.parametrize("start", MISTAKES)
def test_tensors_without_data_meet_the_same_rules(start):
    kernel, messages = Kernel(QUANTIZED), set()
    kernel(**operands(3))
    for convert in (lambda each: each, lambda each: each.to("meta"), FakeTensorMode().from_tensor):
        given = {name: convert(each) for name, each in (operands(3) | MISTAKES[start]).items()}
        with pytest.raises(normjit.ArgumentError, match=start) as caught:
            kernel(**given)
        messages.add(str(caught.value))
    assert len(messages) == 1


def test_mistakes_are_named():
    with pytest.raises(normjit.ArgumentError, match="hiden"):
        Kernel({"norm": "rms", "hiden": 8, "dtype": "f32"})
    kernel = Kernel(ADD_NORM)
    with pytest.raises(TypeError, match="no operand 'bias'"):
        kernel(**operands(1), bias=torch.ones(128))
    with pytest.raises(TypeError, match="the input residual is missing"):
        kernel(**operands(1) | {"residual": None})
    with pytest.raises(TypeError, match="weight must be a tensor, not ndarray"):
        kernel(**operands(1) | {"weight": torch.ones(128).numpy()})


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_derivatives_that_kernels_lack_are_errors():
    op = {"norm": "rms", "hidden": 8, "dtype": "f32", "weight": False}
    kernel, x = Kernel(op), torch.randn(3, 8, requires_grad=True)
    (dx,) = torch.autograd.grad(kernel(x=x).y.sum(), x, create_graph=True)
    with pytest.raises(normjit.Error, match="no second derivative"):
        dx.sum().backward()
    first = torch.func.grad(lambda x: kernel(x=x).y.sin().sum())
    with pytest.raises(normjit.Error, match="no second derivative"):
        torch.func.grad(lambda x: first(x).sum())(x)
    with pytest.raises(normjit.Error, match="forward-mode"):
        torch.func.jacfwd(first)(x)
    with forward_ad.dual_level(), pytest.raises(normjit.Error, match="forward-mode"):
        kernel(x=forward_ad.make_dual(x.detach(), x.detach()))
    with pytest.raises(normjit.Error, match="no backward for complex"):
        Kernel(op | {"dtype": "c64"})(x=x.cfloat()).y.abs().sum().backward()
    with pytest.raises(normjit.Error, match='stats are "input"'):
        Kernel(op | {"stats": "input"})(x=x, rstd=torch.ones(3)).y.sum().backward()


def test_a_kernel_can_be_copied_and_pickled():
    kernel, inputs = Kernel(ADD_NORM), operands(2)
    for other in (copy.deepcopy(kernel), pickle.loads(pickle.dumps(kernel))):
        assert other.op == normjit.Kernel(ADD_NORM).op
        assert torch.equal(other(**inputs).y, kernel(**inputs).y)
