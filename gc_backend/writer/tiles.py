"""Tiles: small matrices that live in an invocation's registers, and views of them."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from gc_backend.compiler import float_literal, glsl
from gc_backend.core import as_dtype, as_int, describe

DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
INT: DType = np.dtype(np.int32)
MAX_ELEMENTS = 1024


def type_text(dtype: DType) -> str:
    """The GLSL type that holds a tile's elements."""
    return "bool" if dtype == BOOL else glsl.arithmetic_type(dtype)


def as_held(expression: str, dtype: DType) -> str:
    """A result brought into its type: float16 rounds, and narrow integers wrap."""
    return expression if dtype == BOOL else glsl.as_stored(expression, dtype)


def literal(what: str, value: object, dtype: DType) -> str:
    """GLSL for a Python or NumPy number, which must suit the type."""
    if dtype == BOOL and isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if dtype.kind == "f" and isinstance(value, Real):
        try:
            with np.errstate(over="ignore"):
                return float_literal(float(dtype.type(float(value))))
        except OverflowError:
            raise ValueError(f"{what} must fit a float, got {describe(value)}") from None
    if dtype.kind not in "iu" or not isinstance(value, Integral):
        raise TypeError(f"{what} must be a {dtype} tile or number, got {describe(value)}")
    number = int(value)
    if not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
        raise ValueError(f"{what} must fit {dtype}, got {describe(value)}")
    if dtype.kind == "u":
        return f"{number}u"
    return str(number) if number >= 0 else f"({number})"


@dataclass(frozen=True, init=False)
class TileInfo:
    """A tile's type, which is a tensor's dtype or bool, and its size."""

    dtype: DType
    height: int
    width: int

    def __init__(self, dtype: DTypeLike, height: int = 1, width: int = 1) -> None:
        height, width = as_int("TileInfo: height", height, 1), as_int("TileInfo: width", width, 1)
        if height * width > MAX_ELEMENTS:
            raise ValueError(
                f"TileInfo: a tile has at most {MAX_ELEMENTS} elements, got {height} by {width}"
            )
        is_named = isinstance(dtype, str | type | np.dtype)
        is_bool = is_named and dtype in (bool, np.bool_, "bool")
        object.__setattr__(self, "dtype", BOOL if is_bool else as_dtype(dtype))
        object.__setattr__(self, "height", height)
        object.__setattr__(self, "width", width)


@dataclass(frozen=True)
class Tile:
    """A tile, or a view of one. In an f-string, it gives its GLSL."""

    #: The GLSL variable or literal.
    variable: str
    dtype: DType
    height: int = 1
    width: int = 1
    #: The block that declared it; None for a literal.
    scope: object = None
    writable: bool = False
    #: The row and column where it begins in a GLSL array; None if the variable is a scalar.
    origin: tuple[int, int] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def info(self) -> TileInfo:
        return TileInfo(self.dtype, self.height, self.width)

    def row(self, row: int) -> "Tile":
        """A view of one row."""
        return self._view(_checked("row", row, self.height), 0, self.width)

    def scalar(self, row: int, column: int) -> "Tile":
        """A view of one element."""
        return self._view(
            _checked("row", row, self.height), _checked("column", column, self.width), 1
        )

    def at(self, row: str = "r", column: str = "c") -> str:
        """GLSL for the element at two loop variables. An extent of 1 is broadcast."""
        if self.origin is None:
            return self.variable
        top, left = self.origin
        row, column = row if self.height > 1 else str(top), column if self.width > 1 else str(left)
        return f"{self.variable}[{row}][{column}]"

    def __str__(self) -> str:
        if self.origin is None or self.height > 1:
            return self.variable
        return self.at() if self.width == 1 else f"{self.variable}[{self.origin[0]}]"

    def _view(self, row: int, column: int, width: int) -> "Tile":
        if self.origin is None:
            return self
        top, left = self.origin
        return replace(self, height=1, width=width, origin=(top + row, left + column))


#: A number stands for a constant of the type that its place needs.
Source: TypeAlias = Tile | float | np.generic


def _checked(what: str, index: int, extent: int) -> int:
    index = as_int(f"Tile: {what}", index)
    if not 0 <= index < extent:
        raise ValueError(f"Tile: {what} must be from 0 to {extent - 1}, got {index}")
    return index
