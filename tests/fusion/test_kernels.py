"""Which operations share a kernel, and that sharing changes no result."""

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend.core import Layout
from gc_backend.fusion.indices import compose, identity, index_map
from tests.support import assert_close, random_array


@pytest.fixture
def draw(rng, device):
    return lambda *shape, dtype=np.float32: gcb.asarray(random_array(rng, shape, dtype))


def kernels(function, *inputs):
    return [" ".join(kernel.operations) for kernel in gcb.fuse(function).explain(*inputs).kernels]


def agree(function, *inputs, atol=0.0):
    """Compare fused with unfused, exactly unless `atol` is given. Returns the kernels."""
    results = [each(*inputs) for each in (gcb.fuse(function), function)]
    for actual, expected in zip(
        *[r if isinstance(r, tuple) else (r,) for r in results], strict=True
    ):
        assert (actual.dtype, actual.quantization) == (expected.dtype, expected.quantization)
        if atol:
            assert_close(actual.numpy(), expected.numpy(), atol)
        else:
            np.testing.assert_array_equal(actual.numpy(), expected.numpy(), strict=True)
    return kernels(function, *inputs)


def six(a, b):
    return gcb.tanh(gcb.relu(a * b + a - 0.5) * 0.25)


def test_a_chain_is_one_dispatch(draw, device):
    a, b = draw(16, 32), draw(16, 32)
    fused = gcb.fuse(six)
    before = device.statistics()["dispatches"]
    result = fused(a, b)
    assert device.statistics()["dispatches"] == before + 1
    x, y = (each.numpy().astype(np.float64) for each in (a, b))
    assert_close(result.numpy(), np.tanh(np.maximum(x * y + x - 0.5, 0) * 0.25))


def test_explain_shows_kernels_source_and_bytes(draw):
    a = draw(16, 32)
    explanation = gcb.fuse(six).explain(a, a)
    (kernel,) = explanation.kernels
    assert kernel.name == "multiply___add___subtract___relu___multiply___tanh"
    assert kernel.config_id == kernel.name + "--FP32_16x32--" * 6
    assert kernel.window == gcb.calculate_max_window(a.shape)
    assert kernel.source.startswith("#version")
    assert "= op_tanh(g0_multiply_4);" in kernel.source
    assert (kernel.bytes_moved, explanation.bytes_saved) == (3 * a.nbytes, 11 * a.nbytes)
    assert "22,528 bytes" in str(explanation)


def test_every_parameter_differs_from_its_default(draw):
    def chain(x, y):
        z = gcb.clip(gcb.gemm(x, y, x, alpha=0.3, beta=-1.5), -0.7, 1.2)
        gcb.matrix_addition(x, z, 0.25)
        z = gcb.log_softmax(z, axis=0, beta=-2.5)
        q = gcb.quantize(z, np.int8, gcb.Quantization(0.05, 100))
        q = gcb.add(q, 0.4, quantization=gcb.Quantization(0.11, -3))
        n = gcb.cast(gcb.dequantize(q) * 30, np.int16)
        return gcb.multiply(gcb.cast(n, np.uint8, policy="wrap"), 2, policy="saturate")

    assert len(agree(chain, draw(8, 8), draw(8, 8))) <= 3


def test_float32_steps_are_not_contracted(draw):
    a, b = draw(64), draw(64)
    residue = gcb.fuse(lambda a, b, product: a * b - product)(a, b, a * b)
    assert not residue.numpy().any()


def test_float16_rounds_and_overflows_between_steps(device):
    x = gcb.asarray(np.array([1, 2048, 60000, 1e-7], np.float16))
    assert len(agree(lambda x: ((x + 0.0004) + 1 - x) * 1 + (x * 2) / 4, x)) == 1
    wide = gcb.asarray(np.array([1.0004, 70000, 2049, 1e-8], np.float32))
    rounded = gcb.fuse(lambda x: gcb.cast(gcb.cast(x, np.float16), np.float32))(wide)
    assert rounded.tolist() == [1, np.inf, 2048, 0]


def test_integers_wrap_and_saturate_between_steps(device):
    def halves(x):
        wrapped, saturated = x + 100, gcb.add(x, 100, policy="saturate")
        return gcb.cast(wrapped, np.int32), gcb.cast(saturated - 100, np.int32)

    results = gcb.fuse(halves)(np.array([200, 7], np.uint8))
    assert [each.tolist() for each in results] == [[44, 107], [155, 7]]


def test_work_fuses_on_both_sides_of_softmax(either_kind, rng):
    x, mask = (
        gcb.asarray(random_array(rng, shape, np.float32), device=either_kind)
        for shape in ((5, 67), (67,))
    )
    mask[::3] = -np.inf
    found = agree(lambda x, mask: gcb.softmax(x * 0.125 + mask) * x, x, mask, atol=1e-12)
    assert found == ["multiply add softmax multiply"]


