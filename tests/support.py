"""Inputs, guarded outputs and the tolerances of docs/numerics.md."""

import numpy as np

import gc_backend as gcb

GUARD = 0x5A


def random_array(rng, shape, dtype):
    """Normal floats, or integers over the type's whole range."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return np.asarray(rng.standard_normal(shape)).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


class Guarded:
    """An output tensor, `tensor`, with guard values before and after it.

    `shift` moves it off alignment, and `gap` puts guard values after each row too.
    """

    def __init__(self, shape, dtype, device, quantization=None, *, shift=0, gap=0):
        padded = (*shape[:-1], shape[-1] + gap) if shape else ()
        size, start = int(np.prod(padded)), 256 + shift

        def select(flat):
            inner = flat[start : start + size].reshape(padded)
            return inner[..., : shape[-1]] if shape else inner

        self._select = select
        self._before = np.full((start + size + 256) * np.dtype(dtype).itemsize, GUARD, np.uint8)
        self._whole = gcb.asarray(
            self._before.view(dtype), quantization=quantization, device=device
        )
        self.tensor = select(self._whole)

    def numpy(self):
        """The output, once the guard values have been found intact."""
        whole = self._whole.numpy()
        result = self._select(whole).copy()
        self._select(whole)[...] = self._select(self._before.view(whole.dtype))
        np.testing.assert_array_equal(whole.view(np.uint8), self._before, "stray write")
        return result


def assert_within(actual, reference, bound):
    """Each element is within `bound` of the float64 reference; float16 gets one more ulp."""
    actual, reference = np.asarray(actual), np.asarray(reference, np.float64)
    assert actual.shape == reference.shape
    with np.errstate(all="ignore"):
        rounded = reference.astype(actual.dtype)
        if actual.dtype == np.float16:
            bound = bound + np.abs(np.spacing(rounded)).astype(np.float64)
        close = np.isfinite(reference) & (np.abs(actual - reference) <= bound)
    good = close | (actual == rounded) | (np.isnan(actual) & np.isnan(reference))
    if not good.all():
        at = tuple(np.argwhere(~good)[0])
        raise AssertionError(
            f"{(~good).sum()} of {good.size} differ; at {at}: {actual[at]!r} for {reference[at]!r}"
        )


def assert_close(actual, reference, atol=1e-6):
    """The bound for functions of single elements. Softmax takes `atol=1e-12`."""
    assert_within(actual, reference, 2e-5 * np.abs(reference) + atol)


def assert_sum_close(actual, reference, magnitude, terms):
    """The bound for a sum of `terms` terms whose absolute values add up to `magnitude`."""
    assert_within(actual, reference, max(8, terms) * 2.0**-23 * np.asarray(magnitude, np.float64))
