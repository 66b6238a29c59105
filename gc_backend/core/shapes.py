"""Integers, shapes and axes as users give them, checked and made plain."""

import math
import operator
import reprlib
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import islice
from typing import Any, SupportsIndex, TypeVar

import numpy as np

MAX_RANK = 6
_MAX_ELEMENTS = 2**63 - 1
#: Ample for a seed, and still within what a float holds and Python prints.
_MAX_INTEGER_BITS = 512

Shape = tuple[int, ...]
ShapeLike = SupportsIndex | Iterable[SupportsIndex]

_T = TypeVar("_T")


class _Brief(reprlib.Repr):
    def repr1(self, x: Any, level: int) -> str:
        if isinstance(x, int) and x.bit_length() > _MAX_INTEGER_BITS:  # Python may not print it.
            return f"<{x.bit_length()} bits>"
        if hasattr(type(x), "__dlpack__") and getattr(x, "ndim", 0) > 0:  # Perhaps on a device.
            return f"<shape {x.shape}, {x.dtype}>"
        return super().repr1(x, level)


_BRIEF = _Brief()
_BRIEF.maxlevel = 2


def describe(value: object) -> str:
    """A value and its type for an error message, short whatever the value's size."""
    return f"{_BRIEF.repr(value)} ({type(value).__name__})"


def check_instance(what: str, value: object, expected: type[_T]) -> _T:
    """Return `value`, which must be an instance of `expected`."""
    if not isinstance(value, expected):
        raise TypeError(f"{what} must be of type {expected.__name__}, got {describe(value)}")
    return value


def as_bool(what: str, value: object) -> bool:
    """A Python or NumPy bool as a bool."""
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{what} must be True or False, got {describe(value)}")
    return bool(value)


def as_int(what: str, value: Any, minimum: int | None = None) -> int:
    """A Python or NumPy integer as an int. Bools and floats are refused."""
    if type(value) is not int:
        try:
            if isinstance(value, (bool, np.bool_)):
                raise TypeError
            value = operator.index(value)
        except TypeError:
            raise TypeError(f"{what} must be an integer, got {describe(value)}") from None
    number: int = value
    if number.bit_length() > _MAX_INTEGER_BITS:
        raise ValueError(f"{what} must fit {_MAX_INTEGER_BITS} bits, got {describe(number)}")
    if minimum is not None and number < minimum:
        raise ValueError(f"{what} must be at least {minimum}, got {number}")
    return number


def per_axis(what: str, values: Any) -> tuple[Any, ...]:
    """The items of an ordered iterable that has one per axis. An endless one is refused."""
    if type(values) is not tuple and (
        isinstance(values, (str, bytes, bytearray, Set, Mapping)) or not np.iterable(values)
    ):
        raise TypeError(f"{what} must be a sequence, got {describe(values)}")
    items = tuple(islice(values, MAX_RANK + 1))
    if len(items) > MAX_RANK:
        raise ValueError(f"{what}: the rank is at most {MAX_RANK}, got {_BRIEF.repr(values)}")
    return items


def as_ints(what: str, values: ShapeLike, minimum: int | None = None) -> tuple[int, ...]:
    """One integer per axis. A lone integer stands for one axis."""
    items = per_axis(what, values) if np.iterable(values) else (values,)
    entry = f"{what}: each entry"
    return tuple([as_int(entry, item, minimum) for item in items])


def as_shape(shape: ShapeLike) -> Shape:
    """A tuple of at most six extents, none negative."""
    extents = as_ints("shape", shape, minimum=0)
    if math.prod(filter(None, extents)) > _MAX_ELEMENTS:
        raise ValueError(f"shape: the extents must multiply to less than 2**63, got {extents}")
    return extents


def nested_size(value: Any) -> int:
    """The elements in nested sequences, going by the first item at each depth.

    It tells at once what NumPy would take very long, or very much memory, to find out.
    """
    size, item = 1, value
    for _ in range(MAX_RANK + 1):
        if isinstance(item, range):  # `len` overflows.
            return size * max(0, -((item.start - item.stop) // item.step))
        if not isinstance(item, Sequence) or isinstance(item, str | bytes | memoryview) or not item:
            return size * (item.size if isinstance(item, np.ndarray) else 1)
        size, item = size * len(item), item[0]
    raise ValueError(f"an array's rank is at most {MAX_RANK}, got {describe(value)}")


def broadcast_shapes(operation: str, *shapes: ShapeLike) -> Shape:
    """The shape that all of `shapes` broadcast to, by NumPy's rule."""
    checked = [as_shape(shape) for shape in shapes]
    result = [1] * max(map(len, checked), default=0)
    for shape in checked:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = extent
            elif extent not in (1, result[axis]):
                raise ValueError(
                    f"{operation}: to broadcast, extents must be equal or 1 counting from the "
                    f"last axis, got shapes {' and '.join(map(str, checked))}"
                )
    return tuple(result)


def normalize_axis(operation: str, axis: SupportsIndex, rank: int) -> int:
    """`axis` counted from the front. Raises NumPy's AxisError if there is no such axis."""
    number = as_int(f"{operation}: axis", axis)
    rank = as_int("rank", rank, minimum=0)
    if not -rank <= number < rank:
        raise np.exceptions.AxisError(number, rank, operation)
    return number % rank


def ceil_div(value: int, divisor: int) -> int:
    """`value / divisor` rounded up, for a positive divisor."""
    return -(-as_int("ceil_div: value", value) // as_int("ceil_div: divisor", divisor, minimum=1))


def round_up(value: int, multiple: int) -> int:
    """The smallest multiple of `multiple` that is not below `value`."""
    multiple = as_int("round_up: multiple", multiple, minimum=1)
    return ceil_div(as_int("round_up: value", value), multiple) * multiple
