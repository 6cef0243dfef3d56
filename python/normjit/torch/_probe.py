"""Finds the op that a norm module computes, by running it beside candidates.

The module runs as a copy with parameters of the probe's own, so it needs no weights and is not
changed. The candidates run on PyTorch's operators, so nothing is compiled.
"""

import dataclasses
import inspect
import itertools
import math
import re
import warnings
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils._python_dispatch import _disable_current_modes

from normjit.torch._description import Op

DTYPES = {torch.float16: "f16", torch.bfloat16: "bf16", torch.float32: "f32", torch.float64: "f64"}
_BY_NAME = {name: dtype for dtype, name in DTYPES.items()}

_ELEMENTS = 8192  # Of a random input.
_MAX_WIDTH = 1 << 22
_ANY_WIDTH = 80
_DEFAULT_EPS = 1e-5
_NEUTRAL_GATE = 1.278464542761074  # Its SiLU is 1.
# Another order of summation changes a few results in a thousand; another rounding, a quarter.
_LEAST_AGREEMENT = 0.99


class NoOpError(Exception):
    """No op stands for the module. The message says why, as a clause such as "it has ..."."""


@dataclasses.dataclass(frozen=True)
class Finding:
    op: Op
    """In the short form, without the keys that have their default. It lacks `hidden` if the module
    takes rows of any width and none was given."""
    weight: str | None
    """The name of the parameter or buffer that is the op's weight."""
    bias: str | None
    shape: tuple[int, ...]
    """What the input's shape ends in, or nothing for any width. If it holds more than `hidden`
    elements, each head or group is a row, and has its own part of the weight."""
    is_channels_first: bool = False
    """Whether the rows lie along the input's second axis, as in a convolutional network."""


def may_be_norm(module: nn.Module) -> bool:
    """Whether its class or its attributes make a module worth running."""
    names = [each.__name__ for each in type(module).__mro__]
    has_name = any(re.search(r"(?i:norm|rms)|LN(?![a-z])", name) for name in names)
    return has_name or any(re.search(r"(^|_)eps(ilon)?($|_)", name) for name in vars(module))


def original_class(module: nn.Module) -> type[nn.Module]:
    """The class that it had before `patch`."""
    return getattr(module, "_original_class", type(module))


def argument_names(module: nn.Module) -> list[str]:
    """The names that the module's forward method has for x and, if it takes one, for the gate."""
    parameters = [*inspect.signature(type(module).forward).parameters.values()][1:]
    names = [each.name for each in parameters]
    return names[:2] if len(names) > 1 and "gate" in names[1] else names[:1]


def with_tensors(module: nn.Module, tensors: Mapping[str, Tensor], prefix: str = "") -> nn.Module:
    """A copy of the module that has other parameters and buffers, and is not patched."""
    copy = object.__new__(original_class(module))
    members = vars(copy)
    members.update(vars(module))
    members.pop("forward", None)  # A wrapper, such as accelerate's, is bound to the original.
    for kind in ("_parameters", "_buffers"):
        members[kind] = {name: tensors.get(prefix + name) for name in members[kind]}
    members["_modules"] = {
        name: None if child is None else with_tensors(child, tensors, f"{prefix}{name}.")
        for name, child in module._modules.items()
    }
    return copy


