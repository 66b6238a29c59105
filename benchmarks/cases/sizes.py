"""Sizes, names and targets that the families share."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from benchmarks.case import Input, Shape, Target

GPU_BYTES = 256 << 20
CPU_ELEMENTS = 4 << 20
DRAWS = 4
FLOATS = ("float32", "float16")
SMALL_CALL_MICROS = 10.0


@dataclass(frozen=True)
class Sizes:
    """Scales cases to the device, and draws extra ones from a seed."""

    gpu: bool
    seed: int | None = None

    def fill(self, *inner: int, dtype: str = "float32") -> Shape:
        """`inner` behind a first axis that makes the tensor outgrow the device's caches."""
        elements = GPU_BYTES // np.dtype(dtype).itemsize if self.gpu else CPU_ELEMENTS
        return (math.ceil(elements / math.prod(inner)), *inner)

    def draws(self, family: str) -> Iterator[random.Random]:
        """A generator for each extra case; none without a seed."""
        if self.seed is not None:
            yield from (random.Random(f"{self.seed} {family} {n}") for n in range(DRAWS))


def extent(rng: random.Random, low: int, high: int) -> int:
    """An extent whose logarithm is uniformly distributed."""
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def label(operation: str, *inputs: Input, note: str = "") -> str:
    """A name such as "add f32 16384x4096 4096", with each distinct operand once."""
    dtype = np.dtype(inputs[0].dtype)
    prefix = "q" if inputs[0].quantization else ""
    operands = dict.fromkeys(
        "x".join(map(str, spec.shape)) + "T" * spec.transposed + " padded" * bool(spec.padding)
        for spec in inputs
    )
    words = [operation, f"{prefix}{dtype.kind}{8 * dtype.itemsize}", *operands, note]
    return " ".join(words).strip()


def is_small(spec: Input) -> bool:
    """Whether a GPU's cache could hold much of the operand."""
    return spec.nbytes < GPU_BYTES / 4


def memory_target(spec: Input, copy_share: float) -> Target:
    """The target of an add or a softmax whose largest operand is `spec`."""
    if is_small(spec):
        return Target(micros=SMALL_CALL_MICROS, micros_beyond="torch")
    return Target(copy_share, dict.fromkeys(("torch", "compile", "ncnn"), 0.9))
