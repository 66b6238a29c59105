"""Cuts a job into pieces that fit a device's limits. Every kernel uses it."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from gc_backend.core import DeviceError, Shape
from gc_backend.core.limits import BINDING_ALIGNMENT, Limits
from gc_backend.kernels.access import PACKET_BYTES
from gc_backend.kernels.job import Job, Operand

#: Iterations of any one loop in a shader. Some drivers silently stop all of a shader's loops after
#: 65,535 in total, and a shader has a few.
LOOP_BUDGET = 8192

#: Shaders divide indices by a method that holds below 2**31.
_MAX_SPAN = 2**30

#: Cuts fall on multiples of this where they can, so that the pieces keep their vectors aligned.
_PREFERRED_GRAIN = 128


def bound_range(operand: Operand, space: Shape) -> tuple[int, int]:
    """The offset and size, in bytes, of the range that is bound for an operand."""
    low, high = operand.span(space)
    start = low * operand.dtype.itemsize // BINDING_ALIGNMENT * BINDING_ALIGNMENT
    end = -(-high * operand.dtype.itemsize // PACKET_BYTES) * PACKET_BYTES
    return start, end - start


def _room(operand: Operand, limits: Limits) -> int:
    return min(limits.buffer_range, _MAX_SPAN * operand.dtype.itemsize)


def longest_uncut(job: Job, dims: Sequence[int], limits: Limits) -> int:
    """How far along `dims[0]`, with all of the other `dims`, a piece can reach.

    A kernel that must keep these dimensions whole works in parts of this length when it is less
    than the extent. Half of the buffer range is left for the remaining dimensions.
    """
    longest = job.shape[dims[0]]
    for operand in job.operands:
        room = _room(operand, limits)
        if bound_range(operand, job.shape)[1] > room and (stride := abs(operand.strides[dims[0]])):
            rest = sum(abs(operand.strides[dim]) * (job.shape[dim] - 1) for dim in dims[1:])
            longest = min(longest, (room // 2 // operand.dtype.itemsize - rest) // stride + 1)
    return max(longest, 1)


def split(
    job: Job, limits: Limits, grains: Mapping[int, int], overflow: Callable[[Job], Sequence[int]]
) -> Iterator[Job]:
    """Halve a job until each piece's operands fit the buffer range and `overflow` has no complaint.

    `grains` lists the dimensions that may be cut, and what the cuts must be multiples of.
    `overflow` returns the dimensions to cut, best first, if a piece needs too many workgroups.
    """
    for operand in job.operands:
        if bound_range(operand, job.shape)[1] > _room(operand, limits):
            reaches = {dim: abs(operand.strides[dim]) * job.shape[dim] for dim in grains}
            blamed: Sequence[int] = sorted(filter(reaches.get, grains), key=lambda d: -reaches[d])
            break
    else:
        blamed = overflow(job)
        if not blamed:
            yield job
            return
    dim = next((dim for dim in blamed if job.shape[dim] > grains.get(dim, job.shape[dim])), None)
    if dim is None:
        raise DeviceError(
            f"a piece of work of shape {job.shape} cannot be divided to fit this device's buffer "
            f"range ({limits.buffer_range:,} bytes) and group count {limits.group_count}"
        )
    extent, grain = job.shape[dim], grains[dim]
    if extent > grain * _PREFERRED_GRAIN:
        grain *= _PREFERRED_GRAIN
    middle = -(-extent // (2 * grain)) * grain
    yield from split(job.narrow(dim, 0, middle), limits, grains, overflow)
    yield from split(job.narrow(dim, middle, extent), limits, grains, overflow)
