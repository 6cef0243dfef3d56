"""timed_ops.attention_op as a PyTorch user would write it, for peers to be timed."""

import torch
from torch import Tensor

from timed_ops import HEAD_EPS, HEADS

Tensors = dict[str, Tensor]
POSITIONS = 4096


def attention_inputs(tokens: int, head: int, device: str) -> Tensors:
    """Returns the heads as slices of a packed tensor, and each token its own slot."""
    widths = [count * head for count in HEADS.values()]
    packed = torch.randn(tokens, sum(widths), device=device, dtype=torch.bfloat16)
    angles = torch.rand(POSITIONS, head // 2, device=device) * 7
    q_weight, k_weight = (torch.rand(2, head, device=device) + 0.5).bfloat16()
    return {
        **{f"{name}_in": each for name, each in zip(HEADS, packed.split(widths, -1), strict=True)},
        "q_weight": q_weight,
        "k_weight": k_weight,
        "cos_sin": torch.cat([angles.cos(), angles.sin()], -1).bfloat16(),
        "positions": torch.arange(tokens, device=device) % POSITIONS,
        "slots": torch.randperm(tokens, device=device),
    }


def _rotated(x: Tensor, weight: Tensor, angles: Tensor) -> Tensor:
    heads = x.unflatten(1, (-1, len(weight))).float()
    normalized = heads * torch.rsqrt(heads.square().mean(-1, keepdim=True) + HEAD_EPS) * weight
    (a, b), (cos, sin) = normalized.chunk(2, -1), angles[:, None].chunk(2, -1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(x.dtype).flatten(1)


def attention(inputs: Tensors, k_cache: Tensor, v_cache: Tensor) -> Tensor:
    """Fills caches of the shape [slots, heads * head], and returns Q."""
    angles = inputs["cos_sin"][inputs["positions"]].float()
    k_cache[inputs["slots"]] = _rotated(inputs["k_in"], inputs["k_weight"], angles)
    v_cache[inputs["slots"]] = inputs["v_in"]
    return _rotated(inputs["q_in"], inputs["q_weight"], angles)
