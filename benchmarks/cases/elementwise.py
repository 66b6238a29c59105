"""Unary functions, casts, the transposing copy, and reductions."""

import math
from collections.abc import Iterator

from benchmarks import check
from benchmarks.case import Case, Input
from benchmarks.cases.sizes import FLOATS, Sizes, extent, label

UNARY = ("relu", "exp", "log", "tanh", "sigmoid")
CASTS = (("float32", "float16"), ("float16", "float32"), ("uint8", "float32"))
REDUCTIONS = ("sum", "max", "mean")


def unary(operation: str, spec: Input) -> Case:
    return Case(
        "elementwise",
        label(operation, spec),
        (spec,),
        lambda ops, x: getattr(ops, operation)(x),
        check.UNARY,
    )


def cast(spec: Input, dtype: str) -> Case:
    name = label("cast", spec, note=f"to {dtype}")
    return Case("elementwise", name, (spec,), lambda ops, x: ops.cast(x, dtype), output_dtype=dtype)


def copy(spec: Input) -> Case:
    return Case(
        "elementwise",
        label("copy", spec),
        (spec,),
        lambda ops, x: x.copy(),
        peer_call=lambda ops, x: ops.contiguous(x),
    )


def cases(sizes: Sizes) -> Iterator[Case]:
    for operation in UNARY:
        yield unary(operation, Input(sizes.fill(4096), positive=operation == "log"))
    yield unary("tanh", Input(sizes.fill(4096, dtype="float16"), "float16"))
    for source, dtype in CASTS:
        yield cast(Input(sizes.fill(4096, dtype=source), source), dtype)
    for dtype, row in (("float32", 4096), ("float32", 4099), ("float16", 4096)):
        yield copy(Input(sizes.fill(row, dtype=dtype), dtype, transposed=True))
    for rng in sizes.draws("elementwise"):
        yield copy(Input(sizes.fill(extent(rng, 3, 50_000)), transposed=True))


def reduction(operation: str, spec: Input, axis: int | None) -> Case:
    terms = math.prod(spec.shape) if axis is None else spec.shape[axis]
    return Case(
        "reductions",
        label(operation, spec, note=f"axis {axis}"),
        (spec,),
        lambda ops, x: getattr(ops, operation)(x, axis),
        check.EXACT if operation == "max" else check.sum_of(terms),
    )


def reductions(sizes: Sizes) -> Iterator[Case]:
    for operation in REDUCTIONS:
        yield from (reduction(operation, Input(sizes.fill(4096)), axis) for axis in (1, 0, None))
    yield reduction("sum", Input(sizes.fill(16)), 1)
    yield reduction("sum", Input(sizes.fill(4096, dtype="float16"), "float16"), 1)
    for rng in sizes.draws("reductions"):
        dtype = rng.choice(FLOATS)
        spec = Input(sizes.fill(extent(rng, 8, 50_000), dtype=dtype), dtype)
        yield reduction(rng.choice(REDUCTIONS), spec, rng.choice((0, 1)))
