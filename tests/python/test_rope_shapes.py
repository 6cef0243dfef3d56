"""The arrays of rotations, caches and parts."""

import pytest
import torch

import normjit

HEADS, HEAD = 3, 16
TABLE = torch.randn(20, HEAD)
ROPE = [{"rope": "neox"}, {"store": "y"}]
TO_CACHE = [{"store": "cache", "at": "slots"}]


def kernel(steps, **keys):
    return normjit.Kernel({"hidden": HEAD, "dtype": "f32", "steps": steps, **keys})


def rotate(x, rows):
    (cos, sin), (a, b) = rows.chunk(2, -1), x.chunk(2, -1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)


@pytest.mark.parametrize(
    ("rows", "tokens", "spread"),
    [
        ((5,), (5,), (5,)),
        ((5, HEADS), (5,), (5, 1)),
        ((2, 5, HEADS), (2, 5), (2, 5, 1)),
        ((2, 5, HEADS), (1, 5), (1, 5, 1)),
        ((2, HEADS, 5), (2, 1, 5), (2, 1, 5)),
        ((0, HEADS), (0,), (0, 1)),
    ],
)
def test_positions_have_the_leading_axes_with_or_without_the_heads(rows, tokens, spread):
    x, positions = torch.randn(*rows, HEAD), torch.randint(20, tokens)
    y = kernel(ROPE)(x=x, cos_sin=TABLE, positions=positions).y
    torch.testing.assert_close(y, rotate(x, TABLE[positions.view(spread)]))


def test_a_rotations_gradients_are_autograds_whatever_the_strides():
    steps = [{"mul": "weight", "per": "column"}, *ROPE]
    x = torch.randn(2, 5, HEADS, HEAD, requires_grad=True)
    weight = torch.randn(HEAD, requires_grad=True)
    positions, dy = torch.randint(20, (2, 5)), torch.randn(2, HEADS, 5, HEAD).transpose(1, 2)
    rotate(x * weight, TABLE[positions[..., None]]).backward(dy)
    inputs = {"x": x.detach(), "weight": weight.detach(), "cos_sin": TABLE, "positions": positions}
    dx, dweight = kernel(steps, backward=["x", "weight"])(**inputs, dy=dy)
    torch.testing.assert_close(dx, x.grad)
    torch.testing.assert_close(dweight, weight.grad)


@pytest.mark.parametrize("layout", ["flat", "NHD", "HND", "beside V"])
def test_a_cache_has_slots_or_pages_with_any_strides(layout):
    cache = {
        "flat": lambda: torch.zeros(12, HEADS, HEAD),
        "NHD": lambda: torch.zeros(3, 4, HEADS, HEAD),
        "HND": lambda: torch.zeros(3, HEADS, 4, HEAD).transpose(1, 2),
        "beside V": lambda: torch.zeros(3, 2, 4, HEADS, HEAD)[:, 0],
    }[layout]()
    x = torch.randn(5, HEADS, HEAD)
    kernel(TO_CACHE)(x=x, slots=torch.tensor([11, -1, 4, 12, 0]), cache=cache)
    wanted = torch.zeros(12, HEADS, HEAD)
    wanted[[11, 4, 0]] = x[[0, 2, 4]]
    assert torch.equal(cache.reshape(12, HEADS, HEAD), wanted)


@pytest.mark.parametrize("scale", [torch.tensor(0.5), torch.tensor([0.5, 2, 0.01])])
@pytest.mark.parametrize("in_part", [False, True])
def test_an_fp8_cache_has_one_scale_or_one_for_each_head(scale, in_part):
    steps = [{"quant": {"dtype": "f8e4m3", "scale": "static"}, "to": "cache", "at": "slots"}]
    parts = {"dtype": "f32", "parts": [{"hidden": HEAD, "inner": HEADS, "steps": steps}]}
    x, cache = torch.randn(4, HEADS, HEAD), torch.zeros(2, 2, HEADS, HEAD, dtype=torch.uint8)
    store = normjit.Kernel(parts) if in_part else kernel(steps)
    store(x=x, slots=torch.arange(4), cache=cache, cache_scale=scale)
    wanted = (x / scale.view(-1, 1)).clamp(-448, 448).to(torch.float8_e4m3fn)
    assert torch.equal(cache.view_as(x), wanted.view(torch.uint8))


