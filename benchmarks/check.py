"""Compares a sample of a result with the float64 reference."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

SAMPLE_SIZE = 1 << 16

Index = tuple[slice, ...]


@dataclass(frozen=True)
class Tolerance:
    """The error allowed; float16 gets one more ulp unless the result must be exact."""

    relative: float = 0.0
    absolute: float = 0.0
    terms: int = 0
    """The number of terms in a sum, whose bound follows from the sum of their magnitudes."""
    norm: float = math.inf


EXACT = Tolerance()
ONE_STEP = Tolerance(absolute=1)
UNARY = Tolerance(relative=2e-5, absolute=1e-6)
SOFTMAX = Tolerance(relative=2e-5, absolute=1e-12)


def sum_of(terms: int) -> Tolerance:
    return Tolerance(terms=terms, norm=1e-5)


def in_norm(norm: float) -> Tolerance:
    return Tolerance(absolute=math.inf, norm=norm)


PEER = in_norm(1e-2)
"""Peers round as they please; they only have to be doing the same work."""


class WrongResultError(Exception):
    """A result is outside its tolerance."""


def sample_index(shape: tuple[int, ...]) -> Index:
    """Slices that reach the last element, with odd steps so that they meet every vector lane."""
    steps = [1] * len(shape)
    counts = list(shape)
    while math.prod(counts) > SAMPLE_SIZE:
        axis = counts.index(max(counts))
        steps[axis] = 2 * steps[axis] + 1
        counts[axis] = math.ceil(shape[axis] / steps[axis])
    return tuple(slice((n - 1) % step, n, step) for n, step in zip(shape, steps, strict=True))


def _norm(values: NDArray[Any]) -> float:
    """Not NumPy's, which leaves BLAS threads spinning on every core during the timing after it."""
    return math.sqrt(np.square(values).sum())


@dataclass(frozen=True)
class Reference:
    """A sample of the right answer, rounded once to the output's type."""

    shape: tuple[int, ...]
    values: NDArray[Any]
    magnitudes: NDArray[Any] | float = 0.0
    """The sum of the magnitudes of each value's terms."""

    def verify(self, sample: NDArray[Any], tolerance: Tolerance) -> None:
        expected = self.values.astype(np.float64)
        error = np.abs(sample.astype(self.values.dtype).astype(np.float64) - expected)
        if self.values.dtype == np.float16 and tolerance != EXACT:
            error = np.maximum(error - np.spacing(np.abs(self.values)), 0)
        bound = tolerance.absolute + tolerance.relative * np.abs(expected)
        bound += max(8, tolerance.terms) * 2.0**-23 * self.magnitudes
        wrong = np.count_nonzero(~(error <= bound))
        if wrong:
            raise WrongResultError(
                f"{wrong} of {error.size} sampled values are off, by up to {error.max():.3g}"
            )
        relative = _norm(error) / (_norm(expected) or 1.0)
        if relative > tolerance.norm:
            raise WrongResultError(f"off by {relative:.3g} in norm; {tolerance.norm} is allowed")
