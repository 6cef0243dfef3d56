"""GGUF files that the gguf package writes, and broken ones."""

import json
import struct
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

import normjit

WIDTH, HEAD = 256, 64
LLAMA = {"attn_norm": WIDTH, "ffn_norm": WIDTH}
QWEN3 = LLAMA | {"attn_q_norm": HEAD, "attn_k_norm": HEAD}
GEMMA3 = QWEN3 | {"post_attention_norm": WIDTH, "post_ffw_norm": WIDTH}
MATRICES = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
SUMS = ["blk.N.attn_norm", "blk.N.ffn_norm", "output_norm"]


def write(path, architecture="llama", norms=LLAMA, types=None, eps=1e-6, **options):
    writer = gguf.GGUFWriter(path, architecture, **options)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(2)
    if eps:
        writer.add_layer_norm_rms_eps(eps)
    writer.add_token_list([f"token {index}" for index in range(6000)])
    writer.add_token_scores([0.0] * 6000)
    writer.add_chat_template("x" * 5000)

    def add_matrix(name):
        kind = (types or {}).get(name.rpartition(".")[2], Type.Q4_K)
        block, size = gguf.GGML_QUANT_SIZES[kind]
        data = np.zeros((4, WIDTH // block * size), np.uint8)
        writer.add_tensor(name + ".weight", data, raw_dtype=kind)

    add_matrix("token_embd")
    for layer in range(2):
        for name, width in norms.items():
            writer.add_tensor(f"blk.{layer}.{name}.weight", np.ones(width, np.float32))
        for name in MATRICES:
            add_matrix(f"blk.{layer}.{name}")
    writer.add_tensor("output_norm.weight", np.ones(WIDTH, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def rms(width, **keys):
    return {"norm": "rms", "hidden": width, "dtype": "f32", "eps": 1e-6, **keys}


def by_op(ops):
    return {json.dumps(op, sort_keys=True): sorted(sites) for sites, op in ops}


@pytest.mark.parametrize(
    ("architecture", "norms"), [("llama", LLAMA), ("qwen3", QWEN3), ("gemma3", GEMMA3)]
)
def test_ops_are_in_ggmls_conventions_under_its_names(tmp_path, architecture, norms):
    path = write(tmp_path / "model.gguf", architecture, norms)
    wide = [f"blk.N.{name}" for name in norms if norms[name] == WIDTH]
    expected = [([*wide, "output_norm"], rms(WIDTH)), (SUMS, rms(WIDTH, residual=True))]
    if architecture != "llama":
        expected.append((["blk.N.attn_q_norm", "blk.N.attn_k_norm"], rms(HEAD)))
    assert by_op(normjit.model(path)) == by_op(expected)

    program = Path(normjit.__file__).parent / "bin/normjit"
    arguments = [program, "precompile", path, "--fusions", "--json", "-o", tmp_path / "bundle"]
    report = json.loads(subprocess.run(arguments, capture_output=True, check=True).stdout)
    assert report["compiled"] == len(normjit.model(path, fusions=True))


def test_fusions_add_the_blocks_that_the_next_matrices_want(tmp_path):
    types = {
        "attn_v": Type.Q8_0,
        "ffn_gate": Type.Q4_1,
        "ffn_up": Type.Q5_1,
        "token_embd": Type.F16,
    }
    ops = normjit.model(write(tmp_path / "model.gguf", types=types), fusions=True)
    quantized = [(sites, op["quant"], "residual" in op) for sites, op in ops if "quant" in op]
    assert quantized == [
        (sites, quant, is_fused)
        for sites, quant in (
            (["blk.N.attn_norm"], {"format": "q8_k", "keep_y": True}),
            (["blk.N.attn_norm"], {"format": "q8_0", "keep_y": True}),
            (["blk.N.ffn_norm"], {"format": "q8_1"}),
        )
        for is_fused in (False, True)
    ]


@pytest.mark.parametrize("kind", [Type.Q1_0, Type.Q4_0, Type.IQ4_NL, Type.MXFP4, Type.NVFP4])
def test_matrices_that_want_q8_0(tmp_path, kind):
    path = write(tmp_path / "model.gguf", types=dict.fromkeys((*MATRICES, "token_embd"), kind))
    ops = normjit.model(path, fusions=True)
    assert {op["quant"]["format"] for _, op in ops if "quant" in op} == {"q8_0"}


@pytest.mark.parametrize("architecture", ["deepseek2", "glm4moe", "exaone4", "olmo2", "gpt-oss"])
def test_every_norm_that_the_gguf_package_names_for_an_architecture(tmp_path, architecture):
    key = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = [gguf.TENSOR_NAMES[tensor] for tensor in gguf.MODEL_TENSORS[key]]
    roles = [name.split(".", 2)[2] for name in names if name.startswith("blk.") and "norm" in name]
    ops = normjit.model(write(tmp_path / "model.gguf", architecture, dict.fromkeys(roles, WIDTH)))
    listed = {site for sites, _ in ops for site in sites}
    assert listed == {"output_norm", *(f"blk.N.{role}" for role in roles)}


def test_gemmas_sandwiches_end_in_blocks_too(tmp_path):
    ops = normjit.model(write(tmp_path / "model.gguf", "gemma3", GEMMA3), fusions=True)
    chains = [(sites, op["steps"][-1]) for sites, op in ops if "steps" in op]
    sites = [
        "blk.N.post_attention_norm (post_weight) -> blk.N.ffn_norm (weight)",
        "blk.N.post_ffw_norm (post_weight) -> blk.N+1.attn_norm (weight)",
        "blk.N.post_ffw_norm (post_weight) -> output_norm (weight)",
    ]
    assert chains == [(sites, {"store": "y"}), (sites, {"quant": {"format": "q8_k"}})]


def test_only_the_header_is_read(tmp_path):
    path = write(tmp_path / "model.bin")
    expected = normjit.model(path)
    for size in (1 << 40, gguf.GGUFReader(path).data_offset):
        with path.open("r+b") as file:
            file.truncate(size)
        assert normjit.model(path) == expected


def test_a_split_model(tmp_path):
    expected = normjit.model(write(tmp_path / "whole.gguf"), fusions=True)
    write(tmp_path / "split.gguf", split_max_tensors=8)
    first, second, third = sorted(tmp_path.glob("split-*"))
    assert normjit.model(first, fusions=True) == expected
    with pytest.raises(normjit.Error, match="Use the first"):
        normjit.model(second)
    third.unlink()
    with pytest.raises(normjit.Error, match=third.name):
        normjit.model(first)


def test_a_file_that_is_cut_inside_its_header(tmp_path):
    path = write(tmp_path / "model.gguf")
    whole = path.read_bytes()
    for size in (4, 7, 23, 60, 100_000, gguf.GGUFReader(path).data_offset - 40):
        path.write_bytes(whole[:size])
        with pytest.raises(normjit.ArgumentError, match="cut short"):
            normjit.model(path)


@pytest.mark.parametrize("name", [b"ffn\xffnorm", b"ffn\0norm"])
def test_a_corrupt_name_does_not_become_a_site(tmp_path, name):
    path = write(tmp_path / "model.gguf")
    path.write_bytes(path.read_bytes().replace(b"ffn_norm", name, 1))
    with pytest.raises(normjit.ArgumentError, match="name is not printable"):
        normjit.model(path)


def start(tensors, keys):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys)


KEY = start(0, 1) + struct.pack("<Q", 1) + b"k"


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"version https://git-lfs", "not a GGUF file"),
        (b"GGUF" + struct.pack("<I", 1), "version 1"),
        (b"GGUF" + struct.pack(">I", 3), "big-endian"),
        (start(1 << 62, 0), "past the limits"),
        (start(0, 1 << 62), "past the limits"),
        (start(0, 1) + struct.pack("<Q", 1 << 62), "a key of"),
        (KEY + struct.pack("<I", 99), "unknown type 99"),
        (KEY + struct.pack("<IQ", 8, 1 << 63), "limit of 64 MB"),
        (KEY + struct.pack("<IIQ", 9, 8, 1 << 61), "limit of 64 MB"),
        (KEY + struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * 9, "nested"),
        (start(1, 0) + struct.pack("<QI", 0, 1 << 30), "axes"),
        (start(0, 0), "general.architecture"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_corrupt_header_in_a_huge_file(tmp_path, contents, message):
    path = tmp_path / "model.gguf"
    with path.open("wb") as file:
        file.write(contents)
        file.truncate(1 << 36)
    with pytest.raises(normjit.ArgumentError, match=message):
        normjit.model(path)


def test_what_a_header_does_not_show_is_not_guessed(tmp_path):
    with pytest.raises(normjit.Error, match=r"llama\.attention\.layer_norm_rms_epsilon"):
        normjit.model(write(tmp_path / "a.gguf", eps=None))
    with pytest.raises(normjit.Error, match=r'"mamba2" is not known .* config\.json'):
        normjit.model(write(tmp_path / "b.gguf", "mamba2"))
    with pytest.raises(normjit.Error, match=r'"blk.0.ffn_norm_ada_up.weight" .* config\.json'):
        normjit.model(write(tmp_path / "c.gguf", "mistral3", LLAMA | {"ffn_norm_ada_up": 32}))
