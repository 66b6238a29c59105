"""Measures each dispatch's time on the device, from timestamps."""

import contextlib
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gc_backend.core import DeviceError
from gc_backend.runtime.device import DeviceLike
from gc_backend.runtime.discovery import find_device


class Event(NamedTuple):
    """One dispatch. Times are in seconds, from the start of the first."""

    name: str
    start: float
    duration: float
    #: The size of the ranges that it binds, which counts each input and output once.
    nbytes: int

    @property
    def bandwidth(self) -> float:
        """Bytes a second."""
        return self.nbytes / self.duration if self.duration else 0.0


class Profile:
    """The dispatches of a `profile` block. `events` is filled when the block ends."""

    def __init__(self) -> None:
        self.events: list[Event] = []

    def table(self) -> str:
        """Calls, time and bandwidth for each kernel, slowest first."""
        by_name = defaultdict(list)
        for event in self.events:
            by_name[event.name].append(event)
        totals = [
            Event(name, 0.0, sum(e.duration for e in events), sum(e.nbytes for e in events))
            for name, events in by_name.items()
        ]
        width = max(map(len, ["kernel", *by_name]))
        lines = [f"{'kernel':<{width}} {'calls':>7} {'total us':>12} {'us a call':>11} {'GB/s':>9}"]
        for total in sorted(totals, key=lambda total: -total.duration):
            calls, micros = len(by_name[total.name]), total.duration * 1e6
            lines.append(
                f"{total.name:<{width}} {calls:>7} {micros:>12.1f} {micros / calls:>11.1f} "
                f"{total.bandwidth / 1e9:>9.1f}"
            )
        return "\n".join(lines)

    def save_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the events in the JSON format that Perfetto and chrome://tracing open."""
        events = [
            {
                "name": event.name,
                "ph": "X",
                "pid": 0,
                "tid": 0,
                "ts": event.start * 1e6,
                "dur": event.duration * 1e6,
                "args": {"bytes": event.nbytes, "GB/s": event.bandwidth / 1e9},
            }
            for event in self.events
        ]
        Path(path).write_text(json.dumps({"traceEvents": events}), encoding="utf-8")


@contextlib.contextmanager
def profile(device: DeviceLike = None) -> Iterator[Profile]:
    """Time every dispatch on a device within the block. They run one at a time meanwhile."""
    found = find_device(device)
    if not found.limits.timestamp_ns:
        raise DeviceError(f"profile: the device must have timestamps, got {found.name}")
    stream = found.connection.stream
    stream.synchronize()
    if stream.timing:
        raise ValueError(f"profile: blocks cannot nest, and one is open on {found.name}")
    stream.take_timings()  # An interrupted block leaves some.
    result = Profile()
    try:
        stream.timing = True
        yield result
    finally:
        stream.timing = False
        stream.synchronize()
        timings, tick = stream.take_timings(), found.limits.timestamp_ns * 1e-9
        result.events = [
            Event(name, (start - timings[0][1]) * tick, (end - start) * tick, nbytes)
            for (name, nbytes), start, end in timings
        ]
