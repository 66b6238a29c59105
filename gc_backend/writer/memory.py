"""Tensor arguments, and the samplers that say how tiles lie in them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

from gc_backend.compiler import glsl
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


def transfer(
    tile: Tile,
    tensor: TensorArgument,
    sampler: TensorSampler,
    coordinates: Mapping[str, str],
    *,
    loads: bool,
) -> list[str]:
    """The statements that move one element of a tile, given GLSL for its coordinates."""
    places, terms, wanted, inside = [], [str(tensor.offset)], [], []
    for name, code in coordinates.items():
        mode = getattr(sampler, "z" if name == "batch" else name)
        spans_z = name == "y" and sampler.format is SamplerFormat.X_YZ
        at = code if code == "0" else name
        if code != "0":
            places.append(f"{name} = {code}")
            terms.append(_spanning_term(tensor) if spans_z else f"{name} * {tensor.stride(name)}")
        if mode is AddressMode.SKIP_LESS_THAN_ZERO:
            wanted.append(f"{at} >= 0")
        elif mode is AddressMode.OVERLAPPING_MIN:
            if tile.width > 1:
                wanted.append(f"({at} == c ? c : 0) <= ({tensor.dim(name)} - 1) % {tile.width}")
        elif mode is not AddressMode.NONE:
            extent = f"{tensor.dim(name)} * {tensor.dim('z')}" if spans_z else tensor.dim(name)
            both_ends = mode is AddressMode.CLAMP_TO_BORDER and code != "0"
            inside.append(f"uint({at}) < uint({extent})" if both_ends else f"{at} < {extent}")

    statements = [f"int {', '.join(places)};"] if places else []
    statements.append(f"uint index = uint({' + '.join(terms)});")
    if conditions := wanted + inside:
        statements.append(f"bool moves = {_all(conditions)};")
    if not loads:
        store = f"{tensor}_put(index, bits_of({tile.at()}));"
        return [*statements, f"if (moves) {store}" if conditions else store]
    value = f"{glsl.storage_type(tile.dtype)}_value"
    if not conditions:
        return [*statements, f"{tile.at()} = {value}({tensor}_get(index));"]
    # Without branches, the loads of a tile are in flight together.
    other = f"mix(bits_of({tile.at()}), 0u, {_all(wanted)})" if wanted else "0u"
    statements.append(f"uint loaded = {tensor}_get(moves ? index : 0u), other = {other};")
    return [*statements, f"{tile.at()} = {value}(moves ? loaded : other);"]


def _all(conditions: Sequence[str]) -> str:
    """Their conjunction. `&&` branches, and SwiftShader cannot compile many branches in a loop."""
    listed = ", ".join(conditions)
    return f"all(bvec{len(conditions)}({listed}))" if len(conditions) > 1 else listed


def _spanning_term(tensor: TensorArgument) -> str:
    rows = f"max({tensor.dim('y')}, 1)"
    return f"y / {rows} * {tensor.stride('z')} + y % {rows} * {tensor.stride('y')}"
