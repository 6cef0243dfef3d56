"""The list of skipped tests that ends `./dev test`."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(skips NONE)
enable_testing()
include(${ROOT}/tests/support/Suites.cmake)

normjit_test(doctest COMMAND $ENV{SKIPPING_CASES} --test-case-exclude=*another*)
normjit_test(pytest
  COMMAND ${PYTHON} -m pytest -q -c ${ROOT}/pyproject.toml --rootdir .. ../test_cases.py)
normjit_test(left_out NEEDS MISSING_TOOL COMMAND false)
normjit_test(by_status COMMAND false)
set_property(TEST by_status PROPERTY SKIP_RETURN_CODE 1)
normjit_test(disabled COMMAND false)
set_property(TEST disabled PROPERTY DISABLED ON)
"""

CASES = """
import pytest

@pytest.mark.parametrize("device", ["first", "second"])
def test_device(device):
    pytest.skip("there is none")

def test_outcome():
    print("more output than ctest keeps by default\\n" * 20000)
    assert {passes}
"""


@pytest.mark.parametrize("passes", [True, False])
def test_every_kind_of_skip_is_named_last(tmp_path, passes):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "test_cases.py").write_text(CASES.format(passes=passes))
    build = tmp_path / "build"
    definitions = [f"-DROOT={ROOT}", f"-DPYTHON={sys.executable}"]
    subprocess.run(["cmake", "-S", tmp_path, "-B", build, *definitions], check=True)

    result = subprocess.run(
        ["bash", "-c", 'source scripts/lib/common.sh; run_ctest "$0"', build],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        text=True,
    )
    assert (result.returncode == 0) == passes
    assert sorted(result.stdout.rpartition("Skipped (7):\n")[2].splitlines()) == [
        "  by_status: the whole suite",
        "  disabled: the whole suite",
        "  doctest: is marked - it cannot run here",
        "  doctest: returns early - it checked nothing here",
        "  left_out: the whole suite - it needs MISSING_TOOL",
        "  pytest: ../test_cases.py::test_device[first] - Skipped: there is none",
        "  pytest: ../test_cases.py::test_device[second] - Skipped: there is none",
    ]
