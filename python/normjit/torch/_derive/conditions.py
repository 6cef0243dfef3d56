"""Finds the expression over a config's switches that says whether a model has something."""

import functools
import itertools
import json
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from normjit.torch._derive.formulas import Values

_MOST_WORDS = 64  # That the runtime takes.
_MOST_TESTS = 4  # That one `and` joins.


class Condition(NamedTuple):
    expression: str | bool
    keys: frozenset[str] = frozenset()


class _Test(NamedTuple):
    text: str
    key: str
    holds: int
    """A bit for each case."""


def literal(value: Any) -> str:
    """A value as a word of an expression."""
    return f"'{value}'" if isinstance(value, str) else json.dumps(value)


def _tests_of(key: str, values: list[Any]) -> Iterator[tuple[str, list[bool]]]:
    if not any(isinstance(value, str) for value in values):
        yield key, [bool(value) or value == {} for value in values]
    lists = [value if isinstance(value, list) else [] for value in values]
    for item in dict.fromkeys(item for each in lists for item in each if isinstance(item, str)):
        yield f"{literal(item)} in {key}", [item in each for each in lists]
    for word in dict.fromkeys(literal(each) for each in values if isinstance(each, str | int)):
        yield f"{key} == {word}", [literal(value) == word for value in values]


def _tests(cases: Sequence[Values]) -> list[_Test]:
    everywhere = (1 << len(cases)) - 1
    tests: dict[int, _Test] = {}
    for key in cases[0]:
        for text, results in _tests_of(key, [case[key] for case in cases]):
            holds = sum(result << index for index, result in enumerate(results))
            tests.setdefault(holds, _Test(text, key, holds))
            tests.setdefault(everywhere ^ holds, _Test(f"not {text}", key, everywhere ^ holds))
    return [test for test in tests.values() if test.holds not in (0, everywhere)]


def learn(cases: Sequence[Values], results: Sequence[bool]) -> Condition | None:
    """An `or` of `and`s that has each case's result. All cases have the same keys."""
    if all(results) or not any(results):
        return Condition(results[0])
    wanted = sum(result << index for index, result in enumerate(results))
    tests = _tests(cases)
    terms: list[tuple[int, tuple[_Test, ...]]] = []
    for count in range(1, _MOST_TESTS + 1):
        for term in itertools.combinations(tests, count):
            holds = functools.reduce(operator.and_, (test.holds for test in term))
            if holds and not holds & ~wanted:
                terms.append((holds, term))
        if functools.reduce(operator.or_, (holds for holds, _ in terms), 0) == wanted:
            break
    else:
        return None
    chosen = []
    while wanted:
        holds, term = max(terms, key=lambda each: ((each[0] & wanted).bit_count(), -len(each[1])))
        chosen.append(term)
        wanted &= ~holds
    text = " or ".join(" and ".join(test.text for test in term) for term in chosen)
    keys = frozenset(test.key for term in chosen for test in term)
    return Condition(text, keys) if len(text.split()) <= _MOST_WORDS else None
