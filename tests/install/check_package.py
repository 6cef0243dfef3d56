"""Checks an installed package, built from the commit that is given. `./dev wheel` runs it."""

import importlib.metadata
import importlib.util
import platform
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import normjit

package = Path(normjit.__file__).parent
assert package.is_relative_to(sys.prefix)
distribution = importlib.metadata.distribution("normjit")
assert normjit.__version__ == distribution.version
assert distribution.metadata["Description"].startswith("# normjit")
assert "did not find" not in distribution.read_text("licenses/THIRD_PARTY_NOTICES.txt")
assert importlib.util.find_spec("torch") is None
assert (package / "py.typed").exists()
assert (package / "lib" / "_native.pyi").exists()

kernel = normjit.Kernel({"norm": "rms", "hidden": 4, "dtype": "f16", "weight": False})
assert kernel.origin == "compiled"
assert kernel(x=np.array([300, -300, 300, -300], np.float16)).y.tolist() == [1, -1, 1, -1]
assert normjit.ops.layer_norm(np.array([1.0, 5.0]), [2], eps=0).tolist() == [-1, 1]

mapped = Path("/proc/self/maps").read_text()
assert str(package / "lib" / "libnormjit_mlir.so") in mapped
assert not re.search(r"libLLVM|libMLIR|/llvm", mapped)


program = Path(sys.prefix, "bin", "normjit")
version = subprocess.check_output([program, "--version"], text=True).strip()
assert version.startswith(f"normjit {normjit.__version__} (commit {sys.argv[1][:12]}"), version


def command(*arguments, **environment):
    op = ["--norm", "layer", "--hidden", "768", "--dtype", "bf16"]
    result = subprocess.run(
        [program, *arguments, *op], env=environment, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    return result


command("run")

if importlib.util.find_spec("nvidia") is not None:
    options = ["--target", "cuda:sm_90", "--toolchain", "nvrtc", "--stage", "asm"]
    emitted = command("emit", *options, LD_DEBUG="libs")
    assert ".entry" in emitted.stdout
    nvrtc = re.search(r"calling init: (\S+/libnvrtc\.so\S*)", emitted.stderr)[1]
    assert Path(nvrtc).resolve().is_relative_to(package.parent.resolve()), nvrtc

print(f"{version} works with Python {platform.python_version()}")
