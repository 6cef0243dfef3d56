"""The counts of the kernels' machine code. `./dev bench cuda-code` has many more cases."""

import functools

import pytest

from machine_code.cases import MLIR_EXCESS, Case
from machine_code.counts import count, count_copy
from machine_code.cubin import compile_passes
from machine_code.sass import Code, bytes_loaded_through, first_wait

LISTING = """
.text.k:
  /*0000*/ LDC.64 R2, c[0x0][0x240] ;
  /*0010*/ IADD3 R4, P0, R0, c[0x0][0x258], RZ ;
.L_x_0:
  /*0020*/ LDG.E.128 R8, desc[UR4][R2.64] ;
  /*0030*/ LDG.E.64 R12, desc[UR4][R4.64] ;
  /*0040*/ FADD R1, R11, R1 ;
  /*0050*/ @P0 BRA `(.L_x_0) ;
  /*0060*/ @P1 BRA `(.L_x_1) ;
  /*0070*/ CALL.REL.NOINC `(slow) ;
.L_x_1:
  /*0080*/ @P2 EXIT ;
  /*0090*/ EXIT ;
  /*00a0*/ NOP;
"""


@functools.cache
def counts_of(case, toolchain):
    return count(compile_passes(case.op, "sm_90", toolchain)[-1], case.unaligned)


def test_a_listing_is_followed_around_slow_paths_and_through_loops():
    code = Code(LISTING, "k")
    assert [each.opcode for each in code.path[4:]] == ["FADD", "BRA", "BRA", "EXIT", "EXIT"]
    assert code.loops() == [range(2, 6)]
    assert first_wait(code.path) == 4
    assert [bytes_loaded_through(code.path, {at}) for at in (0x240, 0x258, 0x270)] == [16, 8, 0]


@pytest.mark.parametrize(
    "case",
    [
        Case("rms_fp8", 4096),
        Case("rms_fp8_group", 7168),
        Case("layer", 6144),
        Case("rms_backward", 8192),
        Case("rms", 4097),
        Case("rms", 524288),
        Case("rms_mxfp4", 4096),
    ],
    ids=str,
)
def test_both_toolchains_keep_within_the_budgets(case):
    nvrtc, mlir = counts_of(case, "nvrtc"), counts_of(case, "mlir")
    assert case.misses(nvrtc) + case.misses(mlir) == []
    assert 6 < mlir.per_element <= MLIR_EXCESS * nvrtc.per_element


@pytest.mark.parametrize(
    "case",
    [Case("rms_q8_k", 4096), Case("rounded_head", 128), Case("rms", 4096, unaligned=True)],
    ids=str,
)
def test_other_kernels_keep_within_the_budgets(case):
    assert case.misses(counts_of(case, "nvrtc")) == []


@pytest.mark.parametrize("toolchain", ["nvrtc", "mlir"])
@pytest.mark.parametrize("case", [Case("add_rms", 4096), Case("layer", 6144)], ids=str)
def test_every_load_follows_the_dependent_launch_wait_at_once(case, toolchain):
    counts = counts_of(case, toolchain)
    assert counts.after_wait <= 2
    assert counts.late_loads == 0


@pytest.mark.parametrize(
    ("case", "arch", "toolchain"),
    [
        (Case("layer_backward", 16384), "sm_80", "nvrtc"),
        (Case("add_layer_backward", 20480), "sm_120", "mlir"),
        (Case("sandwich_backward", 5376), "sm_100", "mlir"),
        (Case("modulation_backward", 3072), "sm_90", "nvrtc"),
        (Case("modulation_backward", 32), "sm_80", "mlir"),
        (Case("modulation_backward", 7168), "sm_80", "mlir"),
        (Case("modulation", 1152), "sm_120", "mlir"),
        (Case("sandwich", 19456), "sm_90", "nvrtc"),
    ],
    ids=str,
)
def test_ptxas_needs_no_more_registers_than_the_estimate_leaves_it(case, arch, toolchain):
    for cubin in compile_passes(case.op, arch, toolchain):
        assert {each.spilled_bytes for each in cubin.resources().values()} == {0}


def test_rows_that_are_not_dense_are_copied_without_division():
    assert 4 < count_copy("sm_90") <= 15
