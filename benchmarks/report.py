"""Results as text: a line for each case, and Markdown tables."""

import statistics
from collections.abc import Iterable, Sequence

from benchmarks.results import OURS, Result, Run
from benchmarks.summary import Summary, families, summarize

LINE_ERROR_LENGTH = 110


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} µs" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"


def rate(row: Result, seconds: float) -> str:
    if row.flops:
        return f"{row.flops / seconds / 1e12:.3g} TFLOP/s"
    return f"{float(f'{row.nbytes / seconds / 1e9:.4g}'):,g} GB/s" if row.nbytes else ""


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def line(row: Result) -> str:
    words = [f"{row.name:<44}"]
    if not row.failed:
        seconds = row.seconds[OURS]
        words += [f"{duration(seconds):>9}", percent(row.copy_share) or rate(row, seconds)]
    for peer, seconds in row.seconds.items():
        if peer != OURS:
            figure = duration(seconds) if row.failed else f"{row.ratios[peer]:.2f}x"
            words.append(f"{peer} {figure}")
    if row.misses():
        words.append("MISS " + ", ".join(row.misses()))
    words += [f"[{who}: {error[:LINE_ERROR_LENGTH]}]" for who, error in row.errors.items()]
    return " ".join(word for word in words if word)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cells) + " |" for cells in lines)


def summary_cells(summary: Summary) -> list[str]:
    verdict = ""
    if summary.target:
        verdict = f"{summary.target:g}x " + (
            "met" if summary.mean >= summary.target else "**missed**"
        )
    ratios = [f"{ratio:.2f}x" for ratio in (summary.mean, summary.median, summary.worst)]
    count = f"{summary.compared} of {summary.total}"
    return [summary.title, summary.peer, count, *ratios, percent(summary.copy_share), verdict]


def overview(run: Run) -> str:
    """The environment, and the speed-up over each peer."""
    facts = [f"- {key}: {value}" for key, value in (run.environment | run.peers).items()]
    rates = [row.copy_rate for row in run.results if row.copy_rate]
    if rates:
        facts.append(f"- copy rate: {statistics.median(rates) / 1e9:,.0f} GB/s")
    failed = sum(row.failed for row in run.results)
    missed = sum(bool(row.misses()) for row in run.results) - failed
    facts.append(
        f"- cases: {len(run.results)}, of which {failed} failed and {missed} missed a target"
    )
    header = ["Cases", "Peer", "Compared", "Geometric mean", "Median", "Worst", "Of copy", "Target"]
    return "\n".join(facts) + "\n\n" + table(header, map(summary_cells, summarize(run)))


def case_cells(row: Result, peers: Sequence[str]) -> list[str]:
    def figure(library: str) -> str:
        if library not in row.seconds:
            return "error" if library in row.errors else ""
        ratio = f" ({row.ratios[library]:.2f}x)" if library in row.ratios else ""
        return duration(row.seconds[library]) + ratio

    speed = "" if row.failed else rate(row, row.seconds[OURS])
    name = row.name + ("" if row.single_op else " †")
    misses = ", ".join(row.misses())
    return [name, figure(OURS), speed, percent(row.copy_share), *map(figure, peers), misses]


def markdown(runs: Iterable[Run]) -> str:
    parts = [
        "# Benchmark results",
        (
            "A ratio is the peer's time over gc_backend's, so above 1 gc_backend is faster. "
            "† marks work for which PyTorch has no single operation."
        ),
    ]
    for run in runs:
        parts += [f"## {run.environment['device']}", overview(run)]
        for family, rows in families(run).items():
            named = dict.fromkeys(name for row in rows for name in (*row.seconds, *row.errors))
            peers = [name for name in named if name != OURS]
            header = ["Case", OURS, "Rate", "Of copy", *peers, "Missed"]
            parts += [f"### {family}", table(header, (case_cells(row, peers) for row in rows))]
        errors = [
            f"- {row.name}, {who}: `{error}`"
            for row in run.results
            for who, error in row.errors.items()
        ]
        if errors:
            parts += ["### Errors", "\n".join(errors)]
    return "\n\n".join(parts) + "\n"
