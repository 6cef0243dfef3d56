"""A kernel in the place of transformers' rotary embedding.

That is no module, but a global function that an attention module's forward method calls. So a
swapped module runs a copy of that method, which finds another function under the name. Other
models of the family are not affected.
"""

import contextlib
import dataclasses
import functools
import inspect
import itertools
import types
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import _disable_current_modes

from normjit._errors import ArgumentError, StorageError
from normjit.lib import _native
from normjit.torch import _probe, _state
from normjit.torch._description import Op
from normjit.torch._kernel import Kernels
from normjit.torch._operators import Twin
from normjit.torch._storage import require_storage
from normjit.torch._substitute import Counts, obstacle, refusal

_NAME = "apply_rotary_pos_emb"

# How a row of cosines holds each angle: where its first copy is, and where its second.
_SPREADS: dict[str, Callable[[Tensor], Sequence[Tensor]]] = {
    "halves": lambda row: row.chunk(2, -1),
    "neighbours": lambda row: (row[..., ::2], row[..., 1::2]),
    "once": lambda row: (row, row),
}


def _overlay(names: dict[str, Any], value: object) -> Any:
    """Global names as they are at each lookup, but with `value` under `_NAME`."""
    overlay_type = type("Globals", (dict,), {"__missing__": names.__getitem__})
    kept = {name: names[name] for name in ("__name__", "__builtins__") if name in names}
    return overlay_type(kept | {_NAME: value})


def _with_global(function: Any, value: object) -> Any:
    """A copy of a function, and of the decorators around it, that sees `value` under `_NAME`."""
    names, cells = function.__globals__, function.__closure__
    if inner := getattr(function, "__wrapped__", None):
        copy = types.CellType(_with_global(inner, value))
        cells = tuple(copy if each.cell_contents is inner else each for each in cells)
    else:
        names = _overlay(names, value)
    result = types.FunctionType(function.__code__, names, None, function.__defaults__, cells)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def _signature(function: Any) -> inspect.Signature:
    # The package `kernels` turns such a function into a module.
    return inspect.signature(getattr(function, "forward", function))


def rotates(module_class: type[nn.Module]) -> bool:
    """Whether its forward method calls a rotary function that takes tensors, then cos and sin."""
    function: Any = module_class.forward
    while inspect.isfunction(function) and hasattr(function, "__wrapped__"):
        inner = function.__wrapped__
        if not any(each is inner for each in inspect.getclosurevars(function).nonlocals.values()):
            return False
        function = inner
    if not inspect.isfunction(function) or _NAME not in function.__code__.co_names:
        return False
    rotary = function.__globals__.get(_NAME)
    names = [*_signature(rotary).parameters] if callable(rotary) else []
    return ["cos", "sin"] in (names[1:3], names[2:4])


def _rope(
    _: object, pairs: str, width: int, products: torch.dtype | None, dtype: torch.dtype
) -> Op:
    rope = {"rope": pairs, "width": width, "round_products": products}
    return {"steps": [rope, {"store": "y"}], "dtypes": {"y": dtype}}


@dataclasses.dataclass(frozen=True)
class _Variant:
    """What the function computes for one combination of types, widths and options."""

    settings: tuple[Any, ...]
    """Those of `_rope`."""
    spread: str
    head_axis: int


@dataclasses.dataclass(frozen=True)
class _Table:
    """The cos and sin of one forward pass, as a kernel reads them."""

    sources: tuple[Tensor, Tensor]
    options: object
    variant: _Variant
    cos_sin: Tensor
    positions: Tensor


def _make_table(cos: Tensor, sin: Tensor, options: object, variant: _Variant) -> _Table | None:
    """None if the two copies of an angle differ."""
    first, second = _SPREADS[variant.spread](torch.stack((cos, sin), 2))
    if not torch.equal(first, second):
        return None
    shape = [*cos.shape[:2]]
    cos_sin = first.contiguous().view(shape[0] * shape[1], -1)
    shape.insert(variant.head_axis, 1)
    positions = torch.arange(len(cos_sin), device=cos.device).view(shape)
    return _Table((cos, sin), options, variant, cos_sin, positions)


def _operands(x: Tensor, table: _Table) -> dict[str, Tensor]:
    return {"x": x, "cos_sin": table.cos_sin, "positions": table.positions}


