"""Joins the measured entries with the notes, and writes them with what they share left out."""

import copy
import json
from typing import Any

Entry = dict[str, Any]
Table = dict[str, Entry]

_ORDER = (
    *("like", "prefix", "defaults", "nullable", "fixed", "unrelated", "unlisted", "refusals"),
    *("parts", "op", "fused", "norms", "more_norms", "sandwiches", "chains", "rotations", "feeds"),
)
_MERGED = ("defaults", "op", "fused")
_FUSIONS = ("sandwiches", "chains", "rotations", "feeds")
_LISTS = ("fixed", "unrelated", "unlisted", "refusals", "parts", *_FUSIONS)
# Others are described by how they differ from these, where they can be.
_BEST_KNOWN = (
    "llama",
    "qwen3",
    "gemma2",
    "deepseek_v3",
    "gpt2",
    "bert",
    "vit",
    "bart",
    "t5",
    "llava",
)
_LONGEST_LINEAGE = 4
_LINE_WIDTH = 140


def apply_note(entry: Entry, note: Entry) -> Entry:
    entry = copy.deepcopy(entry)
    if dropped := note.get("without"):
        rules = [r | {"sites": [s for s in r["sites"] if s not in dropped]} for r in entry["norms"]]
        entry["norms"] = [rule for rule in rules if rule["sites"]]
    for key, value in note.items():
        if key in _MERGED:
            entry[key] = entry.get(key, {}) | value
        elif key == "more_norms":
            entry["norms"] = entry["norms"] + value
        elif key == "fixed":
            entry[key] = entry.get(key, []) + value
        elif key == "adds":
            entry["norms"] = _with_adds(entry["norms"], value)
        elif key not in ("families", "why", "config", "from", "without"):
            entry[key] = value
    return entry


def _with_adds(rules: list[Entry], sites: list[str]) -> list[Entry]:
    changed: dict[str, Entry] = {}
    for rule in rules:
        for site in rule["sites"]:
            rest: Entry = rule | {"sites": []} | ({"add": True} if site in sites else {})
            changed.setdefault(json.dumps(rest, sort_keys=True), rest)["sites"].append(site)
    return [*changed.values()]


def _in_braces(paths: list[str]) -> list[str]:
    names: dict[str, list[str]] = {}
    for path in paths:
        names.setdefault(path[: path.rfind(".") + 1], []).append(path.rpartition(".")[2])
    return [
        parent + (own[0] if len(own) == 1 else "{" + ",".join(own) + "}")
        for parent, own in names.items()
    ]


def _tidy(entry: Entry, table: Table) -> Entry:
    """Puts the text model and the main norms first, and drops nested defaults that none reads."""
    entry = copy.deepcopy(entry)
    entry.get("norms", []).sort(key=lambda rule: ("op" in rule, "when" in rule))
    entry.get("parts", []).sort(key=lambda part: "text" not in part["config"])
    for feed in entry.get("feeds", []):
        feed["readers"] = _in_braces(feed["readers"])
    defaults = entry.get("defaults", {})
    for name, nested in defaults.items():
        if not isinstance(nested, dict):
            continue
        read = {key.removeprefix(name + "."): value for key, value in defaults.items()}
        read = {key: value for key, value in read.items() if f"{name}.{key}" in defaults}
        for part in entry.get("parts", []):
            if part["config"] == name:
                own = table[part.get("family", part.get("default_family"))].get("defaults", {})
                read = {key: ... if key in read else value for key, value in (read | own).items()}
        defaults[name] = {k: v for k, v in nested.items() if k in read and read[k] != v}
    return entry


def _difference(entry: Entry, base: Entry) -> Entry | None:
    """What the entry must say if it is like `base`. None if it cannot be."""
    changes: Entry = {}
    for key in (*_MERGED, "nullable"):
        own, inherited = entry.get(key, {}), base.get(key, {})
        if not set(inherited) <= set(own):
            return None
        if key == "nullable":
            own = [each for each in own if each not in inherited]
        else:
            own = {k: v for k, v in own.items() if k not in inherited or inherited[k] != v}
        changes |= {key: own} if own else {}
    rules, inherited = entry.get("norms", []), base.get("norms", [])
    if rules[: len(inherited)] != inherited:
        return None
    if more := rules[len(inherited) :]:
        changes["more_norms"] = more
    for key, nothing in (("prefix", ""), *((key, []) for key in _LISTS)):
        if entry.get(key, nothing) != base.get(key, nothing):
            changes[key] = entry.get(key, nothing)
    return changes


def _cost(entry: Entry) -> int:
    """Its length, and some more for a base that a reader would have to look up."""
    is_obscure = entry.get("like", _BEST_KNOWN[0]) not in _BEST_KNOWN
    return len(json.dumps(entry | {"like": ""})) + 40 * is_obscure


def share(table: Table) -> Table:
    """Makes each entry like the earlier one that leaves it the least to say."""
    full = {name: _tidy(entry, table) for name, entry in table.items()}
    known = [name for name in _BEST_KNOWN if name in full]
    plainest = sorted(full, key=lambda name: (len(full[name].get("norms", [])), len(name), name))
    shared: Table = {}
    depths: dict[str, int] = {}  # Of those that others may be like.
    for name in dict.fromkeys(known + plainest):
        entry = shared[name] = full[name]
        if "like" in entry or not (entry.get("norms") or entry.get("parts")):
            continue
        choices = [
            {"like": base} | changes
            for base, depth in depths.items()
            if depth < _LONGEST_LINEAGE
            and (full[base].get("norms") or full[base]["parts"] == entry.get("parts"))
            and (changes := _difference(entry, full[base])) is not None
        ]
        best = min([entry, *choices], key=_cost)
        shared[name] = best
        depths[name] = depths[best["like"]] + 1 if "like" in best else 1
    return shared


def _format(value: Any, column: int, indent: int) -> str:
    text = json.dumps(value)
    if column + len(text) < _LINE_WIDTH or not isinstance(value, dict | list):
        return text
    if isinstance(value, dict):
        pieces = [
            f"{json.dumps(key)}: {_format(each, indent + len(key) + 6, indent + 2)}"
            for key, each in value.items()
        ]
    else:
        pieces = [_format(each, indent + 2, indent + 2) for each in value]
    members = value.values() if isinstance(value, dict) else value
    is_flat = indent > 2 and not any(isinstance(each, dict) and each for each in members)
    lines = [pieces[0]]
    for piece in pieces[1:]:
        if is_flat and indent + len(lines[-1]) + len(piece) + 5 < _LINE_WIDTH:
            lines[-1] += ", " + piece
        else:
            lines.append(piece)
    margin = "\n" + " " * indent
    return f"{text[0]}{margin}  " + f",{margin}  ".join(lines) + f"{margin}{text[-1]}"


def to_text(table: Table) -> str:
    """The runtime finds an entry by its line: only an entry's name is indented by two spaces."""
    lines = []
    for name in sorted(table, key=str.lower):
        entry = {key: table[name][key] for key in sorted(table[name], key=_ORDER.index)}
        lines.append(f"  {json.dumps(name)}: {_format(entry, len(name) + 6, 2)}")
    return "{\n" + ",\n".join(lines) + "\n}\n"
