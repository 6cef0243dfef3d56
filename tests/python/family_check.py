"""Compares what the table lists with the modules that transformers builds, one type at a time.

It shares the choice of each type's class and the probe with the derivation, and nothing else: its
configs pass transformers' own checks, have all their layers, and are saved as users' are.
`./dev families --check` runs it on every type.
"""

import collections
import copy
import functools
import gc
import json
import logging
import random
import re
import resource
import sys
import warnings
from pathlib import Path

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

import normjit
from normjit.torch._derive.catalog import class_of
from normjit.torch._derive.norms import site_of, survey

CAUSAL = list(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)
NOTES = json.loads((Path(__file__).parents[2] / "scripts/families/notes.json").read_text())
# What some classes need before they build at all.
NEEDED = {name: note["config"] for note in NOTES if "config" in note for name in note["families"]}
# For numbers that a class needs and its config leaves unset.
USUAL = {
    **dict.fromkeys(["head_dim", "moe_intermediate_size", "prediction_length"], 64),
    **dict.fromkeys(["indexer_head_dim", "indexer_budget"], 256),
    **dict.fromkeys(["num_key_value_heads", "indexer_n_heads", "indexer_compress_ratio"], 2),
    **dict.fromkeys(["n_routed_experts", "n_shared_experts", "num_experts"], 2),
    **dict.fromkeys(["num_experts_per_tok", "top_k_experts", "indexer_kv_heads"], 1),
}
WIDTH = re.compile(r"(hidden|embedding|emb)_sizes?$|(^|_)(dims?|rank|width)$|^(d_model|n_embd)$")
MOST_MEMORY = 6 << 30


def build(model_type, values):
    config = transformers.CONFIG_MAPPING[model_type](**copy.deepcopy(values))
    saved = json.loads(config.to_json_string()) | {"model_type": model_type}
    with torch.device("meta"):
        return saved, class_of(model_type)(config)


def first_that_builds(model_type, candidates):
    for values in candidates:
        try:
            return values, *build(model_type, values)
        except Exception:
            continue
    return None


def usual_values(config):
    return {key: USUAL[key] for key in USUAL if vars(config).get(key, 0) is None}


def starting_points(model_type):
    values = {}
    for path, value in NEEDED.get(model_type, {}).items():
        *outer, key = path.split(".")
        holder = functools.reduce(lambda each, name: each.setdefault(name, {}), outer, values)
        holder[key] = value
    yield values
    config = transformers.CONFIG_MAPPING[model_type](**copy.deepcopy(values))
    yield values | usual_values(config)
    if text := getattr(config, "text_config", None):
        yield values | {"text_config": usual_values(text)}


def changed(values, draw, factors):
    """Each eps gets a value of its own, and each width a factor."""
    result = {}
    for key, value in values.items():
        if isinstance(value, dict) and key != "per_layer_config":
            value = changed(value, draw, factors)
        elif re.search(r"eps(ilon)?$", key) and isinstance(value, float):
            value = draw.randint(11, 99) / 1e5
        elif WIDTH.search(key) and type(value) is int:
            value *= draw.choice(factors)
        elif WIDTH.search(key) and isinstance(value, list) and {*map(type, value)} == {int}:
            value = [item * factors[-1] for item in value]
        result[key] = value
    return result


def difference(config, model, families=None):
    """None if the listing is exact, "chains" if it is so only with fusions, or what is wrong."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            ops, verdict = normjit.model(config, "bf16", families), None
        except normjit.Error as error:
            if "takes a chain of steps" not in str(error):
                raise
            ops, verdict = normjit.model(config, "bf16", families, fusions=True), "chains"
    built = set()
    for path, norm in survey(model).norms.items():
        if not norm.has_op:
            return f"{path} has no op"
        built.add((site_of(path), json.dumps(norm.op("bf16"), sort_keys=True)))
    listed = set()
    for sites, op in ops:
        if "residual" in json.dumps(op) or "parts" in op:
            continue
        for site in (site for site in sites if not site.endswith("()")):
            # A module without a weight does not know its width.
            any_width = site, json.dumps(op | {"hidden": None}, sort_keys=True)
            listed.add(any_width if any_width in built else (site, json.dumps(op, sort_keys=True)))
    if listed == built:
        return verdict
    return f"only built: {sorted(built - listed)[:2]}; only listed: {sorted(listed - built)[:2]}"


def check(model_type, seed=0):
    """Returns one of "exact", "chains", "refused", "wrong", "no norms" and "unbuilt", and why."""
    try:
        start = class_of(model_type) and first_that_builds(model_type, starting_points(model_type))
    except Exception:
        start = None
    if not start:
        return "unbuilt", ""
    values, saved, model = start
    if not survey(model).norms:
        return "no norms", ""
    draw = random.Random(f"{model_type} {seed}")
    whole = json.loads(model.config.to_json_string(use_diff=False))
    candidates = (changed(whole, draw, factors) for factors in ((1, 2, 3), (2,), (1,)))
    cases = [(saved, model), (values | {"model_type": model_type}, model)]
    if other := first_that_builds(model_type, candidates):
        cases.append(other[1:])
    verdict = "exact", ""
    for config, built in cases:
        try:
            found = difference(config, built)
        except normjit.Error as error:
            verdict = "refused", str(error)
            continue
        if found not in (None, "chains"):
            return "wrong", found
        if found and verdict[0] == "exact":
            verdict = "chains", ""
    return verdict


def main(names):
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    verdicts = {}
    for name in names or dict.fromkeys([*CAUSAL, *transformers.CONFIG_MAPPING.keys()]):
        verdicts[name], why = check(name)
        print(f"{name}: {verdicts[name]} {why[:500]}", flush=True)
        gc.collect()
        gc.freeze()  # The modules that were imported would slow each later collection.
    for title, chosen in (("causal", CAUSAL), ("all", verdicts)):
        counts = collections.Counter(verdicts[name] for name in chosen if name in verdicts)
        print(f"{title}: {dict(counts.most_common())}")
    return "wrong" in verdicts.values()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
