"""A norm whose output a sigmoid gates, which takes a chain of steps."""

import torch
from torch import Tensor, nn

from normjit.torch._description import Op
from normjit.torch._probe import NoOpError, argument_names, probe

_WIDE_OPEN = 100.0


class _View(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module
        vars(self).update({k: v for k, v in vars(module).items() if isinstance(v, float)})


class _Ungated(_View):
    def forward(self, x: Tensor) -> Tensor:
        return self.module.forward(x, torch.full_like(x, _WIDE_OPEN))  # type: ignore[no-any-return]


class _WithSilu(_View):
    """SiLU is the gate times its sigmoid."""

    def forward(self, x: Tensor, gate: Tensor) -> Tensor:
        return self.module.forward(x, gate) * gate  # type: ignore[no-any-return]


def find_op(module: nn.Module) -> Op | None:
    """A short form but for its gate, "sigmoid". None if the module is no such norm."""
    if len(argument_names(module)) < 2:
        return None
    try:
        gate = probe(_WithSilu(module), torch.float32).op.get("gate")
        op = probe(_Ungated(module), torch.bfloat16).op
    except NoOpError:
        return None
    is_plain = set(op) <= {"norm", "hidden", "dtype", "eps", "rounding"}
    return op | {"gate": "sigmoid"} if gate == "after" and is_plain else None


def steps(norm: Op, keys: Op, dtype: str) -> list[Op]:
    rounding = [{"round": dtype}] * ("rounding" in keys)
    weight = [*rounding, {"mul": "weight", "per": "column"}, *rounding]
    return [norm, *weight, {"mul": "gate", "through": "sigmoid"}, {"store": "y"}]
