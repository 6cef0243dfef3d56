"""What the tests of normjit.compat share: formulas in PyTorch's operators, and comparisons."""

import torch

EPS = 1e-3
ROWS, HIDDEN = 37, 256
FP8 = torch.float8_e4m3fn


def randn(*shape, device="cpu"):
    return torch.randn(shape, device=device).bfloat16()


def rows_and_weight(device):
    """Returns an input, a residual and a weight."""
    return (randn(*shape, device=device) for shape in [(ROWS, HIDDEN), (ROWS, HIDDEN), (HIDDEN,)])


def rms(x, eps=EPS):
    x = x.float()
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt()


def layer(x):
    return rms(x.float() - x.float().mean(-1, keepdim=True))


def saturated(values, dtype):
    if dtype == torch.int8:
        return values.round().clamp(-128, 127).to(dtype)
    return values.clamp(-torch.finfo(dtype).max, torch.finfo(dtype).max).to(dtype)


def assert_bits(actual, expected):
    """Rounds `expected` to the type of `actual`. The order of a sum may move a few by a step."""
    if actual.dtype == torch.float32:
        torch.testing.assert_close(actual, expected.float())
        return
    expected = saturated(expected.float(), actual.dtype).float()
    step = torch.finfo(actual.dtype).eps if actual.is_floating_point() else 1
    assert (actual.float() == expected).float().mean() >= 0.997
    torch.testing.assert_close(actual.float(), expected, rtol=2 * step, atol=step)


def assert_traces(function, *arguments):
    """Compiled as one graph, it returns and writes what it does when run directly."""

    def outcome(function):
        copies = [each.clone() if torch.is_tensor(each) else each for each in arguments]
        result = function(*copies)
        everything = [*copies, *(result if isinstance(result, tuple) else [result])]
        return [each.contiguous().view(torch.uint8) for each in everything if torch.is_tensor(each)]

    torch._dynamo.reset()
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
    torch.testing.assert_close(outcome(compiled), outcome(function), rtol=0, atol=0)
