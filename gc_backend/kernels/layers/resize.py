"""Nearest and bilinear resizing of the last two axes (see shaders/resize.comp)."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple, get_args

from gc_backend.core import Layout, TensorInfo, ValidRegion, as_bool, check_instance
from gc_backend.kernels.job import Hook, Job, Scalars
from gc_backend.kernels.layers.arguments import as_choice
from gc_backend.kernels.layers.base import UnaryKernel
from gc_backend.kernels.layers.pooling import check_planes
from gc_backend.kernels.layers.tiles import (
    Piece,
    Tile,
    add_tiles,
    as_planes,
    pin,
    planes_job,
    sides_of,
)
from gc_backend.kernels.operation import Layouts, Operation
from gc_backend.kernels.plan import Plan, Variant, always
from gc_backend.runtime import DeviceLike

Mode = Literal["nearest", "nearest-exact", "bilinear"]

_HALF = Fraction(1, 2)

VARIANTS: tuple[Variant[Job, Tile], ...] = (
    Variant("tiles", lambda job: job.size >= 2**19, lambda _: Tile(128, width=4, rows=4)),
    Variant("rows", always, lambda _: Tile(128, width=4, rows=1)),
)


class _Course(NamedTuple):
    """Along one axis, output `o` samples the input at `start + o * step`."""

    start: Fraction
    step: Fraction

    def position(self, output: int) -> Fraction:
        return self.start + output * self.step


def _fixed_point(name: str, number: Fraction) -> dict[str, int]:
    # Rounded up, so that a sum that should be a whole number is not just below it.
    bits = math.ceil(number * 2**64)
    return {f"{name}_{word}": bits >> 64 - 32 * word & 0xFFFFFFFF for word in range(3)}


@dataclass(frozen=True)
class Resize(Operation):
    """Resizes planes to `size`."""

    mode: Mode
    size: tuple[int, ...]
    align_corners: bool = False
    #: The inputs to an output along y and x, if that is not the ratio of the sizes.
    ratios: tuple[Fraction, ...] | None = None

    variants = VARIANTS

    @property
    def name(self) -> str:
        return "interpolate"

    def infer(self, *inputs: Layout) -> tuple[Layout, ...]:
        (src,) = inputs
        if self.mode == "bilinear":
            self.require_float(src)
        check_planes(self.name, src.shape)
        if len(self.size) != 2 or min(self.size) < 1:
            raise ValueError(f"interpolate: the new H and W must be above 0, got {self.size}")
        return (Layout.dense((*src.shape[:-2], *self.size), src.dtype, src.quantization),)

    def job(self, inputs: Layouts, outputs: Layouts, scalars: Scalars) -> Job:
        (src,), (dst,) = inputs, outputs
        return planes_job(src, dst, (src.ndim - 2, src.ndim - 1))._replace(value_dtype=src.dtype)

    def schedule(self, job: Job, plan: Plan) -> None:
        add_tiles(plan, "resize", as_planes(job), plan.choose(VARIANTS, job), self._piece)

    def valid_region(self, src: TensorInfo) -> ValidRegion:
        """The outputs that read only valid inputs."""
        spans = [src.valid_region.span(axis) for axis in range(-src.ndim, 0)]
        for axis in (-2, -1):
            extent, (start, end) = src.shape[axis], spans[axis]
            reads = [self._read(axis, extent, at, 1) for at in range(self.size[axis])]
            valid = [at for at, read in enumerate(reads) if start <= read.start < read.stop <= end]
            spans[axis] = (valid[0], valid[-1] + 1) if valid else (0, 0)
        return ValidRegion.from_spans(spans)

    def _course(self, axis: int, extent: int) -> _Course:
        size = self.size[axis]
        if self.align_corners:
            return _Course(Fraction(0), Fraction(extent - 1, max(size - 1, 1)))
        step = Fraction(extent, size) if self.ratios is None else self.ratios[axis]
        starts = {"nearest": Fraction(0), "nearest-exact": step / 2, "bilinear": step / 2 - _HALF}
        return _Course(starts[self.mode], step)

    def _read(self, axis: int, extent: int, first: int, count: int) -> range:
        """The inputs that `count` outputs from `first` read."""
        course = self._course(axis, extent)
        low, high = (max(math.floor(course.position(at)), 0) for at in (first, first + count - 1))
        return range(min(low, extent - 1), min(high + 1 + (self.mode == "bilinear"), extent))

    def _piece(self, job: Job, _: Tile) -> Piece:
        arguments: dict[str, int] = {}
        read, sides = [], sides_of(job)
        for axis, letter, name in ((-2, "Y", "ROW"), (-1, "X", "COLUMN")):
            extent, pitch = sides[axis]
            course = self._course(axis, extent)
            read.append(self._read(axis, extent, job.start(axis), job.shape[axis]))
            arguments |= _fixed_point(f"START_{letter}", course.position(job.start(axis)))
            arguments |= _fixed_point(f"STEP_{letter}", course.step)
            arguments |= {f"LAST_{name}": read[-1][-1], f"{name}_PITCH": pitch}
        body = Hook(inputs=(pin(job.body.inputs[0], job.shape, sides, read),))
        options = {"BILINEAR": 1} if self.mode == "bilinear" else {}
        return Piece(job._replace(body=body), options, arguments)


def resize(
    mode: str,
    size: tuple[int, ...],
    align_corners: bool | None,
    ratios: tuple[Fraction, ...] | None = None,
) -> Resize:
    """The operation, from a caller's arguments."""
    checked = as_choice("interpolate: mode", mode, get_args(Mode))
    aligned = align_corners is not None and as_bool("interpolate: align_corners", align_corners)
    if aligned and checked != "bilinear":
        raise ValueError(f"interpolate: align_corners needs mode 'bilinear', got {mode!r}")
    return Resize(checked, size, aligned, ratios)


class ResizeKernel(UnaryKernel):
    """Resizes the last two axes to those of `dst`; the arguments are those of `interpolate`."""

    family = Resize

    @classmethod
    def validate(
        cls, src: TensorInfo, dst: TensorInfo, mode: str = "nearest", align_corners: bool = False
    ) -> None:
        """Raise unless the kernel can be configured so. Needs no device."""
        cls._validate(resize(mode, _size_of(dst), align_corners), (src,), (dst,))

    def configure(
        self,
        src: TensorInfo,
        dst: TensorInfo,
        mode: str = "nearest",
        align_corners: bool = False,
        *,
        device: DeviceLike = None,
        variant: str | None = None,
    ) -> None:
        """Choose the variant and the window, and compile."""
        operation = resize(mode, _size_of(dst), align_corners)
        self._configure(operation, (src,), (dst,), device, variant)
        if src.valid_region.shape != src.shape:
            dst.valid_region = operation.valid_region(src)


def _size_of(dst: TensorInfo) -> tuple[int, ...]:
    return check_instance("ResizeKernel: dst", dst, TensorInfo).shape[-2:]
