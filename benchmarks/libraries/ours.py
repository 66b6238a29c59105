"""gc_backend, through its public API."""

from functools import partial
from typing import Any

import gc_backend as gcb
from benchmarks import check, data
from benchmarks.case import Case, Input
from benchmarks.libraries.base import Bound, Library
from gc_backend.compiler import compiler_version


class Ours(Library):
    """The library under test, held to its documented tolerances."""

    ops = gcb

    def store(self, spec: Input, slot: int) -> Any:
        quantization = gcb.Quantization(*spec.quantization) if spec.quantization else None
        return gcb.asarray(data.draw(spec, slot), quantization=quantization)

    def wait(self) -> None:
        gcb.synchronize()

    def bind(self, case: Case, inputs: list[Any]) -> Bound:
        if not case.fused:
            return partial(case.call, gcb), inputs
        passed = len(inputs) - case.captured
        function = gcb.fuse(lambda *arguments: case.call(gcb, *arguments, *inputs[passed:]))
        return function, inputs[:passed]

    def verify(self, case: Case, result: Any, reference: check.Reference) -> None:
        if (result.shape, result.dtype) != (reference.shape, reference.values.dtype):
            raise check.WrongResultError(
                f"got {result.dtype} {result.shape}, not {case.dtype} {reference.shape}"
            )
        reference.verify(self.sample(result), case.tolerance)


def describe_device() -> tuple[dict[str, str], bool]:
    """The default device with its toolchain, and whether it is a GPU."""
    device = gcb.default_device()
    facts = {"device": device.name, "driver": device.driver, "toolchain": compiler_version()}
    return {key: str(value) for key, value in facts.items()}, not device.is_cpu
