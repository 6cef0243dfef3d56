"""Finds the keys that set each width and eps, and their defaults, by changing them."""

import random
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from normjit.torch._derive.formulas import Formula, Values, fit
from normjit.torch._derive.norms import Norm, site_of
from normjit.torch._derive.observer import Norms, Observer
from normjit.torch._derive.subject import Key

COUNT_KEY = re.compile(r"(layers?|depth|blocks)$|^n_layer|experts$")

_FLOAT_SIZE = re.compile(r"eps|ratio|factor|expan|mult|scale|size|dim|width")
_RATIO = re.compile(r"ratio|factor|mult|depth")
_SAMPLES = 6
_ATTEMPTS = 40
_UNSET_WIDTH = 48
_UNSET_EPS = 3e-3


class UnfitError(Exception):
    """No formula gives a size. The argument has the keys that the size follows."""


class Slot(NamedTuple):
    """An op that a site has in some models of the family."""

    site: str
    form: str
    hidden: Formula | None = None
    eps: Formula | None = None

    @property
    def keys(self) -> list[str]:
        return [key for each in (self.hidden, self.eps) if each for key in each.keys]

    def gives(self, norm: Norm, values: Values) -> bool:
        return self.form == norm.form and all(
            size is None or (formula is not None and formula.evaluate(values) == size)
            for formula, size in ((self.hidden, norm.hidden), (self.eps, norm.eps))
        )


def usual_number(key: Key) -> int | float | None:
    """A value to start from, if the key may hold a width, an eps or a factor of one."""
    if isinstance(key.value, float) and not _FLOAT_SIZE.search(key.name):
        return None
    if type(key.value) in (int, float):
        return key.value if key.value > 0 else None
    if key.value is not None or re.search(r"(?i)list|dict|tuple|bool|str", key.annotation):
        return None
    if "eps" in key.name:
        return _UNSET_EPS
    return 1.5 if "float" in key.annotation else _UNSET_WIDTH


def _changed_sizes(before: Norms, after: Norms) -> set[str]:
    return {
        path
        for path, norm in before.items()
        if path in after and after[path].form == norm.form and after[path] != norm
    }


