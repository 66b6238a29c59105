"""Tensors beyond a device's buffer range, group count and loop length."""

import numpy as np
import pytest

import gc_backend as gcb
from tests.support import (
    Guarded,
    Scattered,
    assert_close,
    assert_reduction_close,
    assert_same,
    assert_softmax_close,
    random_array,
    softmax_reference,
)


@pytest.fixture(params=["CPU", "GPU"])
def small(request, cramped):
    """The cramped device, with each kind of device's choices."""
    return cramped.with_limits(is_cpu=request.param == "CPU")


@pytest.mark.parametrize(
    ("dtype", "shapes"),
    [
        ("float32", ((9001,), (9001,))),
        ("uint8", ((30_001,), ())),
        ("float16", ((70, 1), (130,))),
        ("float32", ((3, 2100), (2100,))),
    ],
    ids=str,
)
def test_add(cramped, rng, dtype, shapes):
    a, b = (random_array(rng, shape, dtype) for shape in shapes)
    out = Guarded(np.broadcast_shapes(*shapes), dtype, cramped)
    gcb.add(a, b, out=out.tensor)
    assert_same(out.numpy(), a + b)


def test_transposed_and_reversed_views(small, rng):
    x = random_array(rng, (3, 40, 70), "float32")
    view = Scattered(x, small, order=(0, 2, 1), steps=(-1, -1, 2), shift=1)
    assert_same(view.tensor, x)
    view.tensor += 1
    assert_same(view.numpy(), x + 1)


def test_geometry_that_outgrows_the_push_constants(cramped, rng):
    a, b = random_array(rng, (2, 2, 3, 2, 3, 2, 3), "int32")
    backwards = Scattered(b, cramped, order=range(5, -1, -1))
    assert_same(gcb.clip(a, backwards.tensor, 10**9), np.clip(a, b, 10**9))


@pytest.mark.parametrize(
    ("shape", "axis"), [((900, 8), 1), ((3, 5003), 1), ((700, 12), 0), ((2, 5, 1500), 1)], ids=str
)
def test_softmax_in_place(small, rng, shape, axis):
    x = 3 * random_array(rng, shape, "float32")
    view = Scattered(x, small)
    gcb.softmax(view.tensor, axis, out=view.tensor)
    assert_softmax_close(view.numpy(), x, axis)


def test_softmax_into_a_transposed_output(small, rng):
    x = random_array(rng, (1024, 4), "float32")  # No two elements of a line fit one range.
    out = Scattered(x, small, order=(1, 0))
    gcb.softmax(x, out=out.tensor)
    assert_softmax_close(out.numpy(), x)


@pytest.mark.parametrize("axis", [None, 0, (0, 2)], ids=str)
def test_sum(small, rng, axis):
    x = random_array(rng, (5, 8, 600), "int32")
    assert_reduction_close("sum", gcb.sum(gcb.asarray(x, device=small), axis).numpy(), x, axis)


def test_tensor_beyond_128_mib(device, rng):
    # Each element is a row's value plus a column's, so every softmax is one of two small ones.
    rows = rng.integers(-64, 64, (4099, 1)).astype(np.float32) / 16
    columns = rng.integers(-64, 64, 8200).astype(np.float32) / 16
    x = gcb.add(rows, columns)
    assert x.nbytes > 2**27
    assert np.array_equal((x + x).numpy(), 2 * (rows + columns))
    for axis, line in [(1, columns[None]), (0, rows)]:
        result, expected = gcb.softmax(x, axis).numpy(), softmax_reference(line, axis)
        for extreme in (np.min, np.max):
            assert_close(extreme(result, 1 - axis, keepdims=True), expected, 1e-12)


@pytest.mark.parametrize(("shape", "axis"), [((1, 5_000_003), 1), ((1_200_001, 2), 0)], ids=str)
def test_line_of_millions(device, rng, shape, axis):
    x = random_array(rng, shape, "float32")
    assert_softmax_close(gcb.softmax(x, axis).numpy(), x, axis)
    assert_reduction_close("max", gcb.max(x, axis).numpy(), x, axis)


def test_more_rows_than_65535_groups_cover(device, rng):
    x = random_array(rng, (9_000_001, 2), "float16")
    result = gcb.softmax(x).numpy()
    for part in (np.s_[::997], np.s_[-1000:]):
        assert_softmax_close(result[part], x[part])
    assert np.abs(result[:, 0] + result[:, 1].astype(np.float32) - 1).max() < 1e-3


def test_4_gib_is_refused_at_once(device):
    column, row = gcb.empty((2**15, 1)), gcb.empty(2**15)
    for call in (
        lambda: column + row,
        lambda: gcb.empty(2**32, np.uint8),
        lambda: gcb.zeros(2**30),
    ):
        with pytest.raises(MemoryError, match="4 GiB"):
            call()


def largest_extent(device, row_bytes):
    """The rows of the largest tensor that the device allocates, with room to spare."""
    limits = device.limits
    return (min(2**32, limits.allocation_bytes, limits.memory_bytes * 7 // 8) - 1) // row_bytes


@pytest.mark.slow
def test_largest_tensor_of_bytes(device, rng):
    row = random_array(rng, 65_521, "uint8")
    column = random_array(rng, (largest_extent(device, row.size), 1), "uint8")
    x = gcb.add(column, row)
    x += 1
    for index in (0, len(column) // 2, -1):
        assert_same(x[index], column[index] + row + 1)
    assert_same(x[:, -1], column[:, 0] + row[-1] + 1)
    totals = np.array([(row + np.uint8(value) + 1).sum() for value in range(256)], np.uint32)
    assert_same(gcb.sum(x, 1), totals[column[:, 0]])


@pytest.mark.slow
def test_softmax_of_the_longest_row(device):
    x = gcb.zeros(largest_extent(device, 4))
    x[-1] = 20
    gcb.softmax(x, out=x)
    total = x.size - 1 + np.exp(20)
    assert_close(x[:-1:100_003].numpy(), np.full(len(x[:-1:100_003]), 1 / total), 1e-15)
    assert_close(x[-1].numpy(), np.exp(20) / total)
