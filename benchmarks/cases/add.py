"""Add and matrix addition."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from benchmarks import check
from benchmarks.case import FIXED_SUITE, Case, Input, Shape
from benchmarks.cases.quantized import dequantize, quantize
from benchmarks.cases.sizes import FLOATS, Sizes, extent, label, memory_target

ROW = 4096
INTEGERS = ("uint8", "int8", "uint16", "int16", "uint32", "int32")
WIDER = {"uint8": "int16", "int16": "int32", "int32": "int64"}
QUANTIZATIONS = {
    "uint8": ((0.05, 128), (0.03, 100)),
    "int8": ((0.05, 0), (0.03, -20)),
    "int16": ((0.002, 0), (0.001, 0)),
}


def add(a: Input, b: Input | None = None, copy_share: float = 0.85) -> Case:
    b = b or a
    return Case(
        "add",
        label("add", a, b),
        (a, b),
        lambda ops, x, y: ops.add(x, y),
        target=memory_target(a, copy_share),
        dependent=a.dense,
    )


def matrix_addition(spec: Input) -> Case:
    return replace(
        add(spec, copy_share=0.97),
        name=label("matrix_addition", spec),
        call=lambda ops, dst, src: ops.matrix_addition(src, dst, 0.5),
    )


def saturating(spec: Input) -> Case:
    def composed(ops: Any, x: Any, y: Any) -> Any:
        return ops.cast(ops.cast(x, WIDER[spec.dtype]) + y, spec.dtype)

    return replace(
        add(spec, copy_share=0.97),
        name=label("add", spec, note="saturating"),
        call=lambda ops, x, y: ops.add(x, y, policy="saturate"),
        peer_call=composed,
        single_op=False,
        dependent=False,
    )


def quantized(spec: Input) -> Case:
    first, second = QUANTIZATIONS[spec.dtype]
    a, b = replace(spec, quantization=first), replace(spec, quantization=second)

    def composed(ops: Any, x: Any, y: Any) -> Any:
        return quantize(ops, dequantize(ops, x, a) + dequantize(ops, y, b), a.dtype, first)

    return replace(
        add(a, b, copy_share=0.90),
        tolerance=check.ONE_STEP,
        peer_call=composed,
        single_op=False,
        dependent=False,
    )


def cases(sizes: Sizes) -> Iterator[Case]:
    def large(dtype: str, inner: Shape = (ROW,), padding: int = 0) -> Input:
        return Input(sizes.fill(*inner, dtype=dtype), dtype, padding=padding)

    fixed = (
        add(large("float32"), copy_share=0.97),
        matrix_addition(large("float32")),
        add(large("float16"), Input((ROW,), "float16")),
        quantized(large("uint8")),
    )
    yield from (replace(case, group=FIXED_SUITE, ncnn_on_gpu=True) for case in fixed)

    yield from (add(large(dtype), copy_share=0.97) for dtype in (*FLOATS, *INTEGERS))
    yield matrix_addition(large("float16"))
    yield from (saturating(large(dtype)) for dtype in WIDER)
    yield from (quantized(large(dtype)) for dtype in QUANTIZATIONS)
    for dtype in FLOATS:
        matrix = large(dtype)
        yield add(matrix, Input((ROW,), dtype))
        yield add(matrix, Input((matrix.shape[0], 1), dtype))
        yield add(large(dtype, (256, 56, 56)), Input((256, 1, 1), dtype))
        yield add(large(dtype, (4093,), padding=3))
        yield add(large(dtype, (4099,)))
        yield add(large(dtype, (1021,)), Input((1021,), dtype))
    yield add(large("float32", (2048, 7, 7)), Input((2048, 1, 1)))
    yield add(large("float32", (4000,), padding=96))
    yield add(large("uint8", (223, 227, 3)), Input((3,), "uint8"))
    yield add(Input((256, 1024)))

    for rng in sizes.draws("add"):
        dtype = rng.choice((*FLOATS, "uint8", "int16"))
        a = large(dtype, (extent(rng, 2, 512), extent(rng, 3, 4096)))
        yield add(a, Input(tuple(rng.choice((1, n)) for n in a.shape), dtype))
