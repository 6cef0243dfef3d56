"""What an installation holds, and what it asks of the system. The wheel has the same files."""

import ast
import os
import platform
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# The newest versions, and the libraries, that every system of the policy manylinux_2_34 has.
NEWEST_VERSIONS = {"GLIBC": (2, 34), "GLIBCXX": (3, 4, 29), "CXXABI": (1, 3, 13), "GCC": (7, 0, 0)}
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|z|gcc_s|stdc\+\+)\.so\.\d|ld-linux.*")

CHECKOUT_FILE = re.compile(
    r"\./dev\b|\bREADME|\w\.md\b|\brequirements-\w+\.txt"
    r"|(?<![\w/.])(benchmarks|build|docs|examples|scripts|tests)/\w"
)

on_debian_12 = pytest.mark.skipif(
    platform.libc_ver() != ("glibc", "2.36")
    or not os.environ["NORMJIT_BUILT_WITH"].startswith("GNU-12."),
    reason="the wheel is built on Debian 12, with its GCC",
)


def output_of(*command):
    return subprocess.check_output(command, text=True)


def install(prefix, *components):
    for component in components:
        build = os.environ["NORMJIT_BUILD"]
        output_of("cmake", "--install", build, "--prefix", prefix, "--component", component)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    install(folder, "runtime", "compiler", "development", "python")
    return folder


@pytest.fixture(scope="module")
def binaries(prefix):
    libraries = {path.resolve() for path in prefix.rglob("*.so")}
    assert len(libraries) == 4
    return [prefix / "bin/normjit", *libraries]


@on_debian_12
def test_the_binaries_load_on_older_systems(binaries):
    for binary in binaries:
        headers = output_of("objdump", "--private-headers", binary)
        for library in re.findall(r"NEEDED +(\S+)", headers):
            assert SYSTEM_LIBRARIES.fullmatch(library), binary
        versions = re.findall(r" (GLIBC|GLIBCXX|CXXABI|GCC)_([\d.]+)$", headers, re.MULTILINE)
        assert versions
        for name, version in versions:
            assert tuple(map(int, version.split("."))) <= NEWEST_VERSIONS[name], (binary, name)


@on_debian_12
def test_each_linked_library_has_its_notice(prefix):
    folder = output_of(prefix / "bin/normjit", "paths", "doc").strip()
    text = Path(folder, "THIRD_PARTY_NOTICES.txt").read_text()
    _, *parts = re.split(r"^==== (.+) ====$", text, flags=re.MULTILINE)
    notices = dict(zip(parts[::2], parts[1::2], strict=True))
    libraries = {"fmt", "spdlog", "rapidjson", "xxhash", "mustache", "cli11", "LLVM", "zstd"}
    assert {re.match(r"\w+", title)[0] for title in notices} == libraries | {"Apache"}
    for title, notice in notices.items():
        assert "Copyright" in notice, title


def test_no_message_of_the_binaries_cites_a_file_of_the_checkout(binaries):
    for binary in binaries:
        # Messages have spaces, unlike the names of the sources that a binary was made from.
        texts = re.findall(rb"[ -~]{12,}", binary.read_bytes())
        messages = [text.decode() for text in texts if text.count(b" ") > 1]
        assert messages
        assert [text for text in messages if CHECKOUT_FILE.search(text)] == [], binary


def test_no_string_of_the_python_package_cites_a_file_of_the_checkout():
    sources = list((ROOT / "python/normjit").rglob("*.py"))
    assert sources
    for source in sources:
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                assert not CHECKOUT_FILE.search(node.value), source


def test_paths_lists_folders_of_the_installation(prefix):
    command = prefix / "bin/normjit"
    folders = dict(line.split(maxsplit=1) for line in output_of(command, "paths").splitlines())
    assert list(folders) == ["include", "lib", "cmake", "pkgconfig", "doc"]
    for name, folder in folders.items():
        assert Path(folder).is_relative_to(prefix.resolve())
        assert output_of(command, "paths", name) == folder + "\n"


def test_the_pages_that_the_headers_cite_are_installed(prefix):
    folder = output_of(prefix / "bin/normjit", "paths", "doc").strip()
    headers = "".join(path.read_text() for path in prefix.glob("include/**/*.h*"))
    pages = re.findall(r"docs/\S+\.md", headers)
    assert pages
    for page in pages:
        assert Path(folder, page).exists()


def test_paths_does_not_name_a_folder_that_was_not_installed(tmp_path):
    install(tmp_path, "compiler")
    command = tmp_path / "bin/normjit"
    assert "include    not installed" in output_of(command, "paths")
    result = subprocess.run([command, "paths", "include"], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert "has no include folder" in result.stderr
