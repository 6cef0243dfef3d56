"""vLLM's norm operators, as in `torch.ops._C`. `ir` has those of `vllm.ir.ops`."""

from normjit.compat.vllm import ir
from normjit.compat.vllm._norms import (
    fused_add_rms_norm,
    fused_add_rms_norm_static_fp8_quant,
    rms_norm,
    rms_norm_dynamic_per_token_quant,
    rms_norm_per_block_quant,
    rms_norm_static_fp8_quant,
)
from normjit.compat.vllm._rope import fused_qk_norm_rope, fused_qknorm_rope_cache

__all__ = [
    "fused_add_rms_norm",
    "fused_add_rms_norm_static_fp8_quant",
    "fused_qk_norm_rope",
    "fused_qknorm_rope_cache",
    "ir",
    "rms_norm",
    "rms_norm_dynamic_per_token_quant",
    "rms_norm_per_block_quant",
    "rms_norm_static_fp8_quant",
]