class Rotary(Counts):
    """Stands for the rotary function in the attention modules of one class."""

    def __init__(self, module_class: type[nn.Module]) -> None:
        super().__init__()
        self._module_class = module_class
        self._forward = _with_global(module_class.forward, self._rotate)
        self._globals = inspect.unwrap(module_class.forward).__globals__
        self._function = self._globals[_NAME]
        self._signature = _signature(self._function)
        self._count = [*self._signature.parameters].index("cos")
        """How many tensors it rotates."""
        self._kernels = Kernels(_rope)
        self._variants: dict[tuple[Any, ...], _Variant | str] = {}
        self._tables: dict[tuple[int, int], _Table] = {}
        self._entered: set[int] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return Rotary, (self._module_class,)

    def enter(self, module: nn.Module) -> Any:
        """Returns the forward method for a module to run.

        The layers of one pass share their tables. When a module comes again, another pass has
        begun, and even the same tensors may hold other angles.
        """
        if id(module) in self._entered:
            self._tables, self._entered = {}, set()
        self._entered.add(id(module))
        return self._forward

    def _rotate(self, *args: Any, **kwargs: Any) -> Any:
        function = self._globals[_NAME]
        if function is not self._function:
            results: list[Tensor] | str = f"something has replaced {_NAME}"
        elif len(args) < self._count + 2:
            results = f"{_NAME} was given its tensors by name"
        else:
            results = self._repeat(args, kwargs) or self._try(args, kwargs)
        if isinstance(results, str):
            self.declined[results] += 1
            return function(*args, **kwargs)
        self.launches += 1
        return results[0] if self._count == 1 else tuple(results)

    def _repeat(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor] | None:
        """The quick way, for a call like an earlier one of this pass."""
        count = self._count
        table = self._tables.get((id(args[count]), id(args[count + 1])))
        if table is None or table.options != (args[count + 2 :], kwargs):
            return None
        results = []
        for x in args[:count]:
            outputs = self._kernels.repeat(table.variant.settings, _operands(x, table))
            if outputs is None:
                return None
            results.append(outputs[0])
        return results

    def _try(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor] | str:
        tensors, options = args[: self._count + 2], (args[self._count + 2 :], kwargs)
        *inputs, cos, sin = tensors
        if reason := obstacle(tensors):
            return reason
        if not all(isinstance(each, int | None) for each in (*options[0], *kwargs.values())):
            return f"{_NAME} was given more than tensors, cos, sin and an axis"
        if _state.records_gradients((cos, sin)):
            return "its cos and sin need gradients"
        if not cos.is_cpu and torch.get_device_module(cos.device).is_current_stream_capturing():
            return "a CUDA graph captured it, and checking its cos and sin would wait for the GPU"
        forms = {(each.dim(), each.shape[-1:], each.dtype) for each in inputs}
        is_alike = len(forms) == 1 and (cos.shape, cos.dtype) == (sin.shape, sin.dtype)
        if not is_alike or inputs[0].dim() != 4 or cos.dim() != 3 or cos.numel() == 0:
            return "its tensors are not heads of one kind, with cos and sin for each token"

        key = (*forms, cos.shape[-1], cos.dtype, cos.device, options[0], *kwargs.items())
        if key not in self._variants:
            self._variants[key] = self._probe(inputs[0], cos, options)
        variant = self._variants[key]
        if isinstance(variant, str):
            return variant
        table = self._tables.get((id(cos), id(sin)))
        if table is None or (table.options, table.variant) != (options, variant):
            require_storage("cos", cos)
            require_storage("sin", sin)
            # Selective checkpointing must see the same operators in a layer that runs again.
            with _disable_current_modes() if _native.is_watched() else contextlib.nullcontext():
                table = _make_table(cos, sin, options, variant)
            if table is None:
                return "the two angles of a pair differ"
            self._tables[id(cos), id(sin)] = table
        twin = functools.partial(self._run_original, cos, sin, options)
        try:
            return [self._launch(x, table, twin) for x in inputs]
        except StorageError:
            raise
        except ArgumentError as error:
            return refusal(error)

    def _launch(self, x: Tensor, table: _Table, twin: Twin | None = None) -> Tensor:
        call = (table.variant.settings, _operands(x, table))
        return (self._kernels.repeat(*call) or self._kernels.run(*call, twin))[0]

    def _run_original(
        self, cos: Tensor, sin: Tensor, options: Any, /, x: Tensor, **_: Tensor
    ) -> Sequence[Tensor]:
        y = self._function(*[x] * self._count, cos, sin, *options[0], **options[1])
        return (y if self._count == 1 else y[0],)

    def _probe(self, x: Tensor, cos: Tensor, options: Any) -> _Variant | str:
        """Runs the function on random data, beside the kernel of each candidate."""
        generator = torch.Generator().manual_seed(0)

        def random(like: Tensor, *leading: int) -> Tensor:
            values = torch.randn(*leading, like.shape[-1], generator=generator, device="cpu")
            return values.to(like)

        def rotates_alike(variant: _Variant) -> bool:
            tables = [random(cos, 2, 5) for _ in range(2)]
            for first, second in map(_SPREADS[variant.spread], tables):
                second.copy_(first)
            table = _make_table(tables[0], tables[1], options, variant)
            assert table is not None
            leading = [2, 5]
            leading.insert(variant.head_axis, 3)
            inputs = [random(x, *leading) for _ in range(self._count)]
            try:
                expected = self._function(*inputs, *tables, *options[0], **options[1])
                pairs = zip(inputs, [expected] if self._count == 1 else expected, strict=True)
                return all(_probe.agree(self._launch(each, table), y) for each, y in pairs)
            except (RuntimeError, ValueError, IndexError):  # The shapes do not suit one of the two.
                return False

        bound = self._signature.bind(*[x] * (self._count + 2), *options[0], **options[1])
        bound.apply_defaults()
        head_axis = bound.arguments.get("unsqueeze_dim", 1) % 4
        promoted = torch.promote_types(x.dtype, cos.dtype)
        with torch.no_grad(), _disable_current_modes():
            for dtype, products, pairs, spread in itertools.product(
                dict.fromkeys((promoted, x.dtype)),
                (promoted, None),
                ("neox", "interleaved"),
                _SPREADS,
            ):
                width = cos.shape[-1] * (2 if spread == "once" else 1)
                variant = _Variant((pairs, width, products, dtype), spread, head_axis)
                if width % 2 == 0 and head_axis < 3 and rotates_alike(variant):
                    return variant
        return f"{_NAME} computes no rotation that an op describes"
