"""gemm, matmul, linear and GEMMMatrixMultiplyKernel against float64."""

import contextlib
import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gc_backend as gcb
from gc_backend.core import Layout
from gc_backend.kernels import GEMMMatrixMultiplyKernel, catalog, realign
from gc_backend.kernels.gemm import Gemm
from gc_backend.kernels.job import F16
from gc_backend.kernels.launch import plan_operation
from gc_backend.kernels.tensor_cores import subgroup_matrix, tensor_core_report, workgroup_size
from tests.support import Guarded, assert_sum_close, random_array

COOPERATIVE = ("subgroup_matrix", "workgroup_matrix")
PLAIN = [v.name for v in GEMMMatrixMultiplyKernel.available_kernels() if v.name not in COOPERATIVE]


def check(actual, a, b, c=0.0, alpha=1.0, beta=1.0):
    a, b, c = (np.asarray(each, np.float64) for each in (a, b, c))
    reference = alpha * (a @ b) + beta * c
    magnitude = abs(alpha) * (np.abs(a) @ np.abs(b)) + np.abs(beta * c)
    assert_sum_close(actual, reference, magnitude, a.shape[-1] + 1)
    if actual.dtype == np.float32 and reference.size >= 16:
        assert np.linalg.norm(actual - reference) <= 1e-5 * np.linalg.norm(reference)


def matrix(rng, shape, dtype, device, order="C"):
    """A host array and its tensor: dense ("C"), transposed ("T"), or sliced among NaNs ("S")."""
    array = random_array(rng, shape, dtype)
    if order == "T":
        return array, gcb.asarray(array.swapaxes(-1, -2), device=device).mT
    if order == "S":
        wider = np.full((*shape[:-1], 2 * shape[-1] + 3), np.nan, dtype)
        wider[..., -2:1:-2] = array
        return array, gcb.asarray(wider, device=device)[..., -2:1:-2]
    return array, gcb.asarray(array, device=device)


def run_variant(variant, rng, device, dtype, batch, m, k, n, orders, *, add=True):
    a, x = matrix(rng, (*batch, m, k), dtype, device, orders[0])
    b, y = matrix(rng, (*batch, k, n), dtype, device, orders[1])
    c, z = matrix(rng, (n,), dtype, device)
    out = Guarded((*batch, m, n), dtype, device, gap=8)
    scales = {"alpha": 2.0, "beta": -0.5} if add else {"alpha": 1.0, "beta": 0.0}
    kernel = GEMMMatrixMultiplyKernel()
    kernel.configure(
        x.info, y.info, out.tensor.info, c=z.info, **scales, device=device, variant=variant
    )
    assert kernel.name == f"GEMMMatrixMultiplyKernel/{variant}"
    kernel.run(x, y, out.tensor, c=z)
    check(out.numpy(), a, b, c, **scales)
    return kernel


@pytest.mark.parametrize("variant", PLAIN)
@pytest.mark.parametrize(
    ("dtype", "batch", "m", "k", "n", "orders"),
    [(np.float32, (), 136, 72, 264, "CC"), (np.float16, (2,), 37, 301, 45, "TT")],
)
def test_every_variant(variant, rng, device, dtype, batch, m, k, n, orders):
    run_variant(variant, rng, device, dtype, batch, m, k, n, orders)


@pytest.mark.parametrize(
    ("dtype", "m", "k", "n", "orders"),
    [
        (np.float32, 36, 44, 40, "TT"),
        (np.float16, 36, 44, 40, "CC"),
        (np.float32, 33, 19, 35, "SS"),
    ],
)
def test_tiles_load_any_layout(rng, device, dtype, m, k, n, orders):
    run_variant("tile_32x32", rng, device, dtype, (), m, k, n, orders)


def run_cooperative(variant, offered, rng, device, *case, add):
    """A device or a compiler without the matrices must refuse the variant."""
    refusal = pytest.raises(ValueError, match="cannot run")
    with contextlib.nullcontext() if offered else refusal:
        run_variant(variant, rng, device, np.float16, *case, add=add)


