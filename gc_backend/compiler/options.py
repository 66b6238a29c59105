"""Build options, written as #define lines."""

import math
import re
import sys
from array import array
from collections.abc import Mapping

import numpy as np

from gc_backend.core import describe

OptionValue = int | bool | float | str

# Anything that could end the #define's line, join it to the next, or hide the lines after it.
_ESCAPE = re.compile(r"[^\t -~]|[\\#]|//|/\*")


def float_literal(value: float) -> str:
    """Return a GLSL expression with exactly the bits of `value` rounded to float32."""
    single = array("f", [value])
    rounded = single[0]
    if not math.isfinite(rounded):
        return f"uintBitsToFloat({int.from_bytes(single, sys.byteorder):#010x}u)"
    return _bracket_negative(repr(rounded))


def check_identifier(what: str, name: object) -> None:
    """Raise unless `name` is a GLSL identifier."""
    if not isinstance(name, str):
        raise TypeError(f"{what} must be a str, got {describe(name)}")
    if not (name.isascii() and name.isidentifier()):
        raise ValueError(f"{what} must be a GLSL identifier, got {name!r}")


def define_lines(options: Mapping[str, OptionValue]) -> tuple[str, ...]:
    """Return one #define for each option, sorted so that the mapping's order does not matter."""
    for name in options:
        check_identifier("Shader: an option's name", name)
    return tuple(f"#define {name} {_value_text(name, options[name])}" for name in sorted(options))


def _value_text(name: str, value: object) -> str:
    if isinstance(value, str):
        if escape := _ESCAPE.search(value):
            raise ValueError(
                f"Shader: option {name} must be one line of ASCII with no comment, backslash or "
                f"'#', got {escape[0]!r} in {value!r}"
            )
        return value
    if isinstance(value, int):
        if not -(2**31) <= value < 2**32:
            raise ValueError(f"Shader: option {name} must fit in 32 bits, got {describe(value)}")
        return f"{value:d}u" if value >= 2**31 else _bracket_negative(f"{value:d}")
    if isinstance(value, float):
        return float_literal(value)
    if isinstance(value, np.bool_ | np.integer):
        return _value_text(name, int(value))
    if isinstance(value, np.floating):
        return float_literal(float(value))
    raise TypeError(
        f"Shader: option {name} must be an int, bool, float or str, got {type(value).__name__}"
    )


def _bracket_negative(number: str) -> str:
    return f"({number})" if number.startswith("-") else number
