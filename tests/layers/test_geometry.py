"""Concatenation, transposition, resizing and borders."""

from fractions import Fraction

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend.kernels import CopyKernel, FillBorderKernel, ResizeKernel, TransposeKernel
from tests.layers.references import interpolate
from tests.support import Guarded, Scattered, allocated, assert_same, assert_sum_close, random_array

NUMPY_MODES = {"constant": {"constant_values": 7}, "replicate": {"mode": "edge"}}


@pytest.mark.parametrize(("axis", "dtype"), [(0, "f4"), (1, "f2"), (-1, "u1"), (None, "f4")])
def test_concatenate(device, rng, axis, dtype):
    shapes = [np.insert([3, 3], (axis or 0) % 3, extent) for extent in (2, 0, 5)]
    arrays = [random_array(rng, shape, dtype) for shape in shapes]
    expected = np.concatenate(arrays, axis)
    assert_same(gcb.concatenate(arrays, axis), expected)
    out = Guarded(expected.shape, dtype, device)
    gcb.concatenate(arrays, axis, out=out.tensor)
    assert_same(out.numpy(), expected)


def test_concatenate_into_its_own_inputs(device):
    x = gcb.asarray(np.arange(8, dtype="f4"))
    gcb.concatenate([x[4:], x[:4]], out=x)
    assert x.numpy().tolist() == [4, 5, 6, 7, 0, 1, 2, 3]


def test_copy_kernels_concatenate_into_subtensors(device, rng):
    x, whole = random_array(rng, (4, 3, 4), "f4"), gcb.empty((4, 3, 4))
    for start in (0, 2):
        src, dst = gcb.asarray(x[start : start + 2]), whole.subtensor((2, 3, 4), (start, 0, 0))
        kernel = CopyKernel()
        kernel.configure(src.info, dst.info)
        kernel.run(src, dst)
    assert_same(whole, x)


def test_transpose_kernel(either_kind, rng):
    x = random_array(rng, (2, 19, 19), "f2")
    tensor = gcb.asarray(x, device=either_kind)
    src, dst = gcb.TensorInfo(x.shape, "f2"), gcb.TensorInfo(x.shape, "f2")
    src.valid_region = gcb.ValidRegion((0, 1, 2), (2, 3, 4))
    kernel = TransposeKernel()
    kernel.configure(src, dst, device=either_kind)
    kernel.run(tensor, tensor)
    assert_same(tensor, x.swapaxes(1, 2))
    assert dst.valid_region == ((0, 2, 1), (2, 4, 3))


def assert_resized(actual, x, size, mode="nearest", *args):
    if mode == "bilinear":
        expected, magnitude = (interpolate(each, size, mode, *args) for each in (x, abs(x)))
        assert_sum_close(actual, expected, magnitude, 4)
    else:
        assert_same(actual, interpolate(x, size, mode, *args))


@pytest.mark.parametrize("size", [(12, 28), (4, 5), (1, 1), (6, 14), (33, 46)])
@pytest.mark.parametrize(
    ("dtype", "mode", "align_corners"),
    [
        ("f4", "nearest", False),
        ("u1", "nearest-exact", False),
        ("f4", "bilinear", False),
        ("f4", "bilinear", True),
        ("f2", "bilinear", False),
    ],
)
def test_interpolate(device, rng, size, dtype, mode, align_corners):
    x, out = random_array(rng, (2, 3, 6, 14), dtype), Guarded((2, 3, *size), dtype, device)
    gcb.interpolate(x, size, mode=mode, align_corners=align_corners, out=out.tensor)
    assert_resized(out.numpy(), x, size, mode, align_corners)


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_a_scale_factor_sets_the_spacing_unless_recomputed(device, rng, mode):
    x = random_array(rng, (2, 3, 15, 26), "f4")
    actual = gcb.interpolate(x, scale_factor=1.1, mode=mode).numpy()
    assert_resized(actual, x, (16, 28), mode, False, Fraction(10, 11))
    actual = gcb.interpolate(x, scale_factor=1.1, mode=mode, recompute_scale_factor=True).numpy()
    assert_resized(actual, x, (16, 28), mode)


