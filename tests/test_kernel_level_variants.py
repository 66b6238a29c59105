"""Every row of the variant tables, forced, and the extents where the choice changes."""

import bisect
import itertools

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend.core import Layout
from gc_backend.kernels import AddKernel, Logits1DMaxShiftExpSumKernel, SoftmaxKernel
from gc_backend.kernels.launch import configured, plan_operation
from gc_backend.kernels.reduce import Reduce
from gc_backend.kernels.softmax import Softmax
from tests.support import (
    Guarded,
    Scattered,
    assert_close,
    assert_quantized_close,
    assert_reduction_close,
    assert_same,
    assert_softmax_close,
    probability_quantization,
    random_array,
    real_values,
    shifted_logits,
)

#: Shapes and axes, longest lines first, so that a variant meets the most that it can take.
ROWS = [((5, 70_001), 1), ((7, 3001), 1), ((37, 301), 1), ((67, 61), 1), ((131, 7), 1)]
COLUMNS = [((9001, 12), 0), ((2, 301, 36), 1), ((3, 29, 44), 1), ((3, 5, 44), 1)]


def every_variant(kind):
    return pytest.mark.parametrize("variant", [row.name for row in kind.available_kernels()])


def dense(shape, dtype, quantization=None):
    return Layout.dense(shape, np.dtype(dtype), quantization)


def chosen(operation, layout, device, variant=None):
    plan = plan_operation(
        operation, [layout], operation.infer(layout), device.limits, None, variant
    )
    return plan.variants[0]


def problems_for(variant, dtype, device, quantization=None, operation=Softmax):
    """The longest rows and the longest columns that a variant can run on."""
    found = []
    for problems in (ROWS, COLUMNS):
        found += [
            (shape, axis)
            for shape, axis in problems
            if chosen(operation(axis), dense(shape, dtype, quantization), device, variant)
            == variant
        ][:1]
    if not found and not device.limits.subgroup_shuffle:
        pytest.skip("the device has no subgroup shuffles")
    assert found
    return found


def forced(kind, variant, *tensors, **options):
    kernel = kind()
    infos = [each.info for each in tensors]
    kernel.configure(*infos, device=tensors[0].device, variant=variant, **options)
    assert kernel.name == f"{kind.__name__}/{variant}"
    kernel.run(*tensors)


def logits(rng, shape, axis, dtype):
    """Random lines, after one that is mostly masked and three that have no softmax."""
    x = 3 * random_array(rng, shape, dtype)
    lines = np.moveaxis(x, axis, -1)[(0,) * (x.ndim - 2)]
    lines[0, :-2], lines[1], lines[2, -1], lines[3, 0] = -np.inf, -np.inf, np.nan, np.inf
    return x


@every_variant(AddKernel)
@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "quantized"])
def test_add_variant(either_kind, rng, variant, dtype):
    quantization = gcb.Quantization(0.3, 100) if dtype == "quantized" else None
    a, b = random_array(rng, (2, 3, 37, 71), "uint8" if quantization else dtype)
    if variant == "repeating":
        a, b = a.reshape(-1, 3)[:-1], b[0, 0, :3]
    order = (0, 2, 1) if variant == "transposed" else None
    first = Scattered(a, either_kind, quantization)
    second = Scattered(b, either_kind, quantization, order=order, gap=variant != "contiguous")
    out = Guarded(a.shape, a.dtype, either_kind, quantization)
    forced(AddKernel, variant, first.tensor, second.tensor, out.tensor)
    if quantization:
        total = real_values(a, quantization) + real_values(b, quantization)
        assert_quantized_close(out.numpy(), total, quantization)
    else:
        assert_same(out.numpy(), a + b)


def test_inputs_are_copied_only_where_that_ends_the_gathering(device):
    def scratch(*shapes):
        kernel = AddKernel()
        kernel.configure(*[gcb.TensorInfo(shape, np.uint8) for shape in (*shapes, (2**23, 3))])
        return kernel.tmp_tensor_info

    assert scratch((2**23, 3), (3,)).shape == (16, 3)
    assert scratch((2**23, 1), (3,)) is None


@pytest.mark.parametrize("layout", ["contiguous", "broadcast", "transposed", "reversed"])
def test_large_add(either_kind, rng, layout):
    a = random_array(rng, (1451, 1451), "float32")
    x, out = gcb.asarray(a, device=either_kind), Guarded(a.shape, a.dtype, either_kind)
    other = {"broadcast": lambda x: x[0], "transposed": lambda x: x.T}.get(layout, lambda x: x)
    step = -1 if layout == "reversed" else 1
    gcb.add(x, other(x), out=out.tensor[:, ::step])
    assert_same(out.numpy()[:, ::step], a + other(a))