class _Subject:
    """A module, seen as a function of rows that are flat and on the CPU."""

    def __init__(
        self, module: nn.Module, shape: tuple[int, ...], spatial_axes: int, device: torch.device
    ) -> None:
        self.module = module
        self.shape = shape
        self.width = math.prod(shape)
        self.spatial_axes = spatial_axes
        """How many axes follow the channels; zero if the rows are the last axes."""
        self.device = device
        self.is_gated = len(argument_names(module)) > 1
        self.tensor_shapes = _tensor_shapes(module)
        self._generator = torch.Generator().manual_seed(0)

    def random(self, *sizes: int) -> Tensor:
        return torch.randn(sizes, generator=self._generator, dtype=torch.float32) + 0.5

    def random_tensors(self, dtype: torch.dtype) -> dict[str, Tensor]:
        return {
            name: self.random(math.prod(shape)).to(dtype)
            for name, shape in self.tensor_shapes.items()
        }

    def random_inputs(self, dtype: torch.dtype, eps: float) -> list[Tensor]:
        x = self.random(2, max(2, _ELEMENTS // 2 // self.width), self.width)
        x[1] *= math.sqrt(eps) or 1  # Rows so small that eps decides their result.
        inputs = [x, self.random(*x.shape)] if self.is_gated else [x]
        return [each.to(dtype) for each in inputs]

    def run(self, inputs: list[Tensor], tensors: Mapping[str, Tensor]) -> Tensor:
        """The inputs are [batch, tokens, width]."""
        arguments = [self._arrange(each) for each in inputs]
        copies = [each.clone() for each in arguments]
        own = {
            name: each.view(self.tensor_shapes[name]).to(self.device)
            for name, each in tensors.items()
        }
        copy = with_tensors(self.module, own)
        members = dict(vars(copy))
        try:
            y = copy.forward(*copies)
        except Exception as error:
            first_line = str(error).partition("\n")[0]
            raise NoOpError(f"it fails on rows of {[*self.shape]}: {first_line}") from error
        if not isinstance(y, Tensor) or y.shape != arguments[0].shape or y.dtype not in DTYPES:
            raise NoOpError("it does not return one tensor of its input's shape")
        if not all(map(torch.equal, arguments, copies)):
            raise NoOpError("it changes its input")
        if any(value is not members.get(name) for name, value in vars(copy).items()):
            raise NoOpError("it keeps state from call to call")
        return (y.movedim(1, -1) if self.spatial_axes else y).reshape(inputs[0].shape).cpu()

    def _arrange(self, rows: Tensor) -> Tensor:
        if self.spatial_axes:
            ones = [1] * (self.spatial_axes - 1)
            return rows.view(*rows.shape[:2], *ones, -1).movedim(-1, 1).to(self.device)
        return rows.view(*rows.shape[:2], *self.shape).to(self.device)


def _tensor_shapes(module: nn.Module) -> dict[str, tuple[int, ...]]:
    tensors = itertools.chain(module.named_parameters(), module.named_buffers())
    return {name: tuple(tensor.shape) for name, tensor in tensors}


def _row_shape(module: nn.Module) -> tuple[int, ...]:
    """What the module's own members say that its input ends in."""
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise NoOpError("its parameters have no shape yet")
    if any(isinstance(value, Tensor) for value in vars(module).values()):
        raise NoOpError("it holds a tensor that is neither a parameter nor a buffer")
    shapes = [shape for shape in _tensor_shapes(module).values() if math.prod(shape) > 1]
    if len(shapes) > 2 or len(set(shapes)) > 1:
        raise NoOpError("it has more than a weight and a bias of one shape")
    shape = shapes[0] if shapes else getattr(module, "normalized_shape", ())
    shape = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if not all(isinstance(size, int) for size in shape):
        return ()
    if shape and not 2 <= math.prod(shape) <= _MAX_WIDTH:
        raise NoOpError(f"its rows are not 2 to {_MAX_WIDTH} elements wide")
    return shape


def _measure_hidden(subject: _Subject, dtype: torch.dtype) -> int:
    """How many elements share their statistics with the first."""
    inputs, tensors = subject.random_inputs(dtype, 1), subject.random_tensors(dtype)
    before = subject.run(inputs, tensors)
    inputs[0][0, 0, 0] = 100 * subject.width
    changed = (subject.run(inputs, tensors) != before).flatten().nonzero()
    hidden = int(changed[-1]) + 1 if len(changed) else 1
    if hidden == 1 or subject.width % hidden != 0:
        raise NoOpError("it does not normalize each row by itself")
    return hidden


def _measure_eps(subject: _Subject, hidden: int, bias: str | None, dtype: torch.dtype) -> float:
    """What is added to the mean square, from how much less a tiny row gives than a huge one."""
    tiny, huge = 2.0**-40, 2.0**20
    x = torch.zeros(2, 2, subject.width, dtype=dtype)
    x[..., 0], x[..., 1] = 1, -1
    x[0] *= tiny
    x[1] *= huge
    inputs = [x, torch.full_like(x, _NEUTRAL_GATE)] if subject.is_gated else [x]
    tensors = {
        name: torch.full_like(each, name != bias)
        for name, each in subject.random_tensors(dtype).items()
    }
    small, large = subject.run(inputs, tensors)[:, 0, 0].double()
    return float(2 * tiny**2 / hidden * ((large / small) ** 2 - 1))


def _intended_eps(module: nn.Module, measured: float) -> float:
    """The number that the module holds, or that its author wrote."""
    held = [value for value in vars(module).values() if isinstance(value, float)]
    for eps in (*held, torch.finfo(torch.float32).eps, torch.finfo(torch.float64).eps):
        if math.isclose(eps, measured, rel_tol=1e-5):
            return eps
    return float(f"{measured:.4g}") if measured > 1e-28 else 0.0


def _evaluate(finding: Finding, inputs: list[Tensor], tensors: Mapping[str, Tensor]) -> Tensor:
    """What the op's kernel computes."""
    op = finding.op
    dtypes = {name: _BY_NAME[dtype] for name, dtype in op.get("dtypes", {}).items()}
    x, y_dtype = inputs[0], dtypes.get("y", inputs[0].dtype)
    wide = torch.promote_types(x.dtype, torch.float32)

    def rounded(value: Tensor, dtype: torch.dtype, is_wanted: bool) -> Tensor:
        return value.to(dtype).to(wide) if is_wanted else value

    def gated(value: Tensor, place: str) -> Tensor:
        return value * functional.silu(inputs[1].to(wide)) if op.get("gate") == place else value

    v = gated(x.to(wide), "before").unflatten(-1, (-1, op["hidden"]))
    if op["norm"] == "layer":
        v = v - v.mean(-1, keepdim=True)
    squares = v.square().sum(-1, keepdim=True) / (1 if op["norm"] == "l2" else op["hidden"])
    v = (v * (squares + op.get("eps", _DEFAULT_EPS)).rsqrt()).flatten(-2)
    v = rounded(v, dtypes.get("n", x.dtype), "rounding" in op)
    if finding.weight is not None:
        weight = tensors[finding.weight]
        factor = weight.to(wide) + op.get("weight_offset", 0)
        v = v * rounded(factor, weight.dtype, "offset_rounding" in op)
    v = rounded(v, y_dtype, "rounding" in op)
    if finding.bias is not None:
        v = v + tensors[finding.bias].to(wide)
    return gated(v, "after").to(y_dtype)


def agree(actual: Tensor, expected: Tensor) -> bool:
    """Whether they differ by no more than the order of a sum can explain."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return False
    tolerance = 0 if expected.itemsize == 2 else 1e-5
    same = torch.isclose(actual, expected, rtol=tolerance, atol=tolerance)
    is_near = torch.allclose(actual, expected, rtol=0.05, atol=0.05)
    return is_near and float(same.float().mean()) >= _LEAST_AGREEMENT


def _roles(subject: _Subject) -> Iterator[tuple[str | None, str | None]]:
    """Each choice of a weight and a bias. A module may hold a tensor that it does not use."""
    names = [name for name, shape in subject.tensor_shapes.items() if math.prod(shape) > 1]
    yield from itertools.permutations([*names, None], 2)
    yield None, None


def _find_formula(subject: _Subject, dtype: torch.dtype) -> Finding:
    """The op without its types and rounding. `dtype` is too wide for rounding to show."""
    hidden = _measure_hidden(subject, dtype)
    gates = [{"gate": "before"}, {"gate": "after"}] if subject.is_gated else [{}]
    for weight, bias in _roles(subject):
        measured = _measure_eps(subject, hidden, bias, dtype)
        if not -1e-28 < measured < 1e3:
            continue
        inputs = subject.random_inputs(dtype, max(measured, 0))
        tensors = subject.random_tensors(dtype)
        expected = subject.run(inputs, tensors).to(dtype)
        offsets: list[Op] = [{}, {"weight_offset": 1}] if weight else [{"weight": False}]
        for norm, offset, gate in itertools.product(("rms", "layer", "l2"), offsets, gates):
            eps = _intended_eps(subject.module, measured * (hidden if norm == "l2" else 1))
            op: Op = {"norm": norm, "hidden": hidden}
            op |= ({} if eps == _DEFAULT_EPS else {"eps": eps}) | offset
            op |= ({"bias": True} if bias else {}) | gate
            finding = Finding(op, weight, bias, subject.shape, subject.spatial_axes > 0)
            if agree(_evaluate(finding, inputs, tensors), expected):
                return finding
    raise NoOpError("it computes none of the norms that an op describes")


def _find_rounding(
    subject: _Subject, formula: Finding, dtype: torch.dtype, parameter_dtype: torch.dtype
) -> Finding:
    inputs = subject.random_inputs(dtype, formula.op.get("eps", _DEFAULT_EPS))
    tensors = subject.random_tensors(parameter_dtype)
    expected = subject.run(inputs, tensors)

    types = {"y": expected.dtype}
    types |= {role: parameter_dtype for role in ("weight", "bias") if getattr(formula, role)}
    before_weight = {"rounding": "before_weight"}
    roundings = [({}, dtype), (before_weight, dtype), (before_weight, parameter_dtype)]
    offsets = [{}, {"offset_rounding": "stored"}] if "weight_offset" in formula.op else [{}]
    for (rounding, n_dtype), offset in itertools.product(roundings, offsets):
        dtypes = {
            name: DTYPES[each] for name, each in {**types, "n": n_dtype}.items() if each != dtype
        }
        op = {"norm": formula.op["norm"], "hidden": formula.op["hidden"], "dtype": DTYPES[dtype]}
        op |= ({"dtypes": dtypes} if dtypes else {}) | formula.op | rounding | offset
        finding = dataclasses.replace(formula, op=op)
        if agree(_evaluate(finding, inputs, tensors), expected):
            return finding
    raise NoOpError(f"it rounds {DTYPES[dtype]} in a way that no op does")


def _find_layout(
    module: nn.Module, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device
) -> tuple[_Subject, Finding]:
    """Tries the last axes, then the channels of an image, a sequence and a video."""
    failures = []
    for spatial_axes in (0, 2, 1, 3):
        subject = _Subject(module, shape, spatial_axes, device)
        try:
            return subject, _find_formula(subject, dtype)
        except NoOpError as error:
            failures.append(error)
    raise failures[0]


def probe(
    module: nn.Module,
    dtype: torch.dtype = torch.bfloat16,
    *,
    parameter_dtype: torch.dtype | None = None,
    width: int | None = None,
    device: torch.device | str = "cpu",
) -> Finding:
    """Finds what the module computes from input of `dtype`, or raises `NoOpError`.

    Its own tensors may be of any dtype and on any device, meta too: it runs on `device` with random
    ones of `parameter_dtype`, by default `dtype`. `width` is for a module that knows none. Rounding
    shows only in a 16-bit dtype, and is found under the caller's autocast.
    """
    parameter_dtype = parameter_dtype or dtype
    for each in (dtype, parameter_dtype):
        if each not in DTYPES:
            raise NoOpError(f"there is no kernel for {each}")
    own_shape, device = _row_shape(module), torch.device(device)
    if not own_shape and width is not None and not 2 <= width <= _MAX_WIDTH:
        raise NoOpError(f"its rows are not 2 to {_MAX_WIDTH} elements wide")
    shape = own_shape or (width or _ANY_WIDTH,)
    wide = torch.promote_types(dtype, torch.float32)

    with (
        _disable_current_modes(),
        torch.no_grad(),
        torch.device("cpu"),
        torch.random.fork_rng(devices=[]),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        with torch.autocast(device.type, enabled=False):
            subject, formula = _find_layout(module, shape, wide, device)
        finding = _find_rounding(subject, formula, dtype, parameter_dtype)

    if own_shape or finding.op["hidden"] != subject.width:
        return finding
    if width is None:
        del finding.op["hidden"]
    return dataclasses.replace(finding, shape=())
