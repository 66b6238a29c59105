"""ncnn under gc_backend's names: each call adds a layer to a network description."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partialmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

MAGIC = 7767517
FLOAT32_TAG = np.zeros(1, np.float32)
"""Precedes a weight matrix to say that it is plain float32."""
AXES_PARAM = -23303
BATCH_NORM_EPSILON = 1e-5
PERMUTATIONS = {(1, 0): 1, (0, 2, 3, 1): 3}
RESIZE_MODES = {"nearest": 1, "bilinear": 2}


@dataclass(eq=False)
class Layer:
    """A layer, which also stands for its output. `params` go by ncnn's numbers."""

    kind: str
    inputs: Sequence["Layer"] = ()
    params: dict[int, Any] = field(default_factory=dict)
    weights: list[Array] = field(default_factory=list)
    transposed: bool = False
    tap: bool = False
    """Runs in place of its input's other readers, never beside them, so it needs no Split."""


def constant(array: Array, transposed: bool = False) -> Layer:
    """An operand that stays on the device."""
    return Layer("MemoryData", weights=[array], transposed=transposed)


class Network:
    """Collects layers. With `images`, four-dimensional operands stand for their last image."""

    def __init__(self, images: bool, rank: int) -> None:
        self.images, self.rank = images, rank
        self.layers: list[Layer] = []

    def __getattr__(self, name: str) -> Callable[..., Layer]:
        raise NotImplementedError(f"ncnn has no {name}")

    def emit(self, kind: str, inputs: Sequence[Layer], params: dict[int, Any]) -> Layer:
        self.layers += [x for x in inputs if x.kind == "MemoryData" and x not in self.layers]
        self.layers.append(Layer(kind, inputs, params))
        return self.layers[-1]

    def first_element(self, x: Layer) -> Layer:
        crop = self.emit("Crop", [x], {3: 1, 4: 1, 14: 1, 5: 1})
        crop.tap = True
        return crop

    def _binary(self, operation: int, a: Layer, b: Layer | float) -> Layer:
        if not isinstance(b, Layer):
            return self.emit("BinaryOp", [a], {0: operation, 1: 1, 2: b})
        if b.kind == "MemoryData":
            b.weights = [np.array(b.weights[0], copy=None, ndmin=self.rank)]
        return self.emit("BinaryOp", [a, b], {0: operation})

    def _unary(self, operation: int, x: Layer) -> Layer:
        return self.emit("UnaryOp", [x], {0: operation})

    def _reduce(self, operation: int, x: Layer, axis: Any, keepdims: bool = False) -> Layer:
        if operation == 3 and axis == (-2, -1):
            return self.emit("Pooling", [x], {0: 1, 4: 1})
        axes = {1: 1} if axis is None else {1: 0, AXES_PARAM: f"1,{axis}"}
        return self.emit("Reduction", [x], {0: operation, 4: int(keepdims), 5: 1, **axes})

    def _pool(self, kind: int, x: Layer, kernel: int, stride: int, padding: int = 0) -> Layer:
        return self.emit("Pooling", [x], {0: kind, 1: kernel, 2: stride, 3: padding, 5: 1})

    add, subtract = partialmethod(_binary, 0), partialmethod(_binary, 1)
    multiply = partialmethod(_binary, 2)
    exp, log, tanh = partialmethod(_unary, 7), partialmethod(_unary, 8), partialmethod(_unary, 16)
    sum, mean, max = partialmethod(_reduce, 0), partialmethod(_reduce, 3), partialmethod(_reduce, 4)
    max_pool2d, avg_pool2d = partialmethod(_pool, 0), partialmethod(_pool, 1)

    def sigmoid(self, x: Layer) -> Layer:
        return self.emit("Sigmoid", [x], {})

    def relu(self, x: Layer) -> Layer:
        """Joins a convolution just before it, as ncnn's optimizer would have it."""
        if x.kind != "Convolution":
            return self.emit("ReLU", [x], {})
        x.params[9] = 1
        return x

    def matrix_addition(self, src: Layer, dst: Layer, beta: float) -> Layer:
        return self.emit("Eltwise", [dst, src], {0: 1, -23301: f"2,1.0,{beta}"})

    def softmax(self, x: Layer, axis: int) -> Layer:
        return self.emit("Softmax", [x], {0: axis, 1: 1})

    def log_softmax(self, x: Layer, axis: int) -> Layer:
        return self.log(self.softmax(x, axis))

    def matmul(self, a: Layer, b: Layer) -> Layer:
        for operand, as_matrix in ((a, (1, -1)), (b, (-1, 1))):
            if operand.weights and operand.weights[0].ndim == 1:
                operand.weights = [operand.weights[0].reshape(as_matrix)]
        if self.rank > 2:
            return self.emit("MatMul", [a, b], {})
        return self.emit("Gemm", [a, b], {2: int(a.transposed), 3: int(b.transposed)})

    def conv2d(
        self,
        x: Layer,
        weight: Layer,
        bias: Layer | None,
        stride: int,
        padding: int,
        dilation: int = 1,
        groups: int = 1,
    ) -> Layer:
        filters = weight.weights[0]
        params = {0: len(filters), 1: filters.shape[-1], 2: dilation, 3: stride, 4: padding}
        params |= {5: 1, 6: filters.size, 7: groups}
        layer = self.emit("Convolution" if groups == 1 else "ConvolutionDepthWise", [x], params)
        offsets = bias.weights[0] if bias else np.zeros(len(filters), np.float32)
        layer.weights = [FLOAT32_TAG, filters, offsets]
        return layer

    def batch_norm(self, x: Layer, *statistics: Layer) -> Layer:
        """Folds into a convolution just before it, as ncnn's optimizer would have it."""
        mean, variance, weight, bias = (vector.weights[0] for vector in statistics)
        if x.kind != "Convolution":
            layer = self.emit("BatchNorm", [x], {0: mean.size, 1: BATCH_NORM_EPSILON})
            layer.weights = [weight, mean, variance, bias]
            return layer
        gain = weight / np.sqrt(variance + BATCH_NORM_EPSILON)
        tag, filters, offsets = x.weights
        x.weights = [tag, filters * gain.reshape(-1, 1, 1, 1), (offsets - mean) * gain + bias]
        return x

    def linear(self, x: Layer, weight: Layer, bias: Layer) -> Layer:
        matrix = weight.weights[0]
        layer = self.emit("InnerProduct", [x], {0: len(matrix), 1: 1, 2: matrix.size})
        layer.weights = [FLOAT32_TAG, matrix, bias.weights[0]]
        return layer

    def local_response_norm(self, x: Layer, size: int, alpha: float) -> Layer:
        return self.emit("LRN", [x], {1: size, 2: alpha})

    def interpolate(self, x: Layer, scale_factor: float, mode: str) -> Layer:
        scale = float(scale_factor)
        return self.emit("Interp", [x], {0: RESIZE_MODES[mode], 1: scale, 2: scale})

    def concatenate(self, parts: Sequence[Layer], axis: int) -> Layer:
        return self.emit("Concat", parts, {0: axis})

    def transpose(self, x: Layer, axes: tuple[int, ...]) -> Layer:
        return self.emit("Permute", [x], {0: PERMUTATIONS[axes]})

    def contiguous(self, x: Layer) -> Layer:
        return self.transpose(x, (1, 0)) if x.transposed else x

    def blob(self, layer: Layer) -> str:
        return f"b{self.layers.index(layer)}"

    def serialize(self) -> tuple[str, list[Array]]:
        """The text of the param file, and the arrays of the model file in order."""
        readers = Counter(x for layer in self.layers if not layer.tap for x in layer.inputs)
        unread: dict[Layer, list[str]] = {}
        rows: list[tuple[str, list[str], list[str], dict[int, Any]]] = []
        arrays: list[Array] = []
        for layer in self.layers:
            name, params, weights = self.blob(layer), layer.params, layer.weights
            if layer.kind == "MemoryData":
                weights = [weights[0][-1]] if self.images and weights[0].ndim == 4 else weights
                keys = (0, 1, 11, 2) if weights[0].ndim == 4 else (0, 1, 2)
                params = dict(zip(keys, reversed(weights[0].shape), strict=False))
            inputs = [self.blob(x) if layer.tap else unread[x].pop() for x in layer.inputs]
            rows.append((layer.kind, inputs, [name], params))
            arrays += weights
            unread[layer] = [name]
            if readers[layer] > 1:
                unread[layer] = [f"{name}_{n}" for n in range(readers[layer])]
                rows.append(("Split", [name], list(unread[layer]), {}))

        lines = [str(MAGIC), f"{len(rows)} {sum(len(row[2]) for row in rows)}"]
        for number, (kind, inputs, outputs, params) in enumerate(rows):
            settings = [f"{key}={value}" for key, value in params.items()]
            words = [kind, f"l{number}", len(inputs), len(outputs), *inputs, *outputs, *settings]
            lines.append(" ".join(map(str, words)))
        return "\n".join(lines) + "\n", arrays
