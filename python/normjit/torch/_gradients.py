"""The gradients of a call, from the backward kernel of its chain.

That chain is the forward one, cut down to the outputs that have a gradient, and with each input
`per` the rows that its shape really shares it between.
"""

import functools
import itertools
import json
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from normjit._errors import Error
from normjit.torch._description import Op, describe

# Takes a description's text and its inputs, and returns its outputs.
Launch = Callable[[str, list[Tensor]], Sequence[Tensor]]


def _input_of(step: Op) -> str | None:
    operand = step.get("add", step.get("mul"))
    return operand if isinstance(operand, str) else None


def _data_inputs(chains: list[Op]) -> set[str | None]:
    """The inputs that have gradients: no table, index or scale does."""
    sources = {chain.get("from", "x") for chain in chains}
    return sources | {_input_of(step) for chain in chains for step in chain["steps"]}


@functools.lru_cache(1024)
def _data_names(text: str) -> set[str | None]:
    return _data_inputs(describe(text).chains)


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


@functools.lru_cache(1024)
def _backward_op(text: str, outputs: tuple[str, ...], wanted: tuple[tuple[str, str], ...]) -> str:
    """`wanted` pairs inputs with what they are per. Empty if the outputs follow from none."""
    forward, pers = describe(text), dict(wanted)
    chains = [
        chain | {"steps": steps}
        for chain in forward.chains
        if (steps := _steps_to(chain["steps"], outputs))
    ]
    for step in (step for chain in chains for step in chain["steps"]):
        if (name := _input_of(step)) in pers:
            step["per"] = pers[name]
    names = [name for name in pers if name in _data_inputs(chains)]
    if not names:
        return ""

    body = (
        {"parts": chains} if "parts" in forward.op else chains[0] | {"hidden": forward.op["hidden"]}
    )
    op = {"dtype": forward.op["dtype"], **body}
    operands = {name: forward.operands[name] for name in describe(json.dumps(op)).operands}
    dtypes = {name: operand.dtype for name, operand in operands.items()}
    if any(dtype.is_complex for dtype in dtypes.values()):
        raise Error("normjit has no backward for complex input")
    for name in names:
        if pers[name] == "row" or pers[name] == "element" != operands[name].per:
            # PyTorch sums this one over the rows, and rounds it then.
            dtypes[f"d{name}"] = torch.promote_types(dtypes[name], torch.float32)
    spelled = {name: str(dtype) for name, dtype in dtypes.items()}
    return describe(json.dumps(op | {"dtypes": spelled, "backward": names})).text


def _sharing(rows: Sequence[int], shape: Sequence[int]) -> tuple[str, int | None]:
    """What a wide input is per, and for outer and inner, the first of the inner axes."""
    if len(shape) == 1:
        return "column", None
    leading = [1] * (len(rows) + 1 - len(shape)) + [*shape[:-1]]
    is_shared = [bool(size == 1) for size in leading]
    if all(is_shared):
        return "column", None
    is_own = [bool(size == whole) for size, whole in zip(leading, rows, strict=True)]
    if not all(is_own):
        for split in range(1, len(rows)):
            if all(is_own[:split]) and all(is_shared[split:]):
                return "outer", split
            if all(is_shared[:split]) and all(is_own[split:]):
                return "inner", split
    return "element", None


def _choose_pers(text: str, inputs: Mapping[str, Tensor], wanted: Sequence[str]) -> dict[str, str]:
    """A kernel splits its rows in one place, so an input that needs another is per element."""
    description, pers, chosen_split = describe(text), {}, None
    for name in wanted:
        per, split = description.operands[name].per, None
        # The operands of parts do not broadcast.
        if per not in ("element", "row") and "parts" not in description.op:
            per, split = _sharing(inputs["x"].shape[:-1], inputs[name].shape)
        chosen_split = chosen_split or split
        pers[name] = per if split in (None, chosen_split) else "element"
    return pers


def _reduced(gradient: Tensor, input: Tensor) -> Tensor:
    if gradient.dim() < input.dim():  # The input has leading axes of 1.
        return gradient.view(input.shape)
    return gradient  # Autograd sums it over the axes that were broadcast, and converts it.


def gradients(
    text: str,
    tensors: Sequence[Tensor],
    needed: Sequence[bool],
    incoming: Sequence[Tensor | None],
    launch: Launch,
) -> list[Tensor | None]:
    """Each input's gradient, from those of the outputs. All are in the description's order."""
    forward = describe(text)
    if "backward" in forward.op:
        raise Error("normjit's kernels have no second derivative")
    inputs = dict(zip(forward.inputs, tensors, strict=True))
    given = {
        name: gradient
        for name, gradient in zip(forward.outputs, incoming, strict=True)
        if gradient is not None and name in differentiable_outputs(text)
    }
    wanted = [name for name in itertools.compress(inputs, needed) if name in _data_names(text)]
    pers = _choose_pers(text, inputs, wanted)
    backward_text = _backward_op(text, tuple(given), tuple(pers.items())) if given else ""
    if not backward_text:
        return [None] * len(inputs)

    backward = describe(backward_text)
    operands = inputs | {f"d{name}": gradient for name, gradient in given.items()}
    for name, per in pers.items():
        if per == "element" != forward.operands[name].per:
            operands[name] = inputs[name].expand_as(inputs["x"])
    outputs = launch(backward_text, [operands[name] for name in backward.inputs])
    results = dict(zip(backward.outputs, outputs, strict=True))
    return [
        _reduced(results[f"d{name}"], input) if f"d{name}" in results else None
        for name, input in inputs.items()
    ]
