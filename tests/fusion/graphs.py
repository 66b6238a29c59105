"""Seeded random programs, for comparing a fused function with the same function unfused."""

import random

import numpy as np

import gc_backend as gcb
from tests.support import assert_within, random_array

SHAPES = [(4, 6, 8), (3, 5, 7), (17, 20), (2, 130), (24,), (2, 3, 2, 4)]
DTYPES = ["float32", "float16", "int8", "uint8", "int16", "uint16", "int32", "uint32"]


class Program:
    """Draws each step from the shapes and types so far, so every call takes the same steps.

    An `exact` program uses every type, and only steps whose results do not depend on the order
    of a sum. The others use float32, and only continuous steps.
    """

    def __init__(self, seed, exact, steps=10):
        self.seed, self.exact, self.steps = seed, exact, steps
        rng = np.random.default_rng(seed)
        shape = SHAPES[seed % len(SHAPES)]
        dtype = DTYPES[rng.integers(len(DTYPES))] if exact else "float32"
        shapes = [shape, shape, shape[-1:], (*shape[:-1], 1), shape[::-1]]
        self.arrays = [random_array(rng, each, dtype) for each in shapes]

    def __call__(self, *inputs):
        self.random = random.Random(self.seed)
        self.values = list(inputs)
        kinds = [self.unary, self.scalar, self.view, self.reduce, self.update, self.join]
        kinds += [self.binary] * 4 + [self.convert if self.exact else self.root] * 2
        for _ in range(self.steps):
            self.values.append(self.random.choice(kinds)(self.pick()))
        return [self.values[-1], *self.random.sample(self.values, self.random.randrange(3))]

    def pick(self, fits=lambda value: True):
        values = [value for value in self.values if fits(value)]
        return self.random.choice(values[-2:] if self.random.random() < 0.6 else values)

    def partner(self, x):
        def fits(y):
            pairs = zip(x.shape[::-1], y.shape[::-1], strict=False)
            return y.dtype == x.dtype and y.ndim <= x.ndim and all(b in (a, 1) for a, b in pairs)

        self.values.append(x)
        found = self.pick(fits)
        self.values.pop()
        return found

    def unary(self, x):
        more = [gcb.square] if self.exact else [gcb.tanh, gcb.sigmoid, gcb.erf]
        return self.random.choice([gcb.relu, gcb.abs, gcb.negative, gcb.Tensor.copy, *more])(x)

    def scalar(self, x):
        number = self.random.uniform(-1, 1) if x.dtype.kind == "f" else self.random.randrange(100)
        if self.random.random() < 0.2:
            return x + gcb.full(x.shape[-1:], number, x.dtype, device=x.device)
        return self.random.choice([gcb.add, gcb.multiply, gcb.maximum])(number, x)

    def binary(self, x):
        function = self.random.choice([gcb.add, gcb.subtract, gcb.multiply])
        return function(x, self.partner(x), policy=self.random.choice(["wrap", "saturate"]))

    def convert(self, x):
        if x.dtype.kind == "f" and self.random.random() < 0.3:
            stored = gcb.quantize(x, np.int8, gcb.Quantization(0.03, -5))
            return gcb.dequantize(gcb.add(stored, stored), x.dtype)
        dtype, policy = self.random.choice(DTYPES), self.random.choice(["wrap", "saturate"])
        return gcb.cast(x, dtype, policy=policy)

    def view(self, x):
        kind = self.random.randrange(4)
        if kind == 0:
            return x.transpose(self.random.sample(range(x.ndim), x.ndim))
        if kind == 1:
            return x.reshape(self.random.choice([(-1,), (-1, *x.shape[-1:]), (*x.shape[:1], -1)]))
        return x[self.key(x)]

    def key(self, x):
        whole = slice(None)
        parts = [whole, whole, slice(None, None, -1), slice(None, None, 2), slice(-3, None), 0]
        return tuple(self.random.choice(parts) for _ in x.shape)

    def reduce(self, x):
        functions = [gcb.max, gcb.sum] if x.dtype.kind != "f" else [gcb.max]
        axes = self.random.sample(range(x.ndim), self.random.randint(min(x.ndim, 1), x.ndim))
        function = self.random.choice(functions if self.exact else [gcb.max, gcb.mean])
        return function(x, axes[:2], keepdims=self.random.random() < 0.5)

    def root(self, x):
        if not x.ndim:
            return gcb.softmax(x)
        if self.random.random() < 0.6:
            function = self.random.choice([gcb.softmax, gcb.log_softmax])
            return function(x, self.random.randrange(x.ndim), beta=self.random.uniform(-1, 1))
        weight = np.random.default_rng(self.seed).standard_normal((x.shape[-1], 6), np.float32)
        return gcb.gemm(x, weight, alpha=1 / x.shape[-1])

    def update(self, x):
        kind = self.random.randrange(3)
        if kind == 0:
            x += self.partner(x)
        elif kind == 1:
            x[self.key(x)] = 3
        else:
            target = x[self.key(x)]
            gcb.maximum(
                self.partner(target), target[(slice(None, None, -1),) * target.ndim], out=target
            )
        return x

    def join(self, x):
        both = gcb.empty((2, *x.shape[-4:]), x.dtype, device=x.device)
        x = x[(0,) * (x.ndim - 4)]
        both[0], both[1] = x, self.partner(x)
        return both


def check(program, device):
    """The results, and what is left in the inputs, must be those of the unfused program."""
    fused, outcomes = gcb.fuse(program), []
    for function in (program, fused):
        inputs = [gcb.asarray(array, device=device) for array in program.arrays]
        outcomes.append([tensor.numpy() for tensor in function(*inputs) + inputs])
    for expected, actual in zip(*outcomes, strict=True):
        assert actual.dtype == expected.dtype
        if program.exact:
            np.testing.assert_array_equal(actual, expected, strict=True)
        else:
            assert_within(actual, expected, 2e-5 * max(np.abs(expected).max(), 1))
