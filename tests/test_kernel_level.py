"""Validate, configure and run: windows, padding, sub-tensors and errors."""

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend import Padding, TensorInfo, ValidRegion, Window
from gc_backend.kernels import (
    AddKernel,
    GEMMMatrixAdditionKernel,
    Logits1DMaxShiftExpSumKernel,
    Logits1DNormKernel,
    MultiplyKernel,
    SoftmaxKernel,
    SubtractKernel,
)
from tests.support import (
    FLOATS,
    Guarded,
    allocated,
    assert_close,
    assert_same,
    assert_softmax_close,
    quantized,
    random_array,
    real_values,
    shifted_logits,
    window_key,
)

SHAPE, SUMS = (2, 6, 27), (2, 6, 1)
SHAPES = {
    AddKernel: (SHAPE, SHAPE, SHAPE),
    GEMMMatrixAdditionKernel: (SHAPE, SHAPE),
    SoftmaxKernel: (SHAPE, SHAPE),
    Logits1DMaxShiftExpSumKernel: (SHAPE, SHAPE, SUMS),
    Logits1DNormKernel: (SHAPE, SUMS, SHAPE),
}
every_kernel = pytest.mark.parametrize("kind", SHAPES, ids=lambda kind: kind.__name__)


def info(shape=SHAPE, dtype="float32"):
    return TensorInfo(shape, dtype)


def configured(kind, *tensors, **options):
    kernel = kind()
    kernel.configure(*[each.info for each in tensors], device=tensors[0].device, **options)
    return kernel


@every_kernel
def test_an_unconfigured_kernel_refuses(device, kind):
    with pytest.raises(RuntimeError, match=f"{kind.__name__}.run.*configured"):
        kind().run(*map(gcb.empty, SHAPES[kind]))
    for name in ("name", "window", "build_options", "split_dimension", "minimum_workload"):
        with pytest.raises(RuntimeError, match="configured"):
            getattr(kind(), name)


@every_kernel
def test_validate_changes_nothing_and_needs_no_device(kind, monkeypatch):
    monkeypatch.setattr("gc_backend.kernels.base.find_device", None)
    infos = [info(shape) for shape in SHAPES[kind]]
    assert kind.validate(*infos) is None
    assert all(each.padding == Padding(0, 0, 0, 0) for each in infos)
    with pytest.raises(ValueError, match="shape"):
        kind.validate(*infos[:-1], info((2, 6, 28)))
    with pytest.raises(TypeError, match="int32"):
        kind.validate(*infos[:-1], info(infos[-1].shape, "int32"))
    with pytest.raises(TypeError, match="TensorInfo"):
        kind.validate(*infos[:-1], SHAPE)


@every_kernel
def test_run_refuses_other_tensors_and_windows(device, cramped, kind):
    *others, last = tensors = [gcb.full(shape, 1.0) for shape in SHAPES[kind]]
    kernel = configured(kind, *tensors)
    for other, error, message in [
        (gcb.empty((3, *last.shape[1:])), ValueError, "shape"),
        (gcb.empty(last.shape, np.float16), TypeError, "float16"),
        (gcb.empty(last.shape, device=cramped), ValueError, "device"),
        (gcb.Tensor(info(last.shape)), ValueError, "allocated"),
        (last.numpy(), TypeError, "Tensor"),
    ]:
        with pytest.raises(error, match=message):
            kernel.run(*others, other)
    whole, step = kernel.window, kernel.window.x.step
    for window, error, message in [
        (whole.replace("y", (0, 7, 1)), ValueError, "inside"),
        (whole.replace("y", (-1, 3, 1)), ValueError, "inside"),
        (whole.replace("y", (4, 2, 1)), ValueError, "before it starts"),
        (whole.replace("y", (0, 6, 2)), ValueError, "step"),
        (whole.replace("x", (0, step + 1, step + 1)), ValueError, "step|inside"),
        (Window(whole.dimensions[1:]), ValueError, "rank"),
        (whole.dimensions, TypeError, "Window"),
    ]:
        with pytest.raises(error, match=message):
            kernel.run(*tensors, window=window)
    assert all((each.numpy() == 1).all() for each in tensors)


def test_a_refused_variant_leaves_the_kernel_unconfigured(device):
    src, dst, kernel = info(), info(), GEMMMatrixAdditionKernel()
    for variant, message in [("fastest", "one of"), ("transposed", "cannot run")]:
        with pytest.raises(ValueError, match=message):
            kernel.configure(src, dst, variant=variant)
    with pytest.raises(RuntimeError, match="configured"):
        kernel.run(allocated(src, device), allocated(dst, device))


