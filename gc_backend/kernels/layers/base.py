"""What the layers' kernel classes share."""

from collections.abc import Sequence

from gc_backend.core import (
    AccessWindow,
    AccessWindowRectangle,
    AccessWindowStatic,
    TensorInfo,
    ValidRegion,
    Window,
    ceil_div,
    round_up,
)
from gc_backend.kernels.access import PACKET_BYTES
from gc_backend.kernels.base import Kernel
from gc_backend.kernels.layers.sliding import Slide
from gc_backend.runtime import Tensor


class UnaryKernel(Kernel):
    """A kernel that computes `dst` from `src`."""

    def run(self, src: Tensor, dst: Tensor, *, window: Window | None = None) -> None:
        """Queue the kernel on its whole window, or on a sub-window."""
        self._run((src,), (dst,), window)


class PairKernel(Kernel):
    """A kernel that computes `dst` from `a` and `b`."""

    def run(self, a: Tensor, b: Tensor, dst: Tensor, *, window: Window | None = None) -> None:
        """Queue the kernel on its whole window, or on a sub-window."""
        self._run((a, b), (dst,), window)


def sliding_accesses(
    src: TensorInfo, dst: TensorInfo, slides: Sequence[Slide]
) -> list[AccessWindow]:
    """The rectangle under each window, and rows of whole vectors, which the shader loads faster."""
    y, x = slides
    vector = PACKET_BYTES // src.element_size
    right = round_up(max(src.extent(-1), x.corner(dst.extent(-1) - 1) + x.reach()), vector)
    return [
        AccessWindowRectangle(
            src, -x.padding, -y.padding, x.reach(), y.reach(), x.stride, y.stride
        ),
        AccessWindowStatic(src, -round_up(x.padding, vector), 0, right, src.extent(-2)),
        AccessWindowStatic(dst, 0, 0, round_up(dst.extent(-1), vector), dst.extent(-2)),
    ]


def sliding_valid_region(src: TensorInfo, dst: TensorInfo, slides: dict[int, Slide]) -> ValidRegion:
    """The outputs whose windows, along the negative axes in `slides`, cover no invalid input."""
    spans = []
    for axis in range(-src.ndim, 0):
        (start, end), slide = src.valid_region.span(axis), slides.get(axis, Slide(1))
        count = dst.shape[axis]
        first = ceil_div(start + slide.padding, slide.stride) if start else 0
        stop = (end + slide.padding - slide.reach()) // slide.stride + 1
        spans.append((min(first, count), count if end == src.shape[axis] else min(stop, count)))
    return ValidRegion.from_spans(spans)