def test_positions_are_exact_in_long_rows(device):
    x = np.arange(2**20 + 7, dtype="i4")
    count = 3 * 2**17 + 1
    expected = (np.arange(count) * x.size // count).astype("i4")
    assert_same(gcb.interpolate(x.reshape(1, 1, 1, -1), (1, count))[0, 0, 0], expected)


def test_interpolate_a_view_within_device_limits(cramped, rng):
    x = random_array(rng, (1, 2, 40, 37), "f4")
    view = Scattered(x, cramped, steps=(1, 1, -1, -2)).tensor
    assert_resized(
        gcb.interpolate(view, (53, 29), mode="bilinear").numpy(), x, (53, 29), "bilinear"
    )


@pytest.mark.parametrize("variant", [row.name for row in ResizeKernel.available_kernels()])
def test_resize_kernel_in_parts(device, rng, variant):
    x = random_array(rng, (2, 6, 7), "f4")
    src, dst = gcb.asarray(x), gcb.zeros((2, 13, 16))
    src.info.valid_region = gcb.ValidRegion((0, 0, 1), (2, 6, 6))
    kernel = ResizeKernel()
    kernel.configure(src.info, dst.info, "bilinear", variant=variant)
    for y, column in np.ndindex(2, 2):
        kernel.run(src, dst, window=kernel.window.split("y", y, 2).split("x", column, 2))
    assert_resized(dst.numpy(), x, (13, 16), "bilinear")
    assert dst.info.valid_region == ((0, 0, 3), (2, 13, 13))


@pytest.mark.parametrize("mode", NUMPY_MODES)
def test_pad_and_fill_border(device, rng, mode):
    x = random_array(rng, (2, 4, 5), "f2")
    expected = np.pad(x, ((0, 0), (2, 0), (1, 3)), **NUMPY_MODES[mode])
    assert_same(gcb.pad(x, (1, 3, 2, 0), mode, 7), expected)
    assert_same(gcb.pad(x[0, 0], (1, 3), mode, 7), expected[0, 2])
    tensor = gcb.asarray(np.pad(x, ((0, 0), (2, 0), (1, 3))))
    assert gcb.fill_border(tensor, gcb.Padding(2, 3, 0, 1), mode, 7) is tensor
    assert_same(tensor, expected)


@pytest.mark.parametrize("mode", NUMPY_MODES)
def test_fill_border_kernel_rings_the_valid_region_within_the_padding(device, rng, mode):
    x, info = random_array(rng, (2, 4, 70), "f4"), gcb.TensorInfo((2, 4, 70), "f4")
    info.extend_padding(gcb.Padding(3, 1, 0, 2))
    info.valid_region = gcb.ValidRegion((0, 0, 0), (2, 3, 70))
    kernel = FillBorderKernel()
    kernel.configure(info, 2, mode, 7)
    tensor = allocated(info, device, x)
    for plane in kernel.window.slices_2d():
        kernel.run(tensor, window=plane)

    expected = np.zeros((2, 7, 73), "f4")
    expected[:, 1:] = np.pad(x[:, :3], ((0, 0), (2, 1), (2, 1)), **NUMPY_MODES[mode])
    start = tensor.layout.offset - info.layout.offset
    storage = tensor.layout.dense(expected.shape, expected.dtype)._replace(offset=start)
    assert_same(tensor.view(storage), expected)
    with pytest.raises(ValueError, match="configured for a border"):
        kernel.run(gcb.asarray(x))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: gcb.concatenate([]), ValueError, "at least one tensor"),
        (lambda x: gcb.concatenate([x, x[..., 1:]]), ValueError, "differ only along axis 0"),
        (lambda x: gcb.concatenate([x, x.astype("f2")]), TypeError, "one type.*cast"),
        (lambda x: gcb.concatenate([x, x], 4), ValueError, "axis 4 is out of bounds"),
        (lambda x: gcb.concatenate([x, x], out=gcb.empty(3)), ValueError, "must have shape"),
        (gcb.interpolate, ValueError, "one of size and scale_factor"),
        (lambda x: gcb.interpolate(x[0], 2), ValueError, r"must be \(N, C, H, W\)"),
        (lambda x: gcb.interpolate(x, scale_factor=0.1), ValueError, r"above 0, got \(0, 0\)"),
        (lambda x: gcb.interpolate(x, scale_factor=-1), ValueError, "scale_factor must be"),
        (lambda x: gcb.interpolate(x, 2, mode="bicubic"), ValueError, "mode must be one of"),
        (lambda x: gcb.interpolate(x, 2, align_corners=True), ValueError, "needs mode 'bilinear'"),
        (lambda x: gcb.pad(x, (1, 2, 3)), ValueError, "two sizes for each"),
        (lambda x: gcb.fill_border(gcb.asarray(x), 2, "replicate"), ValueError, "surround"),
        (lambda x: gcb.fill_border(gcb.asarray(x), 3), ValueError, "fit in the planes"),
    ],
)
def test_refusals(device, call, error, message):
    with pytest.raises(error, match=message):
        call(np.zeros((1, 2, 4, 4), "f4"))
