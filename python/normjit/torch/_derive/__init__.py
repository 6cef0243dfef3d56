"""Derives a model's ops, and its family, from the model itself."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

import torch
from torch import nn

from normjit._errors import ArgumentError
from normjit._model import ModelOp
from normjit.torch._derive.family import derive_entry
from normjit.torch._derive.norms import Norm, site_of, survey
from normjit.torch._derive.observer import Observer, UnmeasurableError, summary
from normjit.torch._derive.subject import Subject, changed_values, is_config
from normjit.torch._probe import DTYPES


@dataclasses.dataclass(frozen=True)
class Derivation:
    """What `derive` found."""

    ops: list[ModelOp]
    """The op of each of the model's norm modules."""
    left: dict[str, str]
    """The sites that have no op, each with the reason."""
    families: dict[str, Any] | None
    """A table for the option `families`, which also serves other sizes of the model."""
    why_no_families: str | None = None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the file that `--families` takes."""
        if self.families is None:
            raise ArgumentError(f"the model has no family: {self.why_no_families}")
        Path(path).write_text(json.dumps(self.families, indent=2) + "\n")


def _subject_of(model: nn.Module) -> tuple[str, Subject]:
    config: Any = getattr(model, "config", None)
    if is_config(config) and config.model_type:
        return config.model_type, Subject(type(model), type(config), changed_values(config))
    if hasattr(model, "register_to_config"):
        values = {key: value for key, value in config.items() if not key.startswith("_")}
        return type(model).__name__, Subject(type(model), None, values)
    raise UnmeasurableError("it has no config of transformers or diffusers to build it from")


def _derive_family(model: nn.Module, norms: dict[str, Norm]) -> dict[str, Any]:
    """Also gives `norms` the widths that only a forward pass shows."""
    try:
        name, subject = _subject_of(model)
        built = survey(subject.build(subject.base)).norms
    except UnmeasurableError:
        raise
    except Exception as error:
        raise UnmeasurableError(f"it cannot be built again from its config: {error}") from error
    if summary(built) != summary(norms):
        raise UnmeasurableError("its norms have been changed since it was built from its config")
    norms |= Observer(subject).observe(subject.base, with_widths=True) or {}
    return {name: derive_entry(subject)}


def derive(model: nn.Module) -> Derivation:
    """Finds the ops of a loaded model, and a family that gives them from a config alone.

    Each norm module is run beside candidate ops. For a model of transformers, remote code included,
    or of diffusers, the class is then built on the meta device with one key after another changed,
    which takes some seconds. The model itself is left as it is, and may be on the meta device too.
    Other threads must not build modules meanwhile.
    """
    if hasattr(model, "get_base_model"):  # PEFT's wrapper
        model = model.get_base_model()  # type: ignore[operator]
    norms = survey(model).norms
    families, why_not = None, None
    with torch.random.fork_rng(devices=[]):
        try:
            families = _derive_family(model, norms)
        except UnmeasurableError as error:
            why_not = str(error)

    dtypes = [DTYPES[each.dtype] for each in model.parameters() if each.dtype in DTYPES]
    dtype = max(dtypes, key=dtypes.count, default="f32")
    sites: dict[Norm, list[str]] = {}
    left = {}
    for site, norm in dict.fromkeys((site_of(path), norm) for path, norm in norms.items()):
        if norm.hidden:
            sites.setdefault(norm, []).append(site)
        else:
            left[site] = "its width is not known" if norm.has_op else norm.form[1:]
    ops = [ModelOp(paths, norm.op(dtype)) for norm, paths in sites.items()]
    return Derivation(ops, left, families, why_not)
