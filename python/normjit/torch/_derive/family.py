"""From a subject to an entry that gives every model that was built its right ops, or none."""

import json
import random
import warnings
from collections.abc import Iterator
from typing import Any

from normjit import _model
from normjit._errors import Error
from normjit.torch._derive.entry import Entry, EntryWriter
from normjit.torch._derive.formulas import Values
from normjit.torch._derive.measurement import Measurement, repair, shrink
from normjit.torch._derive.observer import (
    PART,
    EntangledError,
    Norms,
    Observer,
    UnmeasurableError,
    summary,
)
from normjit.torch._derive.sizes import UnfitError
from normjit.torch._derive.subject import Subject

_MOST_ATTEMPTS = 12
_RANDOM_CHECKS = 8


def _spelling(op: dict[str, Any]) -> str:
    return json.dumps(op | {"hidden": None}, sort_keys=True)


def _listed(entry: Entry, config: dict[str, Any]) -> set[tuple[str, str, int]] | None:
    """What the runtime makes of the entry's own norms; None if it refuses the config."""
    own = {key: value for key, value in entry.items() if key not in ("parts", "sandwiches")}
    # A list with nothing in it would be refused.
    filler = {"sites": ["filler"], "op": {"hidden": 2, "steps": [{"store": "filler"}]}}
    own["norms"] = [*entry.get("norms", []), filler]
    try:
        ops = _model.model(config | {"model_type": "measured"}, "bf16", {"measured": own}, True)
    except Error:
        return None
    return {
        (site, _spelling(op), op["hidden"])
        for sites, op in ops
        for site in sites
        if not op.get("residual") and not site.endswith("filler")
    }


def _is_misread(entry: Entry, config: dict[str, Any], norms: Norms, may_lack: bool) -> bool:
    listed = _listed(entry, config)
    if listed is None:
        return False
    own = [(site, norm) for site, norm in summary(norms) if norm != PART]
    if not all(norm.has_op for _, norm in own):
        return True
    built = {(site, _spelling(norm.op("bf16")), norm.hidden) for site, norm in own}
    listed = {(s, op, None if (s, op, None) in built else width) for s, op, width in listed}  # type: ignore[misc]
    return not (built <= listed if may_lack else built == listed)


def _random_values(measurement: Measurement) -> Iterator[Values]:
    draw = random.Random(1)
    for _ in range(_RANDOM_CHECKS):
        names = [name for name in measurement.sizes.point if draw.random() < 0.5]
        values = measurement.subject.base | measurement.sizes.random_values(names, (1, 2, 4))
        yield {**values, **draw.choice(measurement.cases)[0]}


def _culprits(measurement: Measurement, entry: Entry) -> list[str] | None:
    """The keys that are changed in the plainest config that the entry misreads, if there is one."""
    subject, observer = measurement.subject, measurement.observer
    for values in _random_values(measurement):
        observer.observe(values)
    switches = measurement.options
    found = []
    for values, norms in observer.seen.values():
        changed = [name for name in values if values[name] != subject.base.get(name, ...)]
        others = [name for name in changed if name not in measurement.sizes.point]
        # With few layers, another count or period may leave out a kind of layer.
        may_lack = any(type(values[name]) is int and values[name] > 0 for name in others)
        if norms is not None and _is_misread(entry, subject.nested(values), norms, may_lack):
            names = [name for name in others if name not in switches] or others or changed
            found.append([f"{x}.length" if f"{x}.1" in subject.keys else x for x in names])
    return min(found, key=len, default=None)


def _foreign_types(observer: Observer) -> set[str]:
    """A nested config of any type that is no part is known only for the type that it has."""
    subject, parts = observer.subject, {part.key for part in observer.parts.values()}
    specs = getattr(subject.config_class, "sub_configs", {})
    return {
        name
        for name, key in subject.keys.items()
        if key.is_nested_config
        and name not in parts
        and specs.get(name, type(key.value)) is not type(key.value)
    }


def _attempt(observer: Observer, fixed: set[str]) -> Entry:
    measurement = Measurement(observer, fixed)
    entry = EntryWriter(measurement, fixed).entry()
    for name in sorted(_foreign_types(observer)):
        nested = observer.subject.keys[name].value
        pinned: Entry = {f"{name}.model_type": f"'{nested.model_type}'"}
        has_stage_norms = any("hidden_states_norms" in x.site for x in measurement.sizes.slots)
        if has_stage_norms and hasattr(nested, "out_features"):
            keys = ("out_features", "out_indices")
            pinned |= {f"{name}.{key}": list(getattr(nested, key)) for key in keys}
        entry.setdefault("defaults", {}).update(pinned)
        entry.setdefault("fixed", []).extend(pinned)
    culprits = _culprits(measurement, entry)
    if culprits is not None:
        raise UnfitError(culprits)
    return entry


def derive_entry(subject: Subject) -> Entry:
    """Raises UnmeasurableError if even the subject's own config cannot be described."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        observer = Observer(subject)
        repair(observer)
        unshrunk = dict(subject.base)
        shrink(observer)
        entangled: set[str] = set()
        fixed: set[str] = set()
        observer.find_parts(entangled)
        for _ in range(_MOST_ATTEMPTS):
            try:
                return _attempt(observer, fixed)
            except EntangledError as error:
                entangled.add(error.args[0])
                observer.find_parts(entangled)
            except UnfitError as error:
                if set(error.args[0]) <= fixed:
                    break
                fixed.update(error.args[0])
                if any(subject.base.get(name) != unshrunk.get(name) for name in fixed):
                    subject.base = unshrunk
                    subject.find_keys()
                    observer.find_parts(entangled)
    raise UnmeasurableError("no expression over its config's keys gives its norms")
