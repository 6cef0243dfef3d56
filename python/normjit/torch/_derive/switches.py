"""The values worth trying for a key that may add, remove or change a norm."""

import re
from typing import Any

from normjit.torch._derive.sizes import usual_number
from normjit.torch._derive.subject import Key, nested_values

_WORD = re.compile(r"""["']([\w-]+)["']""")
_ACTIVATIONS = ("silu", "swish", "sigmoid", "gelu")
# transformers still reads these older names of layer types.
_OLDER_NAMES = {
    "linear_attention": ["mamba"],
    "full_attention": ["attention"],
    "indexed_attention": [
        "full_attention",
        "deepseek_sparse_attention",
        "qwen_sparse_attention",
        "minimax_m3_sparse",
    ],
}
_LAYER_TYPES = ("layer_types", "layers_block_type")


def _compared_words(key: Key) -> list[str]:
    name = key.name.rpartition(".")[2]
    lines = [line for line in key.lines if re.search(rf"\b{name}\b.*(==|!=| in )", line)]
    words = [word for line in (*lines, key.annotation) for word in _WORD.findall(line)]
    return [word for word in dict.fromkeys(words) if word != name]


def _lists_of(words: list[str]) -> list[list[str]]:
    """Layers all of one kind, and of every kind, in each spelling."""
    if set(words) <= {"linear_attention", "mamba"} and len(words) > 1:
        words = [*words[:-1], "full_attention"]  # A hybrid whose default has no attention.
    kinds = [*dict.fromkeys(words)]
    renamed = [(kind, older) for kind in kinds for older in _OLDER_NAMES.get(kind, [])]
    uniform = [[kind] * len(words) for kind in kinds + [older for _, older in renamed]]
    mixed = [[older if word == kind else word for word in words] for kind, older in renamed]
    return uniform + ([words, *mixed] if len(kinds) > 1 else [])


def options_of(key: Key, layer_types: Any) -> list[Any]:
    """`layer_types` is the value of the key of that name, for its other spelling."""
    name, value = key.name.rpartition(".")[2], key.value
    is_tested = any(re.search(rf"\b(if|or|and)\b.*\b{name}\b|\b{name} or", x) for x in key.lines)
    may_be_null = [None] * (is_tested and "None" in key.annotation and value is not None)
    if key.is_nested_config:
        return [None]
    if isinstance(value, bool) or (value is None and "bool" in key.annotation):
        return [not value] if key.default is not None else [True, False]
    if isinstance(value, str) or (value is None and re.match(r"(<class ')?str", key.annotation)):
        words = _compared_words(key) + [*_ACTIVATIONS] * (value in _ACTIVATIONS)
        return [word for word in dict.fromkeys(words) if word != value] + may_be_null
    if value is None and name in _LAYER_TYPES:
        value = layer_types
    if isinstance(value, list):
        is_words = bool(value) and all(isinstance(item, str) for item in value)
        may_be_empty = bool(key.default) and (is_tested or "ind" in name)
        return _lists_of(value) if is_words else [[]] * may_be_empty + [[0]] * (not value)
    compared = [int(n) for x in key.lines for n in re.findall(rf"\b{name} [=!]= (\d+)\b", x)]
    if value is None:
        is_number = not re.search(r"(?i)list|dict|tuple|config", key.annotation)
        return [*compared, usual_number(key) or 48] * is_number + [False] * (not key.annotation)
    if type(value) in (int, float):
        is_count = re.search(r"layers?$|depth$|blocks$", name) and value > 0
        flipped = [0 if value else 48] * (is_tested and not is_count and "eps" not in name)
        return [each for each in dict.fromkeys(compared + flipped) if each != value] + may_be_null
    return []


def with_optional_configs(config_class: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Adds values for each nested config, also those that a model lacks by default."""
    config = config_class(**{name: value for name, value in given.items() if "." not in name})
    values: dict[str, Any] = {}
    for name, spec in getattr(config_class, "sub_configs_defaults", {}).items():
        nested = getattr(config, name, None)
        if nested is None and spec.model_type:
            nested = spec.default_config
        if hasattr(nested, "model_type"):
            values |= nested_values(name, nested)
    return values | given
