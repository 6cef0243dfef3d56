"""The norm operators of PaddlePaddle, torch_npu and PyTorch, on arrays of any DLPack library.

They run where their first array is, and return arrays of its kind. They record no gradients:
`normjit.torch` does.
"""

from normjit.lib._native import (
    fast_ln,
    fused_rms_norm_ext,
    layer_norm,
    native_layer_norm,
    native_layer_norm_backward,
    npu_add_rms_norm,
    npu_add_rms_norm_dynamic_quant,
    npu_add_rms_norm_quant,
    npu_gemma_rms_norm,
    npu_rms_norm,
    npu_rms_norm_backward,
    rms_norm,
)

__all__ = [
    "fast_ln",
    "fused_rms_norm_ext",
    "layer_norm",
    "native_layer_norm",
    "native_layer_norm_backward",
    "npu_add_rms_norm",
    "npu_add_rms_norm_dynamic_quant",
    "npu_add_rms_norm_quant",
    "npu_gemma_rms_norm",
    "npu_rms_norm",
    "npu_rms_norm_backward",
    "rms_norm",
]
