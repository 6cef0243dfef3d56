"""The gradients of chains and of the short form, beside PyTorch's autograd in f64."""

import random

import pytest
import torch
import torch.nn.functional as functional

import normjit
from chains import ACTIVATIONS, assert_matches, expected

SEEDS = range(24)
LAYOUTS = ["element", "column", "outer", "inner", "row"]
NORMS = ["rms", "layer", "l2"]


def shape_of(per, outer, inner, hidden):
    return {
        "element": (outer, inner, hidden),
        "column": (hidden,),
        "outer": (outer, 1, hidden),
        "inner": (inner, hidden),
        "row": (outer, inner),
    }[per]


def random_combination(rng, layouts):
    """An add or a mul. A new input is entered in `layouts`."""
    operation = rng.choice(["add", "mul"])
    if rng.random() < 0.15:
        return {operation: rng.uniform(-2, 2)}
    name = rng.choice([*layouts]) if rng.random() < 0.25 else f"in{len(layouts)}"
    step = {operation: name, "per": layouts.setdefault(name, rng.choice(LAYOUTS))}
    if rng.random() < 0.4:
        step |= {"offset": rng.uniform(-1, 1), "offset_rounding": rng.choice(["exact", "stored"])}
    if rng.random() < 0.4:
        step["through"] = rng.choice([*ACTIVATIONS])
    return step


def random_norm(rng, hidden):
    step = {"norm": rng.choice(NORMS), "eps": rng.choice([1e-5, 0.1])}
    return step | ({"over": rng.randint(3, hidden)} if rng.random() < 0.4 else {})


def random_chain(rng):
    """Returns the width, the steps, and what each input is per."""
    hidden = rng.choice([5, 16, 37, 130])
    kinds = ["combine"] * rng.randint(2, 5) + ["norm"] * rng.randint(0, 3)
    kinds += rng.choices(["act", "round", "store"], k=rng.randint(1, 3))
    rng.shuffle(kinds)
    steps, layouts = [], {"x": "element"}
    for kind in kinds:
        if kind == "combine":
            steps.append(random_combination(rng, layouts))
        elif kind == "norm":
            steps.append(random_norm(rng, hidden))
        elif kind == "act":
            steps.append({"act": rng.choice([*ACTIVATIONS])})
        elif kind == "round":
            steps.append({"round": rng.choice(["f16", "bf16", "f32"])})
        else:
            steps.append({"store": f"out{len(steps)}"})
    return hidden, [*steps, {"store": "y"}], layouts


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_chain_has_the_gradients_of_autograd(seed):
    rng = random.Random(seed)
    hidden, steps, layouts = random_chain(rng)
    rows = rng.randint(2, 5), rng.randint(2, 19)
    # In f32, the rounding of an input's offset shows.
    narrow = {step.get("add", step.get("mul")) for step in steps if "offset" in step}
    dtypes = dict.fromkeys(narrow, "f32") | {f"d{name}": "f64" for name in narrow}
    inputs = {
        name: torch.randn(
            shape_of(per, *rows, hidden), dtype=torch.float32 if name in narrow else torch.float64
        )
        for name, per in layouts.items()
    }
    exact, incoming = expected(steps, inputs)

    op = {"hidden": hidden, "dtype": "f64", "dtypes": dtypes, "steps": steps}
    assert_matches(normjit.Kernel(op)(**inputs), exact)
    wanted = rng.sample([*layouts], rng.randint(1, len(layouts))) if seed % 3 == 0 else [*layouts]
    gradients = normjit.Kernel(op | {"backward": wanted})(**inputs, **incoming)
    assert set(gradients._fields) == {f"d{name}" for name in wanted}
    assert_matches(gradients, exact)


