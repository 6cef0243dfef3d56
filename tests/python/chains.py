"""What a chain of steps means, written with PyTorch's operators so that autograd can follow it."""

import torch
import torch.nn.functional as functional

ACTIVATIONS = {
    "silu": functional.silu,
    "sigmoid": torch.sigmoid,
    "gelu_tanh": lambda v: functional.gelu(v, approximate="tanh"),
}
DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}


def rounded(v, dtype):
    """Rounds once, which PyTorch's casts from f64 do not, and passes the gradient through."""
    info = torch.finfo(dtype)
    exact = v.detach()
    binade = torch.ldexp(torch.ones_like(exact), exact.frexp().exponent - 1)
    spacing = binade.clamp(min=info.tiny) * info.eps
    return (exact / spacing).round() * spacing + (v - exact)


def normalized(v, step):
    over = step.get("over", v.shape[-1])
    if step["norm"] == "layer":
        v = v - v[..., :over].mean(-1, keepdim=True)
    squares = v[..., :over].square().sum(-1, keepdim=True)
    return v * (squares / (1 if step["norm"] == "l2" else over) + step.get("eps", 1e-5)).rsqrt()


def operand(step, inputs, dtypes):
    name = step.get("add", step.get("mul"))
    if not isinstance(name, str):
        return name
    value = inputs[name] + step.get("offset", 0)
    if step.get("per") == "row" and value.dim() < inputs["x"].dim():
        value = value[..., None]
    if step.get("offset_rounding") == "stored":
        value = rounded(value, dtypes[name])
    return ACTIVATIONS[step["through"]](value) if "through" in step else value


def evaluate(steps, inputs, dtypes):
    """Returns the stored values by name. `inputs` are f64; `dtypes` has the types that they had."""
    v, stored = inputs["x"], {}
    for step in steps:
        if "norm" in step:
            v = normalized(v, step)
        elif "add" in step:
            v = v + operand(step, inputs, dtypes)
        elif "mul" in step:
            v = v * operand(step, inputs, dtypes)
        elif "act" in step:
            v = ACTIVATIONS[step["act"]](v)
        elif "round" in step:
            v = rounded(v, DTYPES[step["round"]])
        else:
            stored[step["store"]] = v
    return stored


def expected(steps, inputs):
    """Returns each stored value, each input's gradient, and the random gradients they are for."""
    leaves = {name: value.double().clone().requires_grad_() for name, value in inputs.items()}
    stored = evaluate(steps, leaves, {name: value.dtype for name, value in inputs.items()})
    incoming = {f"d{name}": torch.randn_like(value) for name, value in stored.items()}
    gradients = torch.autograd.grad([*stored.values()], [*leaves.values()], [*incoming.values()])
    results = {name: value.detach() for name, value in stored.items()}
    return results | {f"d{name}": g for name, g in zip(leaves, gradients, strict=True)}, incoming


def assert_matches(outputs, exact):
    """Compares a kernel's f64 outputs, whose errors are judged against their largest value."""
    for name, actual in outputs._asdict().items():
        size = float(exact[name].abs().max()) if exact[name].numel() else 0
        torch.testing.assert_close(
            torch.as_tensor(actual),
            exact[name],
            rtol=0,
            atol=1e-11 * (1 + size),
            msg=lambda text, name=name: f"{name}: {text}",
        )