@pytest.mark.cooperative
@pytest.mark.parametrize(
    ("case", "add"),
    [
        (((), 264, 200, 136, "CC"), False),
        (((2,), 72, 136, 80, "TT"), True),
        (((), 37, 301, 45, "ST"), True),
        (((), 16, 4104, 24, "CC"), True),
    ],
)
def test_subgroup_matrices(rng, device, case, add):
    run_cooperative("subgroup_matrix", subgroup_matrix(device.limits), rng, device, *case, add=add)


@pytest.mark.cooperative
@pytest.mark.parametrize(
    ("case", "add"),
    [
        (((), 2048, 512, 2048, "CC"), False),
        (((), 2048, 2048, 2048, "CT"), True),
        (((2,), 64, 128, 192, "TT"), True),
        (((), 64, 4096, 64, "TC"), True),
    ],
)
def test_workgroup_matrices(rng, device, case, add):
    offered = workgroup_size(device.limits, 64, 64, 64, 128)
    run_cooperative("workgroup_matrix", offered, rng, device, *case, add=add)


@pytest.mark.parametrize("orders", ["CT", "TS"])
def test_large_odd_operands_are_realigned(rng, device, monkeypatch, orders):
    monkeypatch.setattr(realign, "_MIN_USES", 1)
    monkeypatch.setattr(realign, "_MIN_MULTIPLIES", {4: 1})
    for size in (35 * 132, 43 * 132):  # Leave NaNs in the pool, for scratch memory to pick up.
        gcb.full(size, np.nan)
    kernel = run_variant("split_k", rng, device, np.float32, (), 35, 131, 43, orders)
    assert kernel.tmp_tensor_info.shape[-1] in (44, 132)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_large_odd_product(rng, device, dtype):
    size = 67 if device.is_cpu else 1667
    (a, x), (b, y) = (matrix(rng, (size, size), dtype, device, order) for order in "CT")
    check((x @ y).numpy(), a, b)


def test_tensor_core_report_gives_a_reason(device):
    report = tensor_core_report(device.with_limits(subgroup_matrices=()).limits)
    assert report.startswith("not in use: ")


@pytest.mark.parametrize(
    ("c", "alpha", "beta", "expected"), [(np.nan, 1, 0, 6), (10, 2, 0.5, 17), (10, 1, 1, 16)]
)
def test_scalars(device, c, alpha, beta, expected):
    assert gcb.gemm([[2.0]], [[3.0]], [[float(c)]], alpha=alpha, beta=beta).item() == expected


def test_float16_is_summed_in_float32(either_kind):
    a = gcb.asarray([256, 256, -256], np.float16, device=either_kind)
    assert (a @ np.full(3, 200, np.float16)).item() == 51200


def test_every_size_up_to_nine(rng, device):
    for m, k, n in itertools.product(range(1, 10), repeat=3):
        a, b = random_array(rng, (m, k), np.float32), random_array(rng, (k, n), np.float32)
        check(gcb.matmul(a, b).numpy(), a, b)


@pytest.mark.parametrize(("m", "n"), [(1, 1), (9, 12)])
def test_long_sums(rng, either_kind, m, n):
    a, x = matrix(rng, (m, 70_000), np.float32, either_kind)
    b, y = matrix(rng, (70_000, n), np.float32, either_kind)
    first = (x @ y).numpy()
    check(first, a, b)
    np.testing.assert_array_equal((x @ y).numpy(), first)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((3, 1, 12, 5), (2, 5, 12)),
        ((2, 3, 12, 5), (5, 12)),
        ((12, 5), (3, 5, 12)),
        ((2, 1, 2, 1, 12, 5), (3, 1, 2, 5, 12)),
        ((0, 5), (5, 3)),
        ((3, 0), (0, 4)),
        ((0, 2, 5), (5, 3)),
        ((0,), (0,)),
    ],
)
def test_shapes_follow_numpy(rng, device, left, right):
    a, b = random_array(rng, left, np.float32), random_array(rng, right, np.float32)
    c = random_array(rng, (a @ b).shape[-1:], np.float32)
    check(gcb.gemm(a, b, c).numpy(), a, b, c)


