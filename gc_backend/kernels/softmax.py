"""Softmax and log-softmax, whole or in two stages."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gc_backend.compiler import OptionValue
from gc_backend.core import (
    Layout,
    Quantization,
    TensorInfo,
    Window,
    as_bool,
    as_int,
    calculate_max_window,
    ceil_div,
    normalize_axis,
    type_name,
)
from gc_backend.kernels.base import Kernel
from gc_backend.kernels.job import F16, F32, Hook, Job, Operand, Scalars, plain_axes
from gc_backend.kernels.line_variants import STAGED_ROWS, VARIANTS
from gc_backend.kernels.lines import Lines, Tiling, add_lines, batches, partial_results
from gc_backend.kernels.operation import Layouts, Operation
from gc_backend.kernels.plan import Plan
from gc_backend.kernels.pointwise import Pointwise
from gc_backend.kernels.words import as_finite
from gc_backend.runtime import DeviceLike, Tensor

#: The range of the shader's SCALE.
_SCALES = (2.0**-100, 2.0**127)


def factor_beta(operation: str, beta: float) -> tuple[bool, bytes]:
    """Whether beta is positive, and the two run-time words whose product it is.

    The first multiplies the input. It is a power of two, so nothing is rounded, and below 1, so
    differences cannot overflow. The second is positive, and neither tiny nor near overflow.
    """
    beta = as_finite(f"{operation}: beta", beta)
    if beta == 0:
        return False, struct.pack("ff", 0.0, 1.0)
    before = math.copysign(0.5 if abs(beta) > 2.0**-60 else 2.0**-64, beta)
    return beta > 0, struct.pack("ff", before, min(max(beta / before, _SCALES[0]), _SCALES[1]))


@dataclass(frozen=True)
class Softmax(Operation):
    """Takes the run-time words of `factor_beta`. `shift_only` makes it the first of two stages."""

    axis: int = -1
    log: bool = False
    positive_beta: bool = True
    shift_only: bool = False

    in_place: ClassVar[bool] = True
    variants = (STAGED_ROWS, *VARIANTS)

    @property
    def name(self) -> str:
        if self.shift_only:
            return "logits_1d_max_shift_exp_sum"
        return "log_softmax" if self.log else "softmax"

    def infer(self, *inputs: Layout) -> tuple[Layout, ...]:
        (src,) = inputs
        axis = self._axis(src)
        if src.quantization is None or self.log or self.shift_only:
            self.require_float(src)
            dst = Layout.dense(src.shape, src.dtype)
            sums = Layout.dense((*src.shape[:axis], 1, *src.shape[axis + 1 :]), F32)
            return (dst, sums) if self.shift_only else (dst,)
        if src.dtype.itemsize != 1:
            raise TypeError(
                f"softmax: a quantized input must have 8 bits, got {type_name(*src[3:])}; "
                "convert it with dequantize"
            )
        return (Layout.dense(src.shape, src.dtype, Quantization(1 / 256, np.iinfo(src.dtype).min)),)

    def job(self, inputs: Layouts, outputs: Layouts, scalars: Scalars) -> Job:
        (src,), dst = inputs, outputs[0]
        shape = src.shape or (1,)
        prologue, scale = self._logits(src, scalars)
        epilogue = "value"
        if dst.quantization is not None:
            epilogue = f"quantize_probability(value, {dst.quantization.offset})"
        options: dict[str, OptionValue] = {"SCALE": scale}
        body = Hook()
        if self.log:
            options["LOG"] = 1
        if self.shift_only:
            options["SHIFT_ONLY"] = 1
            body = Hook(outputs=(Operand.of("line_sums", 2, outputs[1], shape),))
        return Job(
            shape,
            Hook(prologue, (Operand.of("src", 0, src, shape),)),
            Hook(epilogue, (), (Operand.of("dst", 1, dst, shape),)),
            plain_axes(range(src.ndim)),
            (self._axis(src),),
            # Where beta is left to the body, the logits keep their type.
            value_dtype=F16 if src.dtype == F16 and self.positive_beta else F32,
            body=body,
            options=options,
        )

    def schedule(self, job: Job, plan: Plan) -> None:
        lines = Lines.of(job, plan.limits)
        tiling = plan.choose(self.variants, lines)
        if tiling.staged:
            lines = lines.as_staged()
        length = tiling.part_length(lines)
        if length >= lines.length:
            add_lines(plan, "softmax", lines, tiling, self._residence(lines, tiling))
            return
        words = 2 * ceil_div(lines.length, length)
        for batch in batches(lines, words):
            partial = partial_results(batch.job, batch.others, words, F32, plan)
            measure = batch.job._replace(epilogue=Hook(), body=Hook(outputs=(partial,)))
            finish = batch.job._replace(body=batch.job.body._replace(inputs=(partial,)))
            add_lines(plan, "softmax", batch._replace(job=measure), tiling, {}, length)
            add_lines(plan, "softmax", batch._replace(job=finish), tiling, {"APPLY": 1}, length)

    def window(self, inputs: Layouts, outputs: Layouts) -> Window:
        (src,) = inputs
        window = calculate_max_window(src.shape)
        if not src.size or not src.shape:
            return window
        extent = src.shape[self._axis(src)]
        return window.replace(self._axis(src), (0, extent, extent))

    def _residence(self, lines: Lines, tiling: Tiling) -> dict[str, OptionValue]:
        """How much of a whole line stays in registers between reading and writing it."""
        if tiling.tiles(lines) == 1:
            return {"RESIDENT": 1}
        tile = tiling.lanes * tiling.depth * lines.step
        held = min(tiling.held, (lines.length - 1) // tile)
        if not held or lines.job.value_dtype != F16:
            return {}
        return {"HELD": held, "ALL_HELD": 1} if held + 1 == tiling.tiles(lines) else {"HELD": held}

    def _logits(self, src: Layout, scalars: Scalars) -> tuple[str, str]:
        """GLSL for the values whose differences count, and for the factor of those."""
        before, scale = scalars.runtime(0), scalars.runtime(1)
        x = "src" if src.quantization is None else "beside_whole_numbers(int(src))"
        if not self.positive_beta:
            x = f"scale_logit({x}, {before})"
        elif src.dtype == F32:
            return f"src * {before}", scale
        else:  # Differences in a narrow type cannot overflow, so this saves a product an element.
            scale = f"{before} * {scale}"
        if src.quantization is not None:
            scale = f"{scale} * {scalars.constant(src.quantization.scale)}"
        return x, f"clamp({scale}, {_SCALES[0]!r}, {_SCALES[1]!r})"

    def _axis(self, src: Layout) -> int:
        return normalize_axis(self.name, self.axis, max(src.ndim, 1))


@dataclass(frozen=True)
class LogitsNorm(Pointwise):
    """The second stage: `src / sum`, or `src - log(sum)`."""

    log: bool = False

    @property
    def name(self) -> str:
        return "logits_1d_norm"

    def infer(self, *inputs: Layout) -> tuple[Layout, ...]:
        src, sums = inputs
        self.require_float(src)
        if sums.dtype != F32:
            raise TypeError(f"{self.name}: sum must be float32, got {type_name(*sums[3:])}")
        if sums.shape != (expected := (*src.shape[:-1], 1)):
            raise ValueError(f"{self.name}: sum must have shape {expected}, got {sums.shape}")
        return (Layout.dense(src.shape, src.dtype),)

    def expression(
        self, names: Sequence[str], inputs: Layouts, outputs: Layouts, scalars: Scalars
    ) -> str:
        src, sums = names
        return f"op_subtract({src}, op_log({sums}))" if self.log else f"op_divide({src}, {sums})"


def softmax_operation(
    axis: int, beta: float, log: bool, *, shift_only: bool = False
) -> tuple[Softmax, bytes]:
    """The operation and its run-time words, from a caller's arguments."""
    log = as_bool("softmax: log", log)
    name = Softmax(log=log, shift_only=shift_only).name
    positive, words = factor_beta(name, beta)
    return Softmax(as_int(f"{name}: axis", axis), log, positive, shift_only), words


