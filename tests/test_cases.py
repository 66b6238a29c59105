"""Inputs that have broken other kernel libraries, with their right answers."""

import numpy as np
import pytest

import gc_backend as gcb
from tests.support import (
    Guarded,
    assert_close,
    assert_same,
    assert_softmax_close,
    quantized,
    random_array,
    real_values,
)


@pytest.mark.parametrize(
    ("dtype", "row", "expected"),
    [
        ("float32", [-200] * 12, [1 / 12] * 12),
        ("float32", [-np.inf] * 1024 + [0], [0] * 1024 + [1]),
        ("float16", [0] * 70_000, [1 / 70_000] * 70_000),
    ],
    ids=["underflow", "long mask", "f16 sum"],
)
def test_softmax_row(either_kind, dtype, row, expected):
    out = Guarded((len(row),), dtype, either_kind)
    gcb.softmax(np.array(row, dtype), out=out.tensor)
    assert_close(out.numpy(), np.array(expected), 1e-12)


def test_softmax_of_large_logits(either_kind):
    result = gcb.softmax(gcb.asarray([151.29, 150.29], device=either_kind))
    np.testing.assert_allclose(result.numpy(), [0.73106, 0.26894], atol=5e-6)


def test_softmax_along_axis_one(either_kind):
    x = gcb.asarray([[4, 5, 8], [2, 9, 15]], np.float32, device=either_kind)
    first = gcb.softmax(x, axis=1).numpy()[0]
    np.testing.assert_allclose(first, [0.01715, 0.04661, 0.93624], atol=5e-6)


@pytest.mark.parametrize("is_cpu", [True, False])
def test_softmax_with_one_row_more_than_the_grid_holds(device, rng, is_cpu):
    small_grid = device.with_limits(group_count=(2, 2, 2), is_cpu=is_cpu)
    for rows in [2**power + 1 for power in range(1, 11)]:
        x = random_array(rng, (rows, 8), "float32")
        out = Guarded(x.shape, x.dtype, small_grid)
        gcb.softmax(x, out=out.tensor)
        assert_softmax_close(out.numpy(), x)


@pytest.mark.parametrize(("dtype", "low"), [("float32", -200), ("float16", -20)])
def test_log_softmax_does_not_underflow(either_kind, dtype, low):
    x = np.array([0, low], dtype)
    assert_close(gcb.log_softmax(gcb.asarray(x, device=either_kind)).numpy(), np.float64(x))


@pytest.mark.parametrize("shapes", [((1, 4, 2, 2), (4, 2, 2)), ((2, 3), (3,))])
def test_add_of_different_ranks(device, rng, shapes):
    a, b = (random_array(rng, shape, "float32") for shape in shapes)
    assert_same(gcb.add(a, b), a + b)
    assert_same(gcb.add(b, a), a + b)


def test_add_of_more_elements_than_65535_groups_cover(device):
    # Reversed elements go one to an invocation, so these need the most groups.
    rows, columns = np.arange(8200).astype(np.uint8)[:, None], np.arange(8200).astype(np.uint8)
    out = gcb.empty((8200, 8200), np.uint8)
    gcb.add(rows, columns, out=out[:, ::-1])
    assert np.array_equal(out.numpy()[:, ::-1], rows + columns)


def test_float16_add_rounds_to_nearest(device):
    assert gcb.add(np.float16([1]), np.float16([0.000732421875])).item() == 1.0009765625


@pytest.mark.parametrize(("policy", "expected"), [("wrap", 44), ("saturate", 255)])
def test_uint8_add(device, policy, expected):
    assert gcb.add(np.uint8([200]), np.uint8([100]), policy=policy).item() == expected


def test_broadcast_quantized_operand_keeps_its_scale(device, rng):
    first, second, result = (gcb.Quantization(*q) for q in [(0.5, 10), (0.125, 200), (1, 30)])
    a, b = random_array(rng, (5, 1), "uint8"), random_array(rng, (5, 32), "uint8")
    total = gcb.add(
        gcb.asarray(a, quantization=first), gcb.asarray(b, quantization=second), quantization=result
    )
    assert_same(total, quantized(real_values(a, first) + real_values(b, second), "uint8", result))


@pytest.mark.parametrize("shift", [1, 2, 3])
def test_int8_results_replace_old_values_mid_word(device, cramped, rng, shift):
    a, b = random_array(rng, (2, 9), "int8")
    for each in (device, cramped):
        out = Guarded(a.shape, a.dtype, each, shift=shift)
        gcb.add(a, b, out=out.tensor)
        assert_same(out.numpy(), a + b)


def test_quantize_rounds_ties_to_even(device):
    assert gcb.quantize([0.5, 1.5, 2.5, -1.5], np.int8, gcb.Quantization(1)).tolist() == [
        0,
        2,
        2,
        -2,
    ]


def test_cast_beyond_the_range(device):
    assert gcb.cast([70000.0], np.float16).item() == np.inf
    assert gcb.cast([-1.5], np.uint8).item() == 0


def test_tanh_of_large_values(device):
    assert gcb.tanh([100.0, -100.0]).tolist() == [1, -1]


def test_dependent_dispatches_in_one_submission(device):
    x = gcb.zeros(1003)
    for _ in range(3):
        x += 1
    assert_same(x, np.full(1003, 3, np.float32))
