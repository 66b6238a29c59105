"""Host arrays of any library."""

import array
from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_array(value: object) -> bool:
    """Whether it offers its elements as an array does. NumPy's scalars do not count."""
    if isinstance(value, np.generic | type):
        return False
    # Not hasattr(value, ...), which an object's own __getattr__ may answer for any name.
    kind, own = type(value), getattr(value, "__dict__", ())
    return kind in (memoryview, array.array) or any(
        hasattr(kind, name) or name in own for name in ("__array__", "__dlpack__")
    )


def as_numpy(value: Any) -> NDArray[Any]:
    """The elements of an array, without a copy where its library allows."""
    if not hasattr(value, "__array__") and hasattr(value, "__dlpack__"):
        return np.from_dlpack(value)
    return np.asarray(value)
