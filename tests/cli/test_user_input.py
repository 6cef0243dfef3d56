"""The command shows users' text as text, and reads large input in proportion."""

import json
import os
import subprocess
import unicodedata

import pytest

# It clears the screen, sets the title, forges a line, and ends in a byte that is not UTF-8.
NAME = "odd\x1b[2J\x1b]0;title\x07\r\nforged\x7f\x9b\u202e"
FILE_NAME = NAME + "\udc9b"
OP = '{"norm": "rms", "hidden": 8, "dtype": "f32"}'


@pytest.fixture
def show(tmp_path):
    """Runs the command, and checks all that it prints. Returns its standard output."""

    def run(*arguments, status, **variables):
        variables = {"NORMJIT_CACHE_DIR": str(tmp_path / FILE_NAME), **variables}
        result = subprocess.run(
            [os.environ["NORMJIT_COMMAND"], *map(str, arguments)],
            env={**os.environ, "NORMJIT_LOG": "debug", **variables},
            capture_output=True,
            check=False,
        )
        text = (result.stdout + result.stderr).decode()
        assert result.returncode == status, text
        assert "odd\\u001b[2j" in text.lower()
        assert {letter for letter in text if unicodedata.category(letter)[0] == "C"} == {"\n"}
        assert "\nforged" not in text
        return result.stdout

    return run


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ([FILE_NAME], 2),
        (["run", f"--{FILE_NAME}"], 2),
        (["run", OP, "--rows", FILE_NAME], 2),
        (["run", OP, "--target", FILE_NAME], 2),
        (["run", OP, "--schedule", json.dumps({NAME: 1})], 2),
        (["run", json.dumps({NAME: 1})], 2),
        (["run", FILE_NAME], 1),
        (["model", FILE_NAME], 1),
        (["precompile", FILE_NAME, "-o", "unused"], 1),
        (["cache", FILE_NAME], 2),
        (["cache", "list", FILE_NAME], 1),
        (["tune", OP, "--rows", FILE_NAME], 2),
    ],
)
def test_a_refusal_shows_controls_as_escapes(show, arguments, status):
    show(*arguments, status=status)


def test_a_familys_names_are_shown_as_text(show, tmp_path):
    config, families = tmp_path / "config.json", tmp_path / "families.json"
    config.write_text(json.dumps({"model_type": NAME}))
    families.write_text(json.dumps({NAME: {"like": "llama", "norms": [{"sites": [NAME]}]}}))
    show("model", config, "--families", families, status=0)
    listed = json.loads(show("model", config, "--families", families, "--json", status=0))
    assert listed[0]["sites"] == [f"model.{NAME}"]

    config.write_text(json.dumps({"model_type": NAME, "hidden_size": NAME}))
    show("model", config, "--families", families, status=2)


def test_folders_are_shown_as_text(show, tmp_path):
    show("cache", "list", status=0)
    show("run", OP, "--rows", 1, status=0)
    (kernel,) = (tmp_path / FILE_NAME).glob("*.njk")
    kernel.write_text("damaged")
    show("cache", "verify", status=1)
    assert json.loads(show("cache", "list", "--json", status=0))[0]["status"] == "unusable"
    show("cache", "clear", status=0)
    show("precompile", OP, "-o", tmp_path / f"{FILE_NAME} bundle", status=0)
    show("doctor", "--target", "cuda", status=1, NORMJIT_NVRTC=FILE_NAME)


@pytest.mark.parametrize("item", ["0", "[]", '""', '{"a":0}'])
def test_a_large_config_takes_memory_in_proportion(tmp_path, item):
    size = 15_000_000
    config = tmp_path / "config.json"
    items = f"{item}," * (size // (len(item) + 1))
    config.write_text(f'{{"model_type": "llava", "text_config": {{"big": [{items}0]}}}}')
    limit = f"ulimit -d {size * 40 // 1024}"
    result = subprocess.run(
        ["bash", "-c", f'{limit} && "$NORMJIT_COMMAND" model "$0"', config],
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.stdout.startswith("llava in f32"), result.stderr
