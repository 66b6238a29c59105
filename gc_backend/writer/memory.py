"""Tensor arguments, and the samplers that say how tiles lie in them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from gc_backend.core import Shape, check_instance, describe
from gc_backend.writer.tiles import INT, DType, Tile

#: A tensor's dimensions, outermost first. Batch spans all the axes before z.
DIMENSIONS = ("batch", "z", "y", "x")


def folded(shape: Shape) -> Shape:
    """The extents of a shape's batch, z, y and x."""
    padded = (1, 1, 1, *shape)
    return (math.prod(padded[:-3]), *padded[-3:])


class AddressMode(Enum):
    """What becomes of an element whose coordinate is outside the tensor."""

    #: Nothing is checked.
    NONE = "none"
    #: Beyond either end it loads as zero, and is not stored.
    CLAMP_TO_BORDER = "clamp to border"
    #: The same, but only the far end is checked.
    CLAMP_TO_BORDER_MAX_ONLY = "clamp to border, max only"
    #: Below zero it is neither loaded nor stored. The far end is not checked.
    SKIP_LESS_THAN_ZERO = "skip less than zero"
    #: For x: the tile at 0 is the partial one, and moves only `extent % width` columns.
    OVERLAPPING_MIN = "overlapping min"


class SamplerFormat(Enum):
    #: Each coordinate has its own dimension.
    X_Y_Z = "x, y, z"
    #: The y coordinate runs on through z, whose own coordinate must be 0.
    X_YZ = "x, yz"


@dataclass(frozen=True, kw_only=True)
class TensorSampler:
    """A format and an address mode for each coordinate. The mode of z also applies to batch."""

    format: SamplerFormat = SamplerFormat.X_Y_Z
    x: AddressMode = AddressMode.CLAMP_TO_BORDER
    y: AddressMode = AddressMode.CLAMP_TO_BORDER
    z: AddressMode = AddressMode.CLAMP_TO_BORDER

    def __post_init__(self) -> None:
        check_instance("TensorSampler: format", self.format, SamplerFormat)
        for name in "xyz":
            mode = check_instance(f"TensorSampler: {name}", getattr(self, name), AddressMode)
            if mode is AddressMode.OVERLAPPING_MIN and name != "x":
                raise ValueError(f"TensorSampler: OVERLAPPING_MIN is for x only, got it for {name}")


class TensorArgument:
    """A tensor that the kernel will be given. In an f-string, it gives its GLSL name."""

    def __init__(
        self, name: str, variable: str, dtype: DType, shape: Shape | None, scope: object
    ) -> None:
        self.name = name
        self.dtype = dtype
        #: None if the kernel takes any shape.
        self.shape = shape
        self.scope = scope
        self.is_written = False
        #: The numbers that the kernel has asked for, such as "dim_x". Only these are passed.
        self.components: list[str] = []
        self._variable = variable

    def dim(self, dimension: str) -> Tile:
        """The extent of "x", "y", "z" or "batch", as an int32 scalar."""
        position = _position(dimension)
        if self.shape is None:
            return self._component(f"dim_{dimension}")
        return Tile(str(folded(self.shape)[position]), INT)

    def stride(self, dimension: str) -> Tile:
        """The stride of a dimension, in elements."""
        _position(dimension)
        return self._component(f"stride_{dimension}")

    @property
    def offset(self) -> Tile:
        """The index of the first element."""
        return self._component("offset")

    def __str__(self) -> str:
        return self._variable

    def _component(self, name: str) -> Tile:
        if name not in self.components:
            self.components.append(name)
        return Tile(f"{self}_{name}", INT, scope=self.scope)


def _position(dimension: str) -> int:
    if not isinstance(dimension, str) or dimension not in DIMENSIONS:
        raise ValueError(f"a dimension must be one of {DIMENSIONS}, got {describe(dimension)}")
    return DIMENSIONS.index(dimension)


class Access(NamedTuple):
    """GLSL for one element's transfer, in terms of the variables x, y, z and batch."""

    element: str
    #: Conditions for it to be moved at all, and for it not to be border.
    wanted: list[str]
    inside: list[str]


def access(
    tensor: TensorArgument, sampler: TensorSampler, coordinates: Mapping[str, str], width: int
) -> Access:
    """How a tile of some width is addressed. Dimensions without a coordinate are at 0."""
    terms = [str(tensor.offset)]
    wanted, inside = [], []
    for name in DIMENSIONS:
        mode = getattr(sampler, "z" if name == "batch" else name)
        if name not in coordinates:
            continue
        if name == "y" and sampler.format is SamplerFormat.X_YZ:
            rows = tensor.dim("y") if tensor.shape is None or 0 not in tensor.shape else "1"
            extent = f"{tensor.dim('y')} * {tensor.dim('z')}"
            terms += [f"y / {rows} * {tensor.stride('z')}", f"y % {rows} * {tensor.stride('y')}"]
        else:
            unchecked = mode in (AddressMode.NONE, AddressMode.SKIP_LESS_THAN_ZERO)
            extent = "" if unchecked else str(tensor.dim(name))
            terms.append(f"{name} * {tensor.stride(name)}")
        if mode is AddressMode.CLAMP_TO_BORDER:
            inside.append(f"uint({name}) < uint({extent})")
        elif mode is AddressMode.CLAMP_TO_BORDER_MAX_ONLY:
            inside.append(f"{name} < {extent}")
        elif mode is AddressMode.SKIP_LESS_THAN_ZERO:
            wanted.append(f"{name} >= 0")
        elif mode is AddressMode.OVERLAPPING_MIN and width > 1:
            wanted.append(f"(x != c || c <= ({extent} - 1) % {width})")
    return Access(f"uint({' + '.join(terms)})", wanted, inside)
