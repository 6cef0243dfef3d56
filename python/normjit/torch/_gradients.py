"""The gradients of a call, from the backward kernel of its chain.

That chain is the forward one, cut down to the outputs that have a gradient, and with each input
`per` the rows that its shape really shares it between.
"""

import dataclasses
import functools
import itertools
import json
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from normjit._errors import Error
from normjit.torch._description import Description, Op, describe

# Takes a description's text and its inputs, and returns its outputs.
Launch = Callable[[str, list[Tensor]], Sequence[Tensor]]

_SHARED = ("column", "outer", "inner")


def _input_of(step: Op) -> str | None:
    operand = step.get("add", step.get("mul"))
    return operand if isinstance(operand, str) else None


@functools.lru_cache(1024)
def differentiable_outputs(text: str) -> frozenset[str]:
    """The stored values. Statistics and quantized outputs have no gradient."""
    description = describe(text)
    if "backward" in description.op:
        return frozenset(description.outputs)  # So that asking for one is an error.
    steps = [step for chain in description.chains for step in chain["steps"]]
    return frozenset(step["store"] for step in steps if "store" in step)


def _steps_to(steps: list[Op], outputs: Sequence[str]) -> list[Op]:
    """The steps that these stored values follow from."""
    stores = [index for index, step in enumerate(steps) if step.get("store") in outputs]
    kept = []
    for step in steps[: max(stores, default=-1) + 1]:
        if step.get("stats") == "input":
            raise Error('normjit has no gradient of a norm whose stats are "input"')
        if "quant" not in step and ("store" not in step or step["store"] in outputs):
            kept.append({key: value for key, value in step.items() if key != "stats"})
    return kept


def _backward_op(forward: Description, outputs: Sequence[str], pers: dict[str, str]) -> Op | None:
    """`pers` has the inputs that are wanted. None if the outputs follow from none of them."""
    chains = [
        chain | {"steps": steps}
        for chain in forward.chains
        if (steps := _steps_to(chain["steps"], outputs))
    ]
    # No table, index or scale is among these.
    reached = {chain.get("from", "x") for chain in chains}
    for step in (step for chain in chains for step in chain["steps"]):
        reached.add(name := _input_of(step))
        if name in pers:
            step["per"] = pers[name]
    names = [name for name in pers if name in reached]
    if not names:
        return None

    op: Op = {"dtype": forward.op["dtype"], "parts": chains}
    if "parts" not in forward.op:
        op = {"dtype": forward.op["dtype"], "hidden": forward.op["hidden"], **chains[0]}
    dtypes = {name: forward.operands[name].dtype for name in describe(json.dumps(op)).operands}
    if any(dtype.is_complex for dtype in dtypes.values()):
        raise Error("normjit has no backward for complex input")
    for name in names:
        if pers[name] == "row" or pers[name] == "element" != forward.operands[name].per:
            # Autograd sums this one over the rows that share it, and rounds it then.
            dtypes[f"d{name}"] = torch.promote_types(dtypes[name], torch.float32)
    return op | {"dtypes": {name: str(dtype) for name, dtype in dtypes.items()}, "backward": names}


@dataclasses.dataclass(frozen=True)
class _Plan:
    text: str
    sources: list[int]
    """Where each of its inputs is, among the forward inputs and then the outputs' gradients."""
    targets: list[int]
    """The forward input that each of its outputs is the gradient of."""


@functools.lru_cache(1024)
def _plan(
    text: str, needed: tuple[bool, ...], given: tuple[bool, ...], pers: tuple[tuple[int, str], ...]
) -> _Plan | None:
    """`pers` says, by their places, what the shared inputs are really per."""
    forward = describe(text)
    if "backward" in forward.op:
        raise Error("normjit's kernels have no second derivative")
    wanted = {
        name: forward.operands[name].per for name in itertools.compress(forward.inputs, needed)
    }
    wanted |= {forward.inputs[index]: per for index, per in pers}
    op = _backward_op(forward, [*itertools.compress(forward.outputs, given)], wanted)
    if op is None:
        return None
    backward = describe(json.dumps(op))
    available = [*forward.inputs, *(f"d{name}" for name in forward.outputs)]
    return _Plan(
        backward.text,
        sources=[available.index(name) for name in backward.inputs],
        targets=[forward.inputs.index(name[1:]) for name in backward.outputs],
    )


@functools.lru_cache(1024)
def _shared_inputs(text: str) -> list[int]:
    """The places of the inputs that may broadcast along the rows. Those of parts do not."""
    forward = describe(text)
    pers = [] if "parts" in forward.op else [forward.operands[name].per for name in forward.inputs]
    return [index for index, per in enumerate(pers) if per in _SHARED]


def _sharing(x: Tensor, input: Tensor) -> tuple[str, int | None]:
    """What a shared input is per, and for outer and inner, the first of the inner axes."""
    if input.dim() == 1:
        return "column", None
    leading = [1] * (x.dim() - input.dim()) + [*input.shape[:-1]]
    is_shared = [bool(size == 1) for size in leading]
    if all(is_shared):
        return "column", None
    is_own = [bool(size == whole) for size, whole in zip(leading, x.shape[:-1], strict=True)]
    if not all(is_own):
        for split in range(1, len(leading)):
            if all(is_own[:split]) and all(is_shared[split:]):
                return "outer", split
            if all(is_shared[:split]) and all(is_own[split:]):
                return "inner", split
    return "element", None


def gradients(
    text: str,
    inputs: Sequence[Tensor],
    needed: Sequence[bool],
    incoming: Sequence[Tensor | None],
    launch: Launch,
) -> list[Tensor | None]:
    """Each input's gradient, from those of the outputs. All are in the description's order."""
    available: list[Any] = [*inputs, *incoming]
    pers, chosen_split = [], None
    for index in _shared_inputs(text):
        if needed[index]:
            per, split = _sharing(inputs[0], inputs[index])
            chosen_split = chosen_split or split
            # A kernel splits its rows in one place, so an input that needs another is per element.
            if per == "element" or split not in (None, chosen_split):
                per, available[index] = "element", inputs[index].expand_as(inputs[0])
            pers.append((index, per))

    results: list[Tensor | None] = [None] * len(inputs)
    plan = _plan(text, tuple(needed), tuple(each is not None for each in incoming), tuple(pers))
    if plan is not None:
        outputs = launch(plan.text, [available[index] for index in plan.sources])
        for index, gradient in zip(plan.targets, outputs, strict=True):
            # Autograd sums over broadcast axes, but adds no leading axes of 1.
            lacks_axes = gradient.dim() < inputs[index].dim()
            results[index] = gradient.view(inputs[index].shape) if lacks_axes else gradient
    return results
