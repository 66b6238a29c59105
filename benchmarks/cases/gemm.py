"""Matrix products."""

import math
from collections.abc import Iterator
from dataclasses import replace

from benchmarks import check
from benchmarks.case import GEMM_SHAPES, Case, Input, Target
from benchmarks.cases.sizes import FLOATS, Sizes, extent, label

CPU_MULTIPLIES = 512**3

# M, N, K, batch, and which operands are transposed.
SHAPES = (
    (64, 64, 64, 1, ""),
    (256, 256, 256, 1, ""),
    (1024, 1024, 1024, 1, ""),
    (127, 129, 131, 1, ""),
    (1000, 1000, 1000, 1, ""),
    (1023, 1025, 1021, 1, ""),
    (4093, 4099, 4091, 1, ""),
    (64, 8192, 8192, 1, ""),
    (8192, 64, 8192, 1, ""),
    (8192, 8192, 64, 1, ""),
    (128, 128, 8192, 1, ""),
    (1576, 3072, 768, 1, "b"),
    (64, 64, 64, 512, ""),
    (512, 512, 64, 96, ""),
    (197, 64, 197, 96, ""),
    (1024, 1024, 1024, 8, ""),
    (512, 512, 512, 1, "a"),
    (4096, 4096, 4096, 1, "a"),
    (4096, 4096, 4096, 1, "b"),
    (2048, 2048, 2048, 1, "ab"),
)
HALF_SHAPES = ((1024, 1024, 1024), (8192, 8192, 8192), (4093, 4099, 4091), (64, 8192, 8192))


def matmul(a: Input, b: Input, target: Target, flops: int = 0) -> Case:
    return Case(
        "gemm",
        label("matmul", a, b),
        (a, b),
        lambda ops, x, y: ops.matmul(x, y),
        check.sum_of(a.shape[-1]),
        target,
        flops=flops,
    )


def product(
    sizes: Sizes, m: int, n: int, k: int, batch: int = 1, flipped: str = "", dtype: str = "float32"
) -> Case:
    """A product with no target, shrunk to a CPU driver's pace where there is no GPU."""
    while not sizes.gpu and batch * m * n * k > CPU_MULTIPLIES:
        m, n, k, batch = (math.ceil(length / 2) for length in (m, n, k, batch))
    outer = (batch,) if batch > 1 else ()
    a = Input((*outer, m, k), dtype, transposed="a" in flipped)
    b = Input((*outer, k, n), dtype, transposed="b" in flipped)
    return matmul(a, b, Target(), flops=2 * batch * m * n * k)


def with_epilogue(plain: Case) -> Case:
    a, b = plain.inputs
    return replace(
        plain,
        name=label("matmul+bias+relu", a, b),
        inputs=(a, b, Input(b.shape[-1:], b.dtype)),
        call=lambda ops, x, y, bias: ops.relu(ops.add(ops.matmul(x, y), bias)),
        plain_call=lambda ops, x, y, bias: ops.matmul(x, y),
        target=Target(ratios={"plain": 0.97}),
        fused=True,
        single_op=False,
    )


def cases(sizes: Sizes) -> Iterator[Case]:
    large = Target(ratios={"torch": 0.95, "ncnn": 2.0})
    for n in (2048, 4096, 8192):
        yield replace(product(sizes, n, n, n), target=large, ncnn_on_gpu=True)
    yield from (replace(product(sizes, *shape), group=GEMM_SHAPES) for shape in SHAPES)

    half = product(sizes, 4096, 4096, 4096, dtype="float16")
    yield replace(half, target=Target(ratios={"torch": 0.52}))
    yield from (product(sizes, m, n, k, dtype="float16") for m, n, k in HALF_SHAPES)

    for dtype in FLOATS:
        matrix = Input(sizes.fill(8192, dtype=dtype), dtype)
        yield matmul(matrix, Input(matrix.shape[1:], dtype), Target(0.85))
        yield matmul(Input(matrix.shape[:1], dtype), matrix, Target(0.85))
    yield with_epilogue(product(sizes, 4096, 4096, 4096))

    for rng in sizes.draws("gemm"):
        m, n, k = (extent(rng, 64, 8192) for _ in range(3))
        drawn = product(sizes, m, n, k, flipped=rng.choice(("", "a", "b", "ab")))
        yield replace(drawn, group=GEMM_SHAPES)