def two_parts(**keys):
    steps = [{"mul": "gain", "per": "inner"}, {"store": "k"}]
    parts = [
        {
            "from": "q_in",
            "hidden": HEAD,
            "inner": HEADS,
            "steps": [{"rope": "neox"}, {"store": "q"}],
        },
        {"from": "k_in", "hidden": 8, "inner": 2, "steps": steps},
    ]
    return normjit.Kernel({"dtype": "f32", "parts": parts, **keys})


@pytest.mark.parametrize("tokens", [(), (1,), (5,), (2, 3), (0,)])
def test_parts_take_slices_of_a_packed_tensor_and_may_write_them_in_place(tokens):
    packed = torch.randn(*tokens, HEADS * HEAD + 16 + 7)
    q, k, rest = packed.split([HEADS * HEAD, 16, 7], -1)
    shared = {"cos_sin": TABLE, "positions": torch.randint(20, tokens), "gain": torch.randn(2, 8)}
    heads = {"q_in": q.unflatten(-1, (HEADS, HEAD)), "k_in": k.unflatten(-1, (2, 8))}
    split = two_parts()(**heads, **shared)
    torch.testing.assert_close(
        split.q, rotate(heads["q_in"], TABLE[shared["positions"][..., None]])
    )
    assert torch.equal(split.k, heads["k_in"] * shared["gain"])

    wanted = torch.cat([split.q.flatten(-2), split.k.flatten(-2), rest], -1)
    assert two_parts()(q_in=q, k_in=k, **shared).q.shape == q.shape
    two_parts()(q_in=q, k_in=k, q=q, k=k, **shared)
    assert torch.equal(packed, wanted)


def test_parts_take_any_strides_and_have_gradients():
    q, dq = torch.randn(2, HEAD, HEADS, 5, 2).permute(0, 4, 3, 2, 1)
    k, dk = torch.randn(2, 2, 2, 5, 8).transpose(2, 3)
    positions, gain = torch.randint(20, (2, 5)), torch.randn(2, 8)
    inputs = {"q_in": q, "k_in": k, "cos_sin": TABLE, "positions": positions, "gain": gain}
    rows = TABLE[positions[..., None]]
    torch.testing.assert_close(two_parts()(**inputs).q, rotate(q, rows))
    gradients = two_parts(backward=["q_in", "gain"])(**inputs, dq=dq, dk=dk)
    rows[..., HEAD // 2 :] *= -1
    torch.testing.assert_close(gradients.dq_in, rotate(dq, rows))
    torch.testing.assert_close(gradients.dgain, (dk * k).sum((0, 1)))


def test_wrong_arrays_are_named():
    x, positions = torch.randn(2, 5, HEADS, HEAD), torch.zeros(2, 5, dtype=torch.int64)
    for wrong, cause in [
        ({"positions": positions[0]}, r"positions has shape \[5\], but must have \[2, 5\]"),
        ({"positions": positions.int()}, "takes i64; dtypes can change that"),
        ({"cos_sin": TABLE[:, :8]}, r"must have \[positions, 16\]"),
        ({"cos_sin": torch.randn(HEAD, 20).T}, "its last axis must be contiguous"),
    ]:
        with pytest.raises(ValueError, match=cause):
            kernel(ROPE)(**{"x": x, "cos_sin": TABLE, "positions": positions, **wrong})
    for cache, cause in [
        (None, "cache must be given"),
        (torch.zeros(3, HEADS, 4, HEAD), "as a transposed view"),
        (x, "overlap"),
    ]:
        with pytest.raises(ValueError, match=cause):
            kernel(TO_CACHE)(x=x, slots=positions, cache=cache)
