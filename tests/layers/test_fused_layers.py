"""Layers under gcb.fuse: their results, and how many kernels they take."""

import numpy as np
import pytest

import gc_backend as gcb
from tests.layers.references import pool
from tests.support import assert_close, assert_same, random_array


def separable(x, v):
    y = gcb.conv2d(x, x[0, :, None, :3, :3], v, padding=1, groups=4)
    return gcb.relu6(gcb.batch_norm(y, v, v, v, v) + x)


@pytest.mark.parametrize(
    ("function", "dtype", "kernels"),
    [
        (lambda x, v: gcb.silu(gcb.batch_norm(gcb.max_pool2d(x, 3, 2, 1), v, v)), "f2", 1),
        (lambda x, v: gcb.hardswish(gcb.adaptive_avg_pool2d(x, 1)), "f4", 1),
        (lambda x, v: gcb.local_response_norm(x, 3, 0.5) * x, "f4", 1),
        (lambda x, v: gcb.interpolate(x[..., :3, :4], (6, 8), mode="bilinear") + x, "f4", 1),
        (lambda x, v: gcb.gelu(gcb.normalize_channels(x, v, v)), "f2", 1),
        (lambda x, v: gcb.concatenate([gcb.elu(x), gcb.avg_pool2d(x, 3, 1, 1)], 1), "f4", 2),
        (lambda x, v: gcb.pad(gcb.softplus(x), (1, 0), "constant", 3), "f4", 2),
        (separable, "f4", 1),
    ],
)
def test_fused_equals_unfused(device, rng, function, dtype, kernels):
    x = gcb.asarray(random_array(rng, (2, 4, 6, 8), dtype))
    vector = gcb.asarray(rng.uniform(0.5, 2, 4).astype(dtype))
    fused = gcb.fuse(function)
    assert_close(fused(x, vector), function(x, vector).numpy())
    assert len(fused.explain(x, vector).kernels) == kernels


def test_an_epilogue_does_not_overwrite_what_the_window_reads(device, rng):
    def function(x):
        x[3:, 3:] = -gcb.max_pool2d(x, 4, 1)

    x = random_array(rng, (40, 40), "f4")
    tensor = gcb.asarray(x)
    gcb.fuse(function)(tensor)
    assert_same(tensor[3:, 3:], -pool("max", x, 4, 1).astype(np.float32))
