"""What lies around each norm, from one forward pass on the meta device."""

import contextlib
import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_TOKENS = 4
_ADDS = {"add", "add_", "__add__", "__radd__", "__iadd__"}
_MULS = {"mul", "mul_", "__mul__", "__rmul__", "__imul__"}
_KEEPS_VALUES = {"view", "reshape", "flatten", "contiguous", "clone", "dropout", "to", "type_as"}
_PRODUCTS = re.compile(r"linear|conv|mm$|matmul|einsum")
# A meta tensor has no values to branch on.
_ANSWERS: dict[str, object] = {
    **dict.fromkeys(["__bool__", "__contains__"], False),
    **dict.fromkeys(["item", "__int__", "__index__"], 0),
}


@dataclasses.dataclass
class Flow:
    """Each member is by the path of a norm."""

    widths: dict[str, int] = dataclasses.field(default_factory=dict)
    """Of each norm that ran."""
    adds: dict[str, float | None] = dataclasses.field(default_factory=dict)
    """The norms that are the first to read a residual sum, with the branch's factor."""
    sandwiches: dict[str, str | None] = dataclasses.field(default_factory=dict)
    """The norms whose output is a branch, with the norm that takes the sum."""
    readers: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    """The modules that multiply the norm's output by a matrix."""


@dataclasses.dataclass
class _Value:
    bit: int
    ancestors: int
    """The bits of all the values that it was computed from, and its own."""
    norm: str | None = None
    """The norm whose output it is."""
    factor: float | None = None
    """The number that made it from another value."""
    branch: "_Value | None" = None
    """Set for a residual sum, until a norm reads it."""


def _tensors(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple | list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _tensors(each)


class _Tracer(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.flow = Flow()
        # It holds each tensor, so that no other gets its id.
        self._values: dict[int, tuple[Tensor, _Value]] = {}
        self._count = 0
        self._products = 0  # The bits of the results of matrix products.

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        if name in _ANSWERS and arguments[0].is_meta:
            return _ANSWERS[name]
        inputs = [each for each in _tensors([arguments, keywords]) if id(each) in self._values]
        sources = [self._values[id(each)][1] for each in inputs]
        result = function(*arguments, **(keywords or {}))
        for output in _tensors(result):
            if not output.is_floating_point():
                continue
            is_alike = [each.dtype == output.dtype for each in inputs]
            if name in _KEEPS_VALUES and inputs and inputs[0] is arguments[0] and is_alike[0]:
                self._values[id(output)] = output, sources[0]
                continue
            value = self._new_value(output, sources)
            if _PRODUCTS.search(name):
                self._products |= value.bit
            elif name in _MULS and isinstance(arguments[-1], float):
                value.factor = arguments[-1]
            elif name in _ADDS and is_alike == [True, True] and inputs[0].shape == inputs[1].shape:
                self._note_sum(value, *sorted(sources, key=lambda each: each.bit))
        return result

    def _new_value(self, tensor: Tensor, sources: list[_Value]) -> _Value:
        self._count += 1
        value = _Value(1 << self._count, 1 << self._count)
        for source in sources:
            value.ancestors |= source.ancestors
        self._values[id(tensor)] = tensor, value
        return value

    def _note_sum(self, total: _Value, earlier: _Value, later: _Value) -> None:
        # Embeddings have no common source, and the halves of a rotation no product between them.
        between = later.ancestors & ~earlier.ancestors
        if earlier.ancestors & later.ancestors and between & self._products:
            total.branch = later
            if later.norm is not None and later.ancestors & earlier.bit:
                self.flow.sandwiches[later.norm] = None

    def run_norm(self, path: str, has_weight: bool, *arguments: Any, **keywords: Any) -> Tensor:
        x = next(_tensors([arguments, keywords]))
        self.flow.widths[path] = x.shape[-1]
        sources = [self._values[id(x)][1]] if id(x) in self._values else []
        if sources and (branch := sources[0].branch):
            sources[0].branch = None
            if x.dtype == torch.bfloat16:
                self.flow.adds[path] = branch.factor
                if branch.norm in self.flow.sandwiches:
                    self.flow.sandwiches[branch.norm] = path
        y = torch.empty_like(x, dtype=torch.bfloat16 if has_weight else x.dtype)
        self._new_value(y, sources).norm = path
        return y

    def note_reader(self, path: str, _: nn.Module, arguments: tuple[Any, ...]) -> None:
        for x in _tensors(arguments[:1]):
            if id(x) in self._values and (norm := self._values[id(x)][1].norm):
                self.flow.readers.setdefault(norm, []).append(path)


def _forgiving(forward: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Steps over a module that needs values, such as a mixture's experts."""
    try:
        return forward(*arguments, **keywords)
    except Exception:
        x = next(_tensors([arguments, keywords]))
        return x @ x.new_empty(x.shape[-1], x.shape[-1]) if x.is_floating_point() else x


def _inputs(model: Any) -> dict[str, Any]:
    """Text where the model takes it, and otherwise an image or a sound."""
    accepted = inspect.signature(model.forward).parameters
    config = model.config
    size = getattr(config, "image_size", None) or 224
    image = [getattr(config, "num_channels", 3), *([size, size] if isinstance(size, int) else size)]
    frames = 2 * (getattr(config, "max_source_positions", None) or 64)
    shapes = {
        "pixel_values": image,
        "input_values": [4000],
        "input_features": [getattr(config, "num_mel_bins", 80), frames],
    }
    takes_any = any(each.kind == each.VAR_KEYWORD for each in accepted.values())
    has_cache = "use_cache" in accepted or (takes_any and getattr(config, "use_cache", False))
    inputs: dict[str, Any] = {"use_cache": False} if has_cache else {}
    main = getattr(model, "main_input_name", None)
    if isinstance(main, str) and main in shapes:
        inputs[main] = torch.empty(1, *shapes[main], dtype=torch.bfloat16)
    for name in ("input_ids", "decoder_input_ids"):
        if name in accepted:
            inputs[name] = torch.empty(2, _TOKENS, dtype=torch.int64)
    if getattr(config, "add_cross_attention", False):
        other = torch.empty(2, _TOKENS, config.hidden_size, dtype=torch.bfloat16)
        inputs["encoder_hidden_states"] = other
    return inputs


def trace(
    model: nn.Module, norms: Collection[str], inputs: Mapping[str, Any] | None = None
) -> Flow:
    """Spoils a model on the meta device. If its pass fails, the result has what came before."""
    tracer = _Tracer()
    for path, module in model.to(torch.bfloat16).eval().named_modules():
        if path in norms:
            module.forward = functools.partial(tracer.run_norm, path, bool(module._parameters))
            continue
        if any(each.dim() > 1 for each in module.parameters(recurse=False)):
            module.register_forward_pre_hook(functools.partial(tracer.note_reader, path))
        if path and not any(norm.startswith(path + ".") for norm in norms):
            module.forward = functools.partial(_forgiving, module.forward)
    with contextlib.suppress(Exception), torch.no_grad(), torch.device("meta"), tracer:
        model(**(inputs or _inputs(model)))
    return tracer.flow
