"""Counts what CUDA kernels' machine code does, or looks for spills. No figure is a speed."""

import argparse
import itertools
import re
from collections.abc import Sequence

from machine_code.cases import BUDGETS, CASES, KINDS, MLIR_EXCESS, MODEL_WIDTHS, Case
from machine_code.counts import MULTIPROCESSORS, count, count_copy
from machine_code.cubin import compile_passes

TOOLCHAINS = ("nvrtc", "mlir")
SPILL_KINDS = ["add_rms", "layer", "sandwich", "modulation"]
SPILL_KINDS += [kind for kind in KINDS if "backward" in kind]
SPILL_WIDTHS = (*MODEL_WIDTHS, *range(16384, 20481, 1024))
HEADINGS = ("an element", "by MLIR", "a byte", *BUDGETS, "registers", "spilled", "occupancy", "KiB")


def print_row(name: str, cells: Sequence[str]) -> None:
    padded = (cell.rjust(len(heading) + 2) for cell, heading in zip(cells, HEADINGS, strict=True))
    print(f"{name:<24}{''.join(padded)}", flush=True)


def report_counts(cases: Sequence[Case], arch: str) -> list[str]:
    """Returns the goals that are missed."""
    print(f"Counts from {arch} machine code, in bf16. Nothing ran, and none of them is a speed.")
    print("Instructions; the share of each GPU's issue slots that they would take at a copy's")
    print("bandwidth; and the KiB in flight on a multiprocessor, of which saturating memory takes")
    print(", ".join(f"{each.kib_in_flight} ({gpu})" for gpu, each in BUDGETS.items()) + ".\n")
    print_row("", HEADINGS)
    missed = []
    for case in cases:
        nvrtc, mlir = (
            count(compile_passes(case.op, arch, toolchain)[-1], case.unaligned)
            for toolchain in TOOLCHAINS
        )
        print_row(
            str(case),
            [
                *(f"{each:.1f}" for each in (nvrtc.per_element, mlir.per_element, nvrtc.per_byte)),
                *(f"{nvrtc.per_byte / gpu.instructions_per_byte:.0%}" for gpu in BUDGETS.values()),
                *map(str, (nvrtc.registers, nvrtc.spilled_bytes)),
                f"{nvrtc.occupancy:.0%}",
                f"{nvrtc.kib_in_flight:.0f}",
            ],
        )
        if arch == "sm_90":
            missed += [f"{case}: {miss}" for miss in case.misses(nvrtc)]
            missed += [f"{case}, by MLIR: {miss}" for miss in case.misses(mlir)]
        if mlir.per_element > MLIR_EXCESS * nvrtc.per_element:
            missed.append(
                f"{case}: MLIR takes {mlir.per_element / nvrtc.per_element:.2f} times as many"
            )
    print(f"\nThe copy of non-dense rows takes {count_copy(arch):.1f} instructions an element.")
    return missed


def find_spills(cases: Sequence[Case], archs: Sequence[str]) -> list[str]:
    print("The registers of the last pass's aligned kernel: as estimated, by NVRTC and by MLIR.")
    spills = []
    for case, arch in itertools.product(cases, archs):
        cubins = {toolchain: compile_passes(case.op, arch, toolchain) for toolchain in TOOLCHAINS}
        used = [passes[-1].resources()["normjit_rows"].registers for passes in cubins.values()]
        estimate = cubins["nvrtc"][-1].stated(r"(\d+) registers")
        print(f"{case!s:<28}{arch:<8}{estimate:>5}{used[0]:>5}{used[1]:>5}", flush=True)
        spills += [
            f"{case}, {arch}, {toolchain}: {name} spills {resources.spilled_bytes} bytes"
            for toolchain, passes in cubins.items()
            for cubin in passes
            for name, resources in cubin.resources().items()
            if resources.spilled_bytes
        ]
    return spills


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench cuda-code", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="picks cases, such as 'fp8.* 4096'")
    parser.add_argument("--arch", choices=MULTIPROCESSORS, help="sm_90, or with --spills all")
    parser.add_argument("--spills", action="store_true", help="compile many widths, for spills")
    arguments = parser.parse_args()
    cases = CASES
    if arguments.spills:
        cases = list(itertools.starmap(Case, itertools.product(SPILL_KINDS, SPILL_WIDTHS)))
    cases = [case for case in cases if re.search(arguments.pattern, str(case))]
    if not cases:
        parser.error("no case matches that pattern")
    if arguments.spills:
        missed = find_spills(cases, [arguments.arch] if arguments.arch else list(MULTIPROCESSORS))
    else:
        missed = report_counts(cases, arguments.arch or "sm_90")
    print("", *(missed or ["No goal is missed."]), sep="\n")
    return 1 if missed else 0


if __name__ == "__main__":
    raise SystemExit(main())
