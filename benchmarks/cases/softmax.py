"""Softmax and log-softmax."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from benchmarks import check
from benchmarks.case import FIXED_SUITE, Case, Input, Target
from benchmarks.cases.quantized import dequantize, quantize
from benchmarks.cases.sizes import FLOATS, Sizes, extent, is_small, label, memory_target

LONGEST_SHORT_ROW = 32_768
FIXED_ROWS = (16, 1024, 4096, 16_384, 32_768, 131_072)
OTHER_ROWS = (8, 32, 64, 128, 256, 512, 2048, 8192, 77, 197, 1000, 4099, 50_257, 151_936, 1 << 20)
QUANTIZATIONS = {"uint8": ((0.05, 128), (1 / 256, 0)), "int8": ((0.05, 0), (1 / 256, -128))}


def copy_share(spec: Input, axis: int) -> float:
    if axis != -1:
        return 0.65
    if spec.shape[-1] > LONGEST_SHORT_ROW:
        return 0.70
    return 0.75 if spec.shape[-1] % 2 or spec.quantization else 0.90


def softmax(spec: Input, axis: int = -1, operation: str = "softmax") -> Case:
    return Case(
        "softmax",
        label(operation, spec, note="" if axis == -1 else f"axis {axis}"),
        (spec,),
        lambda ops, x: getattr(ops, operation)(x, axis),
        check.SOFTMAX if operation == "softmax" else check.UNARY,
        memory_target(spec, copy_share(spec, axis)),
        # A chain flattens the data, so it serves only where calls are short enough to overlap.
        dependent=is_small(spec) and not spec.quantization,
    )


def quantized(spec: Input) -> Case:
    source, output = QUANTIZATIONS[spec.dtype]
    logits = replace(spec, quantization=source)

    def composed(ops: Any, x: Any) -> Any:
        return quantize(ops, ops.softmax(dequantize(ops, x, logits), -1), spec.dtype, output)

    return replace(softmax(logits), tolerance=check.ONE_STEP, peer_call=composed, single_op=False)


def cases(sizes: Sizes) -> Iterator[Case]:
    def large(dtype: str, *inner: int) -> Input:
        return Input(sizes.fill(*inner, dtype=dtype), dtype)

    columns = (4096, 16_384) if sizes.gpu else (1024, 4096)
    pixels = (64 if sizes.gpu else 4, 21, 49_932)
    fixed = [softmax(large("float16", 128))]
    for dtype in FLOATS:
        fixed += [softmax(large(dtype, row)) for row in FIXED_ROWS]
        fixed += [softmax(Input(columns, dtype), 0), softmax(Input(pixels, dtype), 1)]
        one_row = softmax(Input((1, 151_936), dtype))
        fixed.append(replace(one_row, target=Target(ratios={"torch": 3.0})))
    yield from (replace(case, group=FIXED_SUITE, ncnn_on_gpu=True) for case in fixed)

    for dtype in FLOATS:
        yield from (softmax(large(dtype, row)) for row in OTHER_ROWS)
        for row in (8, 1024, 32_768, 50_257):
            yield softmax(large(dtype, row), operation="log_softmax")
        yield softmax(large(dtype, 12, 384, 384))
        yield softmax(large(dtype, 19, 256, 512), 1)
        yield softmax(large(dtype, 150, 127, 127), 1)
        yield softmax(Input((8, 50_257), dtype))
    for dtype in QUANTIZATIONS:
        yield from (quantized(large(dtype, row)) for row in (128, 1000))

    for rng in sizes.draws("softmax"):
        dtype = rng.choice(FLOATS)
        yield softmax(large(dtype, extent(rng, 8, 200_000)))
        yield softmax(large(dtype, extent(rng, 2, 1024), extent(rng, 8, 4096)), 1)
