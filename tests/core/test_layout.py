"""Layout's views against NumPy's, on arrays whose elements are their own buffer indices."""

import math
import random

import numpy as np
import pytest

from gc_backend.core import MAX_RANK, Layout, Quantization

INT32 = np.dtype(np.int32)
MATRIX = Layout.dense((4, 6), INT32)


def assert_same_view(layout, array):
    assert (layout.shape, layout.ndim, layout.size) == (array.shape, array.ndim, array.size)
    indices = np.full(layout.shape, layout.offset)
    for grid, stride in zip(np.indices(layout.shape), layout.strides, strict=True):
        indices += grid * stride
    np.testing.assert_array_equal(indices, array)
    assert layout.is_dense == array.flags.c_contiguous
    if array.size:
        assert layout.bounds == (array.min(), array.max() + 1)
        assert layout.repeats == (len(np.unique(array)) < array.size)
    else:
        assert layout.bounds == (layout.offset, layout.offset)


def select(rng, layout, array):
    def bound():
        return rng.choice([None, None, None, None, rng.randint(-7, 7)])

    def item():
        part = slice(bound(), bound(), rng.choice([None, None, 1, -1, 2, -2, 3]))
        return rng.choice([part, part, part, part, rng.randint(-4, 3), None, ...])

    key = tuple(item() for _ in range(rng.randint(0, array.ndim + 1)))
    try:
        expected = np.asarray(array[key])
    except IndexError:
        with pytest.raises(IndexError):
            layout.select(key)
        return layout, array
    if expected.ndim > MAX_RANK:
        with pytest.raises(ValueError, match="rank"):
            layout.select(key)
        return layout, array
    return layout.select(key), expected


def transpose(rng, layout, array):
    order = rng.sample(range(array.ndim), array.ndim)
    axes = rng.choice([None, order, [axis - array.ndim for axis in order]])
    return layout.transpose(axes), array.transpose(axes)


def reshape(rng, layout, array):
    shape, left = [], array.size
    for _ in range(rng.randint(0, MAX_RANK - 1)):
        shape.append(rng.choice([factor for factor in range(1, 13) if left % factor == 0]))
        left //= shape[-1]
    shape.insert(rng.randint(0, len(shape)), rng.choice([left, -1]))
    expected = array.reshape(shape)
    if array.size and not np.shares_memory(expected, array):
        assert layout.reshape(shape) is None
        return layout, array
    return layout.reshape(shape), expected


def broadcast(rng, layout, array):
    shape = [rng.randint(1, 2) if extent == 1 else extent for extent in (1, *array.shape)]
    return layout.broadcast_to(shape[-MAX_RANK:]), np.broadcast_to(array, shape[-MAX_RANK:])


@pytest.mark.parametrize("seed", range(4))
def test_chains_of_views_match_numpy(seed):
    rng = random.Random(seed)
    for _ in range(250):
        shape = tuple(rng.choices([0, 1, 2, 3, 4, 6], [1, 6, 8, 6, 6, 3], k=rng.randint(0, 5)))
        layout = Layout.dense(shape, INT32)
        array = np.arange(math.prod(shape)).reshape(shape)
        for step in rng.choices([select, transpose, reshape, broadcast], [3, 2, 4, 1], k=6):
            layout, array = step(rng, layout, array)
            assert_same_view(layout, array)


def test_views_keep_the_type_and_serve_as_keys():
    layout = Layout.dense((2, 3), np.dtype(np.uint8), Quantization(0.5, 1))
    view = layout.select(np.int64(1)).reshape((3, 1)).transpose().broadcast_to((2, 3))
    assert view == ((2, 3), (0, 1), 3, np.uint8, Quantization(0.5, 1))
    assert len({layout, layout.select(...), layout.transpose().transpose(), view}) == 2


def test_huge_slice_bounds_leave_strides_and_offset_small():
    assert MATRIX.select(np.s_[:: 10**30, -(10**30) : 10**30]) == MATRIX.select(np.s_[:1])
    assert MATRIX.select(np.s_[10**30 :]).offset == 0


def test_empty_dense_layouts_do_not_repeat():
    assert not Layout.dense((3, 0), INT32).repeats


@pytest.mark.parametrize(
    "key", [[0, 1], np.array([0]), np.ones(4, bool), True, (0, (1, 2)), 1.0, "x", np.s_[:1.5]]
)
def test_only_basic_indexing_is_taken(key):
    with pytest.raises(TypeError, match="indexing"):
        MATRIX.select(key)


@pytest.mark.parametrize(
    ("method", "argument", "message"),
    [
        ("select", np.s_[::0], "zero"),
        ("select", (None,) * 5, "rank"),
        ("transpose", (0, 0), "each axis"),
        ("transpose", (0,), "each axis"),
        ("transpose", (0, 2), "out of bounds"),
        ("reshape", (5, 5), "24 elements"),
        ("reshape", (5, -1), "24 elements"),
        ("reshape", (0, -1), "24 elements"),
        ("reshape", (-1, -1), "at most one"),
        ("reshape", (-4, -6), "at least -1"),
        ("reshape", (24, 1, 1, 1, 1, 1, 1), "rank"),
        ("broadcast_to", (6,), "extents of 1"),
        ("broadcast_to", (1, 6), "extents of 1"),
        ("broadcast_to", (1, 1, 1, 1, 1, 4, 6), "rank"),
    ],
)
def test_impossible_views(method, argument, message):
    with pytest.raises(ValueError, match=message):
        getattr(MATRIX, method)(argument)
