"""How the build finds the commit that `normjit --version` names."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCRIPT = "cmake/Commit.cmake"


def git(folder, *arguments):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    command = ["git", *author, "-c", "commit.gpgsign=false", "-C", folder, *arguments]
    return subprocess.check_output(command, text=True).strip()


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "checkout"
    (folder / "cmake").mkdir(parents=True)
    shutil.copy(ROOT / ".gitattributes", folder)
    # If these sources came from `git archive`, the script has a hash in place of its placeholder.
    script = re.sub(r'"[0-9a-f]{40}"', '"$Format:%H$"', (ROOT / SCRIPT).read_text())
    (folder / SCRIPT).write_text(script)
    git(folder, "init", "--quiet")
    git(folder, "add", ".")
    git(folder, "commit", "--quiet", "--message", "Start")
    git(folder, "tag", "--annotate", "--message", "A release", "v1")
    return folder


@pytest.fixture
def head(checkout):
    return git(checkout, "rev-parse", "HEAD")[:12]


@pytest.fixture
def output(tmp_path):
    return tmp_path / "commit.cpp"


def commit_of(source, output):
    definitions = [f"-DSOURCE={source}", f"-DOUTPUT={output}"]
    subprocess.run(["cmake", *definitions, "-P", source / SCRIPT], check=True)
    return re.search(r'return "(.*)"', output.read_text())[1]


def test_a_checkout_names_its_commit_and_whether_it_was_changed(checkout, head, output):
    assert commit_of(checkout, output) == head
    (checkout / ".gitattributes").write_text("")
    assert commit_of(checkout, output) == f"{head}-dirty"


def test_the_same_commit_builds_nothing_again(checkout, output):
    commit_of(checkout, output)
    written = output.stat().st_mtime_ns
    commit_of(checkout, output)
    assert output.stat().st_mtime_ns == written


def test_an_archive_names_its_commit(checkout, head, output, tmp_path):
    git(checkout, "archive", "--output", tmp_path / "sources.zip", "HEAD")
    shutil.unpack_archive(tmp_path / "sources.zip", tmp_path / "sources")
    assert commit_of(tmp_path / "sources", output) == head


def test_a_copy_does_not_take_the_commit_of_the_repository_around_it(checkout, output):
    shutil.copytree(checkout / "cmake", checkout / "vendored/cmake")
    assert commit_of(checkout / "vendored", output) == "unknown"
