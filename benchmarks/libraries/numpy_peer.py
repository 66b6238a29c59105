"""NumPy and SciPy, as context for a CPU driver."""

from typing import Any

from benchmarks import data
from benchmarks.case import Input
from benchmarks.libraries import numpy_ops
from benchmarks.libraries.base import Peer


class NumPy(Peer):
    """Runs on the host."""

    ops = numpy_ops

    def store(self, spec: Input, slot: int) -> Any:
        return data.draw(spec, slot).copy()

    def wait(self) -> None:
        """NumPy queues nothing."""
