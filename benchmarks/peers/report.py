"""The results as Markdown."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import geometric_mean, median
from typing import NamedTuple, TypeVar

from peers.cases import (
    AS_ALLOCATED,
    BACKWARD_OPS,
    CONSUMED_OP,
    DTYPES,
    FORWARD_OPS,
    LEAST_MODEL_WIDTH,
    ON_PAGES,
    OUT_OF_CACHE,
    PREFILL_BYTES,
)
from peers.results import OURS, PEERS, Case, Results, Scaling

Record = TypeVar("Record", Case, Scaling)
Row = Sequence[object]


class Goal(NamedTuple):
    """The least speed-up over the fastest peer: in the geometric mean, and in any one case."""

    name: str
    ops: Sequence[str]
    dtypes: Sequence[str]
    mean: float | None
    worst: float | None = None

    def covers(self, case: Case) -> bool:
        return case.norm.op in self.ops and case.norm.dtype in self.dtypes


NARROW = ["bf16", "f16"]
GOALS = (
    Goal("Forward f32", FORWARD_OPS, ["f32"], 1.9, 1.1),
    Goal("Forward bf16 and f16", FORWARD_OPS, NARROW, 3.2, 1.1),
    Goal("Backward f32", BACKWARD_OPS, ["f32"], 2.4),
    Goal("Backward bf16 and f16", BACKWARD_OPS, NARROW, 3.8),
    Goal("RMSNorm and a consumer, f32", [CONSUMED_OP], ["f32"], None),
    Goal("RMSNorm and a consumer, bf16 and f16", [CONSUMED_OP], NARROW, None),
)
PREFILL_GOAL = Goal("Forward f32, launches of 1 to 15 MB", FORWARD_OPS, ["f32"], 1.6)
FEWEST_ROWS = 32
MOST_OVER_COPY = {"f32": 1.1, "f16": 1.1, "bf16": 1.2}
MOST_TIME_AT_TEN_TIMES = 11
# Linux counts resident pages in batches, and the interpreter touches a few.
MEMORY_RESOLUTION = 256 * 1024


def _is_model_wide(case: Case) -> bool:
    return case.norm.hidden >= LEAST_MODEL_WIDTH


def _batches(results: Results, placement: str, *, model_wide: bool = True) -> list[Case]:
    return [
        case
        for case in results.cases
        if case.rows >= FEWEST_ROWS and case.fastest_peer
        if case.placement == placement and _is_model_wide(case) == model_wide
    ]


def judged(results: Results) -> list[Case]:
    """The cases that the goals are about."""
    return _batches(results, ON_PAGES)


def _in_prefill(cases: list[Case]) -> list[Case]:
    return [case for case in cases if PREFILL_GOAL.covers(case) and case.bytes in PREFILL_BYTES]


def _microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:.{2 if seconds < 1e-4 else 0}f}"


def case_line(case: Case) -> str:
    norm = case.norm
    times = ", ".join(f"{name} {_microseconds(t.seconds)}" for name, t in case.timings.items())
    speedup = f"{case.speedup:5.2f}x, " if case.fastest_peer else ""
    return (
        f"{norm.op:14} {norm.dtype:4} {case.rows:4} x {norm.hidden:<5} threads {case.threads} "
        f"{case.placement}: {speedup}{case.over_copy:.2f} of a copy; us: {times}"
    )


def scaling_line(record: Scaling) -> str:
    return (
        f"{record.norm.op:14} {record.norm.dtype:4} ten times {record.rows} rows, threads "
        f"{record.threads}: {_time_ratio(record):.2f} times the time; bytes: {record.extra_bytes}"
    )


def _time_ratio(record: Scaling) -> float:
    return record.seconds[1] / record.seconds[0]


def _table(header: Row, rows: Iterable[Row]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _cases_of_goals(cases: list[Case]) -> list[tuple[Goal, list[Case]]]:
    groups = [(goal, list(filter(goal.covers, cases))) for goal in GOALS]
    return [groups[0], (PREFILL_GOAL, _in_prefill(cases)), *groups[1:]]


def _kinds_table(results: Results) -> str:
    """The speed-ups of the cases that have no goal, beside those that have and beside a copy's."""
    columns = {
        "Model widths": (judged(results), _mean_speedup),
        "A copy in their place": (judged(results), _mean_speedup_of_copy),
        "As PyTorch allocates": (_batches(results, AS_ALLOCATED), _mean_speedup),
        "Head widths": (_batches(results, ON_PAGES, model_wide=False), _mean_speedup),
    }
    rows: dict[str, list[str]] = defaultdict(list)
    for cases, figure in columns.values():
        for goal, group in _cases_of_goals(cases):
            rows[goal.name].append(f"{figure(group):.2f}" if group else "")
    return _table(["Speed-up", *columns], [[name, *row] for name, row in rows.items() if any(row)])


