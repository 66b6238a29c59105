"""ncnn, kept in a worker process so that a crash or a hang costs only one figure."""

import multiprocessing
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from benchmarks import check
from benchmarks.case import Case, Shape
from benchmarks.cases.sizes import Sizes


def _in_worker(sizes: Sizes, name: str, shape: Shape, device: str) -> tuple[float, NDArray[Any]]:
    from benchmarks.libraries import ncnn_worker

    return ncnn_worker.measure(sizes, name, shape, device)


def _new_worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


class Ncnn:
    """Runs float32 cases on the Vulkan device of the given name."""

    def __init__(self, sizes: Sizes, device: str) -> None:
        self.sizes, self.device = sizes, device
        self.worker = _new_worker()

    def measure(self, case: Case, reference: check.Reference, round_seconds: float) -> float:
        """The seconds that one call takes. Chains set their own length, whatever the round's."""
        if case.waits or any(spec.dtype != "float32" or spec.padding for spec in case.inputs):
            raise NotImplementedError("ncnn is timed on chains of dense float32 layers")
        job = self.worker.submit(_in_worker, self.sizes, case.name, reference.shape, self.device)
        try:
            seconds, sample = job.result()
        except BrokenExecutor:
            self.worker = _new_worker()
            raise RuntimeError("ncnn crashed or ran out of time") from None
        values = reference.values[-1] if case.images else reference.values
        replace(reference, values=values, magnitudes=0.0).verify(sample, check.PEER)
        return seconds
