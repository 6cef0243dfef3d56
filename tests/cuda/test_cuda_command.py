"""What the command says about CUDA when drivers and toolchains are there, and when they are not."""

import ctypes
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

OP = '{"norm": "rms", "hidden": 256, "dtype": "bf16"}'
RUN = ["run", OP, "--target", "cuda", "--rows", "4", "--json"]
NO_NVRTC = {"NORMJIT_NVRTC": "/hidden"}


def has_driver():
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


@pytest.fixture
def normjit(tmp_path):
    def run(*arguments, command=os.environ["NORMJIT_COMMAND"], **variables):
        defaults = {
            "NORMJIT_CACHE_DIR": str(tmp_path / "cache"),
            "LD_LIBRARY_PATH": os.environ["CUDA_DOUBLE"],
        }
        return subprocess.run(
            [command, *arguments],
            env={**os.environ, **defaults, **variables},
            capture_output=True,
            text=True,
            check=False,
        )

    return run


def diagnosis(normjit, **variables):
    result = normjit("doctor", "--target", "cuda", "--json", **variables)
    (report,) = json.loads(result.stdout)
    assert result.returncode == (0 if report["works"] else 1)
    return report


@pytest.mark.parametrize(("target", "works"), [("cuda:sm_80", True), ("cuda:sm_120", False)])
def test_doctor_tries_the_architecture_that_is_named(normjit, target, works):
    gpu = {"CUDA_DOUBLE_DEVICES": "90", "CUDA_DOUBLE_DRIVER": "13090"}  # Takes any NVRTC 13's PTX.
    result = normjit("doctor", "--target", target, "--json", **gpu)
    (report,) = json.loads(result.stdout)
    assert (report["target"], report["works"]) == (target, works)
    assert result.returncode == (0 if works else 1)
    assert works or "this GPU is sm_90" in report["problem"]


def test_doctor_names_the_default_toolchain(normjit):
    assert diagnosis(normjit)["toolchain"] == "nvrtc"
    report = diagnosis(normjit, **NO_NVRTC)
    assert report["toolchain"] == "mlir"
    assert not report["toolchains"]["nvrtc"]["found"]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"CUDA_DOUBLE_DEVICES": ""}, "no GPU is visible"),
        ({"CUDA_DOUBLE_DEVICES": "70"}, "needs sm_75 or later"),
        ({"CUDA_DOUBLE_DRIVER": "11080"}, "release 525 or later"),
    ],
)
def test_a_missing_or_old_part_is_named(normjit, variables, cause):
    assert cause in diagnosis(normjit, **variables)["problem"]
    result = normjit(*RUN, **variables)
    assert result.returncode == 1
    assert cause in result.stderr


@pytest.mark.skipif(has_driver(), reason="there is a driver")
def test_without_a_driver_cuda_still_compiles_and_the_cpu_still_works(normjit):
    result = normjit("doctor", LD_LIBRARY_PATH="")
    assert result.returncode == 0
    assert "cpu: works" in result.stdout
    assert "there is no CUDA driver" in result.stdout
    emitted = normjit("emit", OP, "--target", "cuda:sm_90", "--stage", "asm", LD_LIBRARY_PATH="")
    assert ".target sm_90" in emitted.stdout


def test_a_driver_older_than_nvrtc_gets_a_kernel_through_mlir(normjit):
    if "NVRTC 12" in diagnosis(normjit)["toolchains"]["nvrtc"]["detail"]:
        pytest.skip("no supported driver is older than this NVRTC")
    old = {"CUDA_DOUBLE_DRIVER": "12000"}
    assert json.loads(normjit(*RUN, **old).stdout)["origin"] == "compiled"
    assert json.loads(normjit(*RUN, **old).stdout)["origin"] == "cache"
    assert diagnosis(normjit, **old)["toolchain"] == "mlir"
    assert "toolchain mlir" in normjit(*RUN, "--toolchain", "nvrtc", **old).stderr


def test_ptx_that_is_too_new_for_the_driver_is_replaced_by_mlirs(normjit):
    run = ["run", OP, "--target", "cuda:sm_80", "--rows", "4"]
    assert normjit(*run, CUDA_DOUBLE_DRIVER="13000").returncode == 0


@pytest.mark.parametrize("driver", ["12000", "12010"])
def test_sm_89_converts_to_fp8_with_any_driver(normjit, driver):
    op = json.dumps(json.loads(OP) | {"quant": {"dtype": "f8e4m3", "scale": "row"}})
    run = ["run", op, "--target", "cuda", "--toolchain", "mlir", "--rows", "4"]
    assert normjit(*run, CUDA_DOUBLE_DEVICES="89", CUDA_DOUBLE_DRIVER=driver).returncode == 0


def test_tegra_runs_the_ptx_of_an_older_cubin(normjit):
    run = ["run", OP, "--target", "cuda:sm_80", "--toolchain", "nvrtc", "--rows", "4"]
    assert normjit(*run, CUDA_DOUBLE_DEVICES="87", CUDA_DOUBLE_DRIVER="13090").returncode == 0


def test_a_gpu_newer_than_any_known_runs_ptx(normjit):
    assert diagnosis(normjit, CUDA_DOUBLE_DEVICES="130", CUDA_DOUBLE_DRIVER="14000")["works"]


def test_a_kernel_from_either_toolchain_is_a_hit_unless_one_is_named(normjit):
    def origin(*arguments):
        return json.loads(normjit(*RUN, *arguments).stdout)["origin"]

    assert origin("--toolchain", "mlir") == "compiled"
    assert origin() == "cache"
    assert origin("--toolchain", "nvrtc") == "compiled"
    listed = json.loads(normjit("cache", "list", "--json").stdout)
    assert sorted(kernel["toolchain"] for kernel in listed) == ["mlir", "nvrtc"]


def test_emit_shows_each_toolchains_source(normjit):
    emit = ["emit", OP, "--target", "cuda:sm_80"]
    source = normjit(*emit).stdout
    assert "__global__" in source
    assert "#include" not in source
    assert "nvvm.kernel" in normjit(*emit, "--toolchain", "mlir").stdout
    assert "nvvm.kernel" in normjit(*emit, **NO_NVRTC).stdout
    assert "NVPTX" in normjit(*emit, "--toolchain", "mlir", "--stage", "asm").stdout


def test_with_neither_toolchain_the_error_names_both(normjit, tmp_path):
    built = Path(os.environ["NORMJIT_COMMAND"])
    (plugin,) = built.parents[1].glob("lib*/libnormjit_compiler.so")
    for file in (built, plugin):
        (tmp_path / file.parent.name).mkdir()
        shutil.copy(file, tmp_path / file.parent.name)
    result = normjit(*RUN, command=tmp_path / "bin" / "normjit", **NO_NVRTC)
    assert result.returncode == 1
    assert "pip install nvidia-cuda-nvrtc" in result.stderr
    assert "MLIR plug-in" in result.stderr
