"""Sum, mean and max."""

import numpy as np
import pytest

import gc_backend as gcb
from tests.support import (
    Guarded,
    assert_quantized_close,
    assert_reduction_close,
    assert_same,
    random_array,
    real_values,
    special_values,
)


def check(name, x, device, axis=None, keepdims=False):
    shape = np.zeros(x.shape, bool).any(axis, keepdims=keepdims).shape
    dtype = f"{x.dtype.kind}4" if name == "sum" and x.dtype.kind != "f" else x.dtype
    out = Guarded(shape, dtype, device)
    getattr(gcb, name)(x, axis, keepdims=keepdims, out=out.tensor)
    assert_reduction_close(name, out.numpy(), x, axis, keepdims)


@pytest.mark.parametrize("axis", [None, 0, 1, -1, (0, 2), (2, 1), ()], ids=str)
def test_any_axes(either_kind, rng, axis):
    x = random_array(rng, (5, 6, 12), "float32")
    for keepdims in (False, True):
        check("sum", x, either_kind, axis, keepdims)


@pytest.mark.parametrize(
    ("name", "dtype", "axis"),
    [
        ("sum", "float16", 0),
        ("sum", "int8", 1),
        ("sum", "uint16", 0),
        ("sum", "int32", 1),
        ("mean", "float32", (0, 2)),
        ("mean", "float16", 2),
        ("max", "int8", (0, 2)),
        ("max", "uint32", 2),
        ("max", "int32", 0),
        ("max", "float16", 1),
    ],
)
def test_types(device, rng, name, dtype, axis):
    check(name, random_array(rng, (7, 9, 37), dtype), device, axis)


@pytest.mark.parametrize("dtype", ["int8", "int32", "float32"])
def test_max_of_the_lowest_values(device, dtype):
    check("max", np.full((3, 37), np.nanmin(special_values(dtype))), device, 1)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("name", ["sum", "max"])
def test_special_values_at_every_position(either_kind, rng, name, axis):
    for value in (np.nan, np.inf, -np.inf):
        x = random_array(rng, (37, 37), "float32")
        np.fill_diagonal(x, value)
        x[0, 1] = -value
        check(name, x, either_kind, axis)


def test_float16_accumulates_in_float32(device):
    assert gcb.sum(np.float16([60000, 60000, -60000])).item() == 60000
    assert gcb.mean(np.full(70_000, 1000, np.float16)).item() == 1000


@pytest.mark.parametrize(("shape", "axis"), [((1_000_003,), 0), ((200_003, 3), 0)])
def test_long_sums_keep_their_accuracy(either_kind, rng, shape, axis):
    x = rng.random(shape, np.float32)
    result = gcb.sum(gcb.asarray(x, device=either_kind), axis).numpy()
    np.testing.assert_allclose(result, x.sum(axis, np.float64), rtol=1e-5)


@pytest.mark.parametrize(("name", "dtype"), [("mean", "uint8"), ("mean", "int16"), ("max", "int8")])
def test_quantized(device, rng, name, dtype):
    quantization = gcb.Quantization(0.1, 0 if dtype == "int16" else 9)
    codes = random_array(rng, (16, 100_003), dtype)
    codes[:8] = np.iinfo(dtype).max - 11 * np.arange(8)[:, None]  # Rounding errors all of one sign.
    result = getattr(gcb, name)(gcb.asarray(codes, quantization=quantization), 1)
    assert result.quantization == quantization
    expected = getattr(np, name)(real_values(codes, quantization), 1)
    assert_quantized_close(result.numpy(), expected, quantization)


@pytest.mark.parametrize("axis", [0, 1])
def test_mean_of_many_long_lines_of_16_bit_codes(device, axis):
    codes = (32767 - 3 * np.arange(600)).astype(np.int16)
    shape = (600, 40_000) if axis else (40_000, 600)
    x = gcb.empty(shape, np.int16, quantization=gcb.Quantization(2.0**120))
    x[...] = np.expand_dims(codes, axis)
    assert_quantized_close(gcb.mean(x, axis).numpy(), codes, gcb.Quantization(1))


@pytest.mark.parametrize("name", ["sum", "mean", "max"])
def test_zero_dimensional_and_empty_results(device, name):
    check(name, np.array(2.5, np.float32), device)
    check(name, np.zeros((0, 3), np.float32), device, 1)


def test_empty_axes(device):
    assert_same(gcb.sum(gcb.empty((3, 0)), 1), np.zeros(3, np.float32))
    assert_same(gcb.sum(gcb.empty((0, 2, 0), np.int8)), np.int32(0))
    assert_same(gcb.mean(gcb.empty((0, 3)), 0, keepdims=True), np.full((1, 3), np.nan, np.float32))


def test_output_inside_the_input(device, rng):
    x = random_array(rng, (12, 12), "float32")
    tensor = gcb.asarray(x)
    assert_reduction_close("sum", gcb.sum(tensor, 1, out=tensor[-1]).numpy(), x, 1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gcb.sum([1.0], 1), ValueError, "sum.*axis 1"),
        (lambda: gcb.sum([[1.0]], (0, -2)), ValueError, "sum.*once"),
        (lambda: gcb.sum([1.0], 0.0), TypeError, "sum.*axis"),
        (lambda: gcb.sum([1.0], keepdims="yes"), TypeError, "sum.*keepdims"),
        (lambda: gcb.mean([1, 2]), TypeError, "mean.*cast"),
        (lambda: gcb.max(gcb.empty((2, 0)), 1), ValueError, "max.*empty"),
        (lambda: gcb.sum([1.0], out=gcb.empty(1)), ValueError, "sum.*shape"),
        (
            lambda: gcb.sum(gcb.empty(2, np.int8, quantization=gcb.Quantization(1))),
            TypeError,
            "sum.*dequantize",
        ),
    ],
)
def test_refusals(device, call, error, message):
    with pytest.raises(error, match=message):
        call()
