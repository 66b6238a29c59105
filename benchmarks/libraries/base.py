"""What the benchmark needs from a library that runs in this process."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks import check, data, timing
from benchmarks.case import Case, Input

Bound = tuple[Callable[..., Any], list[Any]]
"""A function and the arguments to call it with."""


class Library(ABC):
    """Places operands, runs a case, checks it and times it."""

    ops: Any

    @abstractmethod
    def store(self, spec: Input, slot: int) -> Any:
        """A private array that holds an input's storage."""

    @abstractmethod
    def wait(self) -> None:
        """Returns when all queued work is done."""

    def read(self, array: Any) -> NDArray[Any]:
        return np.asarray(array)

    def bind(self, case: Case, inputs: list[Any]) -> Bound:
        return partial(case.call_for_peers, self.ops), inputs

    def verify(self, case: Case, result: Any, reference: check.Reference) -> None:
        reference.verify(self.sample(result), check.PEER)

    def place(self, case: Case) -> list[Any]:
        return [
            data.draw(spec, slot) if spec.on_host else spec.view(self.store(spec, slot))
            for slot, spec in enumerate(case.inputs)
        ]

    def sample(self, result: Any) -> NDArray[Any]:
        """Reads back a part of the result, which is picked on the device."""
        if result.shape:
            result = result[check.sample_index(tuple(result.shape))]
        return self.read(result)

    def measure(self, case: Case, reference: check.Reference, round_seconds: float) -> float:
        """The seconds that one call takes, once its result has proved right."""
        function, (first, *rest) = self.bind(case, self.place(case))
        self.verify(case, function(first, *rest), reference)
        dependent, waits, wait = case.dependent, case.waits, self.wait

        def run(calls: int) -> None:
            x = first
            for _ in range(calls):
                if dependent:
                    x = function(x, *rest)
                else:
                    function(x, *rest)
                if waits:
                    wait()
            wait()

        return timing.seconds_per_call(run, round_seconds) / case.steps


class Peer(Library):
    """A library that can also supply the float64 reference and the copy rate."""

    def reference(self, case: Case) -> check.Reference:
        def evaluate(prepare: Callable[[Any], Any]) -> Any:
            inputs = [
                prepare(self.ops.cast(self.ops.asarray(x) if spec.on_host else x, "float64"))
                if np.dtype(spec.dtype).kind == "f" or spec.quantization
                else x
                for x, spec in zip(self.place(case), case.inputs, strict=True)
            ]
            return case.call_for_peers(self.ops, *inputs)

        result = evaluate(lambda x: x)
        magnitudes = self.sample(evaluate(abs)) if case.tolerance.terms else 0.0
        values = self.sample(result).astype(case.dtype)
        return check.Reference(tuple(result.shape), values, magnitudes)

    def copy_rate(self, spec: Input, round_seconds: float) -> float:
        """Bytes read plus bytes written, each second."""
        source, destination = self.store(spec, 0), self.store(spec, 1)

        def run(calls: int) -> None:
            for _ in range(calls):
                self.ops.copyto(destination, source)
            self.wait()

        return 2 * spec.nbytes / timing.seconds_per_call(run, round_seconds)
