"""Activations, absolute difference and scaled multiplication."""

import math

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend.kernels import AbsoluteDifferenceKernel, ActivationKernel, MultiplyScaledKernel
from tests.layers.references import sigmoid
from tests.support import FLOATS, assert_close, assert_same, random_array, special_values

erfc = np.vectorize(math.erfc)

ACTIVATIONS = [
    ("relu6", {}, lambda x: np.clip(x, 0, 6)),
    ("hardtanh", {}, lambda x: np.clip(x, -1, 1)),
    ("hardtanh", {"min_val": 0.1, "max_val": 2.5}, lambda x: np.clip(x, 0.1, 2.5)),
    ("leaky_relu", {}, lambda x: np.where(x > 0, x, 0.01 * x)),
    ("elu", {}, lambda x: np.where(x > 0, x, np.expm1(x))),
    ("elu", {"alpha": 0.3}, lambda x: np.where(x > 0, x, 0.3 * np.expm1(x))),
    ("softplus", {}, lambda x: np.logaddexp(0, x)),
    ("softplus", {"threshold": math.inf}, lambda x: np.logaddexp(0, x)),
    (
        "softplus",
        {"beta": 0.5, "threshold": 1},
        lambda x: np.where(x > 2, x, 2 * np.logaddexp(0, x / 2)),
    ),
    ("hardsigmoid", {}, lambda x: np.clip(x + 3, 0, 6) / 6),
    ("hardswish", {}, lambda x: x * np.clip(x + 3, 0, 6) / 6),
    ("silu", {}, lambda x: x * sigmoid(x)),
    ("gelu", {}, lambda x: x * erfc(-x / math.sqrt(2)) / 2),
    (
        "gelu",
        {"approximate": "tanh"},
        lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    ),
    ("scaled_tanh", {"a": 1.7, "b": 0.6}, lambda x: 1.7 * np.tanh(0.6 * x)),
    ("affine", {"scale": -0.5, "shift": 2}, lambda x: 2 - 0.5 * x),
]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("name", "parameters", "reference"), ACTIVATIONS)
def test_activation(device, dtype, name, parameters, reference):
    small = np.geomspace(1e-7, 1, 100)
    x = np.concatenate([special_values(dtype), np.linspace(-30, 30, 1201), small, -small])
    x = x.astype(dtype)
    with np.errstate(all="ignore"):
        expected = reference(x.astype(np.float64))
    assert_close(getattr(gcb, name)(x, **parameters), expected)


def test_in_place(device):
    x = gcb.asarray([-1.0, 3, 9])
    assert gcb.relu6(x, inplace=True) is x
    assert x.numpy().tolist() == [0, 3, 6]


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "float32", "float16"])
def test_absolute_difference(device, dtype):
    values = special_values(dtype)
    with np.errstate(all="ignore"):
        expected = np.abs(values[:, None].astype(np.float64) - values)
        if values.dtype.kind != "f":
            expected = np.minimum(expected, np.iinfo(dtype).max)
        assert_same(gcb.absolute_difference(values[:, None], values), expected.astype(dtype))


def test_scaled_product_is_rounded_once_and_keeps_a_small_scale(device):
    a = np.array([300, 60000], np.float16)
    assert_close(gcb.multiply_scaled(a, a, 1.25e-7), a.astype(np.float64) ** 2 * 1.25e-7)


def test_kernels(device, rng):
    a, b = random_array(rng, (2, 5, 7), "f4")
    x, y, dst = gcb.asarray(a), gcb.asarray(b), gcb.empty(a.shape)

    kernel = AbsoluteDifferenceKernel()
    kernel.configure(x.info, y.info, dst.info)
    kernel.run(x, y, dst)
    assert_same(dst, abs(a - b))

    kernel = MultiplyScaledKernel()
    kernel.configure(x.info, y.info, dst.info, 0.3)
    kernel.run(x, y, dst)
    assert_close(dst, 0.3 * a * b)

    kernel = ActivationKernel()
    kernel.configure(x.info, dst.info, "identity")
    kernel.run(x, dst)
    kernel.configure(dst.info, dst.info, "hardtanh", max_val=0.5)
    kernel.run(dst, dst)
    assert_same(dst, np.clip(a, -1, 0.5))


INFO = gcb.TensorInfo((3,), "f4")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gcb.hardtanh([1.0], 2, 1), ValueError, "min_val must not exceed max_val"),
        (lambda: gcb.elu([1.0], "1"), TypeError, "elu: alpha must be a real number"),
        (lambda: gcb.silu([1]), TypeError, "silu: needs float32 or float16, got int32"),
        (lambda: gcb.silu([1.0], True), TypeError, "inplace needs a Tensor"),
        (lambda: gcb.gelu([1.0], "fast"), ValueError, "approximate must be one of"),
        (lambda: ActivationKernel.validate(INFO, INFO, "relu("), ValueError, "must be one of"),
        (lambda: ActivationKernel.validate(INFO, INFO, "elu", a=1), TypeError, "alpha"),
    ],
)
def test_refusals(device, call, error, message):
    with pytest.raises(error, match=message):
        call()