def test_the_random_chains_have_every_feature():
    chains = [random_chain(random.Random(seed))[1] for seed in SEEDS]
    pairs = {pair for steps in chains for step in steps for pair in step.items()}
    assert pairs >= {("norm", norm) for norm in NORMS} | {("per", per) for per in LAYOUTS}
    assert pairs >= {(key, name) for key in ("act", "through") for name in ACTIVATIONS}
    assert pairs >= {("offset_rounding", "stored"), ("round", "f16"), ("round", "bf16")}
    assert {"over", "offset"} <= {key for key, _ in pairs}

    operands = [[step.get("add", step.get("mul")) for step in steps] for steps in chains]
    assert any(isinstance(value, float) for values in operands for value in values)
    assert any(values.count("in1") > 1 for values in operands)
    assert any("x" in values for values in operands)
    assert any(sum("store" in step for step in steps) > 2 for steps in chains)
    assert any(sum("norm" in step for step in steps) > 2 for steps in chains)


def short_form(op, x, weight, bias, pre_bias=0, residual=0, gate=None):
    """Returns y and the sum, by the formulas of the manual."""
    total = op.get("x_scale", 1) * x + pre_bias + residual
    v = total * functional.silu(gate) if op.get("gate") == "before" else total
    norm = functional.layer_norm if op["norm"] == "layer" else functional.rms_norm
    y = norm(v, [op["hidden"]], eps=1e-5) * weight + bias
    return {"y": y * functional.silu(gate) if op.get("gate") == "after" else y, "sum": total}


EVERYTHING = {"x_scale": 0.3, "pre_bias": True, "residual": True}
AFFINE = "x weight bias"
# The keys, the gradients wanted, and the operands that backward then takes beside dy.
SHORT_FORMS = [
    ({"norm": "rms", "x_scale": 0.3}, AFFINE, "x weight rstd"),
    ({"norm": "layer", "pre_bias": True}, "x pre_bias", "x pre_bias weight mean rstd"),
    ({"norm": "rms", "pre_bias": True, "x_scale": -2}, "pre_bias", "x pre_bias weight rstd"),
    ({"norm": "rms", "residual": True}, "residual", "sum dsum weight rstd"),
    ({"norm": "rms", "gate": "before"}, f"{AFFINE} gate", "x gate weight rstd"),
    ({"norm": "layer", "gate": "after"}, f"{AFFINE} gate", "x gate weight bias mean rstd"),
    ({"norm": "rms", "gate": "after"}, "bias", "gate"),
    ({"norm": "rms", "gate": "before", **EVERYTHING}, "gate", "sum gate weight rstd"),
    ({"norm": "rms", "gate": "after", **EVERYTHING}, "gate", "sum gate weight bias rstd"),
    (
        {"norm": "layer", "gate": "before", **EVERYTHING},
        f"{AFFINE} gate pre_bias residual",
        "sum dsum gate weight mean rstd",
    ),
    (
        {"norm": "rms", "gate": "after", **EVERYTHING},
        f"{AFFINE} gate pre_bias residual",
        "sum dsum gate weight bias rstd",
    ),
]


@pytest.mark.parametrize(("keys", "wanted", "taken"), SHORT_FORMS)
def test_the_short_form_has_the_gradients_of_autograd(keys, wanted, taken):
    op = {"hidden": 37, "dtype": "f64", "bias": True, **keys}
    shapes = {"x": (3, 5, 37), "weight": (37,), "bias": (37,)}
    optional = {"pre_bias": (37,), "residual": (3, 5, 37), "gate": (3, 5, 37)}
    shapes |= {name: shape for name, shape in optional.items() if name in keys}
    inputs = {
        name: torch.randn(shape, dtype=torch.float64, requires_grad=True)
        for name, shape in shapes.items()
    }
    results = short_form(op, **inputs)
    stored = ["y", "sum"] if "residual" in keys else ["y"]
    incoming = {f"d{name}": torch.randn_like(results[name]) for name in stored}
    torch.autograd.backward([results[name] for name in stored], [*incoming.values()])

    known = inputs | incoming | normjit.Kernel(op | {"stats": "output"})(**inputs)._asdict()
    backward = normjit.Kernel(op | {"backward": wanted.split()})
    gradients = backward(**{name: known[name] for name in ["dy", *taken.split()]})
    assert set(gradients._fields) == {f"d{name}" for name in wanted.split()}
    assert_matches(gradients, {f"d{name}": value.grad for name, value in inputs.items()})
