"""A model's class as a function of its config's keys, for transformers and for diffusers."""

import contextlib
import copy
import dataclasses
import functools
import inspect
import operator
import re
import sys
from collections.abc import Iterator
from typing import Any, cast
from unittest import mock

import torch
from torch import nn

from normjit.torch._derive.formulas import Values

# Changing each of these would take time, and a norm seldom follows one.
_IDLE_KEYS = re.compile(
    r"^_|drop|_prob$|token_(id|index)|_ids?$|^init|use_cache|vocab|rope|position|label|^tie_|loss"
    r"|^(output_(hidden_states|attentions)|return_dict|dtype|architectures|problem_type)$"
    r"|^(chunk_size_feed_forward|transformers_version|is_encoder_decoder|per_layer_config)$"
)
_UNDECLARED_KEYS = re.compile(
    r"""(?:(?:get|has)attr\(\s*(?:self\.)?config,|kwargs\.(?:pop|get)\()\s*["'](\w+)["']"""
)
_SIZE_WORDS = re.compile(r'"(\w+_(?:dim|rank|size|eps|heads))"')


@dataclasses.dataclass(frozen=True)
class Key:
    name: str
    """Dotted for the key of a nested config, and for an item of a list of numbers."""
    default: Any
    """As declared; None for a key that is only looked for."""
    value: Any
    """What the model that is built from the subject's base sees."""
    annotation: str
    lines: tuple[str, ...]
    """The lines of the model's code that name it."""

    @property
    def is_nested_config(self) -> bool:
        return is_config(self.value)


def is_config(value: object) -> bool:
    return hasattr(type(value), "model_type") and hasattr(value, "to_dict")


def is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    return value is None or isinstance(value, bool | int | float | str)


def _is_idle(name: str, source: str) -> bool:
    """A few norms are as wide as a vocabulary, or as the part of a head that is rotated."""
    word = re.search(r"vocab_size$|rope_head_dim$", name)
    is_width = "embed_dim" in name or (word and re.search(rf"Norm\(.*{word[0]}", source))
    return bool(_IDLE_KEYS.search(name)) and not is_width


def _is_json(value: object) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_json(each) for key, each in value.items())
    return is_plain(value)


def _listed(value: Any) -> Any:
    return [_listed(each) for each in value] if isinstance(value, list | tuple) else value


@functools.cache
def _source_of(kind: type) -> str:
    try:
        return inspect.getsource(sys.modules[kind.__module__])
    except (KeyError, OSError, TypeError):
        return ""


@functools.cache
def _declared(kind: Any) -> dict[str, tuple[Any, str]]:
    """The default and the annotation of each key that a class declares."""
    declared = {}
    for field in dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ():
        default = None if field.default is dataclasses.MISSING else field.default
        declared[field.name] = _listed(default), str(field.type)
    for name, parameter in inspect.signature(kind.__init__).parameters.items():
        is_named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if is_named and name not in ("self", *declared):
            default = None if parameter.default is parameter.empty else parameter.default
            declared[name] = _listed(default), str(parameter.annotation)
    return declared


def changed_values(config: Any) -> dict[str, Any]:
    """The flat values that give `config` when its class is called with them."""
    try:
        plain = vars(type(config)())
    except Exception:
        plain = {}
    values: dict[str, Any] = {}
    for name, value in vars(config).items():
        if is_config(value):
            values |= nested_values(name, value)
        elif name.startswith("_") or name in ("dtype", "transformers_version"):
            continue
        elif plain.get(name, ...) != value and _is_json(value):
            values[name] = _listed(value)
    return values


def nested_values(name: str, config: Any) -> dict[str, Any]:
    inner = {"model_type": config.model_type, **changed_values(config)}
    if hasattr(config, "_out_features"):  # The stages that a backbone returns.
        inner["out_features"] = list(config.out_features)
    return {name: {}} | {f"{name}.{key}": value for key, value in inner.items()}


@contextlib.contextmanager
def _without_initial_values() -> Iterator[None]:
    """Drawing them takes most of the time, even on the meta device."""
    kinds = (nn.Linear, nn.Embedding, nn.LayerNorm, nn.modules.conv._ConvNd)
    originals = [(kind, kind.reset_parameters) for kind in kinds]
    for kind in kinds:
        kind.reset_parameters = lambda _: None  # type: ignore[method-assign]
    try:
        yield
    finally:
        for kind, original in originals:
            kind.reset_parameters = original  # type: ignore[method-assign]


