"""The ops of a whole model, from its config."""

import importlib
import importlib.util
import json
import os
import re
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

from normjit._errors import ArgumentError
from normjit._frameworks import to_json
from normjit.lib import _native

# A path, JSON text, or the contents of a JSON file.
Source = str | os.PathLike[str] | Mapping[str, Any]

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_NAME = re.compile(r".*\.(json|gguf)", re.IGNORECASE)
_HUB_FILES = ("config.json", "params.json", "transformer/config.json", "adapter_config.json")


class ModelOp(NamedTuple):
    """One distinct op, and the places that use it."""

    sites: list[str]
    """Paths of modules with N for each index, such as "model.layers.N.input_layernorm".

    A chain's site has several, each with the operands that take its parameters:
    "model.layers.N.post_mlp_layernorm (post_weight) -> model.norm (weight)".
    """
    op: dict[str, Any]
    """A description for `Kernel`."""


def is_json_text(text: object) -> bool:
    is_json = isinstance(text, str) and text.lstrip("\ufeff \t\r\n").startswith(("{", "["))
    return is_json and not os.path.exists(str(text))


def _is_hub_name(text: str) -> bool:
    """A mistyped path is not sent to the hub if it names a file, or lies in a folder here."""
    is_local = os.path.exists(os.path.dirname(text)) or _FILE_NAME.fullmatch(text)
    return bool(_HUB_NAME.fullmatch(text)) and not is_local


def _download_config(name: str) -> str:
    if importlib.util.find_spec("huggingface_hub") is None:
        raise ArgumentError(
            f"there is no file or folder {name}. For a model of the hub, install huggingface_hub"
        )
    hub = importlib.import_module("huggingface_hub")
    errors = []
    for file in _HUB_FILES:
        try:
            return str(hub.hf_hub_download(name, file))
        except hub.errors.EntryNotFoundError as error:
            errors.append(error)
        except (OSError, ValueError) as error:
            errors = [error]
            break
    reason = str(errors[0]).strip().partition("\n")[0]
    raise ArgumentError(
        f"there is no file or folder {name}, and the hub gave no config of that name: {reason}"
    ) from errors[0]


def local_path(source: str | bytes | os.PathLike[str]) -> str:
    """The path itself, or that of the config of the hub's model that a string names."""
    if isinstance(source, str) and _is_hub_name(source):
        return _download_config(source)
    return os.fsdecode(source)


def options_of(dtype: object, families: Source | None, fusions: bool) -> dict[str, object]:
    if isinstance(families, os.PathLike):
        families = os.fspath(families)
    return {"dtype": dtype, "families": families, "fusions": fusions}


def model(
    config: Source, dtype: object = None, families: Source | None = None, fusions: bool = False
) -> list[ModelOp]:
    """Lists a model's norms as op descriptions, without compiling anything.

    `config` is a config.json, a params.json or a GGUF file; a model's folder; a config's contents,
    as a dict or as JSON text; or a name on the Hugging Face hub, such as "Qwen/Qwen3-8B". `dtype`
    overrides the config's, and f32 is used if there is neither. `families` holds further families.

    A norm that follows a residual add is listed twice: alone, and in an op that does the add too.
    With `fusions`, the list ends with the model's chains of steps and its quantized forms. A
    warning names what the list leaves out.
    """
    options = to_json(options_of(dtype, families, fusions))
    if isinstance(config, Mapping) or is_json_text(config):
        listing = _native.parse_model(to_json(config), options)
    else:
        listing = _native.read_model(os.fsencode(local_path(config)), options)
    entries, notes = json.loads(listing)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return [ModelOp(**entry) for entry in entries]
