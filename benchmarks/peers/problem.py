"""The operands of a case, and the check of a result. Operands have normjit's names."""

import functools
import math
import mmap
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from peers.cases import EPS, ON_PAGES, Norm

Tensors = Mapping[str, Tensor]

TORCH_DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}
PARAMETERS = ("weight", "bias")
COLUMN_SUMS = ("dweight", "dbias")

# Inputs repeat a few random rows: gigabytes of random numbers would take longer than the timing.
DISTINCT_ROWS = 13
CHECKED_ROWS = 16


def allocate(shape: Sequence[int], dtype: torch.dtype, placement: str) -> Tensor:
    """Fresh large tensors share their offset in a page. On a heap that is kept warm they lie a few
    bytes apart instead, where loads are mistaken for the stores just before them."""
    if placement != ON_PAGES:
        return torch.empty(shape, dtype=dtype)
    size = math.prod(shape) * dtype.itemsize
    block = torch.empty(size + mmap.PAGESIZE, dtype=torch.uint8)
    start = -block.data_ptr() % mmap.PAGESIZE
    return block[start : start + size].view(dtype).view(*shape)


@functools.lru_cache(maxsize=2)
def _distinct_inputs(norm: Norm) -> Tensors:
    generator = torch.Generator().manual_seed(0)

    def random(*shape: int) -> Tensor:
        return torch.randn(*shape, norm.hidden, generator=generator).to(TORCH_DTYPES[norm.dtype])

    inputs = {"x": random(DISTINCT_ROWS), "weight": random()}
    if norm.fused:
        inputs["residual"] = random(DISTINCT_ROWS)
    if norm.centered:
        inputs["bias"] = random()
    if norm.backward:
        inputs["dy"] = random(DISTINCT_ROWS)
        mean, rstd = _statistics(norm, inputs["x"].double())
        inputs["rstd"] = rstd.float()
        if norm.centered:
            inputs["mean"] = mean.float()
    return inputs


def _statistics(norm: Norm, x: Tensor) -> tuple[Tensor, Tensor]:
    mean = _row_mean(x) * norm.centered
    return mean, (_row_mean((x - mean).square()) + EPS).rsqrt()


def _row_mean(values: Tensor) -> Tensor:
    return values.mean(-1, keepdim=True)


@functools.lru_cache(maxsize=2)
def _reference(norm: Norm) -> dict[str, tuple[Tensor, Tensor]]:
    """Each output over the distinct rows in float64, with the sum of its terms' magnitudes.

    For a column sum, these are each row's terms.
    """
    inputs = _distinct_inputs(norm)
    wide = {name: tensor.double() for name, tensor in inputs.items()}
    if norm.backward:
        dy, rstd = wide["dy"], wide["rstd"]
        n = (wide["x"] - wide.get("mean", 0)) * rstd
        g = dy * wide["weight"]
        dx = rstd * (g - _row_mean(g) * norm.centered - n * _row_mean(g * n))
        size = rstd * (g.abs() + _row_mean(g.abs()) + n.abs() * _row_mean((g * n).abs()))
        gradients = {"dx": (dx, size), "dweight": (dy * n, (dy * n).abs())}
        return gradients | ({"dbias": (dy, dy.abs())} if norm.centered else {})
    total = (inputs["x"] + inputs.get("residual", 0)).double()
    mean, rstd = _statistics(norm, total)
    scaled = (total - mean) * rstd * wide["weight"]
    bias = wide.get("bias", torch.zeros(()))
    outputs = {"y": (scaled + bias, scaled.abs() + bias.abs())}
    return outputs | ({"sum": (total, total.abs())} if norm.fused else {})


def _repeat(distinct: Tensor, rows: int, placement: str) -> Tensor:
    repeated = allocate((rows, distinct.shape[1]), distinct.dtype, placement)
    whole = rows - rows % DISTINCT_ROWS
    repeated[:whole].view(-1, *distinct.shape).copy_(distinct)
    repeated[whole:] = distinct[: rows - whole]
    return repeated


class Problem:
    """Inputs, and outputs for the contenders that write where they are told to."""

    def __init__(self, norm: Norm, rows: int, placement: str = ON_PAGES) -> None:
        self.norm, self.rows, self.placement = norm, rows, placement
        self.inputs = {
            name: tensor if name in PARAMETERS else _repeat(tensor, rows, placement)
            for name, tensor in _distinct_inputs(norm).items()
        }
        x = self.inputs["x"]
        # Filling them takes any page faults out of the first contender's time.
        self.outputs = {
            name: allocate(
                [norm.hidden] if name in COLUMN_SUMS else x.shape, x.dtype, placement
            ).zero_()
            for name in _reference(norm)
        }
        self._checked = torch.linspace(0, rows - 1, min(rows, CHECKED_ROWS)).long()

    def spoil(self, outputs: Tensors) -> None:
        """Makes sure that what an earlier run left in `outputs` cannot pass the check."""
        for name, tensor in outputs.items():
            tensor[slice(None) if name in COLUMN_SUMS else self._checked] = torch.nan

    def errors(self, outputs: Tensors) -> dict[str, float]:
        """Each output's worst error, in units of normjit's bound; NaN if it was not written."""
        dtype = TORCH_DTYPES[self.norm.dtype]
        bound = 5e-6 if dtype == torch.float32 else 2 * torch.finfo(dtype).eps
        largest = torch.finfo(dtype).max
        repeats = torch.bincount(torch.arange(self.rows) % DISTINCT_ROWS, minlength=DISTINCT_ROWS)
        errors = {}
        for name, terms in _reference(self.norm).items():
            if name in COLUMN_SUMS:
                exact, size = (repeats.double() @ values for values in terms)
                # Enough rows overflow f16.
                actual, exact = (t.clamp(-largest, largest) for t in (outputs[name], exact))
            else:
                actual = outputs[name][self._checked]
                exact, size = (values[self._checked % DISTINCT_ROWS] for values in terms)
            errors[name] = float(((actual - exact).abs() / (1 + size)).max()) / bound
        return errors