@pytest.mark.parametrize(
    ("kind", "function"),
    [(AddKernel, np.add), (SubtractKernel, np.subtract), (MultiplyKernel, np.multiply)],
)
def test_binary_kernels_saturate(device, rng, kind, function):
    a, b = random_array(rng, (2, 4099), "int8")
    tensors = gcb.asarray(a), gcb.asarray(b), gcb.empty(a.shape, a.dtype)
    configured(kind, *tensors, policy="saturate").run(*tensors)
    assert_same(tensors[2], function(a, b, dtype=int).clip(-128, 127).astype(np.int8))


def test_quantized_add_takes_the_outputs_quantization(device, rng):
    codes = random_array(rng, (2, 4099), "uint8")
    first, second, third = (gcb.Quantization(*q) for q in [(0.5, 7), (0.25, 200), (1, 30)])
    a, b = gcb.asarray(codes[0], quantization=first), gcb.asarray(codes[1], quantization=second)
    dst = gcb.empty(a.shape, a.dtype, quantization=third)
    kernel = configured(AddKernel, a, b, dst)
    kernel.run(a, b, dst)
    total = real_values(codes[0], first) + real_values(codes[1], second)
    assert_same(dst, quantized(total, np.uint8, third))
    with pytest.raises(TypeError, match="configured for"):
        kernel.run(b, a, dst)


@pytest.mark.parametrize("dim", ["x", "y", "z", 0])
def test_broadcast_add_on_parts_of_the_window(device, rng, dim):
    a, b = random_array(rng, (6, 1), "int16"), random_array(rng, (2, 1, 27), "int16")
    out = Guarded(SHAPE, "int16", device)
    tensors = gcb.asarray(a), gcb.asarray(b), out.tensor
    kernel, expected = configured(AddKernel, *tensors), out.numpy()
    for index in (1, 2, 0):
        part = kernel.window.split(dim, index, 3)
        kernel.run(*tensors, window=part)
        expected[window_key(part)] = (a + b)[window_key(part)]
        assert_same(out.numpy(), expected)
    assert_same(expected, a + b)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_softmax_on_parts_of_the_window(either_kind, rng, axis):
    x = random_array(rng, SHAPE, "float32")
    out, src = Guarded(SHAPE, "float32", either_kind), gcb.asarray(x, device=either_kind)
    kernel, before = configured(SoftmaxKernel, src, out.tensor, axis=axis, beta=2), out.numpy()
    assert kernel.window[axis] == (0, SHAPE[axis], SHAPE[axis])
    first, second = (kernel.window.split(kernel.split_dimension, index, 2) for index in range(2))
    kernel.run(src, out.tensor, window=second)
    assert_same(out.numpy()[window_key(first)], before[window_key(first)])
    kernel.run(src, out.tensor, window=first)
    assert_softmax_close(out.numpy(), x, axis, 2)
    for plane in kernel.window.slices_2d():
        kernel.run(src, src, window=plane)
    assert_softmax_close(src.numpy(), x, axis, 2)


def test_a_later_configure_may_add_padding(device, rng):
    a, b, total, probabilities = (gcb.Tensor(info()) for _ in range(4))
    add, softmax = (
        configured(AddKernel, a, b, total),
        configured(SoftmaxKernel, total, probabilities),
    )
    accumulate = configured(GEMMMatrixAdditionKernel, a, total, beta=2)
    b.info.auto_padding()
    probabilities.info.extend_padding(Padding(1, 2, 3, 5))
    assert total.info.padding.right == 1
    for tensor in (a, b, total, probabilities):
        tensor.allocate()
    x, y = rng.integers(-3, 3, (2, *SHAPE)).astype(np.float32)
    a.write(x)
    b.write(y)
    add.run(a, b, total)
    accumulate.run(a, total)
    softmax.run(total, probabilities)
    assert_same(total, 3 * x + y)
    assert_softmax_close(probabilities.numpy(), 3 * x + y)


def test_a_kernel_configured_with_padding_runs_on_tensors_without(device):
    kernel = GEMMMatrixAdditionKernel()
    kernel.configure(info(), info(), beta=0.5)
    out = Guarded(SHAPE, "float32", device)
    out.tensor[...] = 1
    kernel.run(gcb.full(SHAPE, 2.0), out.tensor)
    assert (out.numpy() == 2).all()


@pytest.mark.parametrize(
    ("shape", "coords"), [((3, 9), (1, 2)), ((3, 27), (2, 0)), ((6, 5), (0, 22))], ids=str
)
def test_a_sub_tensor_never_writes_to_its_neighbours(device, rng, shape, coords):
    parent, src = gcb.Tensor(info((6, 27), "float16")), gcb.Tensor(info(shape, "float16"))
    child = parent.subtensor(shape, coords)
    kernel = configured(GEMMMatrixAdditionKernel, src, child, beta=0.5)
    parent.allocate()
    src.allocate()
    expected = rng.integers(0, 99, parent.shape).astype(np.float16)
    parent.write(expected)
    src[...] = 2
    kernel.run(src, child)
    expected[tuple(slice(at, at + size) for at, size in zip(coords, shape, strict=True))] += 1
    assert_same(parent, expected)


