"""Measures a subject: which norms it has with which switches, and what lies around them."""

import itertools
import math
import random
import re
from collections.abc import Iterator
from typing import Any

from normjit.torch._derive.flow import Flow
from normjit.torch._derive.formulas import Values
from normjit.torch._derive.norms import site_of
from normjit.torch._derive.observer import Observer, UnmeasurableError, summary
from normjit.torch._derive.sizes import COUNT_KEY, SizeFinder, Slot, UnfitError
from normjit.torch._derive.subject import Key
from normjit.torch._derive.switches import options_of

_FLOW_KEY = re.compile(
    r"parallel|residual|norm_(before|first)|normalize_before|(pre|post)_?(layer_?)?(norm|ln)"
)
_FACTOR_KEY = re.compile(r"residual.*(multiplier|scale|weight)")
_MIXTURE = re.compile(r"expert|moe|top_k")
_NORM_SWITCH = re.compile(r"norm|moe|cross|(^|_)ln")
_SIZE_KEY = re.compile(r"size|dim|eps|heads|width|d_model|channel|ratio|factor|speakers")
_MOST_SPARE_FLOWS = 2
_MOST_COMBINATIONS = 64
_DRAWN_COMBINATIONS = 32  # Where there are more.
_MOST_MEASUREMENTS = 8


def _is_size(key: Key) -> bool:
    return bool(_SIZE_KEY.search(key.name)) and (
        key.value is not None or key.name.endswith("head_dim")
    )


def repair(observer: Observer) -> None:
    """Some classes need a number that their config leaves unset."""
    subject = observer.subject
    unset = {
        key.name: 64 if "dim" in key.name or "size" in key.name else 2
        for key in subject.keys.values()
        if key.value is None and re.match(r"int \| None|typing.Optional\[int\]", key.annotation)
    }
    mixture = {name: value for name, value in unset.items() if _MIXTURE.search(name)}
    singles = [{name: value} for name, value in unset.items()]
    for values in ({}, *singles, mixture, unset):
        if observer.observe(subject.base | values) is not None:
            subject.base |= values
            subject.find_keys()
            return
    subject.build(subject.base)  # Raises the reason.


def shrink(observer: Observer) -> None:
    """Gives the subject's base as few layers as show all of its norms, to save time."""
    subject = observer.subject
    whole = observer.observe(subject.base) or {}
    counts = {
        key.name: key.value
        for key in subject.keys.values()
        if COUNT_KEY.search(key.name) and type(key.value) is int
    }
    for most in (2, 4, 6, 8, 12):
        for skipped in ("$^", "experts$"):
            fewer = {k: most for k, v in counts.items() if v > most and not re.search(skipped, k)}
            norms = observer.observe(subject.base | fewer)
            if norms is not None and summary(norms) == summary(whole):
                observer.experts = {name: counts[name] for name in fewer if "experts" in name}
                subject.base |= fewer
                subject.find_keys()
                return


