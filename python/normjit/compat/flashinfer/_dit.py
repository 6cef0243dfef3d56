"""The layer norms of diffusion transformers. Each returns `(residual_out, norm_out)`."""

import dataclasses

import torch
from torch import Tensor

from normjit._errors import ArgumentError
from normjit.compat._parts import Dtypes, present, times
from normjit.torch._description import Op
from normjit.torch._kernel import Kernels


@Kernels
def _chain(dtypes: Dtypes, eps: float, format: str | None) -> Op:
    steps = [
        *present(dtypes, "x_scale", {"mul": "x_scale", "per": "row"}),
        *present(dtypes, "gate", {"mul": "gate"}),
        *present(dtypes, "residual", {"add": "residual"}),
        {"store": "sum"},
        {"norm": "layer", "eps": eps},
        *present(dtypes, "gamma", times("gamma"), {"add": "beta", "per": "column"}),
        *present(dtypes, "scale", {"mul": "scale", "offset": 1}, {"add": "shift"}),
    ]
    quant = {"quant": {"format": format, "scale_layout": "128x4"}}
    return {"steps": steps + ([{"round": dtypes["x"]}, quant] if format else [{"store": "y"}])}


def _biased(tensor: Tensor, bias: Tensor | None, input: Tensor) -> Tensor:
    """No step adds two operands, so PyTorch does, in the bias's f32."""
    tensor = tensor.unflatten(0, input.shape[:2]) if tensor.dim() == 2 else tensor
    return (tensor if bias is None else tensor + bias).expand_as(input)


@dataclasses.dataclass
class _Outputs:
    """The arguments that all three functions end in."""

    epsilon: float
    use_nvfp4: bool
    use_mxfp8: bool
    global_scale: Tensor | None
    input_scale: Tensor | None
    residual_out: Tensor | None
    norm_out: Tensor | None
    sf_out: Tensor | None

    def compute(self, **inputs: Tensor | None) -> tuple[Tensor, Tensor]:
        if self.use_nvfp4 and self.use_mxfp8:
            raise ArgumentError("use_nvfp4 and use_mxfp8 cannot both be set")
        if self.use_nvfp4 and self.global_scale is None:
            raise ArgumentError("use_nvfp4 needs a global_scaling_factor")
        inputs["x_scale"] = self.input_scale
        if self.use_nvfp4 or self.use_mxfp8:
            return self._quantize(inputs)
        total, y = _chain(self.epsilon, None, **inputs, sum=self.residual_out, y=self.norm_out)
        return total, y

    def _quantize(self, inputs: dict[str, Tensor | None]) -> tuple[Tensor, Tensor]:
        """The tiles of each sample's scales are padded apart, so each is a launch."""
        x, total, q = inputs["x"], self.residual_out, self.norm_out
        assert x is not None
        format, codes_in_int32 = ("nvfp4", 8) if self.use_nvfp4 else ("mxfp8", 4)
        total = torch.empty_like(x) if total is None else total
        if q is None:
            q = x.new_empty((*x.shape[:2], x.shape[2] // codes_in_int32), dtype=torch.int32)
        operands = inputs | {"sum": total, "q": q.view(torch.uint8)}
        operands["q_global"] = self.global_scale if self.use_nvfp4 else None
        for index in range(len(x)):
            sample = {
                name: each[index] if each is not None and each.dim() == 3 else each
                for name, each in operands.items()
            }
            scales = None if self.sf_out is None else self.sf_out[index]
            _chain(self.epsilon, format, **sample, q_scale=scales)
        return total, q


def fused_dit_gate_residual_layernorm_gamma_beta(
    input: Tensor,
    residual: Tensor,
    gate: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    gate_bias: Tensor | None = None,
    epsilon: float = 1e-6,
    use_nvfp4: bool = False,
    use_mxfp8: bool = False,
    global_scaling_factor: Tensor | None = None,
    input_global_scaling_factor: Tensor | None = None,
    residual_out: Tensor | None = None,
    norm_out: Tensor | None = None,
    sf_out: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The sum is `residual + input * gate`, and its norm takes gamma and beta."""
    scales = (global_scaling_factor, input_global_scaling_factor)
    outputs = _Outputs(epsilon, use_nvfp4, use_mxfp8, *scales, residual_out, norm_out, sf_out)
    gate = _biased(gate, gate_bias, input)
    return outputs.compute(x=input, residual=residual, gate=gate, gamma=gamma, beta=beta)


def fused_dit_gate_residual_layernorm_scale_shift(
    input: Tensor,
    residual: Tensor,
    gate: Tensor,
    scale: Tensor,
    shift: Tensor,
    *,
    gate_bias: Tensor | None = None,
    scale_bias: Tensor | None = None,
    shift_bias: Tensor | None = None,
    epsilon: float = 1e-6,
    use_nvfp4: bool = False,
    use_mxfp8: bool = False,
    global_scaling_factor: Tensor | None = None,
    input_global_scaling_factor: Tensor | None = None,
    residual_out: Tensor | None = None,
    norm_out: Tensor | None = None,
    sf_out: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The sum is `residual + input * gate`; its norm takes `1 + scale` and `shift`."""
    scales = (global_scaling_factor, input_global_scaling_factor)
    outputs = _Outputs(epsilon, use_nvfp4, use_mxfp8, *scales, residual_out, norm_out, sf_out)
    gate = _biased(gate, gate_bias, input)
    scale, shift = _biased(scale, scale_bias, input), _biased(shift, shift_bias, input)
    return outputs.compute(x=input, residual=residual, gate=gate, scale=scale, shift=shift)


def fused_dit_residual_layernorm_scale_shift(
    input: Tensor,
    scale: Tensor,
    shift: Tensor,
    *,
    residual: Tensor | None = None,
    scale_bias: Tensor | None = None,
    shift_bias: Tensor | None = None,
    epsilon: float = 1e-6,
    use_nvfp4: bool = False,
    use_mxfp8: bool = False,
    global_scaling_factor: Tensor | None = None,
    input_global_scaling_factor: Tensor | None = None,
    residual_out: Tensor | None = None,
    norm_out: Tensor | None = None,
    sf_out: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The sum is `input` and any residual; its norm takes `1 + scale` and `shift`."""
    scales = (global_scaling_factor, input_global_scaling_factor)
    outputs = _Outputs(epsilon, use_nvfp4, use_mxfp8, *scales, residual_out, norm_out, sf_out)
    scale, shift = _biased(scale, scale_bias, input), _biased(shift, shift_bias, input)
    return outputs.compute(x=input, residual=residual, scale=scale, shift=shift)