@every_variant(SoftmaxKernel)
@pytest.mark.parametrize(("dtype", "log", "beta"), [("float32", False, 1), ("float16", True, -0.5)])
def test_softmax_variant(device, rng, variant, dtype, log, beta):
    for shape, axis in problems_for(variant, dtype, device):
        x, out = logits(rng, shape, axis, dtype), Guarded(shape, dtype, device)
        forced(SoftmaxKernel, variant, gcb.asarray(x), out.tensor, axis=axis, beta=beta, log=log)
        assert_softmax_close(out.numpy(), x, axis, beta, log)


@every_variant(SoftmaxKernel)
def test_softmax_variant_on_lines_that_fill_their_tiles(device, rng, variant):
    ragged, axis = problems_for(variant, "float32", device)[0]
    shape = (*ragged[:axis], 1 << ragged[axis].bit_length() - 1, *ragged[axis + 1 :])
    x = logits(rng, shape, axis, "float32")
    view = Scattered(x, device)
    forced(SoftmaxKernel, variant, view.tensor, view.tensor, axis=axis)
    assert_softmax_close(view.numpy(), x, axis)


@every_variant(SoftmaxKernel)
def test_quantized_softmax_variant(device, rng, variant):
    quantization = gcb.Quantization(0.1, 5)
    for shape, axis in problems_for(variant, "int8", device, quantization):
        # A few large values, or long lines would be all zeros.
        large = rng.random(shape) < 4 / shape[axis]
        codes = np.where(large, rng.integers(100, 128, shape), -100).astype(np.int8)
        out = Guarded(shape, np.int8, device, probability_quantization(np.int8))
        src = gcb.asarray(codes, quantization=quantization)
        forced(SoftmaxKernel, variant, src, out.tensor, axis=axis)
        assert_softmax_close(out.numpy(), real_values(codes, quantization), axis)


@pytest.mark.parametrize(
    "variant", [row.name for row in SoftmaxKernel.available_kernels() if "columns" not in row.name]
)
def test_first_stage_variant(device, rng, variant):
    shape, _ = problems_for(variant, "float32", device)[0]
    x = random_array(rng, shape, "float32")
    dst, sums = Guarded(shape, x.dtype, device), Guarded((shape[0], 1), x.dtype, device)
    forced(Logits1DMaxShiftExpSumKernel, variant, gcb.asarray(x), dst.tensor, sums.tensor)
    weights = np.exp(shifted_logits(x))
    assert_close(dst.numpy(), weights)
    assert_close(sums.numpy(), weights.sum(-1, keepdims=True))


@pytest.mark.parametrize("variant", [row.name for row in Reduce.variants])
@pytest.mark.parametrize(("name", "dtype"), [("sum", "int32"), ("max", "float32")])
def test_reduction_variant(device, rng, variant, name, dtype):
    def operation(axis):
        return Reduce(name, (axis,))

    for shape, axis in problems_for(variant, dtype, device, operation=operation):
        x = logits(rng, shape, axis, dtype) if name == "max" else random_array(rng, shape, dtype)
        src, out = gcb.asarray(x), Guarded(x.max(axis).shape, dtype, device)
        layouts = (src.layout,), (out.tensor.layout,)
        kernel = configured(operation(axis), device, *layouts, variant=variant)
        assert kernel.plan.variants[0] == variant
        kernel.run([src.block, out.tensor.block], b"")
        assert_reduction_close(name, out.numpy(), x, axis)


@pytest.mark.parametrize(("lines", "axis"), [(4, 1), (128, 1), (4, 0), (128, 0)])
def test_softmax_either_side_of_each_change_of_variant(either_kind, rng, lines, axis):
    def shape(length):
        return (lines, length) if axis else (length, lines)

    def choice(length):
        return chosen(Softmax(axis), dense(shape(length), "float32"), either_kind)

    lengths = {4}
    for low, high in itertools.pairwise(4**power for power in range(1, 9)):
        if (before := choice(low)) != choice(high):
            first = bisect.bisect(range(high), False, low, key=lambda n, v=before: choice(n) != v)
            lengths |= {first - 1, first}
    for length in sorted(lengths):
        x = logits(rng, shape(length), axis, "float32")
        out = Guarded(x.shape, x.dtype, either_kind)
        gcb.softmax(x, axis, out=out.tensor)
        assert_softmax_close(out.numpy(), x, axis)


def test_the_last_variants_need_only_core_vulkan(device, rng):
    plain = device.with_limits(
        is_cpu=False, subgroup_shuffle=False, narrow_storage=False, exact_float16=False
    )
    x = logits(rng, (7, 301), 1, "float16")
    src, dst = gcb.asarray(x, device=plain), gcb.empty(x.shape, x.dtype, device=plain)
    kernel = SoftmaxKernel()
    kernel.configure(src.info, dst.info, device=plain)
    assert kernel.name.endswith(SoftmaxKernel.available_kernels()[-1].name)
    kernel.run(src, dst)
    assert_softmax_close(dst.numpy(), x)
