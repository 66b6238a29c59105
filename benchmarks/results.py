"""Measured figures, their verdicts, and the JSON file that holds them."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from benchmarks.case import Target

OURS = "gc_backend"


@dataclass
class Result:
    """One case, as timed on gc_backend and its peers in the same run."""

    family: str
    name: str
    target: Target
    group: str | None = None
    single_op: bool = True
    nbytes: int = 0
    """Zero where the case is not bound by memory."""
    flops: int = 0
    copy_rate: float | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)

    @property
    def failed(self) -> bool:
        return OURS not in self.seconds

    @property
    def ratios(self) -> dict[str, float]:
        """How many times faster than each peer gc_backend is."""
        if self.failed:
            return {}
        ours = self.seconds[OURS]
        return {peer: time / ours for peer, time in self.seconds.items() if peer != OURS}

    @property
    def copy_share(self) -> float | None:
        if self.failed or not (self.nbytes and self.copy_rate):
            return None
        return self.nbytes / self.seconds[OURS] / self.copy_rate

    def misses(self) -> list[str]:
        """The targets missed, out of those whose peer was measured."""
        if self.failed:
            return ["failed"]
        target, ratios, share = self.target, self.ratios, self.copy_share
        missed = [
            f"{least:g}x {peer}"
            for peer, least in target.ratios.items()
            if peer in ratios and ratios[peer] < least
        ]
        if target.copy_share and share and share < target.copy_share:
            missed.insert(0, f"{target.copy_share:.0%} of copy")
        beyond = self.seconds.get(target.micros_beyond) if target.micros_beyond else 0.0
        if target.micros and beyond is not None:
            limit = target.micros + beyond * 1e6
            if self.seconds[OURS] * 1e6 > limit:
                missed.append(f"{round(limit, 1):,g} µs")
        return missed


@dataclass
class Run:
    """The results from one device, driver and toolchain."""

    environment: dict[str, str]
    gpu: bool
    peers: dict[str, str]
    """The version of each peer."""
    results: list[Result] = field(default_factory=list)


def save(runs: Iterable[Run], path: Path) -> None:
    draft = path.with_suffix(".tmp")
    draft.write_text(json.dumps([asdict(run) for run in runs], indent=1), encoding="utf-8")
    draft.replace(path)


def load(path: Path) -> list[Run]:
    runs = []
    for run in json.loads(path.read_text(encoding="utf-8")):
        results = [Result(**row | {"target": Target(**row["target"])}) for row in run["results"]]
        runs.append(Run(**run | {"results": results}))
    return runs


def merge(runs: Iterable[Run]) -> list[Run]:
    """Joins runs of one environment. A later result replaces an earlier one whole."""
    merged: dict[tuple[str, ...], Run] = {}
    for run in runs:
        key = tuple(run.environment.values())
        joined = merged.setdefault(key, Run(run.environment, run.gpu, {}))
        joined.peers |= run.peers
        joined.results = list({row.name: row for row in joined.results + run.results}.values())
    return list(merged.values())
