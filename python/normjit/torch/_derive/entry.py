"""Writes a measurement as an entry of a families file."""

import collections
import functools
import json
from collections.abc import Iterable, Sequence
from typing import Any

from normjit import _model
from normjit._errors import Error
from normjit.torch._derive.conditions import learn, literal
from normjit.torch._derive.formulas import Values
from normjit.torch._derive.measurement import Measurement
from normjit.torch._derive.norms import DEFAULT_EPS, describe, site_of
from normjit.torch._derive.observer import PART, base_path
from normjit.torch._derive.sizes import Slot, UnfitError
from normjit.torch._derive.subject import changed_values, is_config, is_plain

Entry = dict[str, Any]

_OP_DEFAULTS = {
    "eps": DEFAULT_EPS,
    "weight": True,
    "bias": False,
    "weight_offset": 0,
    "gate": "none",
    "rounding": "once",
    "offset_rounding": "exact",
    "dtypes": {},
}


def without_empty(entry: Entry) -> Entry:
    return {key: value for key, value in entry.items() if value not in ([], {}, "", None)}


@functools.cache
def _looks_like_size(key: str) -> bool:
    """Whether the runtime takes the key for another name of a width or an eps."""
    defaults = {"hidden_size": 2, "head_dim": 2, "eps": 2}
    op = {"norm": "rms", "hidden": "hidden_size * head_dim", "eps": "eps"}
    families = {"a": {"defaults": defaults, "norms": [{"sites": ["a"], "op": op}]}}
    try:
        _model.model({"model_type": "a", key: 3}, families=families)
    except Error:
        return True
    return key in defaults


def _op_of(slot: Slot) -> Entry:
    assert slot.hidden is not None
    assert slot.eps is not None
    return describe(slot.form, slot.hidden.expression(), slot.eps.expression(), "dtype")


def _index_of(path: str) -> list[int]:
    return [int(name) for name in path.split(".") if name.isdigit()]


