"""The report: the table of timings, the speed goals that they are held to, and the steps."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpu_check.steps import Outcome

Timing = dict[str, Any]

COLUMNS = ["normjit", "dependent", "mlir", "copy", "eager", "compile", "flashinfer", "quack"]
MLIR_SLOWDOWN = 1.05
QUOTED_STEPS = ("doctor", "host time of a launch")


def read_timings(path: Path) -> list[Timing]:
    """One for each case. A later line adds contenders, and replaces those that it timed again."""
    timings: dict[str, Timing] = {}
    # After the last line break there is nothing, or a line whose step was stopped.
    for line in path.read_text().split("\n")[:-1]:
        timing = json.loads(line)
        first = timings.setdefault(timing["case"], timing)
        first["seconds"] |= timing["seconds"]
        first["errors"] |= timing["errors"]
    return list(timings.values())


def missed_goals(timings: Sequence[Timing]) -> list[str]:
    missed = []
    for timing in timings:
        case, seconds = timing["case"], timing["seconds"]
        ours = seconds["normjit"]
        if seconds["copy"] / ours < timing["least_share_of_copy"]:
            missed.append(f"{case}: {seconds['copy'] / ours:.1%} of the copy's bandwidth")
        if ours > seconds.get("compile", ours):
            missed.append(f"{case}: {ours / seconds['compile']:.3f} times torch.compile's time")
        if seconds.get("mlir", 0) > ours * MLIR_SLOWDOWN:
            missed.append(f"{case}: MLIR's kernel takes {seconds['mlir'] / ours:.3f} times NVRTC's")
    return missed


def table(timings: Sequence[Timing]) -> str:
    """Markdown, with microseconds a launch for each contender."""
    rows = [["case", *COLUMNS, "GB/s", "of copy"]]
    for timing in timings:
        seconds = timing["seconds"]
        rows.append(
            [
                timing["case"],
                *(f"{seconds[name] * 1e6:.2f}" if name in seconds else "-" for name in COLUMNS),
                f"{timing['bytes'] / seconds['normjit'] / 1e9:.0f}",
                f"{seconds['copy'] / seconds['normjit']:.0%}",
            ]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.rjust, row, widths))} |" for row in rows)


@dataclass
class Report:
    rehearsal: bool
    outcomes: list[Outcome] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)

    def missed_goals(self) -> list[str]:
        return [] if self.rehearsal else missed_goals(self.timings)

    def summary(self) -> str:
        parts = [f"```\n{each.log}```" for each in self.outcomes if each.name in QUOTED_STEPS]
        if self.timings:
            parts.append(f"Microseconds a launch:\n\n{table(self.timings)}")
        notes = [f"- Goal missed, {goal}" for goal in self.missed_goals()]
        for timing in self.timings:
            notes += [f"- {timing['case']}, {who}: {why}" for who, why in timing["errors"].items()]
        notes += [
            f"- {each.name}: {each.status}" for each in self.outcomes if each.status != "passed"
        ]
        parts.append("\n".join(notes) or "Every step that ran passed, and no goal was missed.")
        if self.rehearsal:
            parts.append("This was a rehearsal: no GPU ran, and its times say nothing about one.")
        return "\n\n".join(parts)

    def write(self, folder: Path) -> None:
        document = {
            "rehearsal": self.rehearsal,
            "steps": [vars(each) for each in self.outcomes],
            "timings": self.timings,
            "missed_goals": self.missed_goals(),
        }
        (folder / "gpu-check.json").write_text(json.dumps(document, indent=1) + "\n")
        (folder / "gpu-check.md").write_text(self.summary() + "\n")
        logs = "".join(f"==== {each.name}: {each.status}\n{each.log}\n" for each in self.outcomes)
        (folder / "gpu-check.log").write_text(logs)