def test_a_softmax_in_several_passes_keeps_its_hooks(cramped, rng):
    x = gcb.asarray(random_array(rng, (2, 3000), np.float32), device=cramped)
    assert len(agree(lambda x: gcb.log(gcb.softmax(x * 2) + 1e-4), x, atol=1e-6)) == 1


def test_reductions_take_producers_and_consumers(draw):
    def deviation(x):
        centred = x - gcb.mean(x, -1, keepdims=True)
        return gcb.sqrt(gcb.mean(centred * centred, -1))

    assert agree(deviation, draw(6, 40), atol=1e-6) == ["mean", "subtract multiply mean sqrt"]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_bias_and_activation_fuse_after_gemm(draw, dtype):
    inputs = [draw(*shape, dtype=dtype) for shape in ((2, 9, 16), (12, 16), (12,))]
    found = agree(lambda x, w, b: gcb.relu(gcb.linear(x, w, b)), *inputs, atol=1e-5)
    assert found == ["linear relu"]


def test_a_residual_computed_later_still_joins_the_convolution(draw):
    def block(x, weight, scale):
        y = gcb.conv2d(x, weight, padding=1) * scale
        return gcb.relu(y + gcb.tanh(x) * gcb.mean(x, (2, 3), keepdims=True))

    found = agree(block, draw(2, 3, 6, 6), draw(3, 3, 3, 3), draw(3, 1, 1), atol=1e-5)
    assert found == ["mean", "conv2d multiply tanh multiply add relu"]


def test_several_outputs_share_a_kernel(draw):
    def three(a, b):
        total = a + b
        return total, gcb.cast(total * 9, np.int8), a - b

    assert len(agree(three, draw(7, 12), draw(12))) == 1


def test_broadcast_steps_and_views_of_intermediates_need_no_memory(draw):
    def views(a, b):
        return (a + gcb.exp(b))[::-1, 1::2].T.reshape(2, 3, 7) * 2

    assert len(agree(views, draw(7, 12), draw(12))) == 1
    assert len(agree(lambda a, b: gcb.relu((a + b).reshape(-1)), draw(7, 12), draw(12))) == 1


def test_a_value_that_feeds_a_product_and_its_consumer_makes_no_cycle(draw):
    def residual(x, w):
        y = gcb.tanh(x)
        return y + y @ w

    assert agree(residual, draw(8, 8), draw(8, 8), atol=1e-5) == ["tanh", "gemm add"]


def test_heads_are_joined_in_the_epilogue(draw):
    def join(a, b):
        return (a @ b).transpose(1, 0, 2).reshape(5, -1)

    assert agree(join, draw(3, 5, 6), draw(3, 6, 4), atol=1e-5) == ["gemm copy"]


def test_unused_work_is_dropped(draw):
    assert kernels(lambda x: (gcb.softmax(x), x + 1)[1], draw(4)) == ["add"]


def test_long_chains_and_many_inputs_are_split(draw):
    def chain(x):
        for step in range(69):
            x = x * 1.01 if step % 2 else x + 0.01
        return x

    assert len(agree(chain, draw(16))) == 3
    many = [draw(16) for _ in range(40)]
    assert 1 < len(agree(lambda *terms: sum(terms[1:], terms[0]), *many)) < 8


def test_auxiliary_memory_is_reused_and_returned(draw, device):
    def deep(x, w):
        for _ in range(12):
            x = gcb.tanh(x @ w)
        return x

    x, w = draw(8, 8), draw(8, 8)
    fused = gcb.fuse(deep)
    dispatches = [d for kernel in fused.explain(x, w).kernels for d in kernel.dispatches]
    assert len(dispatches) == 12
    fused(x, w)
    before = device.statistics()
    for _ in range(20):
        fused(x, w)
    after = device.statistics()
    assert after["reserved_bytes"] == before["reserved_bytes"]
    assert after["used_bytes"] <= before["used_bytes"]


def test_empty_and_rank_zero_tensors(draw):
    assert agree(lambda x: gcb.softmax(x * 2) + 1, draw(0, 3)) == []
    assert agree(lambda x: gcb.sum(x * 2, 0) + 1, draw(0, 3)) == ["sum add"]
    assert len(agree(lambda x: gcb.softmax(x * 2) + x, draw())) == 1


def test_index_maps_compose_as_numpy_views_do(rng):
    composed = 0
    for _ in range(300):
        shape = tuple(rng.integers(1, 5, 3).tolist())
        target = Layout.dense(shape[::-1], np.dtype(np.int32)).transpose(rng.permutation(3))
        cut = slice(rng.choice([None, 1]), None, rng.choice([1, 2, -1]))
        view = identity(target.shape).reshape((-1, rng.choice(target.shape))).select((cut, cut))
        index = index_map(*view[:3])
        if index.size and (layout := compose(index, target)):
            composed += 1
            np.testing.assert_array_equal(places(layout), places(target).ravel()[places(index)])
    assert composed > 50


def places(layout):
    return layout.offset + np.tensordot(layout.strides, np.indices(layout.shape), 1)
