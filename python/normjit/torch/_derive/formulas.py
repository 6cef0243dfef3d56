"""Finds the expression over a config's keys that gives a width or an eps in every sample."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

Values = Mapping[str, Any]
Operand = str | int | float
# Worked out from left to right. The first operator is always "*".
Product = tuple[tuple[str, Operand], ...]

_MOST_KEYS = 4


@dataclasses.dataclass(frozen=True)
class Formula:
    """A sum of products."""

    products: tuple[Product, ...]

    @staticmethod
    def of(operand: Operand) -> "Formula":
        return Formula(((("*", operand),),))

    @property
    def operands(self) -> list[Operand]:
        return [operand for product in self.products for _, operand in product]

    @property
    def keys(self) -> list[str]:
        return [operand for operand in self.operands if isinstance(operand, str)]

    def evaluate(self, values: Values) -> Any:
        """None if a key has no value that fits."""
        total = 0
        for product in self.products:
            result = 1
            for symbol, operand in product:
                number = values.get(operand) if isinstance(operand, str) else operand
                if not isinstance(number, int | float) or (symbol == "//" and number == 0):
                    return None
                result = result * number if symbol == "*" else result // number  # type: ignore[assignment]
            total += result
        return total

    def expression(self) -> Operand:
        """As a families file has it."""
        if len(self.operands) == 1:
            return self.operands[0]
        return " + ".join(
            " ".join(f"{symbol} {operand}" for symbol, operand in product).removeprefix("* ")
            for product in self.products
        )


def _shapes(keys: Sequence[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Numerators and denominators, the simplest first."""
    for count in range(1, _MOST_KEYS + 1):
        for chosen in itertools.combinations(keys, count):
            for powers in itertools.product((1, -1, 2), repeat=count):
                pairs = list(zip(chosen, powers, strict=True))
                if above := [key for key, power in pairs for _ in range(power)]:
                    yield above, [key for key, power in pairs if power < 0]


def _orders(above: Sequence[Operand], below: Sequence[Operand]) -> Iterator[Product]:
    """Division rounds down, so its place matters."""
    times, over = [("*", each) for each in above], [("//", each) for each in below]
    yield (*times, *over)
    yield (*times, *over, ("//", 1))
    for first in range(len(times) if over else 0):
        yield (times[first], *over, *times[:first], *times[first + 1 :])


def _products(keys: Sequence[str], values: Values, target: float) -> Iterator[Formula]:
    for has_factor in (False, True):
        for above, below in _shapes(keys):
            factor = Fraction(1)
            if has_factor:
                factor = Fraction(target)
                for key in above:
                    factor /= Fraction(values[key])
                for key in below:
                    factor *= Fraction(values[key])
                factor = factor.limit_denominator(64)
            numerator = [factor.numerator] * (factor.numerator != 1)
            denominator = [factor.denominator] * (factor.denominator != 1)
            for product in _orders([*above, *numerator], [*below, *denominator]):
                yield Formula((product,))


def _sums(keys: Sequence[str], values: Values, target: float) -> Iterator[Formula]:
    """A simple product, plus another or a number."""
    terms = [
        next(_orders([*above, *factor], below))
        for above, below in _shapes(keys)
        if len(above) + len(below) <= 2
        for factor in ([], [2])
    ]
    for pair in itertools.combinations(terms, 2):
        yield Formula(pair)
    for term in terms:
        yield Formula((term, (("*", target - Formula((term,)).evaluate(values)),)))


def fit(keys: Sequence[str], samples: Sequence[tuple[Values, float]]) -> Formula | None:
    """The simplest formula over `keys` that gives each sample's number from its values."""
    values, target = samples[0]
    keys = [key for key in keys if all(each.get(key) for each, _ in samples)]
    candidates = itertools.chain(
        [Formula.of(target)], _products(keys, values, target), _sums(keys, values, target)
    )
    for formula in candidates:
        if all(formula.evaluate(each) == number for each, number in samples):
            return formula
    return None
