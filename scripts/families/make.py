"""Writes runtime/model/families.json from the installed transformers and diffusers."""

import argparse
import gc
import json
import logging
import resource
import warnings
from pathlib import Path

import table
import torch
from entries import measure_all

_ROOT = Path(__file__).resolve().parents[2]
# With some changed values a class asks for tens of gigabytes. That build then merely fails.
_MOST_MEMORY = 6 << 30


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev families", description=__doc__)
    parser.add_argument("names", nargs="*", help="measure only these again, and what is missing")
    parser.add_argument("--cache", type=Path, default=_ROOT / "build/families")
    arguments = parser.parse_args()
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))

    notes = json.loads((Path(__file__).parent / "notes.json").read_text())
    configs = {
        name: note["config"] for note in notes if "config" in note for name in note["families"]
    }
    entries = {}
    for name, entry in measure_all(arguments.cache, configs, arguments.names):
        entries[name] = entry
        gc.collect()
        gc.freeze()  # The modules that were imported would slow each later collection.
    for note in notes:
        for name in note["families"]:
            entries[name] = table.apply_note(entries.get(note.get("from", name), {}), note)
    text = table.to_text(table.share(entries))
    (_ROOT / "runtime/model/families.json").write_text(text)
    print(f"{len(entries)} families in {len(text) // 1000} kB")


if __name__ == "__main__":
    main()
