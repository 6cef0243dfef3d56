"""What a kernel's machine code asks of a multiprocessor."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from machine_code.cubin import Cubin, assembled, disassemble
from machine_code.sass import LOADS, Code, bytes_loaded_through, first_wait

# Where the data pointers lie in a kernel's parameter: see runtime/core/cuda_abi.h.
FIRST_OPERAND, OPERAND_BYTES = 48, 24
ELEMENT_BYTES = {"f64": 8, "f32": 4, "f16": 2, "bf16": 2, "i64": 8, "i32": 4, "c64": 8, "c128": 16}


@dataclass(frozen=True)
class Multiprocessor:
    parameter_offset: int  # In the constant bank.
    warps: int
    blocks: int
    shared_kib: int

    def resident_blocks(self, threads: int, registers: int, shared_bytes: int) -> int:
        # Each quarter has 512 registers for each lane, and gives them out in eights.
        warps = min(self.warps, 4 * (512 // (8 * math.ceil(registers / 8))))
        by_shared = self.shared_kib * 1024 // (shared_bytes + 1024)
        return min(self.blocks, warps // (threads // 32), by_shared)


MULTIPROCESSORS = {
    "sm_80": Multiprocessor(0x160, warps=64, blocks=32, shared_kib=164),
    "sm_90": Multiprocessor(0x210, warps=64, blocks=32, shared_kib=228),
    "sm_100": Multiprocessor(0x380, warps=64, blocks=32, shared_kib=228),
    "sm_120": Multiprocessor(0x380, warps=48, blocks=24, shared_kib=100),
}


@dataclass(frozen=True)
class Counts:
    per_element: float  # Instructions of single threads, as is the next.
    per_byte: float
    registers: int
    spilled_bytes: int
    occupancy: float
    kib_in_flight: float  # Of per-element inputs, on one multiprocessor.
    # Loads that are issued only after a thread has waited for another.
    late_loads: int
    # Instructions between the dependent-launch wait and the first load.
    after_wait: int | None


def _row_bytes(operand: dict[str, Any]) -> int:
    """That each row moves. Rows share the other operands, which so come from a cache."""
    is_own = operand["layout"] in ("element", "group", "row")
    is_table = operand.get("addressing") == "indexed" and not operand["output"]
    size: int = operand["width"] * ELEMENT_BYTES.get(operand["dtype"], 1)
    return size if is_own and not is_table else 0


def _instructions_for_a_row(code: Code, cubin: Cubin) -> int:
    def has(loop: range, *opcodes: str) -> bool:
        return any(code.path[at].opcode in opcodes for at in loop)

    row = range(len(code.path))
    loops = [loop for loop in code.loops() if has(loop, "LDS", *LOADS)]
    if cubin.manifest["launch_rules"]["partial_bytes"]:
        # The innermost loop that reduces is that over a worker's rows.
        row = next(loop for loop in loops if has(loop, "BAR") or has(loop, "SHFL"))
        loops = loops[: loops.index(row)]
    turns = cubin.stated(r"(\d+) turns", default=1)
    return len(row) + (turns - 1) * sum(map(len, loops))


def count(cubin: Cubin, unaligned: bool = False) -> Counts:
    name = "normjit_rows_unaligned" if unaligned else "normjit_rows"
    rules, operands = cubin.manifest["launch_rules"], cubin.manifest["operands"]
    multiprocessor = MULTIPROCESSORS[cubin.manifest["target"].removeprefix("cuda:")]
    code, resources = Code(disassemble(cubin.image), name), cubin.resources()[name]
    threads = rules["threads"]
    rows = rules["block_rows"] / rules.get("cluster", 1)  # Of a block.
    instructions = _instructions_for_a_row(code, cubin) * threads / rows

    shared_bytes = rules["shared_bytes"]
    if not unaligned:
        shared_bytes = rules.get("aligned_shared_bytes", shared_bytes)
    blocks = multiprocessor.resident_blocks(threads, resources.registers, shared_bytes)
    inputs = {
        multiprocessor.parameter_offset + FIRST_OPERAND + index * OPERAND_BYTES: _row_bytes(each)
        for index, each in enumerate(operands)
        if each["layout"] == "element" and not each["output"] and _row_bytes(each)
    }
    wait = first_wait(code.path)
    # A thread past the end of its row skips some loads.
    in_flight = min(
        bytes_loaded_through(code.path[:wait], set(inputs)) * threads, sum(inputs.values()) * rows
    )

    opcodes = [each.opcode for each in code.path]
    loads = [at for at, opcode in enumerate(opcodes) if opcode in LOADS]
    return Counts(
        per_element=instructions / cubin.manifest["op"]["hidden"],
        per_byte=instructions / sum(map(_row_bytes, operands)),
        registers=resources.registers,
        spilled_bytes=resources.spilled_bytes,
        occupancy=blocks * threads / 32 / multiprocessor.warps,
        kib_in_flight=blocks * in_flight / 1024,
        late_loads=sum(at > wait for at in loads),
        after_wait=loads[0] - opcodes.index("ACQBULK") - 1 if "ACQBULK" in opcodes else None,
    )


def count_copy(arch: str) -> float:
    """The instructions for each 16-bit element of a whole tile, in the copy of non-dense rows."""
    turns = 32
    template = Path(__file__).parents[2] / "runtime/devices/cuda/copy.ptx"
    ptx = "".join(
        line.replace("TURN", str(turn)).replace("BITS", "16").replace("BYTES", "2")
        for line in template.read_text().splitlines(keepends=True)
        for turn in range(turns if "TURN" in line else 1)
    )
    code = Code(disassemble(assembled(ptx.encode(), arch)), "normjit_copy")
    # Unless ptxas has unrolled it, the loop over the two sides runs again up to its first branch.
    again = sum([code.path[at].opcode for at in loop].index("BRA") + 1 for loop in code.loops())
    return (len(code.path) + again) / turns