class SizeFinder:
    def __init__(self, observer: Observer, keys: list[Key]) -> None:
        self._observer = observer
        self._usual = {key.name: each for key in keys if (each := usual_number(key)) is not None}
        self._keys = {key.name: key for key in keys}
        self._random = random.Random(0)
        self._measured: list[list[Slot]] = []
        self.slots: list[Slot] = []
        self.point: dict[str, Any] = {}
        """A value for each key that matters, so that no two sizes agree by chance."""
        self.defaults: dict[str, Any] = {}
        """Numbers and expressions."""
        self.unchangeable: set[str] = set()
        """Keys that may set a width, and with which no other value built a model."""

    def explain(self, norms: Norms, values: Values) -> set[Slot] | None:
        """The known slots that give these norms, if all have one."""
        found: set[Slot] = set()
        for site, norm in {(site_of(path), norm) for path, norm in norms.items()}:
            fitting = [
                slot for slot in self.slots if slot.site == site and slot.gives(norm, values)
            ]
            if not fitting and norm.has_op and not norm.hidden:
                fitting = [slot for slot in self.slots if slot.site == site and not slot.hidden]
            if not fitting and not norm.has_op:
                self.slots.append(Slot(site, norm.form))
                fitting = self.slots[-1:]
            if not fitting:
                return None
            # Slots that were measured together agree only by chance. Others are alternatives.
            together = next((each for each in self._measured if fitting[0] in each), fitting)
            found.update(slot for slot in fitting if slot in together or not norm.hidden)
        return found

    def measure(self, switches: Values) -> None:
        """Adds the slots that the model has with these switches."""
        start = {**self._observer.subject.base, **switches}
        norms = self._observe(start)
        self.explain({path: norm for path, norm in (norms or {}).items() if not norm.has_op}, start)
        if norms is None or not any(norm.has_op for norm in norms.values()):
            return
        numbers = {
            k: v for k, v in switches.items() if type(v) in (int, float) and v not in (0, 1, 2)
        }
        self._usual = numbers | self._usual
        names = [name for name in self._usual if name not in switches or name in numbers]
        names = [name for name in names if not isinstance(start.get(name), list | dict | str)]
        causes, stubborn = self._scan(start, norms, names)
        # An optional key may hide others when it is given, and also when it is not.
        optional = [name for name in causes if self._keys[name].default is None]
        bare = {
            name: value for name, value in start.items() if name not in {*optional} - {*switches}
        }
        if bare != start and (without := self._observe(bare)):
            for name, paths in self._scan(bare, without, names)[0].items():
                causes.setdefault(name, set()).update(paths)
        given = {name: self._usual[name] for name in causes}
        if optional:
            given = next(self._samples(start, [*causes]), (given, norms))[0]
            norms = self._observe(start | given) or norms
            for name, paths in self._scan(start | given, norms, names)[0].items():
                causes.setdefault(name, set()).update(paths)
        causes |= {name: set(norms) for name in stubborn}
        samples = [*self._samples(start, [*causes])] or [({}, norms)]
        samples.sort(key=lambda sample: -len({*sample[1].values(), *sample[0].values()}))
        samples += self._single_changes(start, samples[0][0])
        slots = self._fit_slots(samples, causes, norms)
        self._measured.append(slots)
        self.slots += [slot for slot in slots if slot not in self.slots]

        used = dict.fromkeys(key for slot in slots for key in slot.keys)
        self._fit_defaults(start, [*used], slots, samples, [*causes])
        self.point = {k: v for k, v in samples[0][0].items() if k not in switches} | self.point
        widths = [norm.hidden for norm in norms.values() if norm.hidden]
        for name in stubborn:
            is_constant = all(each.get(name) in (None, self._usual[name]) for each, _ in samples)
            if is_constant and any(width % self._usual[name] == 0 for width in widths):
                self.unchangeable.add(name)

    def random_values(self, names: list[str], factors: tuple[int, ...]) -> dict[str, Any]:
        return {
            name: round(self._random.uniform(1, 9), 2) / 1e4
            if self._usual[name] < 0.01
            else self._usual[name] * self._random.choice(factors)
            for name in names
        }

    def _observe(self, values: Values) -> Norms | None:
        return self._observer.observe(values, with_widths=True)

    def _scan(
        self, start: dict[str, Any], norms: Norms, names: list[str]
    ) -> tuple[dict[str, set[str]], list[str]]:
        """The paths whose sizes follow each key, and the keys that cannot be changed alone."""
        causes, stubborn = {}, []
        for name in names:
            value = start.get(name) or self._usual[name]
            is_unset = self._keys[name].value is None and value == _UNSET_WIDTH
            for trial in (value * 2, 16 if is_unset else value // 2 or 3, value + 1):
                if after := self._observe(start | {name: trial}):
                    break
            if is_unset and after and trial == 16:
                self._usual[name] = trial  # It must divide something.
            if after is None and self._keys[name].value is not None:
                stubborn.append(name)
            # A count of layers moves the sizes that there are to other paths.
            is_count = COUNT_KEY.search(name) and after and len(after) != len(norms)
            if after and not is_count and (paths := _changed_sizes(norms, after)):
                causes[name] = paths
        return causes, stubborn

    def _samples(
        self, start: dict[str, Any], names: list[str]
    ) -> Iterator[tuple[dict[str, Any], Norms]]:
        """Random values that build a model. They grow plainer while they do not."""
        found = 0
        for attempt in range(_ATTEMPTS if names else 0):
            factors = ((1, 2, 3, 4, 5, 7), (1, 2, 4), (1, 1, 2))[min((attempt - found) // 8, 2)]
            values = self.random_values(names, factors)
            if norms := self._observe(start | values):
                yield values, norms
                found += 1
            if found == _SAMPLES:
                return

    def _single_changes(
        self, start: dict[str, Any], values: dict[str, Any]
    ) -> list[tuple[dict[str, Any], Norms]]:
        """Odd values show where a division rounds, and a list's item from its twin."""
        changes = [
            values | {name: value + 3} for name, value in values.items() if isinstance(value, int)
        ]
        return [(each, norms) for each in changes if (norms := self._observe(start | each))]

    def _fit_slots(
        self, samples: list[tuple[dict[str, Any], Norms]], causes: dict[str, set[str]], paths: Norms
    ) -> list[Slot]:
        formulas: dict[tuple[Any, ...], Formula | None] = {}

        def formula_of(path: str, form: str, field: int) -> Formula:
            keys = [name for name, changed in causes.items() if path in changed]
            sizes: list[Any] = [
                (values, norms[path][field])
                for values, norms in samples
                if path in norms and norms[path].form == form
            ]
            known = (*keys, *(size for _, size in sizes))
            if known not in formulas:
                formulas[known] = fit(keys, sizes)
            if (formula := formulas[known]) is None:
                # Real models differ in their widths, and seldom in their ratios and factors.
                keys = [key for key in keys if ("eps" in key) == (field == 2)] or keys
                raise UnfitError([key for key in keys if _RATIO.search(key)] or keys)
            return formula

        slots = [
            Slot(site_of(path), form, formula_of(path, form, 1), formula_of(path, form, 2))
            for path, (form, hidden, _) in samples[0][1].items()
            if hidden and path in paths
        ]
        return [*dict.fromkeys(slots)]

    def _fit_defaults(
        self,
        start: dict[str, Any],
        names: list[str],
        slots: list[Slot],
        samples: list[tuple[dict[str, Any], Norms]],
        causes: list[str],
        absent: tuple[str, ...] = (),
    ) -> None:
        """Leaves out each key, and fits the value that the model then acts on."""
        for name in names:
            if name in self.defaults or name.rpartition(".")[2].isdigit():
                continue
            gone = (*absent, name)
            implied = []
            for values, _ in samples:
                rest = {key: value for key, value in values.items() if key not in gone}
                norms = self._observe({k: v for k, v in (start | rest).items() if k not in gone})
                if norms and (value := self._implied(name, absent, values, slots, norms)):
                    implied.append((rest, value))
                    if value == self._keys[name].default and len(implied) == 2:
                        break
            formula = fit([key for key in causes if key not in gone], implied) if implied else None
            if formula is None:
                continue
            self.defaults[name] = formula.expression()
            # Only a key that stands in as it is shows its own default through this one.
            is_alias = len(formula.operands) == 1
            for key in formula.keys:
                self.point.setdefault(key, samples[0][0][key])
                self._fit_defaults(start, [key], slots, samples, causes, gone if is_alias else ())
                if key not in self.defaults and self._keys[key].default is not None:
                    self.defaults[key] = self._keys[key].default

    def _implied(
        self, name: str, aliases: tuple[str, ...], values: Values, slots: list[Slot], norms: Norms
    ) -> int | float | None:
        """The value of a key with which the slots give these norms."""
        name = aliases[0] if aliases else name
        users = [slot for slot in slots if name in slot.keys]
        pairs = [(s, n) for path, n in norms.items() for s in users if s.site == site_of(path)]
        guesses = [self._keys[name].default]
        for slot, norm in pairs:
            guesses.append(norm.eps if slot.eps == Formula.of(name) else None)
            if slot.hidden and norm.hidden and (width := slot.hidden.evaluate(values)):
                for guess in (
                    values[name] * norm.hidden / width,
                    values[name] * width / norm.hidden,
                ):
                    guesses.append(round(guess) if isinstance(values[name], int) else guess)
        for guess in filter(None, dict.fromkeys(guesses)):
            tried = {**values, name: guess}
            if pairs and all(
                any(each.site == slot.site and each.gives(norm, tried) for each in slots)
                for slot, norm in pairs
            ):
                return guess  # type: ignore[no-any-return]
        return None
