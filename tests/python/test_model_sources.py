"""The forms in which a model may be given, to `model` and to `precompile`."""

import json
import subprocess
import sys
from pathlib import Path

import httpx2
import huggingface_hub
import peft
import pytest

import normjit

CONFIG = {"model_type": "qwen3", "hidden_size": 64, "head_dim": 32, "dtype": "bfloat16"}
PARAMS = {"dim": 96, "n_layers": 2, "n_heads": 4, "hidden_dim": 256, "norm_eps": 2e-5}
PROGRAM = Path(normjit.__file__).parent / "bin/normjit"


def command(*arguments, stdin=None):
    result = subprocess.run([PROGRAM, *arguments], input=stdin, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A hub with one model, which has only a params.json. It lists what was asked of it."""
    asked = []

    def download(name, file):
        asked.append(name)
        response = httpx2.Response(404, request=httpx2.Request("GET", "http://localhost"))
        if name != "some/model":
            raise huggingface_hub.errors.RepositoryNotFoundError("No such", response=response)
        if file != "params.json":
            raise huggingface_hub.errors.RemoteEntryNotFoundError("No file", response=response)
        (tmp_path / file).write_text(json.dumps(PARAMS))
        return str(tmp_path / file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.chdir(tmp_path)
    return asked


def test_inline_json():
    expected = normjit.model(CONFIG)
    text = json.dumps(CONFIG, indent=1)
    assert normjit.model(text) == normjit.model("\n" + text) == expected
    for printed in (command("model", text, "--json"), command("model", "-", "--json", stdin=text)):
        assert json.loads(printed) == [entry._asdict() for entry in expected]


def test_mistrals_params(tmp_path):
    (tmp_path / "params.json").write_text(
        json.dumps(PARAMS | {"vision_encoder": {"hidden_size": 32}})
    )
    ops = normjit.model(tmp_path, "bf16")
    op = {"norm": "rms", "hidden": 96, "dtype": "bf16", "eps": 2e-5, "rounding": "before_weight"}
    assert ops[0] == (["layers.N.attention_norm", "layers.N.ffn_norm", "norm"], op)
    assert {(each["hidden"], each.get("eps")) for _, each in ops} == {(96, 2e-5), (32, None)}
    with pytest.raises(normjit.Error, match='"norm_eps" is missing'):
        normjit.model(PARAMS | {"norm_eps": None})
    with pytest.raises(normjit.Error, match="latent attention"):
        normjit.model(PARAMS | {"kv_lora_rank": 512})


def test_an_adapter_names_its_base_model(tmp_path):
    peft.LoraConfig(base_model_name_or_path="Qwen/Qwen3-8B").save_pretrained(tmp_path)
    for work in (normjit.model, normjit.precompile):
        with pytest.raises(normjit.ArgumentError, match=r'PEFT adapter.*"Qwen/Qwen3-8B"'):
            work(tmp_path)


def test_a_hub_name(hub):
    assert normjit.model("some/model") == normjit.model(PARAMS)
    with pytest.raises(normjit.ArgumentError, match=r"no file or folder other/model.*No such"):
        normjit.model("other/model")


def test_a_mistyped_path_is_not_sent_to_the_hub(hub, tmp_path):
    (tmp_path / "models").mkdir()
    for path in ("models/lama", "modls/config.json", "./a/b", "a/b/c", "lama", Path("some/model")):
        with pytest.raises(normjit.Error, match="No such file"):
            normjit.model(path)
    assert hub == []


def test_a_hub_name_without_the_library(hub, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(normjit.ArgumentError, match="install huggingface_hub"):
        normjit.model("some/model")


def test_precompile_takes_what_model_takes_or_returns(hub, tmp_path):
    bundle = tmp_path / "bundle"
    normjit.precompile(normjit.model(PARAMS, "f16"), output=bundle)
    files = set(bundle.rglob("*"))
    renamed = {"model_type": "mine", **PARAMS}
    families = {"mine": {"like": "params.json"}}
    printed = command("model", json.dumps(PARAMS), "--dtype", "f16", "--json")
    for source in (PARAMS, json.dumps(PARAMS), "some/model", tmp_path, renamed, printed):
        normjit.precompile(source, output=bundle, dtype="f16", families=families)
        assert set(bundle.rglob("*")) == files
    assert "0 compiled, 2 already there" in command("precompile", "-", "-o", bundle, stdin=printed)
