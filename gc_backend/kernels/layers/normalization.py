"""Batch, per-channel and local response normalization of (N, C, ...) tensors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar, get_args

from gc_backend.compiler import glsl
from gc_backend.core import AccessWindow, Layout, TensorInfo, Window, as_int
from gc_backend.kernels.base import Kernel
from gc_backend.kernels.job import F32, Hook, Job, Operand, Scalars
from gc_backend.kernels.layers.arguments import as_choice
from gc_backend.kernels.layers.base import UnaryKernel, sliding_accesses, sliding_valid_region
from gc_backend.kernels.layers.sliding import VARIANTS, Slide, Sliding, schedule_sliding
from gc_backend.kernels.layers.tiles import Side, as_planes, planes_job, sides_of
from gc_backend.kernels.operation import Layouts, Operation
from gc_backend.kernels.plan import Plan
from gc_backend.kernels.pointwise import Pointwise
from gc_backend.kernels.words import as_finite, float_word
from gc_backend.runtime import DeviceLike, Tensor

Across = Literal["channels", "width", "plane"]

_T = TypeVar("_T")


@dataclass(frozen=True)
class PerChannel(Pointwise):
    """A function of a tensor and of vectors that have one value for each of its channels."""

    #: The vectors' names.
    vectors: tuple[str, ...]

    def infer(self, *inputs: Layout) -> tuple[Layout, ...]:
        src, *vectors = inputs
        self.require_float(src)
        if src.ndim < 2:
            raise ValueError(f"{self.name}: the input must be (N, C, ...), got shape {src.shape}")
        for name, vector in zip(self.vectors, vectors, strict=True):
            if vector.dtype != F32:
                self.require_same_type(src, vector)
            if vector.shape != src.shape[1:2]:
                raise ValueError(
                    f"{self.name}: {name} must have shape {src.shape[1:2]} for an input of shape "
                    f"{src.shape}, got {vector.shape}"
                )
        return (Layout.dense(src.shape, src.dtype),)

    def job(self, inputs: Layouts, outputs: Layouts, scalars: Scalars) -> Job:
        src, *vectors = inputs
        columns = [vector.select((slice(None), *[None] * (src.ndim - 2))) for vector in vectors]
        return super().job([src, *columns], outputs, scalars)


@dataclass(frozen=True)
class BatchNorm(PerChannel):
    """Its run-time word is epsilon."""

    @property
    def name(self) -> str:
        return "batch_norm"

    def expression(
        self, names: Sequence[str], inputs: Layouts, outputs: Layouts, scalars: Scalars
    ) -> str:
        arguments = [*names[:3], *self._affine(names), scalars.runtime(0)]
        return f"op_batch_norm({', '.join(arguments)})"

    def schedule(self, job: Job, plan: Plan) -> None:
        if len(job.operands) <= plan.limits.bindings:
            super().schedule(job, plan)
            return
        # Too many operands for this device: normalize into float32 first, then scale and shift.
        layout = Layout.dense(job.shape, F32)
        middle = Operand.of("normalized", plan.add_scratch(layout), layout, job.shape)
        statistics, rest = job.prologue.inputs[:3], job.prologue.inputs[3:]
        names = [operand.name for operand in job.prologue.inputs]
        normalize = f"op_batch_norm({', '.join(names[:3])}, 1.0, 0.0, {glsl.scalar(0, F32)})"
        scale = f"op_affine(normalized, {', '.join(self._affine(names))})"
        first = job._replace(prologue=Hook(normalize, statistics), epilogue=Hook(outputs=(middle,)))
        super().schedule(first, plan)
        super().schedule(job._replace(prologue=Hook(scale, (middle, *rest))), plan)

    def _affine(self, names: Sequence[str]) -> tuple[str, str]:
        """The weight and the bias in GLSL, from the names of all inputs."""
        given = dict(zip(self.vectors, names[1:], strict=True))
        return given.get("weight", "1.0"), given.get("bias", "0.0")


@dataclass(frozen=True)
class NormalizeChannels(PerChannel):
    vectors: tuple[str, ...] = ("mean", "std")

    @property
    def name(self) -> str:
        return "normalize_channels"

    def expression(
        self, names: Sequence[str], inputs: Layouts, outputs: Layouts, scalars: Scalars
    ) -> str:
        return f"op_normalize_channels({', '.join(names)})"


def batch_norm_of(
    src: _T, mean: _T, var: _T, weight: _T | None, bias: _T | None
) -> tuple[BatchNorm, list[_T]]:
    """The operation and its inputs, without the absent ones."""
    optional = {"weight": weight, "bias": bias}
    vectors = {"running_mean": mean, "running_var": var}
    vectors |= {name: each for name, each in optional.items() if each is not None}
    return BatchNorm(tuple(vectors)), [src, *vectors.values()]


def epsilon_word(eps: float) -> bytes:
    """Batch normalization's run-time word."""
    if as_finite("batch_norm: eps", eps) < 0:
        raise ValueError(f"batch_norm: eps must not be negative, got {eps}")
    return float_word("batch_norm: eps", eps)


