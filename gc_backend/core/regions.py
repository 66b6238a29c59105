"""The margins around a tensor's planes and the boxes inside it."""

from collections.abc import Iterable
from typing import NamedTuple

from gc_backend.core.shapes import Shape, as_int, as_ints, as_shape, describe

Span = tuple[int, int]
"""A half-open range of coordinates along one axis."""


class Padding(NamedTuple):
    """Elements on each side of an XY plane. Also serves as a border's size."""

    top: int = 0
    right: int = 0
    bottom: int = 0
    left: int = 0


NO_PADDING = Padding()


def as_padding(what: str, padding: object) -> Padding:
    """Four sides, none negative, as a Padding of plain ints."""
    if not isinstance(padding, (tuple, list)) or len(padding) != len(Padding._fields):
        raise TypeError(
            f"{what} must be a Padding(top, right, bottom, left), got {describe(padding)}"
        )
    return Padding(*(as_int(f"{what}: each side", side, minimum=0) for side in padding))


class ValidRegion(NamedTuple):
    """The box of meaningful elements: its first corner and its extents, in NumPy order."""

    anchor: tuple[int, ...]
    shape: Shape

    @classmethod
    def whole(cls, shape: Shape) -> "ValidRegion":
        """The region that covers a tensor of `shape`."""
        return cls((0,) * len(shape), shape)

    @classmethod
    def from_spans(cls, spans: Iterable[Span]) -> "ValidRegion":
        """The region with one `(start, end)` per axis. An end before its start gives extent 0."""
        ranges = list(spans)
        anchor = tuple(start for start, _ in ranges)
        return cls(anchor, tuple(max(0, end - start) for start, end in ranges))

    def span(self, axis: int) -> Span:
        """`(start, end)` along a negative axis; `(0, 1)` beyond the rank."""
        if axis < -len(self.shape):
            return 0, 1
        return self.anchor[axis], self.anchor[axis] + self.shape[axis]

    def fits(self, shape: Shape) -> bool:
        """Whether the region has the rank of `shape` and lies inside it."""
        return len(self.shape) == len(shape) and all(
            self.span(axis)[1] <= shape[axis] for axis in range(-len(shape), 0)
        )


def as_region(what: str, region: object) -> ValidRegion:
    """An anchor and a shape of one rank, nothing negative, as a ValidRegion of plain ints."""
    if not isinstance(region, tuple) or len(region) != len(ValidRegion._fields):
        raise TypeError(f"{what} must be a ValidRegion(anchor, shape), got {describe(region)}")
    anchor, shape = as_ints(f"{what}: anchor", region[0], minimum=0), as_shape(region[1])
    if len(anchor) != len(shape):
        raise ValueError(f"{what} needs one coordinate per axis, got {anchor} for shape {shape}")
    return ValidRegion(anchor, shape)


def intersect_spans(*spans: Span) -> Span:
    """The coordinates in all of `spans`. The end lies before the start if they are apart."""
    return max(start for start, _ in spans), min(end for _, end in spans)


def intersect_valid_regions(first: ValidRegion, *others: ValidRegion) -> ValidRegion:
    """The elements that are valid in every region. All must have the same rank."""
    regions = [as_region("intersect_valid_regions: a region", each) for each in (first, *others)]
    rank = len(regions[0].shape)
    if any(len(region.shape) != rank for region in regions):
        shapes = " and ".join(str(region.shape) for region in regions)
        raise ValueError(f"intersect_valid_regions: ranks must be equal, got shapes {shapes}")
    return ValidRegion.from_spans(
        intersect_spans(*(region.span(axis) for region in regions)) for axis in range(-rank, 0)
    )
