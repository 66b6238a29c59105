"""Dropout: its statistics, its seeds, and masks that depend on position alone."""

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend.kernels import DropoutKernel
from tests.support import FLOATS, Scattered, assert_close, assert_same, random_array

SHAPE = (4, 16, 33, 31)


def mask(p=0.5, seed=None, **options):
    return gcb.dropout_mask(SHAPE, p, seed=seed, **options).numpy()


def assert_rate(events, rate):
    """Within six standard deviations."""
    assert abs(events.mean() - rate) <= 6 * np.sqrt(rate * (1 - rate) / events.size)


@pytest.mark.parametrize("p", [0, 0.001, 0.3, 0.9, 1])
def test_rate(device, p):
    drawn = mask(p, seed=1)
    assert np.isin(drawn, (0, 1)).all()
    assert_rate(drawn == 0, p)


def test_neighbours_batches_and_seeds_are_independent(device):
    drawn = mask(seed=1)
    for axis in range(drawn.ndim):
        assert_rate(np.diff(drawn, axis=axis) == 0, 0.5)
    assert_rate(drawn == mask(seed=2), 0.5)


def test_seeds(device):
    assert_rate(mask() == mask(), 0.5)
    assert_same(mask(seed=3), mask(seed=3))
    series = [[mask(seed=rng), mask(seed=rng)] for rng in map(np.random.default_rng, (3, 3))]
    assert_same(series[0], series[1])
    assert_rate(series[0][0] == series[0][1], 0.5)


@pytest.mark.parametrize("dtype", FLOATS)
def test_kept_elements_are_rescaled(device, rng, dtype):
    x, drawn = random_array(rng, SHAPE, dtype), mask(0.3, seed=4, dtype=dtype)
    x[0, 0, 0] = np.nan
    expected = x.astype(np.float64) * drawn / 0.7
    assert_close(gcb.dropout(x, 0.3, seed=4), expected)
    assert_close(gcb.dropout(x, 0.3, mask=drawn), expected)
    assert not gcb.dropout(x[1:], 1).numpy().any()
    assert_same(gcb.dropout(x, 0.3, training=False), x)


def test_a_mask_ignores_layout_and_device_limits(device, cramped):
    expected = 2 * mask(seed=5)
    view = Scattered(np.ones(SHAPE, "f4"), device, order=(3, 0, 2, 1), steps=(1, -1, 1, 1))
    gcb.dropout(view.tensor, inplace=True, seed=5)
    assert_same(view.numpy(), expected)
    assert_same(2 * mask(seed=5, device=cramped), expected)
    assert gcb.dropout(np.float32(1), seed=5).item() == expected.flat[0]


def test_fused_dropout_draws_on_every_run(device):
    x = gcb.full(SHAPE, 1)
    fresh = gcb.fuse(lambda x: gcb.dropout(x) + 1)
    first, second = fresh(x).numpy(), fresh(x).numpy()
    assert np.unique(first).tolist() == [1, 3]
    assert_rate(first == second, 0.5)
    assert len(fresh.explain(x).kernels) == 1

    rng, twin = np.random.default_rng(6), np.random.default_rng(6)
    seeded = gcb.fuse(lambda x: gcb.dropout(x, seed=rng) + 1)
    for _ in range(2):
        assert_same(seeded(x), 2 * mask(seed=twin) + 1)


def test_kernel_forward_and_backward(device, rng):
    x = random_array(rng, SHAPE, "f4")
    src, stored, dst = gcb.asarray(x), gcb.zeros(SHAPE), gcb.zeros(SHAPE)
    forward, backward, twin = DropoutKernel(), DropoutKernel(), np.random.default_rng(7)
    forward.configure(src.info, stored.info, dst.info, 0.3, seed=7)
    backward.configure(src.info, stored.info, dst.info, 0.3, forward=False)

    forward.run(src, stored, dst, window=forward.window.split("y", 1, 3))
    expected = np.zeros(SHAPE, "f4")
    expected[..., 11:22, :] = mask(0.3, twin)[..., 11:22, :]
    assert_same(stored, expected)

    forward.run(src, stored, dst)
    expected = mask(0.3, twin)
    assert_same(stored, expected)
    assert_close(dst, x * expected / 0.7)
    backward.run(src, stored, src)
    assert_same(src, dst)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"p": 1.5}, ValueError, "p must be between 0 and 1, got 1.5"),
        ({"p": np.nan}, ValueError, "p must be between 0 and 1"),
        ({"seed": 0.5}, TypeError, "seed must be an integer"),
        ({"seed": 1, "mask": [1.0]}, ValueError, "seed or mask"),
    ],
)
def test_refusals(device, options, error, message):
    with pytest.raises(error, match=message):
        gcb.dropout([1.0], **options)
