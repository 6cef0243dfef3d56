"""The parts of `./dev bench` that decide what it reports: the check and the goal table."""

import inspect
import math
from types import SimpleNamespace

import pytest

from peers import native, report, torch_ops
from peers.cases import CONSUMED_OP, OPS, Norm
from peers.contenders import eager
from peers.problem import Problem
from peers.results import Case, Results, Scaling, Timing


@pytest.mark.parametrize("op", OPS)
def test_the_check_tells_right_from_wrong_and_unwritten(op):
    problem = Problem(Norm(op, "f32", 64), rows=40)
    function = torch_ops.FUNCTIONS[op]
    outputs = function(*(problem.inputs[name] for name in inspect.signature(function).parameters))
    assert problem.errors(outputs).keys() == outputs.keys()
    assert max(problem.errors(outputs).values()) <= 1

    for tensor in outputs.values():
        tensor.view(-1)[-1] += 0.01
    assert min(problem.errors(outputs).values()) > 1

    problem.spoil(outputs)
    assert all(map(math.isnan, problem.errors(outputs).values()))


def test_the_checked_call_includes_the_consumer_since_it_may_count_as_a_sample(monkeypatch):
    consumed = []
    library = SimpleNamespace(consume=lambda _address, size: consumed.append(size))
    monkeypatch.setattr(native, "library", lambda: library)
    contender = eager.prepare(Problem(Norm(CONSUMED_OP, "f32", 64), rows=3), threads=1)

    contender.compute()
    contender.run(2)
    assert consumed == [3 * 64 * 4] * 3


def case(rows, hidden=4096, placement="pages", **milliseconds):
    milliseconds |= {"memcpy": 2, "streaming copy": 0.5}
    timings = {name: Timing(time / 1e3, 0, "") for name, time in milliseconds.items()}
    return Case(Norm("rms", "f32", hidden), rows, 1, timings, placement=placement)


def test_the_report_holds_normjit_to_the_fastest_peer_and_the_faster_copy(tmp_path):
    cases = [
        case(1, normjit=1, eager=0.25),
        case(32, normjit=1, eager=9, onednn=0.5),
        case(8192, normjit=1, eager=8, onednn=9),
    ]
    scaling = [Scaling(cases[0].norm, 4096, 1, [1, 12], [0, 2**20])]
    Results("A processor", 32 << 20, {}, 0, cases, scaling).save(tmp_path / "results.json")
    text = report.markdown(Results.load(tmp_path / "results.json"))

    assert "| Forward f32: speed-up | at least 1.9 | 2.00 | 2.00 | yes |" in text
    assert "| Forward f32: worst case | at least 1.1 | 0.50 | 0.50 | **no** |" in text
    assert "time over a copy's | at most 1.1 | 2.00 | 2.00 | **no** |" in text
    assert "| at most 11 | 12.00 | 12.00 | **no** |" in text
    assert "| none more | 1.00 | 1.00 | **no** |" in text
    assert "| rms | f32 | 1 | 4096 | 1 | 1000 | PyTorch eager | 0.25 |" in text
    assert "| rms | f32 | 32 | 4096 | 1 | 1000 | oneDNN | 0.50 |" in text
    assert "| 8192 |" not in text


def test_head_widths_prefills_and_placements_are_reported_apart():
    cases = [
        case(128, normjit=1, eager=2),
        case(8192, normjit=1, eager=8),
        case(128, placement="torch", normjit=1, eager=3),
        case(128, hidden=128, normjit=1, eager=7),
    ]
    text = report.markdown(Results("A processor", 32 << 20, {}, 0, cases))

    assert "| Forward f32 | 4.00 | 8.00 | 3.00 | 7.00 |" in text
    assert "| Forward f32, launches of 1 to 15 MB | 2.00 | 4.00 | 3.00 |  |" in text
