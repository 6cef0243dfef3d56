"""The functions of `flashinfer.norm`. They accept `enable_pdl` and `backend`, and ignore them."""

from normjit.compat.flashinfer._dit import (
    fused_dit_gate_residual_layernorm_gamma_beta,
    fused_dit_gate_residual_layernorm_scale_shift,
    fused_dit_residual_layernorm_scale_shift,
)
from normjit.compat.flashinfer._norms import (
    fused_add_rmsnorm,
    gated_residual_next_rmsnorm,
    gated_residual_rmsnorm,
    gemma_fused_add_rmsnorm,
    gemma_rmsnorm,
    layernorm,
    rmsnorm,
    rmsnorm_sigmoid_gate,
)
from normjit.compat.flashinfer._quantized import (
    add_rmsnorm_fp4quant,
    fused_add_rmsnorm_fp8_block_quant,
    fused_add_rmsnorm_quant,
    fused_rmsnorm_silu,
    layernorm_quant,
    rmsnorm_fp4quant,
    rmsnorm_quant,
)

__all__ = [
    "add_rmsnorm_fp4quant",
    "fused_add_rmsnorm",
    "fused_add_rmsnorm_fp8_block_quant",
    "fused_add_rmsnorm_quant",
    "fused_dit_gate_residual_layernorm_gamma_beta",
    "fused_dit_gate_residual_layernorm_scale_shift",
    "fused_dit_residual_layernorm_scale_shift",
    "fused_rmsnorm_silu",
    "gated_residual_next_rmsnorm",
    "gated_residual_rmsnorm",
    "gemma_fused_add_rmsnorm",
    "gemma_rmsnorm",
    "layernorm",
    "layernorm_quant",
    "rmsnorm",
    "rmsnorm_fp4quant",
    "rmsnorm_quant",
    "rmsnorm_sigmoid_gate",
]
