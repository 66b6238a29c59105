"""Checks the arguments that several layers share."""

from collections.abc import Collection, Sequence
from typing import Any, TypeAlias, TypeVar

from gc_backend.core import as_ints, describe

Pair: TypeAlias = int | Sequence[int]

_Name = TypeVar("_Name", bound=str)


def as_pair(what: str, value: Any, minimum: int) -> tuple[int, int]:
    """An integer for y and one for x. A single one stands for both."""
    numbers = as_ints(what, value, minimum)
    if len(numbers) not in (1, 2) or max(numbers) >= 2**24:
        raise ValueError(f"{what} must be one or two integers below 2**24, got {describe(value)}")
    return numbers[0], numbers[-1]


def as_choice(what: str, value: object, choices: Collection[_Name]) -> _Name:
    """The choice that `value` names."""
    for choice in choices:
        if isinstance(value, str) and value == choice:
            return choice
    raise ValueError(f"{what} must be one of {list(choices)}, got {describe(value)}")
