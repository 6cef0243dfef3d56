"""Measures how a model rotates the heads that its Q and K norms normalize.

One attention module runs on known rows and without those norms, up to where it would attend.
"""

import contextlib
import inspect
import itertools
import re
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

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
    """Carries the rotated heads out of the module."""


def _stop_at_cache(key: Tensor, *_: Any, **__: Any) -> None:
    raise _AttendedError(key)


def _stop(_: nn.Module, query: Tensor, *__: Any, **___: Any) -> None:
    raise _AttendedError(query)


transformers.AttentionInterface.register("stop", _stop)


class _Layer:
    """An attention module, as a function from one head's rows to its rotated ones."""

    def __init__(
        self, model: Any, path: str, names: tuple[str, ...], width: int, rotates_first: bool
    ) -> None:
        self.attention = model.get_submodule(path)
        self.config = self.attention.config
        self.config._attn_implementation = "stop"
        self.names, self.width, self.rotates_first = names, width, rotates_first
        self.rotary = type(model.get_submodule(base_path(model)).rotary_emb)(self.config)

    def embeddings(self, rows: Tensor, positions: Tensor) -> Any:
        kinds = getattr(self.config, "layer_types", None)
        if kinds and "layer_type" in inspect.signature(self.rotary.forward).parameters:
            return self.rotary(rows, positions, kinds[self.attention.layer_idx])
        return self.rotary(rows, positions)

    def rotate(self, rows: Tensor, positions: Tensor) -> Tensor:
        def replaced(x: Tensor) -> Tensor:
            tokens_last = x.shape[-2] == _TOKENS and x.shape[1] != _TOKENS
            return (rows if tokens_last else rows[:, None]).expand(x.shape)

        def projected(matrix: nn.Linear, _: Tensor) -> Tensor:
            return rows.repeat(1, 1, matrix.out_features // self.width)

        normalized: list[Tensor] = []

        def noted(x: Tensor) -> Tensor:
            normalized.append(x)
            return x

        for name in self.names[:2]:
            getattr(self.attention, name).forward = noted if self.rotates_first else replaced
        for name in ("q_proj", "k_proj") if self.rotates_first else ():
            matrix = getattr(self.attention, name)
            matrix.forward = types.MethodType(projected, matrix)
        known = {
            "hidden_states": torch.empty(1, _TOKENS, self.config.hidden_size, device="meta"),
            "position_embeddings": self.embeddings(rows, positions),
        }
        if hasattr(self.attention, "indexer"):  # It needs values, and runs after the cache's write.
            known["cache"] = types.SimpleNamespace(update=_stop_at_cache)
        parameters = inspect.signature(self.attention.forward).parameters.values()
        needed = [each.name for each in parameters if each.default is each.empty]
        try:
            self.attention(**{name: None for name in needed if name != "kwargs"} | known)
        except _AttendedError as stopped:
            heads: Tensor = stopped.args[0]
            if self.rotates_first and not torch.equal(normalized[0], heads):
                raise RuntimeError("its norm does not come last") from None
            return heads[0, 0]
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


class _Match(NamedTuple):
    pairs: str
    width: int
    table: torch.dtype
    products: torch.dtype


def _match(layer: _Layer, positions: Tensor) -> _Match | None:
    rows = torch.randn(_TOKENS, layer.width, generator=torch.Generator().manual_seed(0)).bfloat16()
    actual = layer.rotate(rows, positions)
    if torch.equal(actual, rows):
        return None
    # A table has a column for each element that turns, or for each pair.
    columns = layer.embeddings(rows, positions)[0].shape[-1]
    widths = [width for width in (columns, 2 * columns) if width <= layer.width]
    for width, name in itertools.product(widths, ("neox", "interleaved")):
        pairs = _pairs(name, width)
        if not torch.equal(actual[:, width:], rows[:, width:]):
            continue
        exact = layer.table(pairs, positions)
        if not torch.allclose(torch.hypot(*exact), torch.ones(()), atol=0.5):
            continue
        narrow, wide = torch.bfloat16, torch.float32
        for table, products in ((narrow, narrow), (narrow, wide), (wide, wide)):
            cos, sin = (each.to(table) for each in exact)
            a, b = rows[:, pairs[0]].to(products), rows[:, pairs[1]].to(products)
            expected = rows.clone()
            expected[:, pairs[0]] = (a * cos - b * sin).bfloat16()
            expected[:, pairs[1]] = (a * sin + b * cos).bfloat16()
            if torch.equal(actual, expected):
                return _Match(name, width, table, products)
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


def _describe(layer: _Layer, site: str) -> tuple[Entry, float] | None:
    """The layer's rotation if it has one, and the share of a head that it turns."""
    sections = getattr(layer.rotary, "mrope_section", None)
    positions = torch.arange(_TOKENS).mul(100_003).expand(*[3] * bool(sections), 1, -1)
    if (found := _match(layer, positions)) is None:
        return None
    step: Entry = {"rope": found.pairs}
    if found.products == torch.bfloat16:
        step["round_products"] = "dtype"
    if sections:
        order = _section_order(layer, found.pairs, found.width, sections)
        if order is None:
            return None
        step |= {"sections": list(sections), "section_order": order}
    norms = [name for name in layer.names if getattr(layer.attention, name, None)]
    weights = getattr(layer.attention, norms[0]).parameters()
    rope = {
        "sites": [f"{site}.{name}" for name in norms],
        "step": step,
        "before_norm": layer.rotates_first,
        "dtypes": found.table == torch.float32 and {"cos_sin": "f32"},
        "weight_per_head": any(each.dim() > 1 for each in weights),
    }
    return {key: value for key, value in rope.items() if value}, found.width / layer.width


def _measure(subject: Subject, values: dict[str, Any]) -> tuple[Entry, float] | None:
    """Describes the first layer that has a rotation."""
    for rotates_first in (False, True):
        try:
            model = subject.build(values)
        except Exception:
            return None
        for path, names, head in _layers(model)[:8]:
            site = site_of(path).removeprefix(base_path(model) + ".")
            with contextlib.suppress(Exception), torch.no_grad():
                if found := _describe(_Layer(model, path, names, head, rotates_first), site):
                    return found
    return None


def _starting_points(subject: Subject, rule: Entry) -> Iterator[dict[str, Any]]:
    """Values with which the model has the rule's norms, and heads of an even size."""
    values = dict(subject.base)
    switch = subject.keys.get(rule.get("when", ""))
    if switch and switch.value is False:
        values[switch.name] = True
    if "head_dim" in subject.keys and subject.keys["head_dim"].value is None:
        yield values | {"head_dim": 128}
    yield values
    if "num_hidden_layers" in values:  # The first few layers may all lack a rotation.
        yield values | {"num_hidden_layers": 8}


def _with_rotation(
    subject: Subject, entry: Entry, rules: list[Entry], values: dict[str, Any]
) -> Entry | None:
    if (found := _measure(subject, values)) is None:
        return None
    rope, share = found
    other = 0.25 if share == 0.5 else 0.5
    changed = _measure(subject, values | {"partial_rotary_factor": other})
    if share != 1 or "sections" in rope["step"] or (changed and changed[1] == other):
        rope["share"] = share
    # A switch may give the same norm all heads at once.
    if any(re.search(r"heads \*", str(rule.get("op", {}).get("hidden"))) for rule in rules):
        rope["head"] = "head_dim"
    shared = getattr(subject.keys.get("num_key_value_heads"), "default", None)
    defaults = {
        "num_attention_heads": subject.keys["num_attention_heads"].value,
        "num_key_value_heads": shared or "num_attention_heads",
    }
    return entry | {"defaults": defaults | entry["defaults"], "rotations": [rope]}


def measure_rotation(subject: Subject, entry: Entry) -> Entry:
    """The family's entry, with its rotation if it has one that a step describes."""
    rules = [rule for rule in entry.get("norms", []) if _has_query_norm(rule)]
    if not rules or "num_attention_heads" not in subject.keys:
        return entry
    for values in _starting_points(subject, rules[0]):
        if found := _with_rotation(subject, entry, rules, values):
            return found
    return entry
