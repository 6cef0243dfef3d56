"""Measures how a model rotates the output of its per-head Q and K norms.

One attention module runs with its norms replaced by known rows, up to where it would attend.
"""

import contextlib
import functools
import inspect
import itertools
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from normjit.torch._derive.entry import Entry
from normjit.torch._derive.norms import site_of, survey
from normjit.torch._derive.observer import base_path
from normjit.torch._derive.subject import Subject

_TOKENS = 6
_NORM_NAMES = [
    ("q_norm", "k_norm", "v_norm"),
    ("q_layernorm", "k_layernorm", "v_layernorm"),
    ("query_layernorm", "key_layernorm", "value_layernorm"),
]


class _AttendedError(Exception):
    """Carries the queries out of the module."""


def _stop(_: nn.Module, query: Tensor, *__: Any, **___: Any) -> None:
    raise _AttendedError(query)


transformers.AttentionInterface.register("stop", _stop)


class _Layer:
    """An attention module, as a function from one head's rows to its rotated ones."""

    def __init__(self, model: Any, path: str, names: tuple[str, ...], width: int) -> None:
        self.attention = model.get_submodule(path).to_empty(device="cpu")
        for tensor in (*self.attention.parameters(), *self.attention.buffers()):
            tensor.data.fill_(0.37 if tensor.dim() < 2 else 0)  # So that a learned scale shows.
        if (
            getattr(self.attention, "indexer", None) is not None
        ):  # It chooses keys, and needs a mask.
            self.attention.indexer.forward = lambda *_, **__: torch.zeros(1, _TOKENS, 1).long()
        self.config = self.attention.config
        self.config._attn_implementation = "stop"
        self.names, self.width = names, width
        self.rotary = type(model.get_submodule(base_path(model)).rotary_emb)(self.config)
        self.is_before_norm = False
        """Whether the rows stand for the projection's output, and not for the norm's."""

    def embeddings(self, rows: Tensor, positions: Tensor) -> Any:
        kinds = getattr(self.config, "layer_types", None)
        if kinds and "layer_type" in inspect.signature(self.rotary.forward).parameters:
            return self.rotary(rows, positions, kinds[self.attention.layer_idx])
        return self.rotary(rows, positions)

    def rotate(self, rows: Tensor, positions: Tensor) -> Tensor:
        def replaced(x: Tensor) -> Tensor:
            tokens_last = x.shape[-2] == _TOKENS and x.shape[1] != _TOKENS
            return (rows if tokens_last else rows[:, None]).expand(x.shape)

        def projected(linear: Any, _: Tensor) -> Tensor:
            return rows.repeat(1, 1, linear.out_features // self.width)

        for name in self.names[:2]:
            getattr(self.attention, name).forward = torch.clone if self.is_before_norm else replaced
        for linear in (self.attention.q_proj, self.attention.k_proj) if self.is_before_norm else ():
            linear.forward = functools.partial(projected, linear)
        known = {
            "hidden_states": torch.zeros(1, _TOKENS, self.config.hidden_size),
            "position_embeddings": self.embeddings(rows, positions),
        }
        parameters = inspect.signature(self.attention.forward).parameters.values()
        needed = [each.name for each in parameters if each.default is each.empty]
        try:
            self.attention(**{name: None for name in needed if name != "kwargs"} | known)
        except _AttendedError as stopped:
            return stopped.args[0][0, 0]  # type: ignore[no-any-return]
        raise RuntimeError("it does not attend")

    def table(self, pairs: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """The cosine and the sine of each pair."""
        rows = torch.zeros(_TOKENS, self.width)
        rows[:, pairs[0]] = 1
        rotated = self.rotate(rows, positions)
        return rotated[:, pairs[0]], rotated[:, pairs[1]]


def _pairs(name: str, width: int) -> Tensor:
    columns = torch.arange(width)
    return columns.view(2, -1) if name == "neox" else columns.view(-1, 2).T


def _match(layer: _Layer, positions: Tensor) -> tuple[Entry, int] | None:
    """The rotation's pairs and roundings, and its width."""
    rows = torch.randn(_TOKENS, layer.width, generator=torch.Generator().manual_seed(0)).bfloat16()
    actual = layer.rotate(rows, positions)
    if torch.equal(actual, rows):
        layer.is_before_norm = True
        actual = layer.rotate(rows, positions)
    if torch.equal(actual, rows):
        return None
    # A table has a column for each element that turns, or for each pair.
    table = layer.embeddings(rows, positions)[0]
    widths = [width for width in (table.shape[-1], 2 * table.shape[-1]) if width <= layer.width]
    for width, name in itertools.product(widths, ("neox", "interleaved")):
        pairs = _pairs(name, width)
        cos, sin = (each.to(table.dtype) for each in layer.table(pairs, positions))
        for dtype in (torch.bfloat16, torch.float32):
            a, b = rows[:, pairs[0]].to(dtype), rows[:, pairs[1]].to(dtype)
            expected = rows.clone()
            expected[:, pairs[0]] = (a * cos - b * sin).bfloat16()
            expected[:, pairs[1]] = (a * sin + b * cos).bfloat16()
            if torch.equal(actual, expected):
                rounds = (a * cos).dtype == torch.bfloat16
                rotation: Entry = {
                    "step": {"rope": name} | ({"round_products": "dtype"} if rounds else {})
                }
                rotation |= {"dtypes": {"cos_sin": "f32"}} if table.dtype == torch.float32 else {}
                return rotation | ({"before_norm": True} if layer.is_before_norm else {}), width
    return None


def _section_order(layer: _Layer, name: str, width: int, sections: list[int]) -> str | None:
    """Which frequencies each of mRoPE's three positions turns."""
    turned = []
    for axis in (1, 2):
        positions = torch.zeros(3, 1, _TOKENS, dtype=torch.int64)
        positions[axis] = 1
        turned.append((layer.table(_pairs(name, width), positions)[1][0] != 0).tolist())
    time, height, across = sections
    indices = range(width // 2)
    orders = {
        "chunked": [
            [time <= i < time + height for i in indices],
            [i >= time + height for i in indices],
        ],
        "interleaved": [
            [i % 3 == 1 and i < 3 * height for i in indices],
            [i % 3 == 2 and i < 3 * across for i in indices],
        ],
    }
    return next((order for order, expected in orders.items() if expected == turned), None)


def _has_query_norm(rule: Entry) -> bool:
    return any(site.endswith("." + names[0]) for site in rule["sites"] for names in _NORM_NAMES)


def _layers(model: nn.Module) -> list[tuple[str, tuple[str, ...], int]]:
    norms = survey(model).norms
    return [
        (path, names, width)
        for path, module in model.named_modules()
        for names in _NORM_NAMES
        if all(f"{path}.{name}" in norms for name in names[:2])
        and (width := getattr(module, "head_dim", 0))
        and all(norms[f"{path}.{name}"].hidden in (width, None) for name in names[:2])
    ]


def _measure(subject: Subject, values: dict[str, Any]) -> tuple[Entry, float] | None:
    """The rotation of the first layer that has one, and the share of a head that it turns."""
    model = subject.build(values)
    for path, names, head in _layers(model)[:4]:
        layer = _Layer(model, path, names, head)
        sections = getattr(layer.rotary, "mrope_section", None)
        positions = torch.arange(_TOKENS).mul(100_003).expand(*[3] * bool(sections), 1, -1)
        found = None
        with contextlib.suppress(KeyError):  # A kind of layer that has no table.
            found = _match(layer, positions)
        if found is None:
            continue
        site = site_of(path).removeprefix(base_path(model) + ".")
        sites = [f"{site}.{name}" for name in names if getattr(layer.attention, name, None)]
        rope, width = {"sites": sites, **found[0]}, found[1]
        if any(each.dim() > 1 for each in getattr(layer.attention, names[0]).parameters()):
            rope["weight_per_head"] = True
        if sections:
            order = _section_order(layer, rope["step"]["rope"], width, sections)
            if order is None:
                return None
            rope["step"] |= {"sections": list(sections), "section_order": order}
        return rope, width / head
    return None


def measure_rotation(subject: Subject, entry: Entry) -> Entry:
    """The family's entry, with its rotation if it has one that a step describes."""
    rules = [rule for rule in entry.get("norms", []) if _has_query_norm(rule)]
    if not rules or not {"hidden_size", "num_attention_heads"} <= set(subject.keys):
        return entry
    switch = subject.keys.get(rules[0].get("when"))
    values = subject.base | ({switch.name: True} if switch and switch.value is False else {})
    # Some defaults give heads that no real model has.
    head = getattr(subject.keys.get("head_dim"), "value", 0)
    width, heads = (subject.keys[name].value for name in ("hidden_size", "num_attention_heads"))
    if head is None and width % (16 * heads) != 0:
        values["head_dim"] = 128
    with contextlib.suppress(Exception), torch.no_grad():
        if found := _measure(subject, values):
            rope, share = found
            other = 0.25 if share == 0.5 else 0.5
            changed = None
            with contextlib.suppress(Exception):
                changed = _measure(subject, values | {"partial_rotary_factor": other})
            if share != 1 or "sections" in rope["step"] or (changed and changed[1] == other):
                rope["share"] = share
            shared = getattr(subject.keys.get("num_key_value_heads"), "default", None)
            defaults = {
                "num_attention_heads": subject.keys["num_attention_heads"].value,
                "num_key_value_heads": shared or "num_attention_heads",
            }
            return entry | {"defaults": defaults | entry["defaults"], "rotations": [rope]}
    return entry
