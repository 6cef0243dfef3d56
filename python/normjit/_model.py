"""The ops of a whole model, from its config."""

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from normjit._frameworks import to_json
from normjit.lib import _native

# The path of a JSON file, or its contents.
Source = str | os.PathLike[str] | Mapping[str, Any]


class ModelOp(NamedTuple):
    """One distinct op, and the places that use it."""

    sites: list[str]
    """Paths of modules with N for each index, such as "model.layers.N.input_layernorm".

    A chain's site has several, each with the operands that take its parameters:
    "model.layers.N.post_mlp_layernorm (post_weight) -> model.norm (weight)".
    """
    op: dict[str, Any]
    """A description for `Kernel`."""


def model(
    config: Source, dtype: object = None, families: Source | None = None, fusions: bool = False
) -> list[ModelOp]:
    """Lists a model's norms as op descriptions, without compiling anything.

    `config` is a Hugging Face config.json, its folder, or its contents as a dict. `dtype` overrides
    the config's, and f32 is used if there is neither. `families` holds further model families.

    A norm that follows a residual add is listed twice: alone, and in an op that does the add too.
    With `fusions`, the list ends with the chains of steps that do a branch's norm, the residual
    add and the next norm in one launch.
    """
    if isinstance(families, os.PathLike):
        families = os.fspath(families)
    options = to_json({"dtype": dtype, "families": families, "fusions": fusions})
    if isinstance(config, Mapping):
        listing = _native.parse_model(to_json(config), options)
    else:
        listing = _native.read_model(os.fsencode(config), options)
    return [ModelOp(**entry) for entry in json.loads(listing)]
