"""Builds the programs that the phases run, and keeps them in gpu-stage/, with which they travel."""

import hashlib
import os
import platform
import shutil
import sys
from pathlib import Path

from gpu_check.steps import Step

STAGE = Path("gpu-stage").absolute()
BUILD = Path("build-gpu").absolute()
PROGRAMS = STAGE / "programs"
BIN = PROGRAMS / "bin"
STAMP = PROGRAMS / "sources.sha256"

TARGETS = [
    "normjit",
    "normjit_cli",
    "normjit_conformance",
    "normjit_cuda_tests",
    "example_cuda_decode",
    "bench_cuda_launch",
]
SOURCE_FOLDERS = ["benchmarks", "cmake", "compiler", "examples", "runtime", "templates", "tests"]
SOURCE_FOLDERS += ["tools"]
NOT_BUILT_IN = {".md", ".py", ".pyc"}


def build_step(name: str, targets: list[str], *options: str) -> Step:
    configure = ["cmake", "-S", ".", "-B", str(BUILD), *options]
    configure += ["-DNORMJIT_MLIR=OFF", "-DNORMJIT_LLD=OFF", "-DCMAKE_INSTALL_LIBDIR=lib"]
    configure += ["-DCMAKE_BUILD_RPATH_USE_ORIGIN=ON"]
    # Only the staged headers are looked at, so staging notices one that is missing.
    configure += [f"-DCMAKE_PREFIX_PATH={STAGE}", "-DCMAKE_IGNORE_PATH=/usr/include;/include"]
    jobs = str(len(os.sched_getaffinity(0)))
    build = ["cmake", "--build", str(BUILD), "--parallel", jobs, "--target", *targets]
    generator = "Ninja" if shutil.which("ninja") else "Unix Makefiles"
    # PyTorch's wheels have cuda.h, should the toolkit's not be found.
    environment = {"CMAKE_GENERATOR": generator, "NORMJIT_VENV": sys.prefix}
    return Step(name, [configure, build], environment)


def digest_of_sources() -> str:
    """Of their contents, since a copy to another machine changes their times."""
    digest = hashlib.sha256(platform.machine().encode())
    paths = [path for folder in SOURCE_FOLDERS for path in Path(folder).rglob("*")]
    for path in sorted([Path("CMakeLists.txt"), *paths]):
        is_hidden = any(part.startswith(".") for part in path.parts)
        if path.is_file() and path.suffix not in NOT_BUILT_IN and not is_hidden:
            digest.update(bytes(path) + path.read_bytes())
    return digest.hexdigest()


def are_current(digest: str) -> bool:
    return STAMP.is_file() and STAMP.read_text() == digest


def keep(digest: str) -> None:
    """Replaces the kept programs with those just built."""
    shutil.rmtree(PROGRAMS, ignore_errors=True)
    for folder in ("bin", "lib", "doubles"):
        shutil.copytree(BUILD / folder, PROGRAMS / folder, symlinks=True)
    STAMP.write_text(digest)
