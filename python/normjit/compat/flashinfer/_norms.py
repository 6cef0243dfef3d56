"""The norms with plain outputs. Each rounds once, and normalizes a sum before it is rounded."""

from torch import Tensor

from normjit.compat._parts import Dtypes, present, times
from normjit.torch._description import Op
from normjit.torch._kernel import Kernels


def rms_steps(dtypes: Dtypes, eps: float, offset: float = 0.0) -> list[Op]:
    add = present(dtypes, "residual", {"add": "residual"}, {"store": "sum"})
    return [*add, {"norm": "rms", "eps": eps}, times("weight", offset)]


@Kernels
def _rms(dtypes: Dtypes, eps: float, offset: float) -> Op:
    return {"steps": [*rms_steps(dtypes, eps, offset), {"store": "y"}]}


def rmsnorm(
    input: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    out: Tensor | None = None,
    enable_pdl: bool | None = None,
    *,
    backend: str = "auto",
) -> Tensor:
    return _rms(eps, 0, x=input, weight=weight, y=out)[0]


def gemma_rmsnorm(
    input: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    out: Tensor | None = None,
    enable_pdl: bool | None = None,
) -> Tensor:
    return _rms(eps, 1, x=input, weight=weight, y=out)[0]


def fused_add_rmsnorm(
    input: Tensor,
    residual: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
) -> None:
    """Leaves the sum in `residual`, and its norm in `input`."""
    _rms(eps, 0, x=input, residual=residual, weight=weight, y=input, sum=residual)


def gemma_fused_add_rmsnorm(
    input: Tensor,
    residual: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
) -> None:
    """Leaves the sum in `residual`, and its norm in `input`."""
    _rms(eps, 1, x=input, residual=residual, weight=weight, y=input, sum=residual)


@Kernels
def _layer(dtypes: Dtypes, eps: float) -> Op:
    return {"norm": "layer", "eps": eps, "bias": True}


def layernorm(input: Tensor, gemma: Tensor, beta: Tensor, eps: float = 1e-6) -> Tensor:
    """FlashInfer spells its gamma `gemma`."""
    return _layer(eps, x=input, weight=gemma, bias=beta)[0]


@Kernels
def _sigmoid_gate(dtypes: Dtypes, eps: float) -> Op:
    gate = {"mul": "gate", "through": "sigmoid"}
    return {"steps": [{"norm": "rms", "eps": eps}, gate, {"store": "y"}]}


def rmsnorm_sigmoid_gate(
    input: Tensor,
    gate: Tensor,
    eps: float = 1e-5,
    *,
    enable_pdl: bool = True,
    backend: str = "auto",
) -> None:
    """Leaves its result in `input`."""
    _sigmoid_gate(eps, x=input, gate=gate, y=input)


@Kernels
def _gated_residual(
    dtypes: Dtypes, eps: float, center: float, next_eps: float, next_center: float
) -> Op:
    steps = present(dtypes, "weight", times("weight", center))
    steps += [{"norm": "rms", "eps": eps}, times("beta"), {"add": "residual"}, {"store": "sum"}]
    if "next_weight" in dtypes:
        steps += [{"norm": "rms", "eps": next_eps}, times("next_weight", next_center)]
        steps += [{"store": "y"}]
    return {"steps": steps, "dtypes": {"sum": dtypes["residual"]}}


def _scaled(residual: Tensor, alpha: Tensor | float) -> Tensor:
    """No step multiplies two operands, so PyTorch does."""
    return residual if not isinstance(alpha, Tensor) and alpha == 1 else residual * alpha


def gated_residual_rmsnorm(
    branch: Tensor,
    residual: Tensor,
    weight: Tensor | None,
    alpha: Tensor,
    beta: Tensor,
    eps: float = 1e-6,
    gain_center: float = 0.0,
    out: Tensor | None = None,
    *,
    enable_pdl: bool = True,
    backend: str = "auto",
) -> Tensor:
    """Returns `alpha * residual + beta * norm(branch * (gain_center + weight))`."""
    inputs = {"x": branch, "residual": _scaled(residual, alpha), "weight": weight, "beta": beta}
    return _gated_residual(eps, gain_center, 0, 0, **inputs, sum=out)[0]


def gated_residual_next_rmsnorm(
    branch: Tensor,
    residual: Tensor,
    next_weight: Tensor,
    alpha: Tensor | float,
    beta: Tensor,
    post_eps: float = 1e-6,
    next_eps: float = 1e-6,
    next_gain_center: float = 0.0,
    residual_out: Tensor | None = None,
    ffn_input: Tensor | None = None,
    *,
    post_weight: Tensor | None = None,
    post_gain_center: float = 0.0,
    enable_pdl: bool = True,
    backend: str = "auto",
) -> tuple[Tensor, Tensor]:
    """Returns what `gated_residual_rmsnorm` does, and the weighted norm of that."""
    settings = (post_eps, post_gain_center, next_eps, next_gain_center)
    inputs = {"x": branch, "residual": _scaled(residual, alpha), "weight": post_weight}
    inputs |= {"beta": beta, "next_weight": next_weight}
    total, y = _gated_residual(*settings, **inputs, sum=residual_out, y=ffn_input)
    return total, y
