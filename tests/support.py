"""Inputs, guarded outputs and the tolerances of docs/numerics.md."""

import functools

import numpy as np

import gc_backend as gcb

GUARD = 0x5A

FLOATS = ("float32", "float16")
INTEGERS = ("uint8", "int8", "uint16", "int16", "uint32", "int32")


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


def assert_same(actual, expected):
    """The same type, shape and values, down to the sign of a zero. Any NaN matches any other."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    np.testing.assert_array_equal(actual, expected, strict=True)
    if expected.dtype.kind == "f":
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))


def assert_quantized_close(actual, reference, quantization):
    """Each stored integer is within one step of the real reference's."""
    expected = quantized(reference, actual.dtype, quantization)
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(np.int64) - expected).max(initial=0) <= 1


def real_values(codes, quantization):
    """What stored values stand for, in float64."""
    values = np.asarray(codes, np.float64)
    return values if quantization is None else quantization.scale * (values - quantization.offset)


def quantized(values, dtype, quantization):
    """Real values as stored integers: ties to even, saturated, and NaN as 0."""
    steps = np.rint(np.where(np.isnan(values), 0, np.float64(values)) / quantization.scale)
    limits = np.iinfo(dtype)
    return np.clip(steps + quantization.offset, limits.min, limits.max).astype(dtype)


def rounded(values, dtype):
    """Float64 values in a float type, overflowing quietly."""
    with np.errstate(all="ignore"):
        return np.asarray(values).astype(dtype)


def special_values(dtype):
    """The ends of a type's range and its awkward values. No float32 among them is subnormal."""
    if np.dtype(dtype).kind != "f":
        low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
        root = int(high**0.5)
        values = {0, 1, 2, root, root + 1, high // 2, high // 2 + 1, high - 1, high}
        return np.array(sorted(values | {max(low, -value - 1) for value in values}), dtype)
    limits = np.finfo(dtype)
    smallest = limits.smallest_subnormal if limits.bits == 16 else limits.smallest_normal
    sizes = [0, smallest, 1e-4, 0.5, 1, 3, 20, 100, limits.max / 2, limits.max, np.inf]
    return np.array([np.nan, *sizes, *[-float(size) for size in sizes]], dtype)


def shifted_logits(x, axis=-1, beta=1.0):
    """`beta * x` less its maximum, in float64. -inf stays a mask, and +inf spoils its line."""
    x = np.asarray(x, np.float64)
    with np.errstate(all="ignore"):
        signed = np.where(x == -np.inf, x, np.where(x == np.inf, np.nan, x * np.sign(beta)))
        return (signed - signed.max(axis, keepdims=True, initial=-np.inf)) * (abs(beta) or 1)


def softmax_reference(x, axis=-1, beta=1.0, log=False):
    """Softmax or log-softmax in float64."""
    z = shifted_logits(x, axis, beta)
    with np.errstate(all="ignore"):
        total = np.exp(z).sum(axis, keepdims=True)
        return z - np.log(total) if log else np.exp(z) / total


def assert_softmax_close(actual, x, axis=-1, beta=1.0, log=False):
    """`actual` is the softmax, or log-softmax, of the real values `x`."""
    reference = softmax_reference(x, axis, beta, log)
    if actual.dtype.kind == "f":
        assert_close(actual, reference, 1e-6 if log else 1e-12)
    else:
        assert_quantized_close(actual, reference, probability_quantization(actual.dtype))


def assert_reduction_close(name, actual, x, axis=None, keepdims=False):
    """`actual` is the "sum", "mean" or "max" of `x`."""
    reduce = functools.partial(getattr(np, name), axis=axis, keepdims=keepdims)
    if name == "max":
        np.testing.assert_array_equal(actual, np.asarray(reduce(x)), strict=True)
    elif x.dtype.kind != "f":
        assert_same(actual, reduce(x, dtype=f"{x.dtype.kind}4"))
    else:
        wide, terms = x.astype(np.float64), x.size // max(actual.size, 1)
        with np.errstate(invalid="ignore"):
            assert_sum_close(actual, reduce(wide), reduce(np.abs(wide)), terms)


def probability_quantization(dtype):
    """That of an 8-bit softmax's result."""
    return gcb.Quantization(1 / 256, np.iinfo(dtype).min)


class Scattered(Guarded):
    """A view, `tensor`, that holds `values` among guard values.

    Its axes lie in memory in `order`, each with one of `steps`, which may be negative.
    """

    def __init__(self, values, device, quantization=None, *, order=None, steps=None, **placement):
        order = tuple(range(values.ndim) if order is None else order)
        steps = steps or (1,) * values.ndim
        spread = tuple(values.shape[axis] * abs(steps[axis]) for axis in order)
        super().__init__(spread, values.dtype, device, quantization, **placement)
        select_block = self._select
        key = (*[slice(None, None, step) for step in steps], ...)
        back = tuple(order.index(axis) for axis in range(values.ndim))
        self._select = lambda flat: select_block(flat).transpose(back)[key]
        contents = self._before.view(values.dtype).copy()
        self._select(contents)[...] = values
        self._whole.write(contents)
        self.tensor = self._select(self._whole)


def allocated(info, device, values=None):
    """A tensor for a kernel's configured `info`."""
    tensor = gcb.Tensor(info, device=device)
    tensor.allocate()
    if values is not None:
        tensor.write(values)
    return tensor


def window_key(window):
    """The index that selects a window's elements."""
    return (*[slice(start, end) for start, end, _ in window.dimensions], ...)
