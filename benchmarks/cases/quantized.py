"""Quantization composed from a peer's float operations."""

from typing import Any

from benchmarks.case import Input


def dequantize(ops: Any, x: Any, spec: Input) -> Any:
    scale, offset = spec.quantization or (1.0, 0)
    return (ops.to_float(x) - offset) * scale


def quantize(ops: Any, x: Any, dtype: str, quantization: tuple[float, int]) -> Any:
    scale, offset = quantization
    return ops.cast(ops.round(x / scale) + offset, dtype)
