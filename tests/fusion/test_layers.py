"""Layers fuse through the same hooks as the core kernels."""

import numpy as np
import pytest

import gc_backend as gcb
from tests.support import assert_close, random_array


def kernels_of_agreeing(function, *inputs):
    fused = gcb.fuse(function)
    assert_close(fused(*inputs).numpy(), function(*inputs).numpy(), atol=1e-5)
    return [kernel.operations for kernel in fused.explain(*inputs).kernels]


@pytest.fixture
def image(rng, device):
    return gcb.asarray(random_array(rng, (2, 4, 6, 6), np.float32))


def test_a_residual_block_has_one_kernel_for_each_convolution(image, rng):
    weight = gcb.asarray(random_array(rng, (4, 4, 3, 3), np.float32) / 6)
    norm = list(gcb.asarray(rng.uniform(0.5, 2, (4, 4)), np.float32))

    def unit(x):
        return gcb.batch_norm(gcb.conv2d(x, weight, padding=1), *norm)

    def block(x):
        y = unit(gcb.relu(unit(x)))
        return gcb.relu(y + unit(x))

    found = kernels_of_agreeing(block, image)
    assert [operations[0] for operations in found] == ["conv2d"] * 3
    assert found[-1][1:] == ("batch_norm", "add", "relu")


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: gcb.max_pool2d(x, 3, 2, 1),
        lambda x: gcb.local_response_norm(x, 3),
        lambda x: gcb.interpolate(x, scale_factor=2, mode="bilinear"),
    ],
)
def test_an_activation_joins_a_layer(image, layer):
    assert len(kernels_of_agreeing(lambda x: gcb.tanh(layer(x) + 1), image)) == 1


def test_producers_write_straight_into_a_concatenation(image):
    def join(x):
        return gcb.concatenate([gcb.relu(x), gcb.softmax(x) * 2], 1)

    assert kernels_of_agreeing(join, image) == [("relu", "copy"), ("softmax", "multiply", "copy")]


def test_dropout_draws_a_new_mask_at_each_replay(device):
    fused, x = gcb.fuse(lambda x: gcb.dropout(x, 0.5) + 1), gcb.full(256, 1.0)
    first, second = fused(x).numpy(), fused(x).numpy()
    assert set(first) == set(second) == {1, 3}
    assert (first != second).any()


@pytest.mark.parametrize("root", [gcb.softmax, lambda x: gcb.max(x, -1)])
def test_branching_functions_compile_inside_a_loop(device, rng, root):
    """SwiftShader needs exponential time for a loop of two-way branches."""

    def chain(x):
        return gcb.tanh(root(gcb.log(gcb.sigmoid(gcb.elu(gcb.erf(x))))))

    x = gcb.asarray(rng.standard_normal((70, 602)).astype(np.float16))[:, ::2]
    assert len(kernels_of_agreeing(chain, x)) == 1