@settings(max_examples=10)
@given(
    sizes=st.tuples(*[st.integers(1, 90)] * 3),
    batch=st.sampled_from([(), (3,)]),
    orders=st.tuples(*[st.sampled_from("CTS")] * 2),
    dtype=st.sampled_from([np.float32, np.float16]),
    alpha=st.sampled_from([1.0, -0.75]),
)
def test_random_products(sizes, batch, orders, dtype, alpha):
    device, (m, k, n) = gcb.default_device(), sizes
    rng = np.random.default_rng(sizes)
    a, x = matrix(rng, (*batch, m, k), dtype, device, orders[0])
    b, y = matrix(rng, (k, n), dtype, device, orders[1])
    c = random_array(rng, (m, 1), dtype)
    out = Guarded((*batch, m, n), dtype, device, shift=m % 2)
    gcb.gemm(x, y, c, alpha=alpha, beta=3.0, out=out.tensor)
    check(out.numpy(), a, b, c, alpha, 3.0)
    assert device.validation_messages() == []


@pytest.mark.parametrize("variant", ["direct", "tile_32x32", "matrix_vector"])
def test_products_beyond_the_limits(rng, cramped, variant):
    run_variant(variant, rng, cramped, np.float32, (3,), 32, 64, 64, "CC")


def test_k_may_run_backwards(rng, either_kind):
    (a, x), (b, y) = (matrix(rng, (64, 64), np.float32, either_kind) for _ in range(2))
    check((x[::-1].T @ y[::-1]).numpy(), a[::-1].T, b[::-1])


@pytest.mark.cooperative
@pytest.mark.parametrize(("batch", "size"), [(16, 384), (64, 128)])
def test_long_sums_are_cut_between_tiles(batch, size):
    a, b = Layout.dense((batch, 1, size, 16512), F16), Layout.dense((batch, 16512, size), F16)
    plan = plan_operation(Gemm(), (a, b), Gemm().infer(a, b), catalog.DEVICES["gpu"])
    products = [each for each in plan.dispatches if each.shader.name.startswith("gemm")]
    covered = sum(
        math.prod(each.groups) * each.shader.options["TILE_M"] * each.shader.options["TILE_N"]
        for each in products
    )
    parts = plan.scratch[0].shape[0]
    assert covered == parts * batch * batch * size * size


def test_linear_and_operators(rng, device):
    x, weight, bias = (random_array(rng, s, np.float32) for s in ((2, 6, 5), (12, 5), (12,)))
    check(gcb.linear(x, weight, bias).numpy(), x, weight.T, bias)
    check((x @ gcb.asarray(weight).T).numpy(), x, weight.T)


def test_the_output_may_be_an_operand(rng, device):
    a, x = matrix(rng, (12, 12), np.float32, device)
    check(gcb.gemm(x, x, x, out=x).numpy(), a, a, a)


def test_sub_windows(rng, device):
    (a, x), (b, y) = (matrix(rng, s, np.float32, device) for s in ((24, 5), (5, 12)))
    out = gcb.full((24, 12), 7.0)
    kernel = GEMMMatrixMultiplyKernel()
    kernel.configure(x.info, y.info, out.info)
    kernel.run(x, y, out, window=kernel.window.split("y", 1, 2))
    assert (out.numpy()[:12] == 7).all()
    check(out.numpy()[12:], a[12:], b)


@pytest.mark.parametrize(
    ("shapes", "dtypes", "error", "message"),
    [
        (((4, 8), (9, 2)), "ff", ValueError, "inner sizes 8 and 9"),
        (((), (3,)), "ff", ValueError, "at least one axis"),
        (((2, 4, 8), (3, 8, 2)), "ff", ValueError, "batch"),
        (((4, 8), (8, 2), (3, 4, 2)), "fff", ValueError, "must broadcast"),
        (((4, 8), (8, 2)), "fe", TypeError, "cast"),
        (((4, 8), (8, 2)), "ii", TypeError, "float32 or float16"),
    ],
)
def test_refusals(device, shapes, dtypes, error, message):
    with pytest.raises(error, match=message):
        gcb.gemm(*map(np.zeros, shapes, dtypes))