def _accept(_: object) -> None:
    """Stands in for a config's checks."""


class Subject:
    """Builds one class on the meta device, from flat values such as {"text_config.head_dim": 8}."""

    def __init__(self, model_class: Any, config_class: Any, base: Values) -> None:
        self.model_class = model_class
        self.config_class = config_class
        """None for a class of diffusers, which takes the keys itself."""
        self.base = dict(base)
        """Values from which the class builds."""
        self.keys: dict[str, Key] = {}
        self._config_classes: set[type] = set()
        self.find_keys()

    def find_keys(self) -> None:
        """To be called again when the base has changed."""
        if self.config_class is None:
            declared = {name: each for name, (each, _) in _declared(self.model_class).items()}
            keys = self._keys_of(self.model_class, declared | self.base, "")
        else:
            keys = self._keys_of_config(self.config(self.base), "")
        self.keys = {key.name: key for key in keys}

    def nested(self, values: Values) -> dict[str, Any]:
        """As a config.json would hold them."""
        result: dict[str, Any] = {}
        for name in sorted(values, key=lambda each: each.count(".")):
            *path, last = name.split(".")
            holder: Any = result
            for depth, step in enumerate(path):
                if step not in holder:
                    key = self.keys.get(".".join(path[: depth + 1]))
                    holder[step] = list(key.value) if key and isinstance(key.value, list) else {}
                holder = holder[step]
                if holder is None:
                    break
            else:
                holder[int(last) if last.isdigit() else last] = copy.deepcopy(values[name])
        return result

    def config(self, values: Values) -> Any:
        # A config's own checks tie keys together, and would keep each from being changed alone.
        with contextlib.ExitStack() as stack:
            for kind in self._config_classes:
                stack.enter_context(mock.patch.object(kind, "validate", new=_accept))
            return self.config_class(**self.nested(values))

    def may_lack(self, name: str) -> bool:
        """Whether a nested config that is null stays so."""
        try:
            return operator.attrgetter(name)(self.config(self.base | {name: None})) is None
        except Exception:
            return False

    def build(self, values: Values) -> nn.Module:
        config = self.config_class and self.config(values)
        with torch.device("meta"), _without_initial_values():
            return cast(
                nn.Module,
                self.model_class(config) if config else self.model_class(**self.nested(values)),
            )

    def _keys_of_config(self, config: Any, prefix: str) -> Iterator[Key]:
        kind = type(config)
        self._config_classes |= {each for each in kind.__mro__ if "validate" in vars(each)}
        values = dict(vars(config))
        values |= {alias: values.get(name) for alias, name in config.attribute_map.items()}
        for key in self._keys_of(kind, values, prefix):
            yield key
            if key.is_nested_config:
                yield from self._keys_of_config(key.value, key.name + ".")

    def _keys_of(self, kind: type, values: Values, prefix: str) -> Iterator[Key]:
        source = _source_of(kind) + _source_of(self.model_class)
        if self.config_class is None:  # diffusers hands its keys on to blocks in other files.
            kinds: set[type] = {type(each) for each in self.build(self.base).modules()}
            source = "".join(sorted({_source_of(each) for each in kinds}))
        declared = _declared(kind)
        undeclared = _UNDECLARED_KEYS.findall(source) + _SIZE_WORDS.findall(_source_of(kind))
        names = dict.fromkeys([*declared, *values, *undeclared])
        for name in names:
            if _is_idle(name, source):
                continue
            default, annotation = declared.get(name, (None, ""))
            value = _listed(values.get(name))
            lines = tuple(line for line in source.splitlines() if name in line)
            yield Key(prefix + name, default, value, annotation, lines)
            if isinstance(value, list) and {*map(type, value)} == {int}:
                # A long list has a number for each layer, and only a last width reaches a norm.
                for index, item in [*enumerate(value)][-1 if len(value) > 8 else 0 :]:
                    yield Key(f"{prefix}{name}.{index}", item, item, "int", ())
