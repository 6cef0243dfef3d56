"""What a library hands over to be checked and timed."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from peers import native
from peers.problem import Problem, Tensors


class UnsupportedError(Exception):
    """The library has no fast path for this case."""


@dataclass
class Contender:
    run: native.Run
    # Does all of one run, since it may count as a sample, and returns the outputs. A copy has none.
    compute: Callable[[], Tensors] | None
    # Which of its implementations the library runs.
    path: str
    # A run that has the same call overhead and next to no work.
    overhead: native.Run | None = None


def from_calls(
    problem: Problem, calls: list[native.Call], outputs: Tensors, path: str
) -> Contender:
    """A contender whose C calls fill `outputs`."""
    if problem.norm.consumed:
        calls = [*calls, (native.library().consume, outputs["y"], outputs["y"].nbytes)]
    loop = native.Loop(*calls)

    def compute() -> Tensors:
        problem.spoil(outputs)
        loop(1)
        return outputs

    return Contender(loop, compute, path)


def from_python(
    bind: Callable[[Problem], Callable[[], Tensors]], problem: Problem, path: str
) -> Contender:
    """A contender that can only be called from Python. `bind` makes the call for a problem."""
    consume = native.library().consume

    def bind_all(operands: Problem) -> Callable[[], Tensors]:
        call = bind(operands)

        def call_and_consume() -> Tensors:
            outputs = call()
            consume(outputs["y"].data_ptr(), outputs["y"].nbytes)
            return outputs

        return call_and_consume if operands.norm.consumed else call

    def run_of(call: Callable[[], Tensors]) -> native.Run:
        def run(times: int) -> None:
            for _ in range(times):
                call()  # The outputs are dropped, so the next call gets the same, cached memory.

        return run

    call = bind_all(problem)

    def compute() -> Tensors:
        problem.spoil(problem.outputs)
        return call()

    tiny = Problem(replace(problem.norm, hidden=16), rows=1)
    return Contender(run_of(call), compute, path, overhead=run_of(bind_all(tiny)))
