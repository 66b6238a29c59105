"""Geometric means over sets of cases."""

import statistics
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from benchmarks.case import FIXED_SUITE, GEMM_SHAPES
from benchmarks.results import Result, Run

SINGLE_OPS = f"{FIXED_SUITE}, single PyTorch operations"
OVERALL = "overall"
FIXED_TARGETS = {"torch": 2.0, "compile": 1.2, "ncnn": 5.0}
GPU_TARGETS: Mapping[str, Mapping[str, float]] = {
    FIXED_SUITE: FIXED_TARGETS,
    SINGLE_OPS: FIXED_TARGETS,
    GEMM_SHAPES: {"torch": 0.85},
}
CPU_TARGETS: Mapping[str, Mapping[str, float]] = {
    FIXED_SUITE: {"ncnn": 2.0},
    OVERALL: {"ncnn": 2.0},
}


@dataclass(frozen=True)
class Summary:
    """gc_backend's speed-up over one peer on a set of cases."""

    title: str
    peer: str
    compared: int
    total: int
    mean: float
    median: float
    worst: float
    copy_share: float | None
    target: float | None


def families(run: Run) -> dict[str, list[Result]]:
    names = dict.fromkeys(row.family for row in run.results)
    return {name: [row for row in run.results if row.family == name] for name in names}


def case_sets(run: Run) -> Iterator[tuple[str, list[Result]]]:
    fixed = [row for row in run.results if row.group == FIXED_SUITE]
    single = [row for row in fixed if row.single_op]
    for title, rows in ((FIXED_SUITE, fixed), (SINGLE_OPS, single)):
        yield title, rows
        for family in ("add", "softmax"):
            yield f"{title}: {family}", [row for row in rows if row.family == family]
    yield GEMM_SHAPES, [row for row in run.results if row.group == GEMM_SHAPES]
    yield from families(run).items()
    yield OVERALL, run.results


def summarize(run: Run) -> Iterator[Summary]:
    targets = GPU_TARGETS if run.gpu else CPU_TARGETS
    for title, rows in case_sets(run):
        for peer in run.peers:
            compared = [row for row in rows if peer in row.ratios]
            if not compared:
                continue
            ratios = [row.ratios[peer] for row in compared]
            shares = [row.copy_share for row in compared if row.copy_share]
            yield Summary(
                title,
                peer,
                len(compared),
                len(rows),
                statistics.geometric_mean(ratios),
                statistics.median(ratios),
                min(ratios),
                statistics.geometric_mean(shares) if shares else None,
                targets.get(title, {}).get(peer),
            )
