"""Builds a subject from one set of values after another, and keeps what it saw."""

import contextlib
import json
import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

from torch import nn

from normjit.torch._derive import catalog
from normjit.torch._derive.flow import Flow, trace
from normjit.torch._derive.formulas import Values
from normjit.torch._derive.norms import Norm, site_of, survey
from normjit.torch._derive.subject import Subject

Norms = dict[str, Norm]
"""By path. A part stands among them as one entry."""

PART = Norm("part")
# Values that make a norm fail build no model that anyone has.
_BROKEN = re.compile("it fails|no elements|elements wide|not known")


class UnmeasurableError(Exception):
    """The message says why the model has no family."""


class EntangledError(Exception):
    """A part's norms follow a key outside its own config, whose name is the argument."""


class Part(NamedTuple):
    """A model inside the model, which its own family describes."""

    key: str
    model_type: str
    has_head: bool


def summary(norms: Norms) -> set[tuple[str, Norm]]:
    """The same for any number of layers."""
    return {(site_of(path), norm) for path, norm in norms.items()}


def _under(norms: Norms, path: str) -> Norms:
    prefix = path + "." if path else ""
    return {each.removeprefix(prefix): norms[each] for each in norms if each.startswith(prefix)}


def base_path(model: nn.Module) -> str:
    """Where a model with a head keeps the rest."""
    name = getattr(model, "base_model_prefix", "")
    return name if model._modules.get(name) is not None else ""


@contextlib.contextmanager
def _noting_first_arguments(found: dict[nn.Module, Any]) -> Iterator[None]:
    """A norm without a weight is often told its width, and forgets it."""
    original = nn.Module.__init__

    def noting(module: nn.Module, *arguments: Any, **keywords: Any) -> None:
        original(module, *arguments, **keywords)
        caller = sys._getframe(1)
        if caller.f_code.co_argcount > 1:
            found[module] = caller.f_locals.get(caller.f_code.co_varnames[1])

    with mock.patch.object(nn.Module, "__init__", noting):
        yield


class Observer:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.parts: dict[str, Part] = {}
        """By path."""
        self.seen: dict[tuple[str, bool], tuple[Values, Norms | None]] = {}
        self.other_kinds: set[str] = set()
        self.experts: Values = {}
        """Their counts before the base was shrunk. A router fails with fewer than it picks."""
        self._part_norms: dict[tuple[str, str], set[tuple[str, Norm]]] = {}
        self._broken_at_base: set[str] = set()
        self._trusts_arguments = False

    def observe(self, values: Values, with_widths: bool = False) -> Norms | None:
        """None if the values build no model. `with_widths` also measures norms that know none."""
        name = json.dumps(values, sort_keys=True, default=str), with_widths
        if name not in self.seen:
            self.seen[name] = values, self._observe(values, with_widths)
        return self.seen[name][1]

    def flow(self, values: Values) -> Flow:
        try:
            model = self.subject.build(values)
        except Exception:
            return Flow()
        return trace(model, survey(model).norms)

    def find_parts(self, entangled: set[str]) -> None:
        self.seen.clear()
        self._part_norms.clear()
        self.parts = {}
        model = self.subject.build(self.subject.base)
        for key in self.subject.keys.values():
            if key.is_nested_config and "." not in key.name and key.name not in entangled:
                self.parts |= self._parts_of(model, key.name)

    def _parts_of(self, model: Any, key: str) -> dict[str, Part]:
        config: Any = getattr(model.config, key)
        if catalog.class_of(config.model_type) is None:
            return {}
        if catalog.config_class_of(config.model_type) is not type(config):
            return {}
        parts: dict[str, Part] = {}
        for path, module in model.named_modules():
            if id(getattr(module, "config", None)) != id(config) or site_of(path) != path:
                continue
            if path and not any(path.startswith(outer + ".") for outer in parts):
                has_head = type(module) is catalog.class_of(config.model_type)
                part = Part(key, config.model_type, has_head and bool(base_path(module)))
                if self._stands_alone(path, part, model):
                    parts[path] = part
        return parts

    def _stands_alone(self, path: str, part: Part, model: nn.Module) -> bool:
        """Whether the module is what its config builds by itself, also from defaults."""
        base = self.subject.base
        bare = {name: value for name, value in base.items() if not name.startswith(part.key + ".")}
        counts = {name: base[name] for name in base if name not in bare and "layers" in name}
        kind = catalog.class_of(part.model_type)
        for values in (base, bare | counts | {f"{part.key}.model_type": part.model_type}):
            try:
                whole = model if values is base else self.subject.build(values)
                own = self.subject.nested(values)[part.key]
                alone = Subject(kind, catalog.config_class_of(part.model_type), {}).build(own)
            except Exception:
                if values is base:
                    return False
                continue
            module = whole.get_submodule(path)
            alone = alone if part.has_head else alone.get_submodule(base_path(alone))
            if type(module) is not type(alone) or survey(module) != survey(alone):
                return False
        return True

    def _observe(self, values: Values, with_widths: bool) -> Norms | None:
        arguments: dict[nn.Module, Any] = {}
        try:
            with _noting_first_arguments(arguments) if with_widths else contextlib.nullcontext():
                model = self.subject.build(values)
        except Exception:
            return None
        everything = survey(model).norms
        if self._is_broken(everything, values):
            return None
        for path, part in self.parts.items():
            self._take_part(model, path, part, values, everything)
        found = survey(model)
        if values == self.subject.base:
            self.other_kinds = found.other_kinds
        norms = found.norms | {path: PART for path in self.parts if everything.get(path) == PART}
        if with_widths and any(norm.has_op and not norm.hidden for norm in norms.values()):
            self._add_widths(model, norms, arguments, values)
        return None if self._is_broken(norms, values) else norms

    def _is_broken(self, norms: Norms, values: Values) -> bool:
        broken = {norm.form for norm in norms.values() if _BROKEN.search(norm.form)}
        if values == self.subject.base:
            self._broken_at_base |= broken
        return not broken <= self._broken_at_base

    def _take_part(
        self, model: nn.Module, path: str, part: Part, values: Values, everything: Norms
    ) -> None:
        """Takes a part out of the model, and marks it in `everything`."""
        try:
            model.get_submodule(path)
        except AttributeError:
            return
        own = json.dumps(self.subject.nested(values).get(part.key), sort_keys=True, default=str)
        norms = summary(_under(everything, path))
        if self._part_norms.setdefault((path, own), norms) != norms:
            raise EntangledError(part.key)
        everything[path] = PART
        model.set_submodule(path, nn.Identity())

    def _add_widths(
        self, model: nn.Module, norms: Norms, arguments: dict[nn.Module, Any], values: Values
    ) -> None:
        paths = [path for path, norm in norms.items() if norm.has_op and not norm.hidden]
        told = {path: arguments.get(model.get_submodule(path)) for path in paths}
        widths = {path: width for path, width in told.items() if type(width) is int}
        if len(widths) < len(paths) or not self._trusts_arguments:
            traced = self.flow(values).widths
            self._trusts_arguments = all(
                traced.get(each, told[each]) == told[each] for each in told
            )
            widths |= traced
        by_site = {site_of(path): width for path, width in widths.items()}
        for path in paths:
            width = widths.get(path, by_site.get(site_of(path)))
            unknown = Norm(f"?{type(model.get_submodule(path)).__name__}: its width is not known")
            norms[path] = norms[path]._replace(hidden=width) if width else unknown
