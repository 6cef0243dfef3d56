"""normjit.precompile and normjit.counters."""

import json
import os
import signal
import subprocess
import sys

import pytest

import normjit

OP = {"norm": "l2", "hidden": 37, "dtype": "f32"}


def test_precompiling_warms_up_the_process():
    normjit.precompile(OP)
    before = normjit.counters()
    # It is in memory if it was compiled just now, and on disk if an earlier run left it there.
    hits = normjit.Kernel(OP).origin + "_hits"
    assert normjit.counters() == before._replace(**{hits: getattr(before, hits) + 1})


def test_a_bundle_serves_a_process_that_cannot_compile(tmp_path):
    path, bundle = tmp_path / "op.json", tmp_path / "bundle"
    path.write_text(json.dumps(OP))
    normjit.precompile([path, {**OP, "hidden": 38}], ["cpu"], output=bundle)
    environment = {
        "NORMJIT_BUNDLE_PATH": str(bundle),
        "NORMJIT_CACHE_DIR": str(tmp_path / "empty"),
        "NORMJIT_NO_COMPILE": "1",
    }
    script = f"import normjit; normjit.Kernel({OP}); assert normjit.counters().bundle_hits == 1"
    subprocess.run([sys.executable, "-c", script], env=os.environ | environment, check=True)


CONFIG = {"model_type": "llama", "hidden_size": 24, "num_attention_heads": 2}


def requests_for(inputs):
    """How many kernels precompiling asks for."""
    before = sum(normjit.counters()[:4])
    normjit.precompile(inputs)
    return sum(normjit.counters()[:4]) - before


@pytest.mark.parametrize(
    "spell",
    [
        lambda entries: entries,
        lambda entries: [entries, entries],
        iter,
        lambda entries: [json.dumps(op) for _, op in entries],
        lambda entries: json.dumps([entry._asdict() for entry in entries]),
        lambda entries: "\n" + json.dumps(CONFIG, indent=2),
    ],
    ids=["model", "models", "iterator", "texts", "listing", "config"],
)
def test_inputs_may_be_a_models_ops_or_json_text(spell):
    entries = normjit.model(CONFIG)
    assert requests_for(spell(entries)) == len(entries) > 1


def test_an_input_may_stand_alone():
    assert requests_for(normjit.model(CONFIG)[0]) == 1
    assert requests_for(json.dumps(OP)) == 1


def test_a_path_may_look_like_json(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "[op].json").write_text(json.dumps(OP))
    normjit.precompile("[op].json", output="bundle")
    assert os.listdir("bundle")


@pytest.mark.parametrize(("wrong", "message"), [('{"norm": ', "an input"), (7, "not int")])
def test_what_is_no_input_is_refused(wrong, message):
    with pytest.raises(normjit.ArgumentError, match=message):
        normjit.precompile([OP, wrong])


INTERRUPTED = """
import os, signal, sys, threading, time, normjit

def interrupt():
    while normjit.counters().compilations == 0:
        time.sleep(0.001)
    os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
ops = [{"norm": "rms", "hidden": hidden, "dtype": "f32"} for hidden in range(1, 201)]
threading.Thread(target=interrupt).start()
try:
    normjit.precompile(ops, output=sys.argv[1] or None, threads=2)
except KeyboardInterrupt:
    done = normjit.counters().compilations
    assert done < len(ops) / 2, done
    # What was begun is whole, and nothing else goes on compiling.
    normjit.precompile(ops[: done + 1], output=sys.argv[1] or None)
    assert normjit.counters().compilations == done + 1
    raise
"""


@pytest.mark.parametrize("output", ["", "bundle"])
def test_ctrl_c_stops_after_the_kernels_under_way(output, tmp_path):
    environment = os.environ | {"NORMJIT_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, "-c", INTERRUPTED, output and tmp_path / output]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == -signal.SIGINT, process.stderr


def test_a_wrong_input_is_named():
    with pytest.raises(normjit.ArgumentError, match="hidden"):
        normjit.precompile({**OP, "hidden": 0})
