import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gc_backend.core import (
    DTYPES,
    Quantization,
    as_dtype,
    as_shape,
    broadcast_shapes,
    ceil_div,
    check_quantization,
    normalize_axis,
    round_up,
    type_name,
)


def test_quantization_is_a_value_with_a_float32_scale():
    quantization = Quantization(0.1, np.uint8(3))
    assert quantization.scale == float(np.float32(0.1))
    assert type(quantization.offset) is int
    twins = {quantization, Quantization(np.float32(0.1), 3)}
    assert twins == {pickle.loads(pickle.dumps(quantization))}
    assert quantization != Quantization(0.1)
    assert repr(quantization) == "Quantization(scale=0.1, offset=3)"
    with pytest.raises(AttributeError):
        quantization.scale = 1.0


@pytest.mark.parametrize("scale", [2.0**-126, 2.0**126, 2, np.int8(2), np.float16(0.5)])
def test_scales_in_range_are_kept(scale):
    assert Quantization(scale).scale == scale


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [0, -1, np.nan, np.inf, 1e-38, 1e38, 1e300, 1e-300, 2**2000])
def test_scales_out_of_range_are_refused(scale):
    with pytest.raises(ValueError, match="scale must be positive"):
        Quantization(scale)


@pytest.mark.parametrize("scale", ["1", True, np.True_, None, 1j])
def test_scale_must_be_real(scale):
    with pytest.raises(TypeError, match="real number"):
        Quantization(scale)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_spelling_gives_the_canonical_dtype(dtype):
    for spelling in dtype.name, dtype.type, dtype.newbyteorder(), np.dtype(dtype, metadata={1: 2}):
        assert as_dtype(spelling) is dtype


@pytest.mark.parametrize(
    ("dtype", "message"),
    [
        *((wide, "dtype=np.float32") for wide in (np.float64, float, ">f8")),
        *((wide, "dtype=np.int32") for wide in (np.int64, int)),
        *(
            (other, "one of float32, float16, int8")
            for other in (None, bool, np.uint64, np.complex64, object, "U1", "nonsense", "f4,(", 3)
        ),
    ],
)
def test_unsupported_dtypes(dtype, message):
    with pytest.raises(TypeError, match=message):
        as_dtype(dtype)


@pytest.mark.parametrize(
    ("dtype", "low", "high", "name"),
    [
        (np.uint8, 0, 255, "QASYMM8"),
        (np.int8, -128, 127, "QASYMM8_SIGNED"),
        (np.int16, 0, 0, "QSYMM16"),
    ],
)
def test_quantized_types(dtype, low, high, name):
    for offset in low, high:
        check_quantization(dtype, Quantization(1, offset))
    for offset in low - 1, high + 1:
        with pytest.raises(ValueError, match=f"offset.*got {offset}"):
            check_quantization(dtype, Quantization(1, offset))
    assert type_name(dtype, Quantization(0.5, low)) == f"{name}(scale=0.5, offset={low})"
    assert type_name(dtype) == dtype.__name__


def test_quantization_needs_the_right_types():
    with pytest.raises(TypeError, match="uint8, int8 or int16, got float32"):
        check_quantization(np.float32, Quantization(1))
    with pytest.raises(TypeError, match="Quantization"):
        check_quantization(np.uint8, (1.0, 0))


@pytest.mark.parametrize(
    ("given_shape", "shape"),
    [
        (3, (3,)),
        (np.array(3), (3,)),
        ((), ()),
        ([1, 0, 1], (1, 0, 1)),
        (np.array([200, 200], np.uint8), (200, 200)),
        (range(6), (0, 1, 2, 3, 4, 5)),
    ],
)
def test_shapes_become_tuples_of_plain_ints(given_shape, shape):
    result = as_shape(given_shape)
    assert result == shape
    assert all(type(extent) is int for extent in result)


@pytest.mark.parametrize("shape", ["", "12", b"12", {2, 3}, {2: 3}, [[2]], np.ones(2)])
def test_shapes_of_the_wrong_type(shape):
    with pytest.raises(TypeError, match="shape"):
        as_shape(shape)


@pytest.mark.parametrize(
    "shape", [-1, (1,) * 7, itertools.count(), range(10**18), (2**32, 2**32), (0, 2**63)]
)
def test_impossible_shapes(shape):
    with pytest.raises(ValueError, match="shape"):
        as_shape(shape)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.lists(st.integers(0, 3), max_size=4), max_size=3))
def test_broadcasting_matches_numpy(shapes):
    try:
        expected = np.broadcast_shapes(*shapes)
    except ValueError:
        with pytest.raises(ValueError, match="add: .*equal or 1"):
            broadcast_shapes("add", *shapes)
    else:
        assert broadcast_shapes("add", *shapes) == expected


def test_axes():
    assert [normalize_axis("sum", axis, 2) for axis in (-2, -1, 0, np.int8(1))] == [0, 1, 0, 1]
    for axis, rank in (2, 2), (-3, 2), (0, 0), (10**30, 2):
        with pytest.raises(np.exceptions.AxisError, match=f"sum: axis {axis}"):
            normalize_axis("sum", axis, rank)


def test_rounding():
    assert [ceil_div(value, 4) for value in (-5, 0, 1, 4, 5)] == [-1, 0, 1, 1, 2]
    assert round_up(np.uint8(255), np.uint8(4)) == 256
    with pytest.raises(ValueError, match="at least 1"):
        round_up(3, 0)
