"""Chains on the command line: `--steps`, `emit --stage steps`, and the errors that name a step."""

import json

import pytest

ROW = ["--hidden", 128, "--dtype", "bf16"]
STORE = {"store": "y"}
STEPS = [{"norm": "rms"}, {"mul": "scale", "per": "outer", "offset": 1}, STORE]
CHAIN = {"hidden": 128, "dtype": "bf16", "steps": STEPS}


@pytest.fixture
def emit(normjit):
    def run(stage, *arguments):
        result = normjit("emit", "--stage", stage, *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def test_the_flag_runs_a_chain_with_its_types_and_gradients(normjit):
    flags = ["--steps", json.dumps(STEPS), "--dtypes", '{"scale": "f32"}', "--backward", "x, scale"]
    trial = json.loads(normjit("run", *ROW, *flags, "--rows", 130, "--json").stdout)
    assert trial["op"] == {**CHAIN, "dtypes": {"scale": "f32"}, "backward": ["x", "scale"]}
    assert trial["passed"]


def test_the_flag_replaces_the_steps_of_a_file(emit, tmp_path):
    saved = tmp_path / "op.json"
    saved.write_text(json.dumps({**CHAIN, "steps": [{"act": "silu"}, STORE]}))
    assert json.loads(emit("steps", saved, "--steps", json.dumps(STEPS))) == CHAIN


def test_a_chain_reads_the_same_however_it_was_saved(emit, tmp_path):
    typed = [{"eps": 1e-5, "norm": "RMS"}, {"offset": 1.0, "per": "Outer", "mul": "scale"}, STORE]
    text = json.dumps({"steps": typed, "dtype": "bfloat16", "hidden": 128.0}, indent="\t")
    saved = tmp_path / "op.json"
    saved.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert json.loads(emit("steps", saved)) == CHAIN


def test_a_short_form_is_shown_as_its_steps(emit):
    keys = ["--norm", "layer", "--eps", 0.5, "--x-scale", 2, "--pre-bias", "--gate", "after"]
    shown = json.loads(emit("steps", *ROW, *keys, "--dtypes", '{"weight": "f32"}'))
    assert shown == {
        "hidden": 128,
        "dtype": "bf16",
        "dtypes": {"weight": "f32"},
        "steps": [
            {"mul": 2},
            {"round": "bf16"},
            {"add": "pre_bias", "per": "column"},
            {"round": "bf16"},
            {"norm": "layer", "eps": 0.5},
            {"mul": "weight", "per": "column"},
            {"mul": "gate", "through": "silu"},
            STORE,
        ],
    }


def test_the_steps_that_are_shown_give_the_same_program(emit):
    keys = [*ROW, "--norm", "layer", "--bias", "--rounding", "before_weight", "--weight-offset", 1]
    steps = emit("steps", *keys)
    assert emit("ir", steps) == emit("ir", *keys)
    assert emit("steps", steps) == steps


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([*STEPS[:2], {"scale": 2}], 'step 3: "scale" is not a step'),
        ([STEPS[0], "store"], "step 2: a step, such as"),
        ([STEPS[0], {"mul": "w", "per": "colum"}, STORE], "step 2: per must be one of"),
        ([STEPS[0], {"store": "Y out"}], 'step 2: "Y out" is not a name'),
        ([*STEPS[:2], {"store": "scale"}], 'step 3: "scale" is used as both an input and an'),
        (STEPS[:2], "step 2: the chain ends here with no output"),
        ([{"add": 1}] * 32 + [STORE], "step 33: a chain has at most 32 steps"),
        ([STEPS[0]] * 5 + [STORE], "step 5: a chain has at most 4 norms"),
        ([{"store": f"s{n}"} for n in range(24)], "step 24: a chain has at most 24 operands"),
    ],
)
def test_an_error_names_its_step(normjit, steps, message):
    result = normjit("emit", *ROW, "--steps", json.dumps(steps))
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith(f"normjit: {message}")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--steps", json.dumps(STORE)], "steps must be an array"),
        (["--steps", "[{'store': 'y'}]"], "--steps"),
        (["--steps", "[]"], "no output"),
        (["--steps", json.dumps(STEPS), "--eps", 0.5], "eps belongs to the short form"),
        (["--steps", json.dumps(STEPS), "--backward", "weight"], "inputs are x, scale"),
    ],
)
def test_a_flag_that_does_not_fit_a_chain_is_explained(normjit, arguments, cause):
    result = normjit("emit", *ROW, *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr
