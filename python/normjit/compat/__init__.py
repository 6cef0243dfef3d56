"""Other libraries' norm functions on normjit's kernels: `flashinfer` and `vllm`.

They have those libraries' names, arguments and rounding, and need PyTorch but not the libraries.
"""

from normjit.compat import flashinfer, vllm

__all__ = ["flashinfer", "vllm"]
