"""The layers in float64 NumPy, written from their definitions."""

import itertools
import math
from fractions import Fraction

import numpy as np

from tests.support import assert_same, assert_sum_close


def pair(value):
    return (value, value) if isinstance(value, int) else tuple(value)


def pool(
    kind, x, size, stride=None, padding=0, *, dilation=1, ceil_mode=False, count_include_pad=True
):
    """One window at a time."""
    x = np.asarray(x, np.float64)
    courses = []
    for extent, k, s, p, d in zip(
        x.shape[-2:], *map(pair, (size, stride or size, padding, dilation)), strict=True
    ):
        steps = (math.ceil if ceil_mode else math.floor)((extent + 2 * p - d * (k - 1) - 1) / s)
        starts = [o * s - p for o in range(steps + 1) if o * s - p < extent]
        windows = [range(start, min(start + d * (k - 1) + 1, extent + p), d) for start in starts]
        courses.append([([at for at in each if 0 <= at < extent], len(each)) for each in windows])
    result = np.empty((*x.shape[:-2], *map(len, courses)))
    for (i, (rows, height)), (j, (columns, width)) in itertools.product(*map(enumerate, courses)):
        window = x[..., rows, :][..., columns]
        count = height * width if count_include_pad else len(rows) * len(columns)
        with np.errstate(invalid="ignore"):
            if kind == "max":
                result[..., i, j] = window.max((-2, -1), initial=-np.inf)
            elif kind == "avg":
                result[..., i, j] = window.sum((-2, -1)) / count
            else:
                result[..., i, j] = np.sqrt((window**2).sum((-2, -1)) / count)
    return result


def assert_pooled(actual, kind, x, size, *args, **options):
    expected = pool(kind, x, size, *args, **options)
    if kind == "max":
        assert_same(actual, expected.astype(x.dtype))
    else:
        magnitude = pool(kind, np.abs(x), size, *args, **options)
        assert_sum_close(actual, expected, magnitude, math.prod(pair(size)))


def conv2d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    """One tap at a time."""
    x, weight = np.asarray(x, np.float64), np.asarray(weight, np.float64)
    (sy, sx), (py, px), (dy, dx) = map(pair, (stride, padding, dilation))
    x = np.pad(x, ((0, 0), (0, 0), (py, py), (px, px)))
    filters, depth, kh, kw = weight.shape
    x = x.reshape(len(x), groups, depth, *x.shape[2:])
    weight = weight.reshape(groups, filters // groups, depth, kh, kw)
    height, width = x.shape[-2] - dy * (kh - 1), x.shape[-1] - dx * (kw - 1)
    total = 0
    for i, j in np.ndindex(kh, kw):
        seen = x[..., i * dy : i * dy + height : sy, j * dx : j * dx + width : sx]
        total = total + weight[..., i, j] @ seen.reshape(*seen.shape[:3], -1)
    total = total.reshape(len(x), filters, *seen.shape[-2:])
    return total if bias is None else total + per_channel(bias, 4)


def per_channel(vector, rank):
    return np.asarray(vector, np.float64).reshape(-1, *[1] * (rank - 2))


def batch_norm(x, mean, var, weight=1, bias=0, eps=1e-5):
    mean, var, weight, bias = (per_channel(each, x.ndim) for each in (mean, var, weight, bias))
    return weight * (x - mean) / np.sqrt(var + eps) + bias


def local_response_norm(x, size, alpha=1e-4, beta=0.75, k=1.0, across="channels"):
    x = np.asarray(x, np.float64)
    means = x**2
    for axis in {"channels": [1], "width": [-1], "plane": [-2, -1]}[across]:
        padding = [(0, 0)] * x.ndim
        padding[axis] = (size // 2, (size - 1) // 2)
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(means, padding), size, axis)
        means = windows.mean(-1)
    with np.errstate(all="ignore"):
        return x / (k + alpha * means) ** beta


def interpolate(x, size, mode="nearest", align_corners=False, ratio=None):
    """With positions as exact fractions. `ratio` replaces that of the extents."""
    for axis, count in zip((-2, -1), pair(size), strict=True):
        last, half = x.shape[axis] - 1, Fraction(1, 2)
        step = ratio or Fraction(last + 1, count)
        positions = [(o + half) * step for o in range(count)]
        if mode == "nearest":
            positions = [o * step for o in range(count)]
        elif align_corners:
            positions = [Fraction(o * last, max(count - 1, 1)) for o in range(count)]
        elif mode == "bilinear":
            positions = [max(at - half, 0) for at in positions]
        below = np.array([int(at) for at in positions])
        first, second = (x.take(np.minimum(at, last), axis) for at in (below, below + 1))
        weight = np.array([float(at % 1) for at in positions]).reshape(-1, *[1] * (-1 - axis))
        x = first * (1 - weight) + second * weight if mode == "bilinear" else first
    return x


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def resnet18(weights, images):
    """The logits of He et al.'s 18-layer network, from a timm state dict."""

    def normalized(x, name):
        fields = ("running_mean", "running_var", "weight", "bias")
        return batch_norm(x, *[weights[f"{name}.{field}"] for field in fields])

    x = normalized(conv2d(images, weights["conv1.weight"], None, 2, 3), "bn1")
    x = pool("max", np.maximum(x, 0), 3, 2, 1)
    for stage, index in itertools.product((1, 2, 3, 4), (0, 1)):
        name = f"layer{stage}.{index}"
        shortcut = weights.get(f"{name}.downsample.0.weight")
        y = conv2d(x, weights[f"{name}.conv1.weight"], None, 1 if shortcut is None else 2, 1)
        y = np.maximum(normalized(y, f"{name}.bn1"), 0)
        y = normalized(conv2d(y, weights[f"{name}.conv2.weight"], None, 1, 1), f"{name}.bn2")
        if shortcut is not None:
            x = normalized(conv2d(x, shortcut, None, 2), f"{name}.downsample.1")
        x = np.maximum(x + y, 0)
    return x.mean((2, 3)) @ weights["fc.weight"].T + weights["fc.bias"]
