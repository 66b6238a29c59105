"""GEMM's last step: dst += beta * src."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gc_backend.core import (
    AccessWindow,
    AccessWindowHorizontal,
    Layout,
    Steps,
    TensorInfo,
    Window,
    calculate_max_window,
)
from gc_backend.kernels.access import PACKET_BYTES
from gc_backend.kernels.base import Kernel
from gc_backend.kernels.job import Job, Scalars
from gc_backend.kernels.operation import Layouts
from gc_backend.kernels.plan import Plan
from gc_backend.kernels.pointwise import Pointwise, schedule_pointwise
from gc_backend.kernels.words import float_word
from gc_backend.runtime import DeviceLike, Tensor


def add_scaled(dst: str, src: str, beta: str) -> str:
    """GLSL for `dst + beta * src`. GEMM's epilogue uses it too."""
    return f"op_add_scaled({dst}, {src}, {beta})"


@dataclass(frozen=True)
class MatrixAddition(Pointwise):
    """Takes `src` and the old `dst`. Beta is the `baked` float32, or else a run-time scalar."""

    baked: bytes | None = None

    @property
    def name(self) -> str:
        return "matrix_addition"

    @property
    def _beta(self) -> float | None:
        return None if self.baked is None else float(np.frombuffer(self.baked, np.float32)[0])

    def infer(self, *inputs: Layout) -> tuple[Layout, ...]:
        src, dst = inputs
        self.require_float(src, dst)
        if src.shape != dst.shape:
            raise ValueError(
                f"{self.name}: src and dst must have one shape, got {src.shape} and {dst.shape}"
            )
        return (Layout.dense(dst.shape, dst.dtype),)

    def expression(
        self, names: Sequence[str], inputs: Layouts, outputs: Layouts, scalars: Scalars
    ) -> str:
        beta = scalars.runtime(0) if self._beta is None else "float(BETA)"
        return add_scaled(names[1], names[0], beta)

    def job(self, inputs: Layouts, outputs: Layouts, scalars: Scalars) -> Job:
        job = super().job(inputs, outputs, scalars)
        if self._beta is None:
            return job
        if self._beta == 0:  # src is not read, so that its NaNs do not spread.
            job = job._replace(prologue=job.prologue._replace(code=job.prologue.inputs[1].name))
        return job._replace(options={"BETA": self._beta})

    def schedule(self, job: Job, plan: Plan) -> None:
        schedule_pointwise(job, plan, "gemm_ma")

    def window(self, inputs: Layouts, outputs: Layouts) -> Window:
        step = PACKET_BYTES // outputs[0].dtype.itemsize if outputs[0].shape else 1
        return calculate_max_window(outputs[0].shape, Steps(step))

    def accesses(self, infos: Sequence[TensorInfo], window: Window) -> list[AccessWindow]:
        return [AccessWindowHorizontal(info, 0, window.x.step) for info in infos]


class GEMMMatrixAdditionKernel(Kernel):
    """`dst += beta * src` in float32 or float16, with beta built into the shader as `BETA`."""

    family = MatrixAddition

    @classmethod
    def validate(cls, src: TensorInfo, dst: TensorInfo, beta: float = 1.0) -> None:
        """Raise unless the kernel can be configured so. Needs no device."""
        cls._validate(_operation(beta), (src, dst), (dst,))

    def configure(
        self,
        src: TensorInfo,
        dst: TensorInfo,
        beta: float = 1.0,
        *,
        device: DeviceLike = None,
        variant: str | None = None,
    ) -> None:
        """Choose the variant and the window, pad rows to whole vectors if possible, and compile."""
        self._configure(_operation(beta), (src, dst), (dst,), device, variant)

    def run(self, src: Tensor, dst: Tensor, *, window: Window | None = None) -> None:
        """Queue the kernel on its whole window, or on a sub-window."""
        self._run((src, dst), (dst,), window)


def _operation(beta: float) -> MatrixAddition:
    return MatrixAddition(float_word("matrix_addition: beta", beta))
