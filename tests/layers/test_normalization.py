"""Batch, per-channel and local response normalization."""

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend.kernels import (
    BatchNormalizationKernel,
    LocalResponseNormKernel,
    NormalizeChannelsKernel,
)
from tests.layers.references import batch_norm, local_response_norm, per_channel
from tests.support import FLOATS, Guarded, Scattered, allocated, assert_close, random_array


def statistics(rng, channels, dtype):
    mean, var, weight, bias = random_array(rng, (4, channels), dtype)
    return mean, abs(var) + 0.25, weight, bias


@pytest.mark.parametrize(
    ("shape", "dtype", "vector_dtype"),
    [
        ((2, 5, 4, 6), "f4", "f4"),
        ((2, 5, 4, 6), "f2", "f2"),
        ((2, 5, 7, 7), "f2", "f4"),
        ((3, 5), "f4", "f4"),
    ],
)
def test_batch_norm(device, rng, shape, dtype, vector_dtype):
    x, vectors = random_array(rng, shape, dtype), statistics(rng, 5, vector_dtype)
    assert_close(gcb.batch_norm(x, *vectors), batch_norm(x, *vectors))


def test_batch_norm_without_weight_or_bias(device, rng):
    x, (mean, var, weight, bias) = random_array(rng, (2, 5, 8), "f4"), statistics(rng, 5, "f4")
    assert_close(gcb.batch_norm(x, mean, var, eps=0.5), batch_norm(x, mean, var, eps=0.5))
    assert_close(gcb.batch_norm(x, mean, var, weight), batch_norm(x, mean, var, weight))
    assert_close(gcb.batch_norm(x, mean, var, bias=bias), batch_norm(x, mean, var, bias=bias))


def test_a_large_mean_costs_no_accuracy(device, rng):
    x, (mean, *others) = random_array(rng, (2, 5, 4, 6), "f4") + 1e4, statistics(rng, 5, "f4")
    assert_close(gcb.batch_norm(x, mean + 1e4, *others), batch_norm(x, mean + 1e4, *others))


def test_batch_norm_with_four_bindings(device, rng):
    x, vectors = random_array(rng, (2, 5, 8), "f2"), statistics(rng, 5, "f2")
    tensor = gcb.asarray(x, device=device.with_limits(bindings=4))
    assert_close(gcb.batch_norm(tensor, *vectors), batch_norm(x, *vectors))


@pytest.mark.parametrize("dtype", FLOATS)
def test_normalize_channels(device, rng, dtype):
    x, (mean, std, _, _) = random_array(rng, (2, 3, 4, 6), dtype), statistics(rng, 3, dtype)
    expected = (x - per_channel(mean, 4)) / per_channel(std, 4)
    assert_close(gcb.normalize_channels(x, mean, std), expected)


def test_per_channel_kernels(device, rng):
    x, vectors = random_array(rng, (2, 5, 4, 6), "f4"), statistics(rng, 5, "f4")
    src, mean, var, weight, bias = map(gcb.asarray, (x, *vectors))
    dst = gcb.empty(x.shape)
    kernel = BatchNormalizationKernel()
    kernel.configure(src.info, mean.info, var.info, dst.info, bias=bias.info)
    kernel.run(src, mean, var, dst, bias=bias)
    assert_close(dst, batch_norm(x, *vectors[:2], bias=vectors[3]))
    with pytest.raises(ValueError, match="configured for .*bias.* got .*weight"):
        kernel.run(src, mean, var, dst, weight=weight)

    kernel = NormalizeChannelsKernel()
    kernel.configure(src.info, mean.info, var.info, src.info)
    kernel.run(src, mean, var, src)
    assert_close(src, (x - per_channel(vectors[0], 4)) / per_channel(vectors[1], 4))


@pytest.mark.parametrize(
    ("shape", "dtype", "size", "across"),
    [
        ((2, 7, 4, 6), "f4", 5, "channels"),
        ((2, 7, 7, 7), "f2", 4, "channels"),
        ((3, 2, 1), "f4", 5, "channels"),
        ((1, 70, 3), "f4", 61, "channels"),
        ((2, 96, 56, 56), "f2", 5, "channels"),
        ((2, 3, 12), "f4", 5, "width"),
        ((2, 3, 5, 9), "f2", 3, "plane"),
    ],
)
def test_local_response_norm(either_kind, rng, shape, dtype, size, across):
    x, out = random_array(rng, shape, dtype), Guarded(shape, dtype, either_kind)
    gcb.local_response_norm(x, size, 0.8, 0.6, 1.5, across=across, out=out.tensor)
    assert_close(out.numpy(), local_response_norm(x, size, 0.8, 0.6, 1.5, across))


def test_local_response_norm_of_special_values(device, rng):
    x = 30 * random_array(rng, (2, 7, 4, 6), "f4")
    x[0, 0, 0, 0], x[1, 6, 3, 5] = np.nan, np.inf
    assert_close(gcb.local_response_norm(x, 5), local_response_norm(x, 5))


@pytest.mark.parametrize("placement", [{"order": (0, 2, 3, 1)}, {"steps": (1, -1, 2, 1)}])
def test_local_response_norm_of_views(device, rng, placement):
    x = random_array(rng, (2, 7, 4, 6), "f4")
    actual = gcb.local_response_norm(Scattered(x, device, **placement).tensor, 3, 0.8)
    assert_close(actual, local_response_norm(x, 3, 0.8))


@pytest.mark.parametrize("shape", [(2, 40, 5, 8), (1, 4, 36, 32)])
def test_local_response_norm_within_device_limits(cramped, rng, shape):
    x = random_array(rng, shape, "f4")
    actual = gcb.local_response_norm(gcb.asarray(x, device=cramped), 3, 0.8)
    assert_close(actual, local_response_norm(x, 3, 0.8))


@pytest.mark.parametrize(("across", "padding"), [("channels", (0,) * 4), ("plane", (1, 2, 1, 4))])
def test_local_response_kernel_in_parts(device, rng, across, padding):
    x = random_array(rng, (2, 6, 4, 6), "f4")
    infos = [gcb.TensorInfo(x.shape, "f4") for _ in range(2)]
    kernel = LocalResponseNormKernel()
    kernel.configure(*infos, 3, 0.8, across=across)
    assert infos[0].padding == padding
    src, dst = allocated(infos[0], device, x), allocated(infos[1], device)
    for z, column in np.ndindex(2, 2):
        kernel.run(src, dst, window=kernel.window.split("z", z, 2).split("x", column, 2))
    assert_close(dst, local_response_norm(x, 3, 0.8, across=across))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x, v: gcb.batch_norm(x, v, v[:2]), ValueError, r"running_var .* \(3,\).* \(2,\)"),
        (lambda x, v: gcb.batch_norm(x, v, v.astype("f2")), TypeError, "cast"),
        (lambda x, v: gcb.batch_norm(v, v, v), ValueError, r"must be \(N, C, ...\)"),
        (lambda x, v: gcb.batch_norm(x, v, v, training=True), ValueError, "training=True"),
        (lambda x, v: gcb.batch_norm(x, v, v, eps=-1), ValueError, "eps must not be negative"),
        (lambda x, v: gcb.local_response_norm(x, 0), ValueError, "size must be at least 1"),
        (lambda x, v: gcb.local_response_norm(x, 3, across="plane"), ValueError, "H, W"),
        (lambda x, v: gcb.local_response_norm(x, 3, across="z"), ValueError, "must be one of"),
    ],
)
def test_refusals(device, call, error, message):
    with pytest.raises(error, match=message):
        call(np.zeros((2, 3, 4), "f4"), np.ones(3, "f4"))
