"""Runs every call in the tables of docs/porting.md against ACL's definition in NumPy."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import gc_backend as gcb
from tests.layers import references as ref
from tests.support import FLOATS, allocated, assert_close, assert_same, softmax_reference

PAGE = (Path(__file__).parents[2] / "docs/porting.md").read_text(encoding="utf-8")
ROWS = re.findall(r"^\| `(\w+)`[^|]*\| `([^`]+)` \|(?: `(\w+)` \|)?", PAGE, re.MULTILINE)

IMAGES = (2, 3, 6, 8)
X, PAIR = {"x": IMAGES}, {"a": IMAGES, "b": IMAGES}
ACTIVATION = X | {"a": 1.5, "b": -0.5}
WINDOW = {"size": 3, "stride": 2, "pad": 1}
POOLING = X | WINDOW
NORM = X | {"size": 3, "alpha": 0.4, "beta": 0.5, "kappa": 2.0}
CONVOLUTION = X | WINDOW | {"weights": (4, 3, 3, 3), "bias": (4,)}
SCALE = X | {"height": 9, "width": 5}
GEMM = {"a": (8, 5), "b": (5, 12), "c": (8, 12), "product": (8, 12), "alpha": 0.5, "beta": 2.0}
RING = ((0, 0), (0, 0), (1, 1), (1, 1))
POSITIVE = ("var", "std", "sums")


def norm(v, across="channels", factor=1):
    return ref.local_response_norm(v.x, v.size, v.alpha * factor, v.beta, v.kappa, across)


def gathered(shape, element):
    return np.fromfunction(element, shape, dtype=int)


def dropped(v):
    return v.x * gcb.dropout_mask(IMAGES, v.ratio, seed=v.seed).numpy() / (1 - v.ratio)


#: For each row, the shapes or values of its variables, and its result.
DEFINITIONS = {
    "GCAbsoluteDifference": (PAIR, lambda v: abs(v.a - v.b)),
    "GCActivationLayer": (X, lambda v: np.maximum(v.x, 0)),
    "GCArithmeticAddition": (PAIR, lambda v: v.a + v.b),
    "GCPixelWiseMultiplication": (PAIR | {"scale": 1 / 3}, lambda v: v.a * v.b * v.scale),
    "GCBatchNormalizationLayer": (
        X | dict.fromkeys(("mean", "var", "gamma", "beta"), (3,)) | {"epsilon": 0.001},
        lambda v: ref.batch_norm(v.x, v.mean, v.var, v.gamma, v.beta, v.epsilon),
    ),
    "GCNormalizationLayer": (NORM, norm),
    "GCNormalizePlanarYUVLayer": (
        X | {"mean": (3,), "std": (3,)},
        lambda v: (v.x - v.mean[:, None, None]) / v.std[:, None, None],
    ),
    "GCPoolingLayer": (POOLING, lambda v: ref.pool("max", v.x, 3, 2, 1)),
    "GCScale": (SCALE, lambda v: ref.interpolate(v.x, (9, 5), "nearest-exact")),
    "GCSoftmaxLayer": (X, lambda v: softmax_reference(v.x)),
    "GCDirectConvolutionLayer": (CONVOLUTION, lambda v: ref.conv2d(v.x, v.weights, v.bias, 2, 1)),
    "GCDepthwiseConvolutionLayer3x3": (
        X | WINDOW | {"weights": (6, 3, 3), "bias": (6,)},
        lambda v: ref.conv2d(v.x.repeat(2, 1), v.weights[:, None], v.bias, 2, 1, groups=6),
    ),
    "GCConvolutionLayer": (
        CONVOLUTION | {"dilation": 2},
        lambda v: ref.conv2d(v.x, v.weights, v.bias, 2, 1, 2),
    ),
    "GCFullyConnectedLayer": (
        {"x": (2, 3, 2, 2), "weights": (5, 12), "bias": (5,)},
        lambda v: v.x.reshape(2, 12) @ v.weights.T + v.bias,
    ),
    "GCGEMM": (GEMM, lambda v: v.alpha * v.a @ v.b + v.beta * v.c),
    "GCGEMMInterleave4x4": (
        GEMM,
        lambda v: gathered((2, 20), lambda r, i: v.a[4 * r + i % 4, i // 4]),
    ),
    "GCGEMMTranspose1xW": (
        GEMM | {"w": 4},
        lambda v: gathered((3, 20), lambda r, i: v.b[i // 4, 4 * r + i % 4]),
    ),
    "GCTranspose": (X, lambda v: v.x.swapaxes(-1, -2)),
    "GCConcatenateLayer": (PAIR, lambda v: np.hstack([v.a, v.b])),
    "GCDropoutLayer": (X | {"ratio": 0.3, "seed": 1}, dropped),
    "GCFillBorder": (X | {"value": 7}, lambda v: np.pad(v.x, RING, constant_values=7)),
    "GCTensorShift": ({"padded": IMAGES} | WINDOW, lambda v: ref.pool("max", v.padded, 3, 2, 1)),
    "GCConvolutionLayerReshapeWeights": (CONVOLUTION, lambda v: ref.conv2d(v.x, v.weights, v.bias)),
    "GCFullyConnectedLayerReshapeWeights": ({"weights": (5, 12)}, lambda v: v.weights.T),
    "GCGEMMMatrixMultiplyKernel": (GEMM, lambda v: v.alpha * v.a @ v.b),
    "GCGEMMMatrixAdditionKernel": (GEMM, lambda v: v.product + v.beta * v.c),
    "GCGEMMMatrixAccumulateBiasesKernel": (GEMM | {"bias": (12,)}, lambda v: v.product + v.bias),
    "GCLogits1DMaxKernel": (X, lambda v: v.x.max(-1, keepdims=True)),
    "GCLogits1DShiftExpSumKernel": (
        X | {"maxima": (2, 3, 6, 1)},
        lambda v: stored(v, np.exp(stored(v, v.x - v.maxima))).sum(-1, keepdims=True),
    ),
    "GCLogits1DNormKernel": (X | {"sums": (2, 3, 6, 1)}, lambda v: v.x / v.sums),
    "GCDepthConcatenateLayerKernel": (
        PAIR | {"whole": (2, 6, 6, 8)},
        lambda v: np.hstack([v.a, v.b]),
    ),
    "GCIm2ColKernel": (CONVOLUTION, lambda v: ref.conv2d(v.x, v.weights, v.bias, 2, 1)),
    "GCWeightsReshapeKernel": (
        CONVOLUTION,
        lambda v: gathered((27, 4), lambda i, o: v.weights[o, i // 9, i // 3 % 3, i % 3]),
    ),
    "GCCol2ImKernel": (
        {"columns": (6, 4), "height": 2, "width": 3},
        lambda v: gathered((4, 2, 3), lambda c, y, x: v.columns[3 * y + x, c]),
    ),
    "LOGISTIC": (ACTIVATION, lambda v: ref.sigmoid(v.x)),
    "TANH": (ACTIVATION, lambda v: v.a * np.tanh(v.b * v.x)),
    "RELU": (ACTIVATION, lambda v: np.maximum(0, v.x)),
    "BOUNDED_RELU": (ACTIVATION, lambda v: np.minimum(v.a, np.maximum(0, v.x))),
    "LU_BOUNDED_RELU": (ACTIVATION, lambda v: np.minimum(v.a, np.maximum(v.b, v.x))),
    "LEAKY_RELU": (ACTIVATION, lambda v: np.where(v.x > 0, v.x, v.a * v.x)),
    "SOFT_RELU": (ACTIVATION, lambda v: np.log1p(np.exp(v.x))),
    "ELU": (ACTIVATION, lambda v: np.where(v.x >= 0, v.x, v.a * np.expm1(v.x))),
    "ABS": (ACTIVATION, lambda v: abs(v.x)),
    "SQUARE": (ACTIVATION, lambda v: v.x**2),
    "SQRT": (ACTIVATION, lambda v: np.sqrt(np.where(v.x < 0, np.nan, v.x))),
    "LINEAR": (ACTIVATION, lambda v: v.a * v.x + v.b),
    "IDENTITY": (ACTIVATION, lambda v: v.x),
    "HARD_SWISH": (ACTIVATION, lambda v: v.x * np.clip(v.x + 3, 0, 6) / 6),
    "AVG": (POOLING, lambda v: ref.pool("avg", v.x, 3, 2, 1)),
    "L2": (POOLING, lambda v: ref.pool("l2", v.x, 3, 2, 1)),
    "exclude_padding": (POOLING, lambda v: ref.pool("avg", v.x, 3, 2, 1, count_include_pad=False)),
    "CEIL": (POOLING, lambda v: ref.pool("avg", v.x, 3, 2, 1, ceil_mode=True)),
    "is_global_pooling": (X, lambda v: v.x.mean((2, 3), keepdims=True)),
    "IN_MAP_1D": (NORM, lambda v: norm(v, "width")),
    "IN_MAP_2D": (NORM, lambda v: norm(v, "plane")),
    "is_scaled": (NORM, lambda v: norm(v, factor=3)),
    "TOP_LEFT": (SCALE, lambda v: ref.interpolate(v.x, (9, 5))),
    "REPLICATE": (X, lambda v: np.pad(v.x, RING, "edge")),
    "forward": (X | {"ratio": 0.3, "mask": IMAGES}, lambda v: v.x * v.mask / 0.7),
}


def stored(v, values):
    return values.astype(v.dtype).astype(np.float64)


def test_the_page_has_exactly_these_rows():
    assert [name for name, _, _ in ROWS] == list(DEFINITIONS)
    assert {kernel for _, _, kernel in ROWS if kernel} <= set(dir(gcb.kernels))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("name", "call"), [row[:2] for row in ROWS], ids=[row[0] for row in ROWS])
def test_row(device, rng, name, call, dtype):
    variables, definition = DEFINITIONS[name]
    on_host, on_device = dict(variables), dict(variables)
    for variable, shape in variables.items():
        if isinstance(shape, tuple):
            # Sixteenths keep sums of products exact, so one tolerance serves every row.
            on_host[variable] = rng.integers(1 if variable in POSITIVE else -40, 40, shape) / 16
            info = gcb.TensorInfo(shape, dtype)
            if variable == "padded":
                info.auto_padding()
            on_device[variable] = allocated(info, device, on_host[variable].astype(dtype))
    actual = eval(call, {"gcb": gcb}, on_device)
    assert actual.dtype == dtype
    assert_close(actual, definition(SimpleNamespace(dtype=dtype, **on_host)))


def test_absolute_difference_of_every_pair_of_bytes(device):
    a = np.arange(256, dtype=np.uint8)
    expected = abs(a[:, None].astype(int) - a).astype(np.uint8)
    assert_same(gcb.absolute_difference(a[:, None], a), expected)
