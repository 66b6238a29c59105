"""Sum, mean and maximum over any axes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gc_backend.compiler import OptionValue, glsl
from gc_backend.core import Layout, Quantization, ceil_div
from gc_backend.kernels.job import F32, Hook, Job, Operand, Scalars, plain_axes
from gc_backend.kernels.line_variants import VARIANTS
from gc_backend.kernels.lines import Lines, add_lines, batches, partial_results
from gc_backend.kernels.operation import Layouts, Operation
from gc_backend.kernels.plan import Plan
from gc_backend.kernels.pointwise import schedule_pointwise
from gc_backend.kernels.quantization import real_value, stored_value

_LOWEST = {"f": "-INFINITY", "i": "int(0x80000000u)", "u": "0u"}

#: Float32 adds up this many 16-bit integers exactly, and this many sums to within half a step.
_EXACT_RUN = 512


def schedule_reduction(
    job: Job, plan: Plan, *, maximum: bool = False, longest_run: int | None = None
) -> None:
    """Add the dispatches that take the sum, or the maximum, over a job's reduced dimensions.

    `longest_run` limits the terms in any one running sum, and so its rounding error.
    """
    kept = [dim for dim in range(len(job.shape)) if dim not in job.reduced]
    if job.volume(job.reduced) == 0:
        zero = Hook(f"{glsl.arithmetic_type(job.value_dtype)}(0)")
        shape = tuple(extent or 1 for extent in job.shape)
        empty = job._replace(shape=shape, prologue=zero, body=Hook(), reduced=())
        for dim in job.reduced:
            empty = empty.narrow(dim, 0, 1)
        schedule_pointwise(empty, plan)
        return
    job, (rank, _) = job.arrange(kept, job.in_memory_order(job.reduced, job.prologue.inputs[0]))
    job = job._replace(reduced=tuple(range(rank, len(job.shape))))
    if len(job.reduced) > 1:
        _reduce_longest_first(job, plan, maximum, longest_run)
        return

    lines = Lines.of(job, plan.limits, column_width=8)
    tiling = plan.choose(VARIANTS, lines)
    options: dict[str, OptionValue] = {}
    if maximum:
        options = {"REDUCTION": "op_maximum", "IDENTITY": _LOWEST[job.value_dtype.kind]}
    # Parts of one element would reduce nothing, but their scratch tensor is compact, so it fits.
    length = tiling.part_length(lines)
    if longest_run is not None:
        length = min(length, longest_run * tiling.lanes * lines.step)
    if length >= lines.length:
        add_lines(plan, "reduce", lines, tiling, options)
        return
    parts = ceil_div(lines.length, length)
    for batch in batches(lines, parts):
        partial = partial_results(batch.job, batch.others, parts, _accumulator(job), plan)
        first = batch.job._replace(epilogue=Hook(), body=Hook(outputs=(partial,)))
        add_lines(plan, "reduce", batch._replace(job=first), tiling, options, length)
        rest = gather_parts(batch.job, partial, parts)
        schedule_reduction(rest, plan, maximum=maximum, longest_run=longest_run)


def gather_parts(job: Job, partial: Operand, parts: int) -> Job:
    """The job that reduces `partial_results` to what the whole job gives."""
    first, *rest = job.reduced
    for dim in rest:
        job = job.narrow(dim, 0, 1)
    strides = list(partial.strides)
    strides[first] = job.size // job.shape[first]
    source = partial._replace(name="parts", strides=tuple(strides), reach=0)
    return job.narrow(first, 0, parts)._replace(prologue=Hook(source.name, (source,)), body=Hook())


def _accumulator(job: Job) -> np.dtype[np.generic]:
    return np.dtype(f"{job.value_dtype.kind}4")


def _reduce_longest_first(job: Job, plan: Plan, maximum: bool, longest_run: int | None) -> None:
    """Reduce dimensions that do not collapse into one, one at a time."""
    longest = max(job.reduced, key=job.shape.__getitem__)
    others = [dim for dim in range(len(job.shape)) if dim != longest]
    partial = partial_results(job, others, 1, _accumulator(job), plan)
    first = job._replace(epilogue=Hook(outputs=(partial._replace(name="dst"),)), reduced=(longest,))
    schedule_reduction(first, plan, maximum=maximum, longest_run=longest_run)
    source = partial._replace(name="reduced")
    rest = job.narrow(longest, 0, 1)._replace(prologue=Hook(source.name, (source,)))
    schedule_reduction(rest, plan, maximum=maximum, longest_run=longest_run)


@dataclass(frozen=True)
class Reduce(Operation):
    """A reduction over distinct, non-negative axes. Integer sums are 32 bits wide, and wrap."""

    kind: Literal["sum", "mean", "max"]
    axes: tuple[int, ...]
    keepdims: bool = False

    variants = VARIANTS

    @property
    def name(self) -> str:
        return self.kind

    def infer(self, *inputs: Layout) -> tuple[Layout, ...]:
        (src,) = inputs
        dtype, quantized = src.dtype, src.quantization is not None
        if (self.kind == "mean" and not quantized) or (self.kind == "sum" and quantized):
            self.require_float(src)
        if self.kind == "max" and any(src.shape[axis] == 0 for axis in self.axes):
            raise ValueError(f"max: a reduced axis must not be empty, got shape {src.shape}")
        if self.kind == "sum" and dtype.kind != "f":
            dtype = np.dtype(f"{dtype.kind}4")
        shape = tuple(1 if dim in self.axes else src.shape[dim] for dim in self._kept(src))
        return (Layout.dense(shape, dtype, src.quantization),)

    def job(self, inputs: Layouts, outputs: Layouts, scalars: Scalars) -> Job:
        (src,), (dst,) = inputs, outputs
        axes = plain_axes(self._kept(src))
        prologue, epilogue, value_dtype = "src", "value", src.dtype
        if self.kind == "mean":
            count = src.size // dst.size
            if src.quantization is not None:  # The result has the same scale, so it cancels.
                steps = Quantization(1, src.quantization.offset)
                src, dst = src._replace(quantization=steps), dst._replace(quantization=steps)
            prologue, value_dtype = real_value("src", src, scalars), F32
            mean = f"value / {scalars.constant(count)}" if count else "NAN"
            epilogue = stored_value(mean, dst, scalars)
        return Job(
            src.shape,
            Hook(prologue, (Operand.of("src", 0, src, src.shape),)),
            Hook(epilogue, outputs=(Operand.of("dst", 1, dst, src.shape, axes),)),
            axes,
            self.axes,
            value_dtype,
        )

    def schedule(self, job: Job, plan: Plan) -> None:
        fine_steps = self.kind == "mean" and any(each.dtype == np.int16 for each in job.operands)
        longest_run = _EXACT_RUN if fine_steps else None
        schedule_reduction(job, plan, maximum=self.kind == "max", longest_run=longest_run)

    def _kept(self, src: Layout) -> list[int]:
        return [dim for dim in range(src.ndim) if self.keepdims or dim not in self.axes]
