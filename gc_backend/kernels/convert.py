"""Operations that move elements, or change their type: copy, fill, cast and quantization."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gc_backend.compiler import glsl
from gc_backend.core import Layout, Quantization, Shape, broadcast_shapes, type_name
from gc_backend.kernels.job import F32, Job, Scalars
from gc_backend.kernels.operation import Layouts
from gc_backend.kernels.pointwise import Pointwise
from gc_backend.kernels.quantization import real_value, stored_value


@dataclass(frozen=True)
class Copy(Pointwise):
    """Copies the input, broadcast to `shape` if one is given."""

    shape: Shape | None = None

    @property
    def name(self) -> str:
        return "copy"

    def infer(self, *inputs: Layout) -> tuple[Layout, ...]:
        (src,) = inputs
        shape = src.shape if self.shape is None else self.shape
        if broadcast_shapes(self.name, src.shape, shape) != shape:
            raise ValueError(f"copy: the source must broadcast to {shape}, got {src.shape}")
        return (Layout.dense(shape, src.dtype, src.quantization),)

    def expression(
        self, names: Sequence[str], inputs: Layouts, outputs: Layouts, scalars: Scalars
    ) -> str:
        return names[0]

    def job(self, inputs: Layouts, outputs: Layouts, scalars: Scalars) -> Job:
        # As unsigned integers every bit survives, and types of one size share their shaders.
        raw = np.dtype(f"u{inputs[0].dtype.itemsize}")
        return super().job(
            [inputs[0]._replace(dtype=raw)], [outputs[0]._replace(dtype=raw)], scalars
        )


@dataclass(frozen=True)
class Fill(Pointwise):
    """Fills a tensor like `like` with the run-time scalar, a real value if it is quantized."""

    like: Layout

    @property
    def name(self) -> str:
        return "fill"

    def infer(self, *inputs: Layout) -> tuple[Layout, ...]:
        return (Layout.dense(self.like.shape, self.like.dtype, self.like.quantization),)

    def expression(
        self, names: Sequence[str], inputs: Layouts, outputs: Layouts, scalars: Scalars
    ) -> str:
        dtype = self.like.dtype if self.like.quantization is None else F32
        return stored_value(scalars.runtime(0, dtype), self.like, scalars)


@dataclass(frozen=True)
class Cast(Pointwise):
    """Converts to another dtype. Integers wrap unless `saturate`; floats always saturate."""

    dtype: np.dtype[Any]
    saturate: bool = True

    @property
    def name(self) -> str:
        return "cast"

    def infer(self, *inputs: Layout) -> tuple[Layout, ...]:
        (src,) = inputs
        if src.quantization is not None:
            raise TypeError(f"cast: a quantized tensor needs dequantize, got {type_name(*src[3:])}")
        return (Layout.dense(src.shape, self.dtype),)

    def expression(
        self, names: Sequence[str], inputs: Layouts, outputs: Layouts, scalars: Scalars
    ) -> str:
        if inputs[0].dtype == np.uint32 and self.dtype == F32:
            return f"nearest_float({names[0]})"
        return glsl.converted(names[0], inputs[0].dtype, self.dtype, self.saturate)


@dataclass(frozen=True)
class Requantize(Pointwise):
    """Keeps the real values in another representation: to or from a quantized type, or both."""

    dtype: np.dtype[Any]
    quantization: Quantization | None

    @property
    def name(self) -> str:
        return "dequantize" if self.quantization is None else "quantize"

    def infer(self, *inputs: Layout) -> tuple[Layout, ...]:
        (src,) = inputs
        result = Layout.dense(src.shape, self.dtype, self.quantization)
        if self.quantization is None:
            if src.quantization is None:
                raise TypeError(f"dequantize: needs a quantized tensor, got {src.dtype}")
            if self.dtype.kind != "f":
                raise TypeError(
                    f"dequantize: the result must be float32 or float16, got {self.dtype}"
                )
        elif src.quantization is None:
            self.require_float(src)
        return (result,)

    def expression(
        self, names: Sequence[str], inputs: Layouts, outputs: Layouts, scalars: Scalars
    ) -> str:
        return stored_value(real_value(names[0], inputs[0], scalars), outputs[0], scalars)
