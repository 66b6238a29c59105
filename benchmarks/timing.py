"""The timing loop: queue many calls, wait once, take the median of the rounds."""

import math
import statistics
import time
from collections.abc import Callable
from functools import partial

ROUNDS = 5
SLOW_ROUNDS = 3
SLOW_SECONDS = 0.1


def elapsed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_elapsed(work: Callable[[], object], too_short: float = 0.0) -> float:
    """The median round, or the first one that is too short to go on with."""
    times: list[float] = []
    while len(times) < (SLOW_ROUNDS if times and min(times) > SLOW_SECONDS else ROUNDS):
        times.append(elapsed(work))
        if times[-1] < too_short:
            return times[-1]
    return statistics.median(times)


def seconds_per_call(run: Callable[[int], None], round_seconds: float) -> float:
    """Times `run(calls)`, with as many calls as fill a round."""
    calls, too_short = 1, 0.7 * round_seconds
    while (seconds := median_elapsed(partial(run, calls), too_short)) < too_short:
        calls = math.ceil(calls * round_seconds / seconds)
    return seconds / calls
