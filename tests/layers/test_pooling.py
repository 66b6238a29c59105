"""Pooling, and through it the sliding-window shader's tiles, edges and limits."""

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend.kernels import PoolingKernel
from tests.layers.references import assert_pooled, pool
from tests.support import (
    Guarded,
    Scattered,
    allocated,
    assert_same,
    assert_sum_close,
    random_array,
    special_values,
    window_key,
)

FUNCTIONS = {"max": gcb.max_pool2d, "avg": gcb.avg_pool2d, "l2": gcb.l2_pool2d}
CEIL, EXCLUDE = {"ceil_mode": True}, {"count_include_pad": False}


def check(kind, x, tensor, *args, **options):
    out = Guarded(pool(kind, x, *args, **options).shape, x.dtype, tensor.device)
    assert FUNCTIONS[kind](tensor, *args, **options, out=out.tensor) is out.tensor
    assert_pooled(out.numpy(), kind, x, *args, **options)


@pytest.mark.parametrize(
    ("kind", "dtype", "shape", "args", "options"),
    [
        ("max", "f4", (2, 3, 8, 8), (2,), {}),
        ("max", "f2", (3, 11, 13), (3, 2, 1), CEIL),
        ("max", "f4", (9, 14), ((2, 3), (1, 2), (1, 0)), {"dilation": (3, 2)}),
        ("max", "f4", (2, 1, 2, 1, 3, 3), (2, 1, 1), {"dilation": 4}),
        ("max", "f4", (2, 5, 5), (2, 2, 1), CEIL),  # One more window would be empty.
        ("avg", "f4", (2, 3, 10, 10), (3, 2, 1), CEIL),
        ("avg", "f4", (2, 3, 10, 10), (3, 2, 1), CEIL | EXCLUDE),
        ("avg", "f2", (2, 7, 16), (3, 1, 1), {}),
        ("avg", "f4", (2, 5, 6), (3, 1, 2), EXCLUDE),
        ("avg", "f4", (2, 1, 1), (3, 1, 1), {}),
        ("avg", "f4", (2, 7, 7), (1, 4), CEIL),
        ("l2", "f4", (2, 9, 11), (2, 2), CEIL),
        ("l2", "f2", (2, 9, 11), (3, 2, 1), EXCLUDE),
        ("max", "f4", (2, 20, 23), (9, 3, 4), {}),
        ("avg", "f2", (2, 20, 23), ((8, 11), 3, 4), CEIL),
        ("l2", "f4", (2, 20, 23), (9, 3, 4), EXCLUDE),
        # More taps than one dispatch may loop over.
        ("avg", "f4", (2, 300, 290), (280, 9, 3), CEIL | EXCLUDE),
        ("max", "f4", (1, 70001), ((1, 70000), 1), {}),
        # Global.
        ("max", "f4", (2, 5, 7, 6), ((7, 6),), {}),
        ("avg", "f2", (2, 5, 7, 7), (7,), {}),
        ("l2", "f4", (2, 5, 7, 6), ((7, 6),), {}),
        ("max", "f4", (0, 3, 4, 4), (2,), {}),
    ],
)
def test_windows(device, rng, kind, dtype, shape, args, options):
    x = random_array(rng, shape, dtype)
    check(kind, x, gcb.asarray(x), *args, **options)


@pytest.mark.parametrize(
    ("kind", "dtype", "side", "args"),
    [
        ("max", "f4", 112, (3, 2, 1)),
        ("max", "f2", 112, (3, 2, 1)),
        ("avg", "f2", 56, (2, 2)),
        ("avg", "f4", 28, (3, 1, 1)),
        ("max", "f2", 14, (3, 2, 1)),
        ("avg", "f4", 7, (3, 1, 1)),
        ("max", "f4", 13, (3, 1, 1)),
    ],
)
def test_tiles_on_the_planes_of_networks(either_kind, rng, kind, dtype, side, args):
    x = random_array(rng, (2, 3, side, side), dtype)
    src = gcb.asarray(x, device=either_kind)
    out = Guarded(pool(kind, x, *args).shape, dtype, either_kind)
    kernel = PoolingKernel()
    kernel.configure(
        src.info, out.tensor.info, kind, *args, device=either_kind, variant="unrolled_tiles"
    )
    kernel.run(src, out.tensor)
    assert kernel.build_options["ROWS"] > 1 or kernel.build_options["WIDTH"] == 8
    assert_pooled(out.numpy(), kind, x, *args)


@pytest.mark.parametrize(
    "placement",
    [{"shift": 1, "gap": 3}, {"order": (0, 2, 3, 1)}, {"steps": (1, -1, -2, -1)}],
)
@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_views(device, rng, dtype, placement):
    x = random_array(rng, (2, 3, 9, 13), dtype)
    out = Scattered(np.zeros((2, 3, 5, 7), dtype), device, **placement)
    gcb.avg_pool2d(Scattered(x, device, **placement).tensor, 3, 2, 1, out=out.tensor)
    assert_pooled(out.numpy(), "avg", x, 3, 2, 1)


