import os
import subprocess

import pytest


@pytest.fixture
def normjit(tmp_path):
    """Runs the command with a cache of its own. Further keywords are environment variables."""

    def run(*arguments, stdin=None, **variables):
        return subprocess.run(
            [os.environ["NORMJIT_COMMAND"], *map(str, arguments)],
            env={**os.environ, "NORMJIT_CACHE_DIR": str(tmp_path / "cache"), **variables},
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
        )

    return run
