"""A GPU's workgroups take a large broadcast input a stretch at a time, and miss no element."""

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend.kernels.interleave import STRETCH_BYTES
from tests.support import softmax_reference

ROWS = STRETCH_BYTES // (4 * 512)
SHAPES = [
    ((3, 2 * ROWS, 512), (2 * ROWS, 512)),
    ((5, ROWS + 7, 777), (ROWS + 7, 777)),
    ((2, 3, ROWS + 1, 516), (2, 1, ROWS + 1, 516)),
]


@pytest.fixture
def gpu(device):
    return device.with_limits(is_cpu=False)


def run(function, device, *arrays):
    """The result, and whether its last dispatch was interleaved."""
    fused, tensors = gcb.fuse(function), [gcb.asarray(each, device=device) for each in arrays]
    (kernel,) = fused.explain(*tensors).kernels
    return fused(*tensors).numpy(), "#define INTERLEAVED" in kernel.source


def add_in_place(x, mask):
    x += mask
    return x


@pytest.mark.parametrize("shapes", SHAPES)
def test_each_element_is_added_to_once(gpu, rng, shapes):
    x, mask = (rng.standard_normal(shape, np.float32) for shape in shapes)
    result, is_interleaved = run(add_in_place, gpu, x, mask)
    assert is_interleaved
    assert np.array_equal(result, x + mask)


@pytest.mark.parametrize("shapes", SHAPES)
def test_masked_softmax(gpu, rng, shapes):
    x, mask = (rng.standard_normal(shape, np.float32) for shape in shapes)
    result, is_interleaved = run(lambda x, mask: gcb.softmax(x + mask), gpu, x, mask)
    assert is_interleaved
    np.testing.assert_allclose(result, softmax_reference(x + mask), rtol=2e-5)


def test_a_grid_that_does_not_fit_keeps_the_plain_order(gpu, rng):
    x, mask = (rng.standard_normal(shape, np.float32) for shape in SHAPES[0])
    result, is_interleaved = run(add_in_place, gpu.with_limits(group_count=(65535, 8, 8)), x, mask)
    assert not is_interleaved
    assert np.array_equal(result, x + mask)
