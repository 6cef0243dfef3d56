"""Compiles an op with the command, and reads its cubin."""

import json
import os
import re
import struct
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Op = dict[str, Any]

NVDISASM = Path(sysconfig.get_path("platlib"), "nvidia", "cu13", "bin", "nvdisasm")
ARTIFACT_HEADER_BYTES = 44
# Attributes of a function in the section .nv.info.
FRAME_SIZE, REGISTER_COUNT = 0x11, 0x2F


@dataclass(frozen=True)
class Resources:
    registers: int
    spilled_bytes: int


@dataclass(frozen=True)
class Cubin:
    """The code of one pass."""

    manifest: dict[str, Any]
    source: str
    image: bytes

    def stated(self, pattern: str, default: int = 0) -> int:
        """A number in the line with which the source describes its schedule."""
        found = re.search(pattern, self.source.split("\n\n")[0])
        return int(found[1]) if found else default

    def resources(self) -> dict[str, Resources]:
        """By the kernel's name."""
        sections = _elf_sections(self.image)
        found: dict[tuple[str, int], int] = {}
        for attribute, symbol, value in struct.iter_unpack("<xBxxII", sections[".nv.info"]):
            (name_at,) = struct.unpack_from("<I", sections[".symtab"], 24 * symbol)
            found[_name(sections[".strtab"], name_at), attribute] = value
        return {
            name: Resources(registers, found[name, FRAME_SIZE])
            for (name, attribute), registers in found.items()
            if attribute == REGISTER_COUNT
        }


def compile_passes(op: Op, arch: str, toolchain: str) -> list[Cubin]:
    """The last does most of the work. NORMJIT_COMMAND and NORMJIT_PTXAS name the programs."""
    with tempfile.TemporaryDirectory() as folder:
        command = [os.environ["NORMJIT_COMMAND"], "precompile", json.dumps(op), "--output", folder]
        _run(*command, "--target", f"cuda:{arch}", "--toolchain", toolchain)
        (file,) = Path(folder).glob("*.njk")
        last = dict(_artifact_sections(file.read_bytes()))
    passes = [dict(_artifact_sections(last[name])) for name in last if name.startswith("pass")]
    return [
        Cubin(json.loads(each["manifest"]), each["source"].decode(), assembled(each["binary"]))
        for each in (*passes, last)
        if "binary" in each
    ]


def disassemble(image: bytes) -> str:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(image)
        return _run(NVDISASM, "--print-code", file.name)


def _run(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def assembled(binary: bytes, arch: str = "") -> bytes:
    """PTX is left to the driver, for which ptxas stands in."""
    if binary.startswith(b"\x7fELF"):
        return binary
    arch = arch or re.findall(r"^\.target (\w+)", binary.decode(), re.MULTILINE)[0]
    with tempfile.TemporaryDirectory() as folder:
        ptx, cubin = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
        ptx.write_bytes(binary)
        _run(os.environ["NORMJIT_PTXAS"], f"-arch={arch}", ptx, "-o", cubin)
        return cubin.read_bytes()


def _artifact_sections(artifact: bytes) -> Iterator[tuple[str, bytes]]:
    """docs/cache.md has the format."""
    pieces, at = [], ARTIFACT_HEADER_BYTES
    while at < len(artifact):
        (size,) = struct.unpack_from("<Q", artifact, at)
        pieces.append(artifact[at + 8 : at + 8 + size])
        at += 8 + size
    return zip(map(bytes.decode, pieces[::2]), pieces[1::2], strict=True)


def _name(table: bytes, at: int) -> str:
    return table[at : table.index(0, at)].decode()


def _elf_sections(image: bytes) -> dict[str, bytes]:
    table, entry_size, count, names = struct.unpack_from("<Q10xHHH", image, 0x28)
    headers = [struct.unpack_from("<I20xQQ", image, table + i * entry_size) for i in range(count)]
    return {
        _name(image, headers[names][1] + name_at): image[offset : offset + size]
        for name_at, offset, size in headers
    }