def _goal_table(results: Results) -> str:
    thread_counts = sorted({case.threads for case in results.cases})
    rows: list[Row] = []

    def add(
        name: str,
        goal: str,
        records: list[Record],
        figure: Callable[[list[Record]], float],
        is_met: Callable[[float], bool] | None,
    ) -> None:
        if not records:
            return
        figures: list[str] = []
        for threads in thread_counts:
            group = [record for record in records if record.threads == threads]
            figures.append(f"{figure(group):.2f}" if group else "")
        figures.append(f"{figure(records):.2f}")
        met = "" if is_met is None else "yes" if is_met(figure(records)) else "**no**"
        rows.append([name, goal, *figures, met])

    for goal, cases in _cases_of_goals(judged(results)):
        target = f"at least {goal.mean}" if goal.mean else "none"
        is_met = goal.mean.__le__ if goal.mean else None
        add(f"{goal.name}: speed-up", target, cases, _mean_speedup, is_met)
        if goal.worst:
            target = f"at least {goal.worst}"
            add(f"{goal.name}: worst case", target, cases, _worst_speedup, goal.worst.__le__)
    for dtype, limit in MOST_OVER_COPY.items():
        cases = [case for case in _out_of_cache(results) if case.norm.dtype == dtype]
        name = f"Forward {dtype}, out of cache: time over a copy's"
        add(name, f"at most {limit}", cases, _mean_over_copy, limit.__ge__)
    add(
        "Ten times the rows: times the time, worst case",
        f"at most {MOST_TIME_AT_TEN_TIMES}",
        results.scaling,
        lambda records: max(map(_time_ratio, records)),
        lambda ratio: ratio <= MOST_TIME_AT_TEN_TIMES,
    )
    add(
        "Ten times the rows: more MiB beyond the operands, worst case",
        "none more",
        results.scaling,
        lambda records: max(r.extra_bytes[1] - r.extra_bytes[0] for r in records) / 2**20,
        lambda mebibytes: mebibytes * 2**20 <= MEMORY_RESOLUTION,
    )
    threads = [f"{count} thread{'s' * (count > 1)}" for count in thread_counts]
    return _table(["At model widths", "Goal", *threads, "All", "Met"], rows)


def _mean_speedup(cases: list[Case]) -> float:
    return geometric_mean(case.speedup for case in cases)


def _mean_speedup_of_copy(cases: list[Case]) -> float:
    return _mean_speedup(cases) * _mean_over_copy(cases)


def _worst_speedup(cases: list[Case]) -> float:
    return min(case.speedup for case in cases)


def _mean_over_copy(cases: list[Case]) -> float:
    return geometric_mean(case.over_copy for case in cases)


def _out_of_cache(results: Results) -> list[Case]:
    least = OUT_OF_CACHE * results.cache_bytes
    return [c for c in judged(results) if c.norm.op in FORWARD_OPS and c.bytes >= least]


def _peer_table(results: Results) -> str:
    rows = []
    for name, title in PEERS.items():
        timed = [case for case in judged(results) if name in case.timings]
        if not timed:
            continue
        row = [title]
        for ops in (FORWARD_OPS, BACKWARD_OPS):
            for dtype in DTYPES:
                cases = [c for c in timed if c.norm.op in ops and c.norm.dtype == dtype]
                speedups = [case.speedup_over(name) for case in cases]
                row.append(f"{geometric_mean(speedups):.1f}" if cases else "")
        overheads = [case.timings[name].overhead_seconds for case in timed]
        row.append(_microseconds(median([seconds for seconds in overheads if seconds] or [0])))
        rows.append([*row, ", ".join(sorted({case.timings[name].path for case in timed}))])
    kinds = [f"{kind} {dtype}" for kind in ("Forward", "Backward") for dtype in DTYPES]
    return _table(["Speed-up over", *kinds, "Overhead taken off, µs", "What it ran"], rows)


def _case_table(title: str, cases: list[Case]) -> str:
    if not cases:
        return f"{title}: none."
    header = [
        "Op",
        "dtype",
        "Rows",
        "Width",
        "Threads",
        "µs",
        "Fastest peer",
        "Speed-up",
        "Over a copy",
        "Placement",
    ]
    rows = [
        [
            *(case.norm.op, case.norm.dtype, case.rows, case.norm.hidden, case.threads),
            _microseconds(case.timings[OURS].seconds),
            PEERS[str(case.fastest_peer)],
            f"{case.speedup:.2f}",
            f"{case.over_copy:.2f}",
            case.placement,
        ]
        for case in sorted(cases, key=lambda case: case.speedup)
    ]
    return f"{title}:\n\n{_table(header, rows)}"


def _below_worst_goal(case: Case) -> bool:
    return any(1 <= case.speedup < goal.worst for goal in GOALS if goal.worst and goal.covers(case))


def _notes(results: Results) -> str:
    noted = defaultdict(list)
    for case in results.cases:
        for name, note in case.notes.items():
            noted[PEERS.get(name, name), note].append(case.norm)
    return "\n".join(
        f"- {name}, {note} ({len(norms)} of {', '.join(sorted({n.op for n in norms}))} in "
        f"{', '.join(sorted({n.dtype for n in norms}))})"
        for (name, note), norms in sorted(noted.items())
    )


def markdown(results: Results) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    lost = [case for case in results.cases if case.fastest_peer and case.speedup < 1]
    short = list(filter(_below_worst_goal, judged(results)))
    sections = [
        f"{results.processor}, {results.cache_bytes >> 20} MiB of last-level cache; {versions}; "
        f"{len(results.cases)} cases, begun at a load average of {results.load_average:.1f}.",
        _goal_table(results),
        _kinds_table(results),
        _peer_table(results),
        _notes(results),
        _case_table("Cases that normjit loses", lost),
        _case_table("Cases that it wins by less than the goal for the worst case", short),
    ]
    return "\n\n".join(filter(None, sections))
