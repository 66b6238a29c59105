"""Softmax and log-softmax at the array level."""

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend.kernels import SoftmaxKernel
from tests.support import (
    FLOATS,
    Guarded,
    Scattered,
    assert_softmax_close,
    probability_quantization,
    random_array,
    real_values,
    special_values,
)

BETAS = [1, 0.125, 7.3, -1.0, -0.3, 0, -0.0, 1e-12, 3e-38, -1e-300, 1e6, 3e38, -1e300]

#: Any beyond it acts as it does.
LARGEST_BETA = 2.0**126


def check(x, device, axis=-1, beta=1.0, log=False):
    out = Guarded(x.shape, x.dtype, device)
    function = gcb.log_softmax if log else gcb.softmax
    assert function(x, axis, beta=beta, out=out.tensor) is out.tensor
    result = out.numpy()
    assert_softmax_close(result, x, axis, np.clip(beta, -LARGEST_BETA, LARGEST_BETA), log)
    return result


def awkward_rows(rng, length, dtype):
    """Random rows, with each special value first, last and throughout, and under a mask."""
    rows = []
    for value in special_values(dtype):
        first, last, masked = random_array(rng, (3, length), dtype)
        first[0] = last[-1] = masked[length // 2] = value
        masked[: length // 2] = -np.inf
        rows += [first, last, masked, np.full(length, value)]
    ends = np.resize(np.array([1, -1, 0.5], dtype) * np.finfo(dtype).max, length)
    return np.array([*rows, ends])


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_every_axis(either_kind, rng, axis):
    check(5 * random_array(rng, (3, 5, 6, 12), "float32"), either_kind, axis)


@pytest.mark.parametrize(
    ("dtype", "log"), [("float32", False), ("float32", True), ("float16", False)]
)
def test_any_beta_with_special_values(either_kind, rng, dtype, log):
    x = awkward_rows(rng, 37, dtype)
    if (
        dtype == "float32"
    ):  # A huge beta would tell the smallest values from the zeros they flush to.
        x[np.abs(x) < 1e-30] = 0
    for beta in BETAS:
        check(x, either_kind, beta=beta, log=log)


@pytest.mark.parametrize("dtype", FLOATS)
def test_masked_elements_are_exactly_zero(device, rng, dtype):
    x = random_array(rng, (9, 37), dtype)
    x[:, ::3] = -np.inf
    for beta in (1, 0, -2, 1e-30):
        assert not check(x, device, beta=beta)[:, ::3].any()


@pytest.mark.parametrize("log", [False, True])
def test_long_rows_that_stress_a_running_sum(either_kind, rng, log):
    length = 300_007
    ramp = np.linspace(0, 1, length)
    spike_first, spike_last = np.full((2, length), -12.0)
    spike_first[0] = spike_last[-1] = 0
    rows = [ramp * 1e-3, ramp * 30, ramp * -30, ramp * 1e5, np.floor(ramp * 40) * 2.01]
    rows += [spike_first, spike_last, np.full(length, 0.1), 1e4 + rng.standard_normal(length)]
    rows += [np.where(ramp < 0.999, -np.inf, ramp), np.where(ramp == 1, np.nan, ramp)]
    check(np.float32(rows), either_kind, log=log)


@pytest.mark.parametrize(("dtype", "offset", "axis"), [("uint8", 10, -1), ("int8", -3, 0)])
def test_quantized(either_kind, rng, dtype, offset, axis):
    codes = random_array(rng, (24, 44), dtype)
    for scale, beta in [(0.02, 1), (1, 1), (0.1, -0.7), (0.1, 0), (2.0**126, 1), (1e-30, 1e29)]:
        quantization = gcb.Quantization(scale, offset)
        x = gcb.asarray(codes, quantization=quantization, device=either_kind)
        result = gcb.softmax(x, axis, beta=beta)
        assert (result.dtype, result.quantization) == (dtype, probability_quantization(dtype))
        assert_softmax_close(result.numpy(), real_values(codes, quantization), axis, beta)


@pytest.mark.parametrize(
    ("shape", "axis"), [((), -1), ((1,), 0), ((5, 1), 1), ((0, 4), 1), ((4, 0), 1)]
)
def test_empty_and_single_lines(either_kind, rng, shape, axis):
    check(random_array(rng, shape, "float32"), either_kind, axis)


@pytest.mark.parametrize("shift", [0, 1, 2, 3])
@pytest.mark.parametrize("dtype", FLOATS)
def test_rows_off_vector_boundaries_in_place(either_kind, rng, dtype, shift):
    x = random_array(rng, (9, 203), dtype)
    x[1::2] = np.nan  # A row that took in its neighbour's elements would show it.
    view = Scattered(x, either_kind, shift=shift)
    gcb.softmax(view.tensor, out=view.tensor)
    assert_softmax_close(view.numpy(), x)


@pytest.mark.parametrize(
    "shape", [(301, 3), (77, 10), (45, 17), (33, 20), (9, 63), (5, 300, 9), (7, 21, 43)]
)
@pytest.mark.parametrize("dtype", FLOATS)
def test_short_odd_runs_in_place(either_kind, rng, dtype, shape):
    x = 3 * random_array(rng, shape, dtype)
    x[1::3, 0] = np.nan  # A line that took in its neighbour's elements would show it.
    view = Scattered(x, either_kind)
    gcb.softmax(view.tensor, 1, out=view.tensor)
    assert_softmax_close(view.numpy(), x, 1)


def test_output_that_overlaps_the_input(either_kind, rng):
    x = random_array(rng, (12, 12), "float32")
    tensor = gcb.asarray(x, device=either_kind)
    gcb.softmax(tensor[:-1], out=tensor[1:])
    assert_softmax_close(tensor.numpy()[1:], x[:-1])


def test_beta_never_recompiles(device, rng):
    x = random_array(rng, (9, 37), "float32")
    check(x, device)
    built = device.connection.pipeline.cache_info().misses
    for beta in (0.5, 3, 1e-30):
        check(x, device, beta=beta)
    assert device.connection.pipeline.cache_info().misses == built


def codes(dtype):
    return gcb.empty(3, dtype, quantization=gcb.Quantization(0.5))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gcb.softmax([1.0], 1), ValueError, "softmax.*axis 1"),
        (lambda: gcb.softmax([1.0], None), TypeError, "softmax.*axis"),
        (lambda: gcb.softmax([1.0], beta=np.inf), ValueError, "softmax.*finite"),
        (lambda: gcb.log_softmax([1.0], beta=np.nan), ValueError, "log_softmax.*finite"),
        (lambda: gcb.softmax([1.0], beta=[1]), TypeError, "softmax.*beta"),
        (lambda: gcb.softmax([1, 2]), TypeError, "softmax.*cast"),
        (lambda: gcb.softmax(codes("int16")), TypeError, "softmax.*8 bits"),
        (lambda: gcb.log_softmax(codes("uint8")), TypeError, "log_softmax.*dequantize"),
        (lambda: gcb.softmax(codes("int8"), out=codes("int8")), TypeError, "offset=-128"),
        (lambda: gcb.softmax([1.0], out=gcb.empty(2)), ValueError, "softmax.*shape"),
    ],
)
def test_refusals(device, call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("length", "log"), [(32768, False), (16001, False), (24581, True), (70001, False)]
)
def test_long_float16_rows_held_in_registers(rng, device, length, log):
    array = (4 * rng.standard_normal((3, length))).astype(np.float16)
    array[1, : length // 2] = -np.inf
    src, out = gcb.asarray(array), Guarded(array.shape, np.float16, device)
    kernel = SoftmaxKernel()
    kernel.configure(src.info, out.tensor.info, beta=0.75, log=log, variant="online_rows")
    assert "HELD" in kernel.build_options
    kernel.run(src, out.tensor)
    assert_softmax_close(out.numpy(), array, beta=0.75, log=log)