class EntryWriter:
    def __init__(self, measurement: Measurement, fixed: set[str]) -> None:
        self._measurement = measurement
        self._subject = measurement.subject
        self._fixed = fixed | measurement.sizes.unchangeable
        self._used: set[str] = set()
        self._prefix = base_path(self._subject.build(self._subject.base))
        if not all(map(self._is_in_base, measurement.observer.parts)):
            self._prefix = ""

    def entry(self) -> Entry:
        rules, refusals, parts = self._rules(), self._refusals(), self._parts()
        short = [rule for rule in rules if "steps" not in rule["op"]]
        ops = collections.Counter(json.dumps(rule["op"]) for rule in short for _ in rule["sites"])
        usual = json.loads(ops.most_common(1)[0][0]) if ops else {}
        for rule in short:
            op = {key: _OP_DEFAULTS.get(key) for key in usual} | rule.pop("op")
            rule |= without_empty({"op": {k: v for k, v in op.items() if usual.get(k) != v}})
        sandwiches = self._sandwiches()
        defaults = self._defaults()
        entry = {
            "prefix": self._prefix,
            "defaults": defaults,
            "nullable": self._nullable(),
            "fixed": sorted(self._fixed),
            "unrelated": self._unrelated(defaults),
            "unlisted": sorted(self._measurement.observer.other_kinds),
            "refusals": refusals,
            "parts": parts,
            "op": usual,
            "norms": rules,
            "sandwiches": sandwiches,
            "feeds": self._feeds(),
        }
        return without_empty(entry) | ({} if rules or parts else {"norms": []})

    def _is_in_base(self, path: str) -> bool:
        return not self._prefix or path.startswith(self._prefix + ".")

    def _relative(self, path: str) -> str:
        return path.removeprefix(self._prefix + ".")

    def _default_of(self, name: str) -> Any:
        key = self._subject.keys[name]
        if name in self._fixed:
            return key.value
        return self._default_config(name) if key.is_nested_config else key.default

    def _condition(self, cases: Sequence[Values], results: Sequence[bool]) -> str | bool:
        names = dict.fromkeys(name for case in cases for name in case)
        given = self._measurement.values({})
        start = {name: given.get(name, self._default_of(name)) for name in names}
        condition = learn([start | dict(case) for case in cases], results)
        if condition is None:
            # Real models seldom differ in their activation.
            raise UnfitError([name for name in names if name.endswith("_act")] or [*names][-1:])
        self._used |= condition.keys
        return condition.expression

    def _when(self, slots: Iterable[Slot]) -> Entry:
        cases, slots = self._measurement.cases, set(slots)
        when = self._condition([case for case, _ in cases], [bool(slots & has) for _, has in cases])
        return {} if when is True else {"when": when}

    def _add(self, site: str) -> Entry:
        cases, results, factors = [], [], set()
        for switches, flow in self._measurement.flows:
            if site in map(site_of, flow.widths):
                adds = [factor for path, factor in flow.adds.items() if site_of(path) == site]
                factors |= {self._measurement.factors.get(factor or 0) for factor in adds}
                cases.append(switches)
                results.append(bool(adds))
        if not any(results):
            return {}
        add: Entry = {"add": self._condition(cases, results)}
        if len(factors) == 1 and (factor := factors.pop()):
            self._used.add(factor)
            add["fused"] = {"x_scale": factor}
        return add

    def _rules(self) -> list[Entry]:
        rules: dict[str, Entry] = {}
        for slot in self._measurement.sizes.slots:
            if slot.hidden is None or (when := self._when([slot])) == {"when": False}:
                continue
            self._used.update(slot.keys)
            rule = when | ({} if self._is_in_base(slot.site) else {"head": True})
            rule |= self._add(slot.site) | {"op": _op_of(slot)}
            sites = rules.setdefault(json.dumps(rule), {"sites": [], **rule})["sites"]
            sites.append(self._relative(slot.site))
        return [*rules.values()]

    def _refusals(self) -> list[Entry]:
        by_reason: dict[str, list[Slot]] = {}
        for slot in self._measurement.sizes.slots:
            if slot.form.startswith("?"):
                by_reason.setdefault(slot.form[1:], []).append(slot)
        return [
            self._when(slots) | {"reason": f"no op describes its module {reason}"}
            for reason, slots in by_reason.items()
        ]

    def _parts(self) -> list[Entry]:
        parts = []
        for path, part in self._measurement.observer.parts.items():
            self._used.add(part.key)
            spec = getattr(self._subject.config_class, "sub_configs", {}).get(part.key)
            is_auto = spec is not type(self._subject.keys[part.key].value)
            when = self._when([Slot(path, PART.form)])
            parts.append(
                {"config": part.key, "default_family" if is_auto else "family": part.model_type}
                | {"prefix": self._relative(path)}
                | ({"head": True} if part.has_head else {})
                | ({} if when == {"when": part.key} else when)
            )
        return parts

    def _sandwiches(self) -> list[Entry]:
        flows = self._measurement.flows
        found: list[list[tuple[str, str | None]]] = []
        for _, flow in flows:
            found.append([])
            for post, following in flow.sandwiches.items():
                site = following and self._relative(site_of(following))
                if site and following and _index_of(following)[:1] > _index_of(post)[:1]:
                    site = site.replace(".N.", ".N+1.", 1)
                found[-1].append((site_of(post), site))
        sandwiches = []
        for post, following in dict.fromkeys(pair for pairs in found for pair in pairs):
            ran = [post in map(site_of, flow.widths) for _, flow in flows]
            cases = [case for (case, _), has_run in zip(flows, ran, strict=True) if has_run]
            results = [(post, following) in x for x, y in zip(found, ran, strict=True) if y]
            when = self._condition(cases, results)
            last = self._full(following.replace("+1", "")) if following else post
            if all(self._is_own(site) and self._has_one_width(site) for site in (post, last)):
                sandwich = without_empty({"post": self._relative(post), "next": following})
                sandwiches.append(sandwich | ({} if when is True else {"when": when}))
        return sandwiches

    def _full(self, site: str) -> str:
        return f"{self._prefix}.{site}" if self._prefix else site

    def _is_own(self, site: str) -> bool:
        """Whether it is a norm of the base model, outside its parts."""
        slots = self._measurement.sizes.slots
        return self._is_in_base(site) and any(slot.site == site and slot.hidden for slot in slots)

    def _has_one_width(self, site: str) -> bool:
        cases = self._measurement.cases
        return all(sum(slot.site == site for slot in slots) <= 1 for _, slots in cases)

    def _feeds(self) -> list[Entry]:
        if getattr(self._subject.model_class, "main_input_name", None) != "input_ids":
            return []
        feeds = []
        for _, flow in self._measurement.flows:
            for path, readers in flow.readers.items():
                own = [self._relative(site_of(each)) for each in readers if self._is_in_base(each)]
                feed = {"site": self._relative(site_of(path)), "readers": [*dict.fromkeys(own)]}
                if own and self._is_own(site_of(path)) and feed not in feeds:
                    feeds.append(feed)
        return feeds

    def _default_config(self, name: str) -> Any:
        """What stands for a nested config that a file leaves out."""
        subject = self._subject
        if "." in name:
            return {}
        bare = {key: v for key, v in subject.base.items() if key.partition(".")[0] != name}
        try:
            nested = getattr(subject.config(bare), name)
        except Exception:
            return None
        if not is_config(nested):
            return None
        values = changed_values(nested)
        # Some classes take the keys of a nested config from the top, where older files have them.
        for key in ("hidden_size", "d_model"):
            if hasattr(nested, key) and f"{name}.{key}" in subject.keys:
                try:
                    if getattr(getattr(subject.config(bare | {key: 3360}), name), key) == 3360:
                        return "self"
                except Exception:
                    continue
        return {key: value for key, value in values.items() if "." not in key and is_plain(value)}

    def _defaults(self) -> Entry:
        sizes, keys = self._measurement.sizes, self._subject.keys
        defaults: Entry = {}
        waiting = sorted(self._used | {name.removesuffix(".length") for name in self._fixed})
        for name in waiting:
            holder, _, last = name.rpartition(".")
            if holder and holder not in waiting:
                waiting.append(holder)
            if name in defaults:
                continue
            if last.isdigit():
                self._fixed.add(holder + ".length")
            elif name in sizes.defaults and name not in self._fixed:
                defaults[name] = sizes.defaults[name]
                waiting += [word for word in str(defaults[name]).split() if word in keys]
            elif keys[name].is_nested_config:
                defaults[name] = self._default_config(name)
            elif any(each.startswith(name + ".") for each in (*waiting, *self._fixed)):
                defaults[name] = keys[name].default or keys[name].value
            else:
                default = self._default_of(name)
                defaults[name] = literal(default) if isinstance(default, str) else default
        return defaults | self._per_layer_defaults(defaults)

    def _per_layer_defaults(self, defaults: Entry) -> Entry:
        """A config that transformers saves has some keys only as changes to single layers."""
        if self._subject.config_class is None:
            return {}
        point = self._measurement.sizes.point
        usual = self._per_layer_values(self._subject.base)
        widths = {slot.hidden.expression() for slot in self._measurement.sizes.slots if slot.hidden}
        changes: Entry = {}
        for name, value in self._per_layer_values(self._measurement.values({})).items():
            path = f"per_layer_config.N.{name}"
            if value == usual.get(name) and value in widths:
                changes |= {"per_layer_config": None, path: value}
                self._fixed.add(path)
            elif name in defaults:
                for key in (key for key in point if point[key] == value and key != name):
                    changes |= {"per_layer_config": None, path: name}
                    changes[key] = f"per_layer_config and {path} or {defaults.get(key)}"
        return changes

    def _per_layer_values(self, values: Values) -> dict[str, int]:
        layers = self._subject.config(values).to_dict().get("per_layer_config") or {}
        return {k: v for layer in layers.values() for k, v in layer.items() if type(v) is int}

    def _nullable(self) -> list[str]:
        options = self._measurement.options
        parts = {part.key for part in self._measurement.observer.parts.values()}
        return [
            name
            for name in sorted(self._used | parts)
            if None in options.get(name, []) and self._default_of(name) is not None
        ]

    def _unrelated(self, defaults: Entry) -> list[str]:
        parts = tuple(part.key + "." for part in self._measurement.observer.parts.values())
        aliases = getattr(self._subject.config_class, "attribute_map", {})
        return [
            name
            for name, key in self._subject.keys.items()
            if name not in defaults
            and name not in aliases
            and not name.startswith(parts)
            and (type(key.value) in (int, float) or key.annotation)
            and _looks_like_size(name.rpartition(".")[2])
        ]