@dataclass(frozen=True)
class LocalResponseNorm(Operation):
    """Its run-time words are the coefficient of the sum of squares, beta and k."""

    size: int
    across: Across

    variants = VARIANTS

    @property
    def name(self) -> str:
        return "local_response_norm"

    def slides(self, rank: int) -> dict[int, Slide]:
        """The window along each negative axis that it spans."""
        axes = {"channels": [1 - rank], "width": [-1], "plane": [-2, -1]}[self.across]
        return dict.fromkeys(axes, Slide(self.size, padding=self.size // 2))

    def infer(self, *inputs: Layout) -> tuple[Layout, ...]:
        (src,) = inputs
        self.require_float(src)
        if src.ndim < (4 if self.across == "plane" else 3):
            form = "(N, C, ..., H, W)" if self.across == "plane" else "(N, C, ..., W)"
            raise ValueError(f"{self.name}: the input must be {form}, got shape {src.shape}")
        return (Layout.dense(src.shape, src.dtype),)

    def job(self, inputs: Layouts, outputs: Layouts, scalars: Scalars) -> Job:
        (src,), (dst,) = inputs, outputs
        dims = [1] if self.across == "channels" else [src.ndim - 2, src.ndim - 1]
        parameters = ", ".join([scalars.runtime(index) for index in range(3)])
        job = planes_job(src, dst, dims, f"op_local_response(centre, value, {parameters})")
        centre = Operand.of("centre", 0, src, job.shape)
        return job._replace(epilogue=job.epilogue._replace(inputs=(centre,)))

    def schedule(self, job: Job, plan: Plan) -> None:
        sides, slides = sides_of(job), self._plane_slides(len(job.shape))
        if self.across == "channels":
            # The channels become the rows of planes whose columns are the pixels.
            job, _ = job.arrange([1], [0, *range(2, len(job.shape))])
            job = as_planes(job._replace(origin=(job.start(0), *[0] * (len(job.shape) - 1))), 0)
            (src,) = job.body.inputs
            sides.append(Side(job.shape[-1], src.strides[-1]))
            src = src._replace(strides=(*src.strides[:-1], 0))
            job = job._replace(body=job.body._replace(inputs=(src,)))
            slides[0] = Slide(self.size, padding=self.size // 2)
        else:
            job = as_planes(job)
        schedule_sliding(Sliding(job, plan.limits, "SQUARES", sides, slides), plan)

    def accesses(self, infos: Sequence[TensorInfo], window: Window) -> list[AccessWindow]:
        src, dst = infos
        if self.across == "channels":
            return []
        return sliding_accesses(src, dst, self._plane_slides(src.ndim))

    def _plane_slides(self, rank: int) -> list[Slide]:
        within = {} if self.across == "channels" else self.slides(rank)
        return [within.get(axis, Slide(1)) for axis in (-2, -1)]


def local_response(
    size: int, alpha: float, beta: float, k: float, across: str
) -> tuple[LocalResponseNorm, bytes]:
    """The operation and its run-time words, from a caller's arguments."""
    name = "local_response_norm"
    operation = LocalResponseNorm(
        as_int(f"{name}: size", size, 1), as_choice(f"{name}: across", across, get_args(Across))
    )
    area = math.prod(slide.taps for slide in operation.slides(4).values())
    numbers = (
        as_finite(f"{name}: alpha", alpha) / area,
        as_finite(f"{name}: beta", beta),
        as_finite(f"{name}: k", k),
    )
    return operation, b"".join([float_word(name, number) for number in numbers])


class BatchNormalizationKernel(Kernel):
    """`dst = weight * (src - mean) / sqrt(var + eps) + bias` along axis 1. `dst` may be `src`."""

    family = BatchNorm

    @classmethod
    def validate(
        cls,
        src: TensorInfo,
        mean: TensorInfo,
        var: TensorInfo,
        dst: TensorInfo,
        *,
        weight: TensorInfo | None = None,
        bias: TensorInfo | None = None,
        eps: float = 1e-5,
    ) -> None:
        """Raise unless the kernel can be configured so. Needs no device."""
        epsilon_word(eps)
        cls._validate(*batch_norm_of(src, mean, var, weight, bias), (dst,))

    def configure(
        self,
        src: TensorInfo,
        mean: TensorInfo,
        var: TensorInfo,
        dst: TensorInfo,
        *,
        weight: TensorInfo | None = None,
        bias: TensorInfo | None = None,
        eps: float = 1e-5,
        device: DeviceLike = None,
        variant: str | None = None,
    ) -> None:
        """Choose the variant and the window, and compile."""
        operation, inputs = batch_norm_of(src, mean, var, weight, bias)
        self._configure(operation, inputs, (dst,), device, variant, epsilon_word(eps))

    def run(
        self,
        src: Tensor,
        mean: Tensor,
        var: Tensor,
        dst: Tensor,
        *,
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        window: Window | None = None,
    ) -> None:
        """Queue the kernel on its whole window, or on a sub-window."""
        operation, inputs = batch_norm_of(src, mean, var, weight, bias)
        configured = self._configured("run").operation
        if isinstance(configured, BatchNorm) and operation != configured:
            raise ValueError(
                f"batch_norm: configured for {configured.vectors}, got {operation.vectors}"
            )
        self._run(inputs, (dst,), window)


class NormalizeChannelsKernel(Kernel):
    """`dst = (src - mean) / std` along axis 1. `dst` may be `src`."""

    family = NormalizeChannels

    @classmethod
    def validate(cls, src: TensorInfo, mean: TensorInfo, std: TensorInfo, dst: TensorInfo) -> None:
        """Raise unless the kernel can be configured so. Needs no device."""
        cls._validate(NormalizeChannels(), (src, mean, std), (dst,))

    def configure(
        self,
        src: TensorInfo,
        mean: TensorInfo,
        std: TensorInfo,
        dst: TensorInfo,
        *,
        device: DeviceLike = None,
        variant: str | None = None,
    ) -> None:
        """Choose the variant and the window, and compile."""
        self._configure(NormalizeChannels(), (src, mean, std), (dst,), device, variant)

    def run(
        self, src: Tensor, mean: Tensor, std: Tensor, dst: Tensor, *, window: Window | None = None
    ) -> None:
        """Queue the kernel on its whole window, or on a sub-window."""
        self._run((src, mean, std), (dst,), window)


class LocalResponseNormKernel(UnaryKernel):
    """Local response normalization; the arguments are those of `local_response_norm`."""

    family = LocalResponseNorm

    @classmethod
    def validate(
        cls,
        src: TensorInfo,
        dst: TensorInfo,
        size: int,
        alpha: float = 1e-4,
        beta: float = 0.75,
        k: float = 1.0,
        *,
        across: str = "channels",
    ) -> None:
        """Raise unless the kernel can be configured so. Needs no device."""
        cls._validate(local_response(size, alpha, beta, k, across)[0], (src,), (dst,))

    def configure(
        self,
        src: TensorInfo,
        dst: TensorInfo,
        size: int,
        alpha: float = 1e-4,
        beta: float = 0.75,
        k: float = 1.0,
        *,
        across: str = "channels",
        device: DeviceLike = None,
        variant: str | None = None,
    ) -> None:
        """Choose the variant and the window, pad for a window within maps, and compile."""
        operation, words = local_response(size, alpha, beta, k, across)
        self._configure(operation, (src,), (dst,), device, variant, words)
        dst.valid_region = sliding_valid_region(src, dst, operation.slides(src.ndim))
