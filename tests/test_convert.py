"""Creation, cast, quantize and dequantize."""

import itertools

import numpy as np
import pytest

import gc_backend as gcb
from tests.support import (
    FLOATS,
    INTEGERS,
    Guarded,
    assert_close,
    assert_quantized_close,
    assert_same,
    quantized,
    random_array,
    real_values,
    rounded,
    special_values,
)

QUANTIZED = [("uint8", 131), ("int8", -7), ("int16", 0)]
EVERY_HALF = np.arange(2**16).astype(np.uint16).view(np.float16)


@pytest.fixture(params=["native", "core Vulkan"])
def any_float16(request, device):
    """The device, with and without its own 16-bit storage and conversions."""
    if request.param == "native":
        return device
    return device.with_limits(narrow_storage=False, exact_float16=False)


def samples(rng, dtype):
    """Values at and around the ends of every type's range."""
    edges = np.concatenate([np.float64(special_values(each)) for each in INTEGERS])
    if dtype in INTEGERS:
        inside = edges[(np.iinfo(dtype).min <= edges) & (edges <= np.iinfo(dtype).max)]
        values = [inside.astype(dtype), random_array(rng, 1003, dtype)]
    else:
        near = [edges + step for step in (-300, -1.5, -0.5, 0, 0.5, 0.99, 1, 300)]
        values = [special_values(dtype), rounded(np.concatenate(near), dtype)]
    return np.resize(np.concatenate(values), 1203)


def cast(x, dtype, device, **options):
    out = Guarded(x.shape, dtype, device)
    gcb.cast(x, dtype, out=out.tensor, **options)
    return out.numpy()


#: Every type to and from the three types that shaders compute in.
CASTS = [
    pair
    for pair in itertools.permutations(FLOATS + INTEGERS, 2)
    if {"float32", "int32", "uint32"} & set(pair)
]


@pytest.mark.parametrize(("source", "target"), [*CASTS, ("float16", "int8"), ("uint16", "float16")])
def test_cast_saturates(device, rng, source, target):
    x = samples(rng, source)
    expected = np.float64(x)
    if target in INTEGERS:
        whole = np.trunc(np.nan_to_num(expected, nan=0))
        expected = np.clip(whole, np.iinfo(target).min, np.iinfo(target).max)
    assert_same(cast(x, target, device), rounded(expected, target))


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("int32", "uint8"),
        ("int32", "int16"),
        ("uint32", "int32"),
        ("int8", "uint32"),
        ("int8", "uint16"),
        ("uint16", "int8"),
    ],
)
def test_cast_wraps(device, rng, source, target):
    x = samples(rng, source)
    assert_same(cast(x, target, device, policy="wrap"), x.astype(target))


def test_floats_saturate_under_either_policy(device):
    assert gcb.cast([300.0, -300.0, np.nan], np.int8, policy="wrap").tolist() == [127, -128, 0]


def test_cast_to_the_same_type_copies(device):
    x = gcb.asarray([1.0, 2.0, 3.0])
    result = gcb.cast(x, np.float32)
    x.write([0, 0, 0])
    assert result.tolist() == [1, 2, 3]


@pytest.mark.parametrize("step", [1, -1], ids=["vectors", "elements"])
def test_every_float16_loads_and_stores(any_float16, step):
    wide = gcb.cast(gcb.asarray(EVERY_HALF, device=any_float16)[::step], np.float32)
    assert_same(wide, EVERY_HALF[::step].astype(np.float32))
    out = Guarded(EVERY_HALF.shape, np.float16, any_float16)
    gcb.cast(wide, np.float16, out=out.tensor[::step])
    assert_same(out.numpy(), EVERY_HALF)


@pytest.mark.parametrize("step", [1, -1], ids=["vectors", "elements"])
def test_float16_rounds_every_tie_to_even(any_float16, step):
    ladder = np.append(EVERY_HALF[:0x7C00].astype(np.float32), np.float32(65536))
    ties = (ladder[:-1] + ladder[1:]) / 2
    x = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
    x = np.concatenate([x, -x])
    out = Guarded(x.shape, np.float16, any_float16)
    gcb.cast(x, np.float16, out=out.tensor[::step])
    assert_same(out.numpy()[::step], rounded(x, np.float16))


def test_copy_keeps_every_bit(device, rng):
    for x in (EVERY_HALF, random_array(rng, 2**16, "uint32").view(np.float32)):
        assert gcb.asarray(x).copy().numpy().tobytes() == x.tobytes()


@pytest.mark.parametrize("source", FLOATS)
@pytest.mark.parametrize(("dtype", "offset"), QUANTIZED)
def test_quantize(device, rng, source, dtype, offset):
    x = np.concatenate([samples(rng, source), np.arange(-200, 200, 0.125).astype(source)])
    exact, inexact = gcb.Quantization(0.25, offset), gcb.Quantization(0.37, offset)
    out = Guarded(x.shape, dtype, device, exact)
    gcb.quantize(x, dtype, exact, out=out.tensor)
    assert_same(out.numpy(), quantized(x, dtype, exact))
    result = gcb.quantize(x, dtype, inexact)
    assert result.quantization == inexact
    assert_quantized_close(result.numpy(), x, inexact)