@pytest.mark.parametrize(
    ("kind", "shapes", "regions", "expected"),
    [
        (AddKernel, [(6, 8)] * 3, [((1, 0), (5, 8)), ((0, 2), (4, 5))], [((1, 2), (3, 5))]),
        (AddKernel, [(6, 1), (8,), (6, 8)], [((1, 0), (5, 1)), ((2,), (5,))], [((1, 2), (5, 5))]),
        (SoftmaxKernel, [(6, 8)] * 2, [((1, 0), (4, 8))], [((1, 0), (4, 8))]),
        (
            Logits1DMaxShiftExpSumKernel,
            [(6, 8), (6, 8), (6, 1)],
            [((1, 0), (4, 8))],
            [((1, 0), (4, 8)), ((1, 0), (4, 1))],
        ),
        (GEMMMatrixAdditionKernel, [(6, 7)] * 2, [((1, 1), (4, 6))], [((1, 1), (4, 6))]),
    ],
)
def test_an_output_is_valid_where_its_inputs_are(device, kind, shapes, regions, expected):
    infos = [info(shape) for shape in shapes]
    for each, region in zip(infos, regions, strict=False):
        each.valid_region = ValidRegion(*region)
    kind().configure(*infos)
    assert [each.valid_region for each in infos[len(regions) :]] == expected


@pytest.mark.parametrize(
    ("shape", "dimension"),
    [((), "x"), ((5,), "x"), ((0, 0), "y"), ((2, 4096, 512), "y"), ((64, 2, 2, 2), 0)],
)
def test_advice_on_splitting(device, shape, dimension):
    kernel = AddKernel()
    kernel.configure(info(shape), info(shape), info(shape))
    assert kernel.split_dimension == dimension
    iterations = kernel.window[dimension].iterations
    if np.prod(shape) < 1000:
        assert kernel.minimum_workload == max(iterations, 1)
    else:
        assert 1 <= kernel.minimum_workload < iterations


def test_scratch_is_reported_only_where_it_is_needed(device, cramped):
    kernel = SoftmaxKernel()
    kernel.configure(info(), info())
    assert kernel.tmp_tensor_info is None
    kernel.configure(info((2, 5000), "float16"), info((2, 5000), "float16"), device=cramped)
    assert kernel.tmp_tensor_info.dtype == np.float32
    assert 0 < kernel.tmp_tensor_info.size < 5000


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("dtype", FLOATS)
def test_two_stage_softmax(either_kind, rng, dtype, log):
    x = random_array(rng, SHAPE, dtype)
    x[0, 0, :5], x[0, 1], x[0, 2, 3], x[0, 3, 3] = -np.inf, -np.inf, np.nan, np.inf
    src = gcb.asarray(x, device=either_kind)
    shifted, dst = Guarded(SHAPE, dtype, either_kind), Guarded(SHAPE, dtype, either_kind)
    sums = Guarded(SUMS, "float32", either_kind)
    first, second = (src, shifted.tensor, sums.tensor), (shifted.tensor, sums.tensor, dst.tensor)
    configured(Logits1DMaxShiftExpSumKernel, *first, beta=-0.7, log=log).run(*first)
    configured(Logits1DNormKernel, *second, log=log).run(*second)

    z = shifted_logits(x, beta=-0.7)
    total = np.exp(z).sum(-1, keepdims=True)
    sound = np.isfinite(total[..., 0])
    assert_close(shifted.numpy()[sound], (z if log else np.exp(z))[sound])
    assert_close(sums.numpy()[sound], total[sound])
    stored = np.float64(shifted.numpy())  # In float16 the first stage has rounded.
    total[~sound] = np.nan
    assert_close(dst.numpy(), stored - np.log(total) if log else stored / total)


def test_two_stage_sum_is_float32_and_apart_from_dst(device):
    with pytest.raises(TypeError, match="float32"):
        Logits1DMaxShiftExpSumKernel.validate(*[info(s, "float16") for s in (SHAPE, SHAPE, SUMS)])
    with pytest.raises(TypeError, match="float32"):
        Logits1DNormKernel.validate(*[info(s, "float16") for s in (SHAPE, SUMS, SHAPE)])
    src, dst = gcb.zeros(SHAPE), gcb.zeros(SHAPE)
    with pytest.raises(ValueError, match="overlap"):
        configured(Logits1DMaxShiftExpSumKernel, src, dst, dst[..., :1]).run(src, dst, dst[..., :1])
