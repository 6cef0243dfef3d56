"""The `run`, `emit` and `model --run` commands and the help, as a user calls them."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LLAMA = ROOT / "examples" / "llama-8b.json"
FLAGS = ["--norm", "rms", "--hidden", "111", "--dtype", "bf16", "--residual"]
OP = {"norm": "rms", "hidden": 111, "dtype": "bf16", "residual": True}


def test_the_version_names_the_commit(normjit):
    version = re.fullmatch(r"normjit \d+\.\d+\.\d+ \(commit (.+)\)\n", normjit("--version").stdout)
    assert re.fullmatch(r"[0-9a-f]{12}(-dirty)?|unknown", version[1])
    if (ROOT / ".git").exists():
        assert (
            subprocess.run(["git", "-C", ROOT, "cat-file", "-e", version[1][:12]]).returncode == 0
        )


def test_each_help_has_an_example_that_runs(normjit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(LLAMA, "config.json")

    def example_in(help_text):
        return shlex.split(re.search(r"^Example:\n  normjit (.+)", help_text, re.MULTILINE)[1])

    overview = normjit("--help").stdout
    commands = re.findall(r"^  (\w+)  +\w", overview.partition("Subcommands:")[2], re.MULTILINE)
    assert len(commands) >= 8
    examples = {command: example_in(normjit(command, "--help").stdout) for command in commands}
    assert example_in(overview) in examples.values()

    # This reads the same arguments, and saves the time of a search.
    examples["tune"].append("--forget")
    for command, example in examples.items():
        assert example[0] == command
        result = normjit(*example)
        assert result.returncode == 0, result.stderr


def test_run_compiles_once_then_loads(normjit):
    first = json.loads(normjit("run", *FLAGS, "--rows", "010", "--json").stdout)
    assert (first["op"], first["rows"], first["origin"]) == (OP, 10, "compiled")
    assert first["passed"]
    second = normjit("run", *FLAGS, "--rows", 5)
    assert second.returncode == 0
    assert "loaded from the cache" in second.stdout
    assert "GB/s" in second.stdout


def test_a_model_runs_again_without_loading_the_compiler(normjit):
    first = normjit("model", LLAMA, "--run", "--rows", 4, LD_DEBUG="files")
    assert first.returncode == 0
    assert "libnormjit_compiler" in first.stderr
    second = normjit("model", LLAMA, "--run", "--rows", 4, LD_DEBUG="files", NORMJIT_NO_COMPILE="1")
    assert second.returncode == 0
    assert second.stdout.count("passed") == first.stdout.count("passed") > 0
    assert "libnormjit_compiler" not in second.stderr
    assert "libnormjit_mlir" not in second.stderr


def test_flags_files_and_inline_json_give_the_same_op(normjit, tmp_path):
    saved = tmp_path / "an op.json"
    saved.write_text(json.dumps(OP, indent=2), encoding="utf-8-sig", newline="\r\n")
    expected = normjit("emit", *FLAGS, "--stage", "ir").stdout
    assert "in1 = residual" in expected
    assert "in1: bf16[111], per element" in expected
    for arguments in (
        [saved],
        [json.dumps(OP)],
        [json.dumps({**OP, "hidden": 5}), "--hidden", 111],
    ):
        assert normjit("emit", *arguments, "--stage", "ir").stdout == expected
    assert normjit("emit", "-", "--stage", "ir", stdin=json.dumps(OP)).stdout == expected


def test_lists_may_have_spaces_after_their_commas(normjit, tmp_path):
    backward = json.dumps({**OP, "backward": ["x", "weight"]})
    program = normjit("emit", *FLAGS, "--backward", "x, weight", "--stage", "ir").stdout
    assert "dweight" in program
    assert program == normjit("emit", backward, "--stage", "ir").stdout

    bundle = tmp_path / "bundle"
    normjit("precompile", json.dumps(OP), "--target", "cpu:x86-64, cpu:aarch64", "-o", bundle)
    kernels = json.loads(normjit("cache", "list", bundle, "--json").stdout)
    assert sorted(kernel["target"] for kernel in kernels) == ["cpu:aarch64", "cpu:x86-64"]


def test_precompile_takes_an_inline_array(normjit, tmp_path):
    bundle = tmp_path / "bundle"
    ops = json.dumps([OP, {**OP, "hidden": 5}])
    listing = normjit("model", LLAMA, "--json").stdout.strip()
    assert normjit("precompile", ops, listing, "--output", bundle).returncode == 0
    kernels = json.loads(normjit("cache", "list", bundle, "--json").stdout)
    assert sorted(kernel["op"]["hidden"] for kernel in kernels) == [5, 111, 4096, 4096]


def test_emit_shows_each_stage_for_any_processor(normjit):
    assert "llvm.func @rows" in normjit("emit", *FLAGS).stdout
    assert "fmla" in normjit("emit", *FLAGS, "--stage", "asm", "--target", "cpu:aarch64").stdout


@pytest.mark.parametrize("stage", ["ir", "source"])
def test_output_that_cannot_be_written_is_a_failure(stage):
    command = [os.environ["NORMJIT_COMMAND"], "emit", *FLAGS, "--stage", stage]
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(
            command, stdout=full, stderr=subprocess.PIPE, text=True, check=False
        )
    assert (result.returncode, result.stderr) == (1, "normjit: cannot write to standard output\n")


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["run"], 2, "give an op"),
        (["run", "missing.json"], 1, "cannot read missing.json"),
        (["run", LLAMA], 2, "`normjit model` lists and runs its ops"),
        (["emit", "[]", "--residual"], 2, "the op description must be an object, not an array"),
        (["run", "/dev/zero"], 2, "larger than the limit"),
        (["run", *FLAGS, "--eps", "small"], 2, "--eps must be a number"),
        (["run", *FLAGS, "--rows", "0"], 2, "--rows"),
        (["run", *FLAGS, "--rows", "100000000"], 2, "more than"),
        (["run", *FLAGS, "--toolchain", "nvrtc"], 2, "must be one of mlir"),
        (["emit", *FLAGS, "--stage", "ptx"], 2, "ir, source, asm"),
        (["paths", "includes"], 2, 'no folder named "includes"'),
        (["frobnicate"], 2, "frobnicate"),
    ],
)
def test_bad_input_is_explained(normjit, arguments, status, cause):
    result = normjit(*arguments)
    assert (result.returncode, result.stdout) == (status, "")
    assert cause in result.stderr
