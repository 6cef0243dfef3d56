"""What the manual shows of steps is what the command does."""

import json
import re
import shlex
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
PAGE = "".join(
    (DOCS / f"{name}.md").read_text(encoding="utf-8")
    for name in ("steps", "quantization", "attention")
)


def fenced(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)


DESCRIPTIONS = fenced("json")
QUANTS = re.findall(r'\| `(\{"(?:dtype|format)".*\})` \|$', PAGE, re.MULTILINE)
ERRORS = re.findall(r"^\| `(\{.*)` \| `(step \d+: .*)` \|$", PAGE, re.MULTILINE)


def test_no_example_is_overlooked():
    assert len(DESCRIPTIONS) == PAGE.count("```json") > 0
    assert len(QUANTS) > 0
    assert len(ERRORS) == PAGE.count("`step ") > 0


@pytest.mark.parametrize("text", DESCRIPTIONS, ids=range(len(DESCRIPTIONS)))
def test_each_description_runs_and_passes(normjit, text):
    result = normjit("run", "-", "--rows", 6, "--threads", 1, "--json", stdin=text)
    assert result.returncode == 0, result.stderr
    trial = json.loads(result.stdout)
    assert trial["passed"]
    assert len(trial["op"].get("steps", [])) == len(json.loads(text).get("steps", []))


@pytest.mark.parametrize("quant", QUANTS)
def test_each_quant_is_accepted(normjit, quant):
    flags = ["--norm", "rms", "--hidden", 256, "--dtype", "bf16", "--quant", quant]
    result = normjit("emit", "--stage", "ir", *flags)
    assert result.returncode == 0, result.stderr


def test_the_command_prints_what_is_shown(normjit):
    (session,) = fenced("console")
    command, _, output = session.partition("\n")
    assert normjit(*shlex.split(command.removeprefix("$ normjit"))).stdout == output


@pytest.mark.parametrize(("steps", "message"), ERRORS)
def test_each_error_has_its_message(normjit, steps, message):
    result = normjit("run", "--hidden", 64, "--dtype", "bf16", "--steps", f"[{steps}]")
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith(f"normjit: {message}")
