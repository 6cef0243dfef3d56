"""Subclasses of PyTorch's modules, so their arguments and state dicts are the same.

Where a kernel cannot do all that the base class does, they call its operator. They spell that call
out, since TorchScript has no `super()`.
"""

from typing import Any

import torch
from torch import Tensor
from torch._jit_internal import is_scripting
from torch.nn import functional

from normjit.torch._functional import try_norm


def _try_kernel(norm: str, module: Any, x: Tensor, bias: Tensor | None) -> Tensor | None:
    # Autocast runs norms in f32, on CUDA and on an NPU.
    if torch._C._is_any_autocast_enabled() and torch.is_autocast_enabled(
        "npu" if x.device.type == "npu" else "cuda"
    ):
        return None
    operands = {"x": x, "weight": module.weight, "bias": bias}
    outputs = try_norm(norm, tuple(module.normalized_shape), module.eps, 0.0, operands)
    return None if outputs is None else outputs[0]


class RMSNorm(torch.nn.RMSNorm):
    """`torch.nn.RMSNorm` on normjit's kernels."""

    def forward(self, x: Tensor) -> Tensor:
        if not is_scripting():
            y = _try_kernel("rms", self, x, None)
            if y is not None:
                return y
        return functional.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class LayerNorm(torch.nn.LayerNorm):
    """`torch.nn.LayerNorm` on normjit's kernels."""

    def forward(self, input: Tensor) -> Tensor:
        if not is_scripting():
            y = _try_kernel("layer", self, input, self.bias)
            if y is not None:
                return y
        return functional.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)
