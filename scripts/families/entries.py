"""Derives an entry for each model class of transformers and diffusers, and keeps it in a folder."""

import hashlib
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import diffusers
import transformers
from rotation import measure_rotation

from normjit.torch import _derive, _probe
from normjit.torch._derive import catalog
from normjit.torch._derive.entry import Entry
from normjit.torch._derive.family import derive_entry
from normjit.torch._derive.observer import UnmeasurableError
from normjit.torch._derive.subject import Subject
from normjit.torch._derive.switches import with_optional_configs

_DENOISERS = (
    "Flux2Transformer2DModel",
    "FluxTransformer2DModel",
    "QwenImageTransformer2DModel",
    "SD3Transformer2DModel",
    "WanTransformer3DModel",
)


def all_names() -> list[str]:
    """The names of the families, with the causal language models first."""
    causal = transformers.models.auto.modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    return [*dict.fromkeys([*causal, *_DENOISERS, *transformers.CONFIG_MAPPING.keys()])]


def _subject(name: str, values: dict[str, Any]) -> Subject:
    if name not in transformers.CONFIG_MAPPING:
        return Subject(getattr(diffusers, name), None, values)
    kind = catalog.class_of(name)
    if kind is None:
        raise UnmeasurableError("transformers has no model that is built from such a config alone")
    config_class = catalog.config_class_of(name)
    return Subject(kind, config_class, with_optional_configs(config_class, values))


def _measure(name: str, values: dict[str, Any]) -> Entry:
    try:
        subject = _subject(name, values)
        return measure_rotation(subject, derive_entry(subject))
    except UnmeasurableError as error:
        reason = str(error)
    except ImportError:
        reason = "its class needs a library that was not installed when the table was made"
    except Exception as error:
        print(f"{name}: {error!r:.200}", file=sys.stderr)
        reason = "its class builds no model from its default config"
    return {"refusals": [{"reason": reason}]}


def _stamp() -> str:
    """Changes with all that a measurement follows from."""
    sources = [Path(_probe.__file__), Path(__file__).with_name("rotation.py")]
    sources += [*sorted(Path(_derive.__file__).parent.glob("*.py"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return f"{transformers.__version__} {diffusers.__version__} {digest[:16]}"


def measure_all(
    folder: Path, configs: dict[str, dict[str, Any]], chosen: list[str]
) -> Iterator[tuple[str, Entry]]:
    """Measures what the folder lacks, and what is out of date or else the `chosen` families."""
    folder.mkdir(parents=True, exist_ok=True)
    stamp = _stamp()
    for name in all_names():
        path, values = folder / f"{name}.json", configs.get(name, {})
        kept = json.loads(path.read_text()) if path.exists() else None
        if (
            kept is None
            or kept["values"] != values
            or (name in chosen if chosen else kept["stamp"] != stamp)
        ):
            start = time.process_time()
            kept = {"stamp": stamp, "values": values, "entry": _measure(name, values)}
            path.with_suffix(".new").write_text(json.dumps(kept))
            path.with_suffix(".new").replace(path)
            print(f"{name}: measured in {time.process_time() - start:.1f} s", flush=True)
        yield name, kept["entry"]
