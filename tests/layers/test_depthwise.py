"""The sliding-window shader with weights."""

import math

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend.kernels import ConvolutionKernel
from tests.layers.references import conv2d
from tests.support import Guarded, Scattered, assert_sum_close, random_array


def operands(rng, shape, dtype, taps, multiplier=1):
    filters = shape[1] * multiplier
    return [random_array(rng, each, dtype) for each in (shape, (filters, 1, *taps), (filters,))]


def check(arrays, tensors, *args):
    args = (*args, arrays[0].shape[1])
    expected, magnitude = conv2d(*arrays, *args), conv2d(*map(np.abs, arrays), *args)
    out = Guarded(expected.shape, arrays[0].dtype, tensors[0].device)
    gcb.conv2d(*tensors, *args, out=out.tensor)
    assert_sum_close(out.numpy(), expected, magnitude, math.prod(arrays[1].shape[2:]) + 1)


@pytest.mark.parametrize(
    ("dtype", "shape", "taps", "multiplier", "args"),
    [
        ("f4", (2, 3, 9, 12), (3, 3), 2, (1, 1, 1)),
        ("f2", (1, 4, 11, 13), (2, 3), 1, ((3, 2), (0, 4), (2, 1))),
        ("f4", (2, 3, 1, 9), (1, 3), 1, (1, (2, 1), 1)),
        ("f4", (1, 3, 20, 21), (3, 3), 1, (1, 6, 6)),
        ("f4", (1, 2, 100, 101), (97, 99), 1, (1, 1, 1)),
        # Enough outputs for a GPU's tiles.
        ("f2", (2, 86, 56, 56), (3, 3), 1, (1, 1, 1)),
        ("f4", (11, 1000, 7, 7), (3, 3), 1, (1, 1, 1)),
        ("f4", (1, 680, 56, 56), (3, 3), 1, (2, 1, 1)),
    ],
)
def test_shapes(either_kind, rng, dtype, shape, taps, multiplier, args):
    arrays = operands(rng, shape, dtype, taps, multiplier)
    check(arrays, [gcb.asarray(each, device=either_kind) for each in arrays], *args)


def test_reversed_views(device, rng):
    arrays = operands(rng, (2, 3, 9, 12), "f4", (3, 3))
    tensors = [Scattered(each, device, steps=(-1,) * each.ndim).tensor for each in arrays]
    check(arrays, tensors, 2, 1, 1)


@pytest.mark.parametrize("shape", [(2, 3, 30, 40), (1, 2, 4, 1100)])
def test_device_limits(cramped, rng, shape):
    arrays = operands(rng, shape, "f4", (3, 3))
    check(arrays, [gcb.asarray(each, device=cramped) for each in arrays], 2, 1, 1)


def test_parts_of_the_window_make_the_whole(device, rng):
    x, weight, _ = operands(rng, (2, 3, 9, 11), "f4", (3, 3))
    src, filters, dst = gcb.asarray(x), gcb.asarray(weight), gcb.zeros((2, 3, 5, 6))
    kernel = ConvolutionKernel()
    kernel.configure(src.info, filters.info, dst.info, stride=2, padding=1, groups=3)
    assert kernel.name == "ConvolutionKernel/depthwise"
    for y, x_part in np.ndindex(2, 2):
        kernel.run(src, filters, dst, window=kernel.window.split("y", y, 2).split("x", x_part, 2))
    args = (None, 2, 1, 1, 3)
    assert_sum_close(dst, conv2d(x, weight, *args), conv2d(abs(x), abs(weight), *args), 9)
