"""Seeded property tests over shapes, strides, padding, sub-windows, types and special values."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import gc_backend as gcb
from gc_backend.kernels import AddKernel, SoftmaxKernel
from tests.support import (
    FLOATS,
    INTEGERS,
    Scattered,
    allocated,
    assert_reduction_close,
    assert_same,
    assert_softmax_close,
    random_array,
    special_values,
    window_key,
)

# Nearly every example compiles a shader of its own.
few = settings(max_examples=12)

extents = st.sampled_from([3, 1, 2, 4, 7, 16, 33, 72])
shapes = st.lists(extents, min_size=1, max_size=4).map(tuple).filter(lambda s: np.prod(s) < 20_000)
dtypes = st.sampled_from(FLOATS + INTEGERS)
paddings = st.builds(gcb.Padding, *[st.integers(0, 5)] * 4)


def values(draw, shape, dtype):
    """Random values, with a few special ones."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    x = random_array(rng, shape, dtype)
    x.flat[rng.integers(x.size, size=3)] = rng.choice(special_values(dtype), 3)
    return x


def scattered(draw, x, device):
    return Scattered(
        x,
        device,
        order=draw(st.permutations(range(x.ndim))),
        steps=draw(st.tuples(*[st.sampled_from([1, 1, 1, -1, 2])] * x.ndim)),
        shift=draw(st.integers(0, 5)),
        gap=draw(st.integers(0, 3)),
    )


def padded(draw, x, device):
    info = gcb.TensorInfo(x.shape, x.dtype)
    info.extend_padding(draw(paddings))
    return allocated(info, device, x)


def sub_window(draw, window):
    for axis, dimension in enumerate(window.dimensions):
        first = draw(st.integers(0, dimension.iterations - 1))
        left_out = draw(st.integers(0, dimension.iterations - 1 - first))
        window = window.replace(axis, dimension.part(first, dimension.iterations - left_out))
    return window


@few
@given(shape=shapes, dtype=dtypes, data=st.data())
def test_add(either_kind, shape, dtype, data):
    draw = data.draw
    repeated = tuple(draw(st.sampled_from([extent, 1])) for extent in shape)
    a, b, expected = (values(draw, each, dtype) for each in (shape, repeated, shape))
    inputs = [padded(draw, a, either_kind), scattered(draw, b, either_kind).tensor]
    out = scattered(draw, expected, either_kind)
    tensors = [*inputs[:: draw(st.sampled_from([1, -1]))], out.tensor]
    kernel = AddKernel()
    kernel.configure(*[each.info for each in tensors], device=either_kind)
    window = sub_window(draw, kernel.window)
    kernel.run(*tensors, window=window)
    with np.errstate(all="ignore"):
        expected[window_key(window)] = (a + b)[window_key(window)]
    assert_same(out.numpy(), expected)


@few
@given(shape=shapes, dtype=st.sampled_from(FLOATS), log=st.booleans(), data=st.data())
def test_softmax(either_kind, shape, dtype, log, data):
    draw = data.draw
    axis, beta = draw(st.integers(0, len(shape) - 1)), draw(st.sampled_from([1, 0.3, -2, 0]))
    x, expected = values(draw, shape, dtype), values(draw, shape, dtype)
    src = (
        padded(draw, x, either_kind)
        if draw(st.booleans())
        else scattered(draw, x, either_kind).tensor
    )
    out, kernel = scattered(draw, expected, either_kind), SoftmaxKernel()
    kernel.configure(src.info, out.tensor.info, axis=axis, beta=beta, log=log, device=either_kind)
    window = sub_window(draw, kernel.window)
    kernel.run(src, out.tensor, window=window)
    result, key = out.numpy(), window_key(window)
    assert_softmax_close(result[key], x[key], axis, beta, log)
    expected[key] = result[key]
    assert_same(result, expected)


@settings(max_examples=6)
@given(shape=shapes, name=st.sampled_from(["sum", "max"]), dtype=dtypes, data=st.data())
def test_reductions(either_kind, shape, name, dtype, data):
    axes = tuple(data.draw(st.sets(st.integers(0, len(shape) - 1), min_size=1)))
    x = values(data.draw, shape, dtype)
    if dtype == "float32":  # Partial sums of the largest values overflow.
        x[np.isfinite(x) & (np.abs(x) > 1e30)] = 1e30
    result = getattr(gcb, name)(scattered(data.draw, x, either_kind).tensor, axes)
    assert_reduction_close(name, result.numpy(), x, axes)
