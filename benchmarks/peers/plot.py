"""The plot for the README: each case's speed-up over its fastest peer."""

from pathlib import Path
from statistics import geometric_mean

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from peers import report
from peers.cases import DTYPES
from peers.results import PEERS, Case, Results

LABELS = {
    "rms": "RMSNorm",
    "layer": "LayerNorm",
    "add_rms": "add + RMSNorm",
    "rms_then_read": "RMSNorm + a consumer",
    "rms_backward": "RMSNorm backward",
    "layer_backward": "LayerNorm backward",
}
COLORS = ("#56b4e9", "#009e73", "#003f72", "#e69f00")
TICKS = (0.25, 0.5, 1, 2, 4, 8, 16, 32)


def _draw_panel(axes: Axes, cases: list[Case], row_counts: list[int]) -> None:
    ops = list(LABELS)
    for index, rows in enumerate(row_counts):
        shown = [case for case in cases if case.rows == rows]
        offset = 0.4 * (index + 0.5) / len(row_counts) - 0.1
        axes.scatter(
            [case.speedup for case in shown],
            [ops.index(case.norm.op) + offset for case in shown],
            s=11,
            color=COLORS[index % len(COLORS)],
            alpha=0.8,
            linewidths=0,
            label=f"{rows} rows",
        )
    for position, op in enumerate(ops):
        if speedups := [case.speedup for case in cases if case.norm.op == op]:
            mean = geometric_mean(speedups)
            axes.plot(
                [mean, mean], [position - 0.12, position + 0.32], color="black", linewidth=1.5
            )
            axes.text(mean, position - 0.18, f"{mean:.1f}x", ha="center", weight="bold", size=9)
    axes.axvline(1, color="#888888", linewidth=1)
    axes.set_yticks(range(len(ops)), LABELS.values())
    axes.set_ylim(len(ops) - 0.5, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", color="#eeeeee")
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)


def draw(results: Results, path: Path) -> None:
    cases = report.judged(results)
    speedups = [case.speedup for case in cases]
    row_counts = sorted({case.rows for case in cases})
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    panels = figure.subplots(1, len(DTYPES), sharex=True, sharey=True)
    for axes, dtype in zip(panels, DTYPES, strict=True):
        _draw_panel(axes, [case for case in cases if case.norm.dtype == dtype], row_counts)
        axes.set_title(dtype, size=11)
        axes.set_xscale("log")
        axes.set_xticks(TICKS, [f"{tick}x" for tick in TICKS])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xlim(min(*speedups, 1) / 1.2, max(*speedups, 2) * 1.2)

    peers = [title for name, title in PEERS.items() if any(name in c.timings for c in cases)]
    threads = " and ".join(map(str, sorted({case.threads for case in cases})))
    figure.suptitle(f"Speed-up at model widths over the fastest of {', '.join(peers)}", size=12)
    figure.legend(
        *panels[0].get_legend_handles_labels(),
        title=f"A dot is a case, a bar the geometric mean. {results.processor}; threads: {threads}",
        loc="outside lower center",
        ncols=len(row_counts),
        frameon=False,
        markerscale=2,
    )
    figure.savefig(path, dpi=110)
