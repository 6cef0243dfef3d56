"""vLLM's norms of query and key heads with their rotation, each as one launch.

Like vLLM's, they record no gradients, even if a weight is a parameter that asks for one.
"""

import torch
from torch import Tensor
from torch.nn import functional

from normjit._errors import ArgumentError
from normjit.compat._parts import Dtypes, present, times
from normjit.torch._description import Op
from normjit.torch._kernel import Kernels

_CACHE_DTYPES = {
    "fp8": torch.float8_e4m3fn,
    "fp8_e4m3": torch.float8_e4m3fn,
    "fp8_e5m2": torch.float8_e5m2,
}


def _index_dtypes(dtypes: Dtypes) -> Dtypes:
    return {name: dtypes[name] for name in ("positions", "slots") if name in dtypes}


def _split(qkv: Tensor, head_dim: int, *heads: int) -> tuple[Tensor, ...]:
    if qkv.dim() != 2 or qkv.shape[1] != sum(heads) * head_dim:
        raise ArgumentError(
            f"qkv has shape {[*qkv.shape]}, but must have [tokens, {sum(heads) * head_dim}]"
        )
    return qkv.split_with_sizes([count * head_dim for count in heads], 1)


@Kernels
def _in_place(
    dtypes: Dtypes, head_dim: int, q_heads: int, k_heads: int, eps: float, rope: str, width: int
) -> Op:
    def part(source: str, name: str, heads: int) -> Op:
        steps = [{"norm": "rms", "eps": eps}, times(f"{name}_weight")]
        steps += [{"rope": rope, "width": width}, {"store": f"{name}_out"}]
        return {"from": source, "hidden": head_dim, "inner": heads, "steps": steps}

    parts = [part("x", "q", q_heads), part("k", "k", k_heads)]
    return {"parts": parts, "dtypes": _index_dtypes(dtypes)}


@torch.no_grad()
def fused_qk_norm_rope(
    qkv: Tensor,
    num_heads_q: int,
    num_heads_k: int,
    num_heads_v: int,
    head_dim: int,
    eps: float,
    q_weight: Tensor,
    k_weight: Tensor,
    cos_sin_cache: Tensor,
    is_neox: bool,
    position_ids: Tensor,
    forced_token_heads_per_warp: int = -1,
) -> None:
    """Normalizes and rotates the query and key heads of `qkv`, in place, rounding once."""
    q, k, _ = _split(qkv, head_dim, num_heads_q, num_heads_k, num_heads_v)
    rope = ("neox" if is_neox else "interleaved", cos_sin_cache.shape[-1])
    inputs = {"x": q, "k": k, "q_weight": q_weight, "k_weight": k_weight}
    inputs |= {"cos_sin": cos_sin_cache, "positions": position_ids}
    _in_place(head_dim, num_heads_q, num_heads_k, eps, *rope, **inputs, q_out=q, k_out=k)


def _output(dtypes: Dtypes, name: str, **place: str) -> list[Op]:
    """Stores v, or with a scale, v as rounded to x's type over that scale."""
    if f"{name}_scale" not in dtypes:
        return [{"store": name, **place}]
    quant = {"dtype": dtypes[name], "scale": "static"}
    return [{"round": dtypes["x"]}, {"quant": quant, "to": name, **place}]


@Kernels
def _with_cache(
    dtypes: Dtypes, head_dim: int, q_heads: int, kv_heads: int, eps: float, bias: float, width: int
) -> Op:
    def rotated(weight: str) -> list[Op]:
        rope = present(dtypes, "cos_sin", {"round": dtypes["x"]}, {"rope": "neox", "width": width})
        return [{"norm": "rms", "eps": eps}, times(weight, bias), *rope]

    def cached(name: str) -> list[Op]:
        return [{"store": f"{name}_out"}, *_output(dtypes, f"{name}_cache", at="slots")]

    chains = [
        ("x", q_heads, rotated("q_weight") + _output(dtypes, "q_out")),
        ("k", kv_heads, rotated("k_weight") + cached("k")),
        ("v", kv_heads, cached("v")),
    ]
    parts = [
        {"from": source, "hidden": head_dim, "inner": heads, "steps": steps}
        for source, heads, steps in chains
    ]
    return {"parts": parts, "dtypes": _index_dtypes(dtypes)}


def _one_table(cos: Tensor, sin: Tensor, pairs: int) -> Tensor:
    """vLLM passes the two halves of one table, which then needs no copy."""
    are_halves = (
        not torch.compiler.is_compiling()
        and cos.shape == sin.shape == (len(cos), pairs)
        and cos.stride() == sin.stride()
        and cos.untyped_storage() is sin.untyped_storage()
        and cos.storage_offset() + pairs * cos.stride(1) == sin.storage_offset()
    )
    if are_halves:
        return cos.as_strided((len(cos), 2 * pairs), cos.stride())
    return torch.cat((cos[:, :pairs], sin[:, :pairs]), 1)


@torch.no_grad()
def fused_qknorm_rope_cache(
    q_out: Tensor,
    k_out: Tensor,
    v_out: Tensor,
    qkv: Tensor,
    q_weight: Tensor,
    k_weight: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor,
    slot_mapping: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    head_dim: int,
    num_q_heads: int,
    num_kv_heads: int,
    rotary_pairs: int,
    epsilon: float,
    norm_weight_bias: float,
    kv_cache_dtype: str = "auto",
    q_scale: float = 1.0,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
) -> None:
    """Writes the heads of `qkv` to the three outputs, and keys and values to their caches too.

    Queries and keys are normalized, rounded and rotated as in NeoX. A cache is
    [pages, page size, heads, head_dim], with any strides. Tokens past the end of `slot_mapping`, or
    with a negative slot, are not cached.
    """
    q, k, v = _split(qkv, head_dim, num_q_heads, num_kv_heads, num_kv_heads)
    if len(slot_mapping) < len(qkv):
        slot_mapping = functional.pad(slot_mapping, (0, len(qkv) - len(slot_mapping)), value=-1)
    operands = {"x": q, "k": k, "v": v, "q_weight": q_weight, "k_weight": k_weight}
    operands |= {"q_out": q_out, "k_out": k_out, "v_out": v_out, "slots": slot_mapping}
    if rotary_pairs > 0:
        operands |= {"cos_sin": _one_table(cos, sin, rotary_pairs), "positions": positions}
    if q_out.itemsize == 1:
        operands["q_out_scale"] = qkv.new_full((), q_scale, dtype=torch.float32)
    if kv_cache_dtype in _CACHE_DTYPES:
        if k_scale is None or v_scale is None:
            raise ArgumentError(f"a cache of {kv_cache_dtype} needs k_scale and v_scale")
        dtype = _CACHE_DTYPES[kv_cache_dtype]
        k_cache, v_cache = k_cache.view(dtype), v_cache.view(dtype)
        operands |= {"k_cache_scale": k_scale, "v_cache_scale": v_scale}
    elif kv_cache_dtype not in ("auto", "float16", "bfloat16"):
        known = ", ".join(["auto", "float16", "bfloat16", *_CACHE_DTYPES])
        raise ArgumentError(f"kv_cache_dtype is {kv_cache_dtype!r}, but must be one of {known}")
    sizes = (head_dim, num_q_heads, num_kv_heads)
    settings = (*sizes, epsilon, norm_weight_bias, 2 * rotary_pairs)
    _with_cache(*settings, **operands, k_cache=k_cache, v_cache=v_cache)
