"""The norm modules of a model, each with the op that the probe finds."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import nn

from normjit.torch._derive import sigmoid_gate
from normjit.torch._description import Op
from normjit.torch._probe import NoOpError, may_be_norm, probe

DEFAULT_EPS = 1e-5

# Their statistics are of a batch, an image or a weight, or they have none. No op is meant for them.
_OTHER_KINDS = re.compile(
    r"(Batch|Group|Instance|Weight|Spectral|Response|MeanVariance|No)Norm|GRN"
)
_NORM_NAME = re.compile(r"Norm(?!aliz)|LN(?![a-z])|RMS")
_WHOLE_NORM_NAME = re.compile(r"Norm(Zero\w*|Gated)?$")


class Norm(NamedTuple):
    form: str
    """The op's other keys as JSON. Without an op, "?" and the reason."""
    hidden: int | None = None
    """None if the module takes rows of any width."""
    eps: float | None = None

    @property
    def has_op(self) -> bool:
        return self.form.startswith("{")

    def op(self, dtype: str) -> Op:
        return describe(self.form, self.hidden, self.eps, dtype) | {"dtype": dtype}


def describe(form: str, hidden: object, eps: object, dtype: str) -> Op:
    """The op of a form, without its key `dtype`."""
    keys = json.loads(form)
    norm = {"norm": keys["norm"]} | ({} if eps == DEFAULT_EPS else {"eps": eps})
    if keys.get("gate") == "sigmoid":
        return {"hidden": hidden, "steps": sigmoid_gate.steps(norm, keys, dtype)}
    return {"norm": keys["norm"], "hidden": hidden, **norm, **keys}


class Survey(NamedTuple):
    norms: dict[str, Norm]
    """By path."""
    other_kinds: set[str]


def site_of(path: str) -> str:
    """A module's path with N for each index."""
    return re.sub(r"(?<![^.])\d+(?![^.])", "N", path)


def _signature(module: nn.Module) -> tuple[object, ...]:
    """What decides a module's op, as far as a config can."""
    plain = (bool, int, float, str, tuple, list)
    settings = [(name, each) for name, each in vars(module).items() if isinstance(each, plain)]
    tensors = {**module._parameters, **module._buffers}
    shapes = [(name, each.shape) for name, each in tensors.items() if each is not None]
    children = tuple(_signature(child) for child in module.children())
    return type(module), repr(settings), tuple(shapes), children


def _find_op(module: nn.Module) -> Op:
    try:
        return dict(probe(module, torch.bfloat16).op)
    except NoOpError:
        if (op := sigmoid_gate.find_op(module)) is None:
            raise
        return op


_probed: dict[tuple[object, ...], Norm] = {}


def _probe(module: nn.Module) -> Norm:
    signature = _signature(module)
    if any(each.numel() == 0 for each in module.parameters()):
        return Norm(f"?{type(module).__name__}: it has no elements")
    if signature not in _probed:
        try:
            op = _find_op(module)
        except NoOpError as error:
            reason = re.sub(r" on rows of .*", "", str(error))
            _probed[signature] = Norm(f"?{type(module).__name__}: {reason}")
        else:
            op.pop("dtype")
            hidden, eps = op.pop("hidden", None), op.pop("eps", DEFAULT_EPS)
            _probed[signature] = Norm(json.dumps(op), hidden, eps)
    return _probed[signature]


_may_be_norm: dict[type, bool] = {}


def _visit(module: nn.Module, path: str, other_kinds: set[str]) -> Iterator[tuple[str, Norm]]:
    kind = type(module)
    if kind not in _may_be_norm:
        _may_be_norm[kind] = may_be_norm(module)
    if _may_be_norm[kind] and (other := _OTHER_KINDS.search(repr(kind.__mro__))):
        other_kinds.add(other[0])
        return
    inner = [
        found
        for name, child in module._modules.items()
        if child is not None
        for found in _visit(child, f"{path}.{name}" if path else name, other_kinds)
    ]
    yield from inner
    if inner or not _may_be_norm[kind]:
        return
    norm = _probe(module)
    name = _WHOLE_NORM_NAME if module._modules else _NORM_NAME
    wraps_other_kind = any(_OTHER_KINDS.search(type(child).__name__) for child in module.modules())
    if norm.has_op or (name.search(kind.__name__) and not wraps_other_kind):
        yield path, norm


def survey(model: nn.Module) -> Survey:
    other_kinds: set[str] = set()
    return Survey(dict(_visit(model, "", other_kinds)), other_kinds)
