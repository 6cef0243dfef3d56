"""Follows one thread through a kernel, in nvdisasm's listing."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

STATEMENT = re.compile(r"\s*/\*\w+\*/\s+(@\S+ )?\s*([\w.]+)\s*(.*?)\s*;")
REGISTER = re.compile(r"\b(U?R)(\d+)")
CONSTANT = re.compile(r"c\[0x0\]\[(0x\w+)\]")
LOADS = ("LDG", "LDGSTS")


@dataclass(frozen=True)
class Instruction:
    is_conditional: bool
    opcode: str
    modifiers: list[str]
    operands: list[str]

    @property
    def label(self) -> str:
        """Where a branch goes."""
        return self.operands[-1].strip("`()")

    @property
    def size(self) -> int:
        """The bytes that it moves or produces."""
        sizes = {"128": 16, "64": 8, "WIDE": 8, "U16": 2, "U8": 1}
        return next((sizes[each] for each in self.modifiers if each in sizes), 4)

    @property
    def _result_at(self) -> int | None:
        if self.opcode in ("SHFL", "LOP3") and "P" in self.operands[0]:
            return 1
        return 0 if self.operands and REGISTER.match(self.operands[0]) else None

    def results(self) -> list[str]:
        first = None if self._result_at is None else REGISTER.match(self.operands[self._result_at])
        if first is None:
            return []
        return [f"{first[1]}{int(first[2]) + word}" for word in range(max(self.size // 4, 1))]

    def sources(self) -> list[str]:
        read = [text for at, text in enumerate(self.operands) if at != self._result_at]
        return ["".join(found) for found in REGISTER.findall(" ".join(read))]


class Code:
    """One kernel of a listing."""

    def __init__(self, listing: str, name: str) -> None:
        self._all: list[Instruction] = []
        self._labels: dict[str, int] = {}
        for line in listing.split(f"\n.text.{name}:\n")[1].split("\n//---")[0].splitlines():
            if found := STATEMENT.match(line):
                opcode, *modifiers = found[2].split(".")
                operands = found[3].split(", ")
                self._all.append(Instruction(bool(found[1]), opcode, modifiers, operands))
            elif line.endswith(":"):
                self._labels[line[:-1]] = len(self._all)
        self._places = list(self._follow())
        # What a thread with work to do executes, with each loop taken once.
        self.path = [self._all[place] for place in self._places]

    def _follow(self) -> Iterator[int]:
        """It skips nothing but the rare, slow paths of division and of the square root."""
        place, has_waited = 0, False
        while True:
            instruction = self._all[place]
            goal = self._labels[instruction.label] if instruction.opcode == "BRA" else -1
            # A loop that never ends follows the code, and rows of padding have their own wait.
            if goal == place or (has_waited and instruction.opcode == "ACQBULK"):
                return
            yield place
            if instruction.opcode in ("EXIT", "RET") and not instruction.is_conditional:
                return
            has_waited |= instruction.opcode == "ACQBULK"
            is_certain = not instruction.is_conditional and len(instruction.operands) == 1
            place += 1
            if goal >= place and (is_certain or self._calls(place)):
                place = goal

    def _calls(self, place: int) -> bool:
        """Whether there is a call before the next branch."""
        ends = (each for each in self._all[place:] if each.opcode in ("CALL", "BRA", "EXIT"))
        return next(ends).opcode == "CALL"

    def loops(self) -> list[range]:
        """Their places in the path. Those inside another come before it."""
        return [
            range(self._places.index(self._labels[each.label]), at + 1)
            for at, each in enumerate(self.path)
            if each.opcode == "BRA" and self._labels[each.label] in self._places[:at]
        ]


def first_wait(path: Sequence[Instruction]) -> int:
    """The place of the first instruction that needs something from global memory."""
    awaited: set[str] = set()
    for at, instruction in enumerate(path):
        if awaited.intersection(instruction.sources()) or instruction.opcode == "DEPBAR":
            return at
        if instruction.opcode == "LDG":
            awaited.update(instruction.results())
    return len(path)


def bytes_loaded_through(path: Sequence[Instruction], pointers: set[int]) -> int:
    """By the loads whose address derives from one of the constants at these offsets."""
    derived: set[str] = set()
    total = 0
    for instruction in path:
        constants = [int(each, 16) for each in CONSTANT.findall(" ".join(instruction.operands))]
        results = instruction.results()
        if instruction.opcode in ("LDC", "LDCU", "ULDC") and constants:
            fresh = [
                each for word, each in enumerate(results) if constants[0] + 4 * word in pointers
            ]
        elif instruction.opcode in LOADS:
            address = next(each for each in instruction.operands[1:] if "[" in each)
            registers = map("".join, REGISTER.findall(address.rsplit("[", 1)[1]))
            total += instruction.size if derived.intersection(registers) else 0
            fresh = []
        else:
            is_derived = derived.intersection(instruction.sources()) or pointers & set(constants)
            fresh = results if is_derived else []
        derived = derived.difference(results).union(fresh)
    return total