class SoftmaxKernel(Kernel):
    """Softmax, or log-softmax, of `beta * src` along an axis. `dst` may be `src`."""

    family = Softmax

    @classmethod
    def validate(
        cls,
        src: TensorInfo,
        dst: TensorInfo,
        *,
        axis: int = -1,
        beta: float = 1.0,
        log: bool = False,
    ) -> None:
        """Raise unless the kernel can be configured so. Needs no device."""
        cls._validate(softmax_operation(axis, beta, log)[0], (src,), (dst,))

    def configure(
        self,
        src: TensorInfo,
        dst: TensorInfo,
        *,
        axis: int = -1,
        beta: float = 1.0,
        log: bool = False,
        device: DeviceLike = None,
        variant: str | None = None,
    ) -> None:
        """Choose the variant and the window, in which `axis` is one step, and compile."""
        operation, words = softmax_operation(axis, beta, log)
        self._configure(operation, (src,), (dst,), device, variant, words)

    def run(self, src: Tensor, dst: Tensor, *, window: Window | None = None) -> None:
        """Queue the kernel on its whole window, or on a sub-window."""
        self._run((src,), (dst,), window)


class Logits1DMaxShiftExpSumKernel(Kernel):
    """With `z = beta * (src - max)` along the last axis: `dst = exp(z)`, or `z` if `log`.

    `sum` gets the sum of `exp(z)` either way. It is float32, and its last extent is 1.
    """

    family = Softmax

    @classmethod
    def validate(
        cls,
        src: TensorInfo,
        dst: TensorInfo,
        sum: TensorInfo,
        *,
        beta: float = 1.0,
        log: bool = False,
    ) -> None:
        """Raise unless the kernel can be configured so. Needs no device."""
        cls._validate(softmax_operation(-1, beta, log, shift_only=True)[0], (src,), (dst, sum))

    def configure(
        self,
        src: TensorInfo,
        dst: TensorInfo,
        sum: TensorInfo,
        *,
        beta: float = 1.0,
        log: bool = False,
        device: DeviceLike = None,
        variant: str | None = None,
    ) -> None:
        """Choose the variant and the window, in which the last axis is one step, and compile."""
        operation, words = softmax_operation(-1, beta, log, shift_only=True)
        self._configure(operation, (src,), (dst, sum), device, variant, words)

    def run(self, src: Tensor, dst: Tensor, sum: Tensor, *, window: Window | None = None) -> None:
        """Queue the kernel on its whole window, or on a sub-window."""
        self._run((src,), (dst, sum), window)


class Logits1DNormKernel(Kernel):
    """`dst = src / sum`, or `src - log(sum)` if `log`: finishes Logits1DMaxShiftExpSumKernel."""

    family = LogitsNorm

    @classmethod
    def validate(
        cls, src: TensorInfo, sum: TensorInfo, dst: TensorInfo, *, log: bool = False
    ) -> None:
        """Raise unless the kernel can be configured so. Needs no device."""
        cls._validate(LogitsNorm(as_bool("logits_1d_norm: log", log)), (src, sum), (dst,))

    def configure(
        self,
        src: TensorInfo,
        sum: TensorInfo,
        dst: TensorInfo,
        *,
        log: bool = False,
        device: DeviceLike = None,
        variant: str | None = None,
    ) -> None:
        """Choose the variant and the window, and compile."""
        operation = LogitsNorm(as_bool("logits_1d_norm: log", log))
        self._configure(operation, (src, sum), (dst,), device, variant)

    def run(self, src: Tensor, sum: Tensor, dst: Tensor, *, window: Window | None = None) -> None:
        """Queue the kernel on its whole window, or on a sub-window."""
        self._run((src, sum), (dst,), window)
