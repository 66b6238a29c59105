"""A causal multi-head attention block as one fused function, checked with NumPy."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gc_backend as gcb

BATCH, TOKENS, HEADS, DEPTH = 2, 48, 4, 16
WIDTH = HEADS * DEPTH


@gcb.fuse
def attention(x: gcb.Tensor, mask: gcb.Tensor, weights: Mapping[str, gcb.Tensor]) -> gcb.Tensor:
    packed = gcb.linear(x, weights["in.weight"], weights["in.bias"])
    q, k, v = packed.reshape(BATCH, TOKENS, 3, HEADS, DEPTH).transpose(2, 0, 3, 1, 4)
    probabilities = gcb.softmax(q @ k.mT / math.sqrt(DEPTH) + mask)
    heads = (probabilities @ v).transpose(0, 2, 1, 3).reshape(x.shape)
    return x + gcb.linear(heads, weights["out.weight"], weights["out.bias"])


def reference(
    x: NDArray[Any], mask: NDArray[Any], weights: Mapping[str, NDArray[Any]]
) -> NDArray[Any]:
    packed = x.astype(np.float64) @ weights["in.weight"].T + weights["in.bias"]
    q, k, v = (part.reshape(BATCH, TOKENS, HEADS, DEPTH) for part in np.split(packed, 3, -1))
    terms = np.exp(np.einsum("bihd,bjhd->bhij", q, k) / math.sqrt(DEPTH) + mask)
    heads = np.einsum("bhij,bjhd->bihd", terms / terms.sum(-1, keepdims=True), v)
    return np.asarray(x + heads.reshape(x.shape) @ weights["out.weight"].T + weights["out.bias"])


def main() -> None:
    random = np.random.default_rng(0)
    weights = {}
    for name, outputs in (("in", 3 * WIDTH), ("out", WIDTH)):
        weights[f"{name}.weight"] = random.standard_normal((outputs, WIDTH), np.float32) / 8
        weights[f"{name}.bias"] = random.standard_normal(outputs, np.float32) / 8
    mask = np.triu(np.full((TOKENS, TOKENS), -np.inf, np.float32), 1)
    on_device = gcb.asarray(mask), {name: gcb.asarray(each) for name, each in weights.items()}

    for _ in range(3):  # The first call traces and compiles. The others replay.
        x = random.standard_normal((BATCH, TOKENS, WIDTH), np.float32)
        result = attention(gcb.asarray(x), *on_device)
        np.testing.assert_allclose(result.numpy(), reference(x, mask, weights), atol=2e-5)
    print(attention.explain(result, *on_device))
    print(f"The fused block matches NumPy on {result.device.name}.")


if __name__ == "__main__":
    main()