class Measurement:
    def __init__(self, observer: Observer, fixed: set[str]) -> None:
        """The `fixed` keys are left alone. Raises UnfitError to ask for more of them."""
        self.observer = observer
        self.subject = observer.subject
        in_parts = tuple(part.key + "." for part in observer.parts.values())
        keys = [key for key in self.subject.keys.values() if key.name not in fixed]
        own_keys = [key for key in keys if not key.name.startswith(in_parts)]
        # A projector follows a tower's sizes, and none of its other keys.
        shared = [key for key in keys if key.name.startswith(in_parts) and _is_size(key)]
        self.sizes = SizeFinder(observer, own_keys + shared)
        self.options: dict[str, list[Any]] = {}
        """The values of each switch that matters."""
        self.cases: list[tuple[Values, set[Slot]]] = []
        self.flows: list[tuple[Values, Flow]] = []
        self.factors: dict[float, str] = {}
        """The keys that may scale a branch, by their values in the flows."""
        self._measurements = 0

        self.sizes.measure({})
        if not self._add_case({}):
            raise UnmeasurableError("it builds no model once its widths are changed")
        growing = self._find_switches(own_keys)
        for switches in self._combinations():
            self._add_case(switches)
        self._trace(own_keys, growing)

    def values(self, switches: Values) -> dict[str, Any]:
        return {**self.subject.base, **self.sizes.point, **switches}

    def _slots(self, switches: Values) -> set[Slot] | None:
        """None if the switches build no model."""
        for may_measure in (True, False):
            values = self.values(switches)
            norms = self.observer.observe(values)
            if norms is None:
                return None
            # Formulas may also read the switches, and the keys that the point leaves alone.
            known = {key.name: key.value for key in self.subject.keys.values()} | values
            slots = self.sizes.explain(norms, known)
            if slots is None and self._borrow_formulas(norms, known):
                slots = self.sizes.explain(norms, known)
            if slots is not None:
                return slots
            self._measurements += 1
            if may_measure and self._measurements <= _MOST_MEASUREMENTS:
                self.sizes.measure(switches)
        raise UnfitError([*switches][-1:])

    def _borrow_formulas(self, norms: Any, values: Values) -> bool:
        """A norm that only lost its bias, say, has the sizes that it had."""
        slots = self.sizes.slots
        changed = [
            slot._replace(form=norm.form)
            for site, norm in sorted(summary(norms), key=repr)
            for slot in slots
            if slot.site == site
            and norm.has_op
            and slot.hidden
            and slot._replace(form=norm.form).gives(norm, values)
        ]
        slots += [slot for slot in dict.fromkeys(changed) if slot not in slots]
        return bool(changed)

    def _add_case(self, switches: Values) -> bool:
        slots = self._slots(switches)
        if slots is not None and all(switches != other for other, _ in self.cases):
            self.cases.append((switches, slots))
        return slots is not None

    def _find_switches(self, keys: list[Key]) -> list[Values]:
        """Tries each key alone, then again wherever there are new norms. Returns those places."""
        growing: list[Values] = [{}]
        for start in growing:
            before = self._slots(start)
            for key in keys:
                is_simple = isinstance(key.value, bool | str | None) or key.value == []
                if key.name in start or (start and not is_simple):
                    continue
                known = set(self.sizes.slots)
                cases = [*self._try(key, start, before or set(), keys)]
                if all(slots == before for _, slots in cases):
                    continue
                self.cases += cases
                tried = self.options.setdefault(key.name, [])
                for switches, slots in cases:
                    if key.name in switches and switches[key.name] not in tried:
                        tried.append(switches[key.name])
                    if not start and not slots <= known:
                        growing.append(switches)
                        known |= slots
        return growing

    def _try(
        self, key: Key, start: Values, before: set[Slot], keys: list[Key]
    ) -> Iterator[tuple[Values, set[Slot]]]:
        holder = key.name[: key.name.rfind(".") + 1]
        layer_types = getattr(self.subject.keys.get(holder + "layer_types"), "value", None)
        options = options_of(key, layer_types)
        if key.is_nested_config and not self.subject.may_lack(key.name):
            options = []  # Its null stands for its default.
        if key.name in self.sizes.point and key.default is None:
            options = [] if key.name in self.sizes.defaults else [None]
        if isinstance(key.value, list) and f"{key.name}.1" in self.subject.keys and not start:
            self.observer.observe(self.subject.base | {key.name: key.value[:-1]})
        for option in options:
            switches = {**start, key.name: option}
            slots = self._slots(switches)
            if slots is None and isinstance(key.value, bool) and not start:
                yield from self._try_with_help(key, option, keys)
            # A period or a count that leaves a kind of layer out of a few is no switch.
            elif slots is not None and not (type(option) is int and option and slots < before):
                yield switches, slots

    def _try_with_help(
        self, key: Key, option: bool, keys: list[Key]
    ) -> Iterator[tuple[Values, set[Slot]]]:
        """Cross-attention needs is_decoder too, and a mixture its number of experts."""
        unset = {each.name: 2 for each in keys if each.value is None and _MIXTURE.search(each.name)}
        flags = [each for each in keys if isinstance(each.value, bool) and each is not key]
        choices: list[Values] = [unset, *({each.name: not each.value} for each in flags)]
        for helpers in choices:
            slots = self._slots({key.name: option, **helpers})
            if slots is not None:
                yield {key.name: option, **helpers}, slots
                if (alone := self._slots(helpers)) is not None:
                    yield helpers, alone
                return
        if _NORM_SWITCH.search(key.name):
            self.sizes.unchangeable.add(key.name)

    def _combinations(self) -> list[Values]:
        unset = object()
        choices = [[unset, *options] for options in self.options.values()]
        if math.prod(map(len, choices)) <= _MOST_COMBINATIONS:
            rows: Any = itertools.product(*choices)
        else:
            draw = random.Random(0).choice
            rows = ([draw(each) for each in choices] for _ in range(_DRAWN_COMBINATIONS))
        combinations = [
            {name: v for name, v in zip(self.options, row, strict=True) if v is not unset}
            for row in rows
        ]
        # No file gives the kinds of its layers twice.
        return [
            each for each in combinations if not {"layer_types", "layers_block_type"} <= {*each}
        ]

    def _trace(self, keys: list[Key], growing: list[Values]) -> None:
        if not any(slot.hidden for slot in self.sizes.slots):
            return
        factors = [
            key.name for key in keys if _FACTOR_KEY.search(key.name) and type(key.default) is float
        ]
        self.factors = {0.37 + index / 100: name for index, name in enumerate(factors)}
        odd = {name: value for value, name in self.factors.items()}
        flipped = [
            {key.name: not key.value}
            for key in keys
            if isinstance(key.value, bool) and _FLOW_KEY.search(key.name)
        ]
        for switches in growing + [each for each in flipped if each not in growing]:
            self._add_flow(switches, odd)
        spare = _MOST_SPARE_FLOWS if self.flows[0][1].adds else 0
        for switches, slots in self.cases:
            ran = {site_of(path) for _, flow in self.flows for path in flow.widths}
            is_new = all(switches != other for other, _ in self.flows)
            if spare and is_new and any(slot.hidden and slot.site not in ran for slot in slots):
                self._add_flow(switches, odd)
                spare -= 1

    def _add_flow(self, switches: Values, factors: Values) -> None:
        flow = self.observer.flow(
            {**self.subject.base, **self.observer.experts, **factors, **switches}
        )
        self.flows.append((switches, flow))
