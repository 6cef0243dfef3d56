"""normjit for PyTorch: kernels that it can trace and differentiate, modules, and `patch`."""

from normjit.torch._derive import derive
from normjit.torch._functional import add_rms_norm, layer_norm, rms_norm
from normjit.torch._kernel import Kernel
from normjit.torch._modules import LayerNorm, RMSNorm
from normjit.torch._patch import patch

__all__ = [
    "Kernel",
    "LayerNorm",
    "RMSNorm",
    "add_rms_norm",
    "derive",
    "layer_norm",
    "patch",
    "rms_norm",
]
