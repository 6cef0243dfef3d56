"""`normjit model` and normjit.model(), and what the manual says of them."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import torch

import normjit

ROOT = Path(__file__).parents[2]
DOCS = (ROOT / "docs/families.md").read_text()
CONFIG = {"model_type": "granite", "hidden_size": 64, "residual_multiplier": 0.25}


def command(*arguments, name="model", **environment):
    program = Path(normjit.__file__).parent / "bin/normjit"
    return subprocess.run(
        [program, name, *arguments],
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    return tmp_path


def test_the_command_and_the_api_agree(folder):
    ops = normjit.model(CONFIG, dtype=torch.float16)
    assert [op.get("x_scale") for _, op in ops] == [None, 0.25]
    assert normjit.model(folder, "half") == normjit.model(str(folder / "config.json"), "f16") == ops
    result = command(folder, "--json", "--dtype", "float16", NORMJIT_NO_COMPILE="1")
    assert json.loads(result.stdout) == [entry._asdict() for entry in ops]
    assert result.stderr == ""


def test_the_default_dtype_is_stated(folder):
    result = command(folder)
    assert result.stdout.startswith("granite in f32")
    assert "names no dtype" in result.stderr


def test_a_second_run_needs_no_compiler(folder):
    arguments = (folder, "--run", "--rows", "8", "--dtype", "bf16")
    cache = str(folder / "cache")
    first = command(*arguments, NORMJIT_CACHE_DIR=cache)
    assert first.returncode == 0, first.stderr
    assert first.stdout.count("compiled for") == first.stdout.count("passed") == 2
    second = command(*arguments, "--json", NORMJIT_CACHE_DIR=cache, NORMJIT_NO_COMPILE="1")
    runs = [entry["run"] for entry in json.loads(second.stdout)]
    assert [(run["origin"], run["passed"]) for run in runs] == [("cache", True)] * 2


def test_each_command_takes_fusions(tmp_path):
    config = {"model_type": "gemma4_text", "hidden_size": 64, "dtype": "bfloat16"}
    config |= {"head_dim": 64, "global_head_dim": 64, "hidden_size_per_layer_input": 64}
    (tmp_path / "config.json").write_text(json.dumps(config))
    ops = normjit.model(config, fusions=True)
    sandwiches, rotations = 3, 1
    assert len(ops) == len(normjit.model(config)) + sandwiches + rotations

    def output(name, *arguments):
        cache = str(tmp_path / "cache")
        result = command(
            tmp_path, "--fusions", "--json", *arguments, name=name, NORMJIT_CACHE_DIR=cache
        )
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    runs = output("model", "--run", "--rows", "8")
    assert [(entry["sites"], entry["op"]) for entry in runs] == ops
    assert all(entry["run"]["passed"] for entry in runs)
    assert output("precompile", "-o", tmp_path / "bundle")["compiled"] == len(ops)
    assert len(output("tune", "--forget")) == len(ops)


def test_a_families_file_and_a_note(tmp_path):
    config = '{"model_type": "mine", "dtype": "f16", "quantization_config": {"quant_method": "q"}}'
    refused = command(config)
    assert (refused.returncode, refused.stdout) == (2, "")
    families = tmp_path / "families.json"
    families.write_text('{"mine": {"like": "llama"}}')
    listed = command(config, "--families", families, "--fusions")
    assert listed.stdout.startswith("mine in f16: 2 ops")
    assert 'the scheme "q" is unknown' in listed.stderr


def test_the_docs_example_of_a_family():
    families = json.loads(re.search(r"```json\n(.*?)```", DOCS, re.DOTALL)[1])
    ops = normjit.model({"model_type": "my_model", "dim": 512, "qk_norm": True}, families=families)
    assert [op["hidden"] for _, op in ops] == [512, 512, 32]
