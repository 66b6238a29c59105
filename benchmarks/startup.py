"""Start-up times, as the median over fresh interpreters."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks import probes

FAMILY = "startup"
ROUNDS = 3
TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Probe:
    """A start-up time and its target."""

    function: Callable[[], float]
    micros: float
    cold: bool = False
    """Runs with an empty shader cache, and with the driver's own cache off."""


PROBES = {
    "import beyond NumPy": Probe(probes.import_time, 100e3),
    "first result, warm cache": Probe(probes.first_result, 500e3),
    "first fused call, empty cache": Probe(probes.first_fused_call, 300e3, cold=True),
}


def run_once(probe: Probe) -> float:
    with tempfile.TemporaryDirectory() as empty:
        cold = {
            "GC_BACKEND_CACHE": empty,
            "MESA_SHADER_CACHE_DISABLE": "true",
            "__GL_SHADER_DISK_CACHE": "0",
        }
        process = subprocess.run(
            [sys.executable, "-m", probes.__name__, probe.function.__name__],
            env={**os.environ, **(cold if probe.cold else {})},
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
    if process.returncode:
        last_line = process.stderr.strip().rpartition("\n")[2]
        raise RuntimeError(f"exit status {process.returncode}: {last_line}")
    return float(process.stdout)


def measure(probe: Probe) -> float:
    if not probe.cold:
        run_once(probe)
    return statistics.median(run_once(probe) for _ in range(ROUNDS))