@pytest.mark.parametrize(
    ("kind", "dtype", "shape", "args", "options"),
    [
        ("max", "f2", (3, 60, 50), (3, 2, 1), {}),
        ("avg", "f4", (2, 40, 33), (3, 2, 1), CEIL | EXCLUDE),
        # One window is larger than the buffer range.
        ("avg", "f4", (5, 1100), (3, 2, 1), CEIL | EXCLUDE),
    ],
)
def test_device_limits(cramped, rng, kind, dtype, shape, args, options):
    x = random_array(rng, shape, dtype)
    check(kind, x, gcb.asarray(x, device=cramped), *args, **options)


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_maximum_of_every_pair_of_special_values(device, dtype):
    values = special_values(dtype)
    values = np.append(values, -values[0])  # A NaN with its sign bit set.
    pairs = np.stack(np.meshgrid(values, values), -1).reshape(-1, 2)
    np.testing.assert_array_equal(gcb.max_pool2d(pairs, (1, 2)), pairs.max(1, keepdims=True))


def test_a_window_far_larger_than_the_input(device, rng):
    x = random_array(rng, (2, 5, 6), "f4")
    assert_same(gcb.max_pool2d(x, 10**7, padding=5 * 10**6), x.max((1, 2), keepdims=True))


def test_nan_and_infinity_stay_in_their_windows(device, rng):
    x = random_array(rng, (2, 7, 16), "f2")
    x[0, 0, 0], x[1, 6, 15] = np.nan, np.inf
    assert_pooled(gcb.avg_pool2d(x, 3, 1, 1).numpy(), "avg", x, 3, 1, 1)


def test_adaptive_pooling_and_a_given_divisor(device, rng):
    x = random_array(rng, (2, 3, 8, 8), "f4")
    assert_pooled(gcb.adaptive_max_pool2d(x, 4).numpy(), "max", x, 2)
    assert_pooled(gcb.adaptive_avg_pool2d(x, 1).numpy(), "avg", x, 8)
    sums, magnitudes = (4 * pool("avg", each, 2) for each in (x, abs(x)))
    assert_sum_close(gcb.avg_pool2d(x, 2, divisor_override=3), sums / 3, magnitudes / 3, 4)


def test_the_output_may_be_the_input(device, rng):
    x = random_array(rng, (2, 7, 16), "f2")
    tensor = gcb.asarray(x)
    gcb.avg_pool2d(tensor, 3, 1, 1, out=tensor)
    assert_pooled(tensor.numpy(), "avg", x, 3, 1, 1)


@pytest.mark.parametrize("variant", [row.name for row in PoolingKernel.available_kernels()])
def test_kernel_pads_its_tensors_and_runs_part_of_its_window(device, rng, variant):
    x = random_array(rng, (2, 9, 13), "f4")
    infos = gcb.TensorInfo(x.shape, "f4"), gcb.TensorInfo((2, 5, 7), "f4")
    kernel = PoolingKernel()
    kernel.configure(*infos, "max", 3, 2, 1, variant=variant)
    assert kernel.name == f"PoolingKernel/{variant}"
    assert [info.padding for info in infos] == [(1, 3, 1, 4), (0, 1, 0, 0)]

    src, dst = allocated(infos[0], device, x - 9), allocated(infos[1], device)
    part = kernel.window.split("y", 1, 2).split("x", 1, 2)
    kernel.run(src, dst, window=part)
    whole, expected = pool("max", x - 9, 3, 2, 1).astype("f4"), np.zeros(dst.shape, "f4")
    expected[window_key(part)] = whole[window_key(part)]
    assert_same(dst, expected)
    kernel.run(src, dst)
    assert_same(dst, whole)


def test_windows_over_invalid_elements_are_invalid(device):
    src, dst = gcb.TensorInfo((2, 9, 13), "f4"), gcb.TensorInfo((2, 5, 7), "f4")
    src.valid_region = gcb.ValidRegion((1, 0, 2), (1, 9, 8))
    PoolingKernel().configure(src, dst, "max", 3, 2, 1)
    assert dst.valid_region == ((1, 0, 2), (1, 5, 3))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: gcb.max_pool2d(x, 5), ValueError, "max_pool2d: the window must fit"),
        (lambda x: gcb.max_pool2d(x, 0), ValueError, "kernel_size.*at least 1, got 0"),
        (lambda x: gcb.max_pool2d(x, 2.0), TypeError, "kernel_size.*integer"),
        (lambda x: gcb.max_pool2d(x, (1, 2, 3)), ValueError, "one or two integers"),
        (lambda x: gcb.avg_pool2d(x, 2, 1, 2), ValueError, "padding must be smaller"),
        (lambda x: gcb.avg_pool2d(x, 2, divisor_override=0), ValueError, "must not be zero"),
        (lambda x: gcb.l2_pool2d(x[0, 0], 2), ValueError, r"l2_pool2d: .* got shape \(4,\)"),
        (lambda x: gcb.l2_pool2d(x.astype("i4"), 2), TypeError, "needs float32 or float16"),
        (lambda x: gcb.adaptive_avg_pool2d(x, 3), ValueError, "must divide H and W"),
    ],
)
def test_refusals(device, call, error, message):
    with pytest.raises(error, match=message):
        call(np.zeros((1, 4, 4), "f4"))
