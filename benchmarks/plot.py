"""Results as a picture: the fixed suite's rates, and each family's speed-up."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.case import FIXED_SUITE
from benchmarks.results import OURS, Run
from benchmarks.summary import families, summarize

COLOURS = {
    OURS: "#0072b2",
    "torch": "#e69f00",
    "compile": "#d55e00",
    "ncnn": "#009e73",
    "numpy": "#999999",
}
NAMES = {"torch": "PyTorch eager", "compile": "torch.compile", "numpy": "NumPy, SciPy"}


def bars(axes: Axes, rows: Mapping[str, Mapping[str, float]], number_format: str = "") -> None:
    """A cluster of bars for each row, with a bar for each library."""
    libraries = [name for name in COLOURS if any(name in row for row in rows.values())]
    for position, library in enumerate(libraries):
        height = 0.8 / len(libraries)
        offset = (position + 0.5) * height - 0.4
        values = {n + offset: row[library] for n, row in enumerate(rows.values()) if library in row}
        drawn = axes.barh(list(values), list(values.values()), height, color=COLOURS[library])
        drawn.set_label(NAMES.get(library, library))
        if number_format:
            axes.bar_label(drawn, fmt=number_format, padding=2, fontsize=8)
    axes.set_yticks(range(len(rows)), list(rows), fontsize=9)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)


def fixed_suite(axes: Axes, run: Run) -> None:
    rows = [row for row in run.results if row.group == FIXED_SUITE]
    rates = {
        row.name: {name: row.nbytes / seconds / 1e9 for name, seconds in row.seconds.items()}
        for row in rows
    }
    bars(axes, rates)
    copy_rates = [row.copy_rate / 1e9 for row in rows if row.copy_rate]
    if copy_rates:
        axes.axvline(statistics.median(copy_rates), color="black", ls="--", label="copy rate")
    axes.set_xlabel("GB/s, read plus written")


def speed_ups(axes: Axes, run: Run) -> None:
    means: dict[str, dict[str, float]] = {}
    for summary in summarize(run):
        if summary.title in (FIXED_SUITE, *families(run)):
            means.setdefault(summary.title, {})[summary.peer] = summary.mean
    bars(axes, means, "%.2fx")
    axes.axvline(1, color="black", lw=1, label="same speed")
    axes.set_xscale("log")
    axes.margins(x=0.15)
    axes.set_xlabel("gc_backend's speed-up over the peer, geometric mean")


def draw(runs: Sequence[Run], path: Path) -> None:
    figure = Figure(figsize=(14, 9 * len(runs)), layout="constrained")
    for run, (part,) in zip(runs, figure.subfigures(len(runs), squeeze=False), strict=True):
        part.suptitle(f"{run.environment['device']}, {run.environment['driver']}")
        has_fixed = any(row.group == FIXED_SUITE for row in run.results)
        panels = [fixed_suite, speed_ups] if has_fixed else [speed_ups]
        for position, panel in enumerate(panels, start=1):
            axes = part.add_subplot(1, len(panels), position)
            panel(axes, run)
            axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    figure.savefig(path, dpi=110)