@pytest.mark.parametrize(("dtype", "offset"), QUANTIZED)
def test_dequantize_and_requantize_every_code(device, dtype, offset):
    codes = np.arange(2**16).astype(dtype)
    quantization, other = gcb.Quantization(0.37, offset), gcb.Quantization(1.1, 17)
    x, real = gcb.asarray(codes, quantization=quantization), real_values(codes, quantization)
    assert_same(gcb.dequantize(x), real.astype(np.float32))
    assert_close(gcb.dequantize(x, np.float16).numpy(), real)
    assert_quantized_close(gcb.quantize(x, np.uint8, other).numpy(), real, other)


@pytest.mark.parametrize("scale", [2.0**-126, 2.0**126])
def test_quantize_at_the_ends_of_the_scale(device, scale):
    x = np.float32([0, 1, -2, 3, np.inf]) * np.float32(scale)
    assert gcb.quantize(x, np.int8, gcb.Quantization(scale)).tolist() == [0, 1, -2, 3, 127]


@pytest.mark.parametrize(
    ("dtype", "value"), [("float32", -0.0), ("float16", 0.1), ("int8", -128), ("uint32", 2**32 - 1)]
)
def test_full_and_zeros(device, dtype, value):
    for shape in [(), (0, 2), (7, 11)]:
        assert_same(gcb.full(shape, value, dtype), np.full(shape, value, dtype))
        assert_same(gcb.zeros(shape, dtype), np.zeros(shape, dtype))


def test_quantized_fill_takes_a_real_value(device):
    quantization = gcb.Quantization(0.5, 100)
    assert gcb.zeros(3, np.uint8, quantization=quantization).tolist() == [100] * 3
    assert gcb.full(3, -2.5, np.uint8, quantization=quantization).tolist() == [95] * 3


def test_asarray_of_a_tensor(device, cramped):
    x, quantization = gcb.asarray(np.int8([1, -2, 3])), gcb.Quantization(0.5)
    assert gcb.asarray(x) is x.to(device) is gcb.asarray(x, np.int8) is x
    assert_same(gcb.asarray(x, np.float32), np.float32([1, -2, 3]))
    moved = gcb.asarray(x, quantization=quantization).to(cramped)
    assert (moved.device, moved.quantization, moved.tolist()) == (cramped, quantization, [1, -2, 3])


def test_wide_host_arrays_convert_only_when_asked(device):
    assert_same(gcb.asarray(np.array([0.1, 1e300]), np.float32), np.float32([0.1, np.inf]))
    assert_same(gcb.asarray(np.arange(3), np.int32), np.int32([0, 1, 2]))


def codes(scale=1):
    return gcb.empty(3, np.int8, quantization=gcb.Quantization(scale))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gcb.asarray(np.ones(2)), TypeError, "dtype=np.float32"),
        (lambda: gcb.asarray(np.arange(2)), TypeError, "dtype=np.int32"),
        (lambda: gcb.asarray([2**31]), ValueError, "int32"),
        (lambda: gcb.asarray([np.nan], np.int8), ValueError, "int8"),
        (lambda: gcb.asarray(np.ones((1,) * 7, "f")), ValueError, "rank"),
        (lambda: gcb.asarray([1.0], quantization=gcb.Quantization(1)), TypeError, "uint8"),
        (lambda: gcb.asarray(codes(), quantization=gcb.Quantization(2)), TypeError, "quantize"),
        (lambda: gcb.cast([1], np.float64), TypeError, "float64"),
        (lambda: gcb.cast([1], np.int8, policy=None), ValueError, "cast.*policy"),
        (lambda: gcb.cast(codes(), np.float32), TypeError, "cast.*dequantize"),
        (lambda: gcb.quantize([1], np.int8, gcb.Quantization(1)), TypeError, "quantize.*cast"),
        (lambda: gcb.quantize([1.0], np.int32, gcb.Quantization(1)), TypeError, "int32"),
        (lambda: gcb.quantize([1.0], np.uint8, gcb.Quantization(1, -1)), ValueError, "offset"),
        (lambda: gcb.quantize([1.0], np.int8, None), TypeError, "quantize.*Quantization"),
        (lambda: gcb.dequantize([1.0]), TypeError, "dequantize.*quantized"),
        (lambda: gcb.dequantize(codes(), np.int32), TypeError, "dequantize.*result.*int32"),
        (lambda: gcb.zeros((2, -1)), ValueError, "shape"),
        (lambda: gcb.full(2, 0.5, np.int8), TypeError, "full.*integer"),
    ],
)
def test_refusals(device, call, error, message):
    with pytest.raises(error, match=message):
        call()
