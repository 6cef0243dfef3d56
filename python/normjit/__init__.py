"""A JIT compiler for normalization kernels.

`Kernel` runs any op description, and `normjit.ops` has the frameworks' operators.
`normjit.torch` adds autograd, modules and `patch`, and `normjit.compat` has FlashInfer's and vLLM's
functions; nothing else needs PyTorch.
"""

from importlib import import_module
from types import ModuleType

from normjit import ops
from normjit._cache import counters, precompile
from normjit._errors import ArgumentError, Error
from normjit._model import model
from normjit.lib._native import Kernel
from normjit.lib._native import version as __version__

__all__ = [
    "ArgumentError",
    "Error",
    "Kernel",
    "__version__",
    "counters",
    "model",
    "ops",
    "precompile",
]


def __getattr__(name: str) -> ModuleType:
    """Imports the parts that need PyTorch on first use."""
    if name in ("compat", "torch"):
        return import_module(f"normjit.{name}")
    raise AttributeError(f"module 'normjit' has no attribute {name!r}")
