"""What a device can do, as plain data: variants are chosen from this and nothing else."""

from dataclasses import dataclass, fields, replace
from typing import Any

from gc_backend.core.shapes import as_bool, as_int, as_ints, describe

#: Every tensor is smaller than this, so that shaders can index it with 32 bits.
MAX_TENSOR_BYTES = 2**32

#: Buffers are bound at multiples of this, the largest alignment that Vulkan lets a device ask for.
BINDING_ALIGNMENT = 256

#: The M, N and K that a cooperative matrix's extents are multiples of, and the invocations that
#: share it (0: one subgroup).
MatrixShape = tuple[int, int, int, int]


@dataclass(frozen=True, kw_only=True)
class Limits:
    """A device's limits and features. The defaults are what Vulkan 1.1 guarantees."""

    is_cpu: bool = False
    memory_bytes: int = 2**30
    allocation_bytes: int = 2**30
    #: The host can map all of the device's memory, so many transfers need no staging.
    mapped_memory: bool = False
    buffer_range: int = 2**27
    bindings: int = 4
    push_constant_bytes: int = 128
    shared_bytes: int = 16384
    invocations: int = 128
    local_size: tuple[int, int, int] = (128, 128, 64)
    group_count: tuple[int, int, int] = (65535, 65535, 65535)
    #: The driver silently ends an invocation's loops after this many iterations in all.
    loop_iterations: int | None = None
    #: Multiprocessors or their like, where the driver says; else a guess.
    compute_units: int = 32
    subgroup_size: int = 1
    subgroup_shuffle: bool = False
    #: Single 8- and 16-bit elements can be loaded and stored.
    narrow_storage: bool = False
    #: The library's own shaders can load and store 64-bit words.
    wide_words: bool = False
    #: f16 can be stored and computed in.
    float16: bool = False
    #: Conversion to f16 rounds to nearest even and keeps subnormals.
    exact_float16: bool = False
    #: The f16 x f16 + f32 products of VK_KHR_cooperative_matrix and VK_NV_cooperative_matrix2.
    subgroup_matrices: tuple[MatrixShape, ...] = ()
    workgroup_matrices: tuple[MatrixShape, ...] = ()
    #: Nanoseconds per timestamp tick; 0 if the device has no timestamps.
    timestamp_ns: float = 0.0

    def lowered(self, **changes: Any) -> "Limits":
        """These limits with some changed, none of them to more than the hardware can do."""
        names = [each.name for each in fields(self) if each.name not in _FIXED]
        if unknown := sorted(changes.keys() - names):
            raise TypeError(f"with_limits: a limit must be one of {names}, got {unknown}")
        checked = {name: _lowered(name, getattr(self, name), new) for name, new in changes.items()}
        return replace(self, **checked)


_FIXED = ("subgroup_size", "timestamp_ns")
#: These only steer the choice of a variant, so they may also be raised.
_HINTS = {"is_cpu": True, "compute_units": 2**16}


def _lowered(name: str, current: Any, value: Any) -> Any:
    what, most = f"with_limits: {name}", _HINTS.get(name, current)
    if name.endswith("_matrices"):
        if not isinstance(value, tuple | list):
            raise TypeError(f"{what} must be a tuple of shapes, got {describe(value)}")
        value = tuple(as_ints(what, shape) for shape in value)
        is_lower = set(value) <= set(current)
    elif isinstance(most, tuple):
        value = as_ints(what, value, 1)
        is_lower = len(value) == len(most) and all(map(int.__le__, value, most))
    else:
        floor = BINDING_ALIGNMENT if name == "allocation_bytes" else 1
        value = as_bool(what, value) if isinstance(most, bool) else as_int(what, value, floor)
        is_lower = most is None or value <= most
    if not is_lower:
        raise ValueError(f"{what} must stay within {most}, got {describe(value)}")
    return value
