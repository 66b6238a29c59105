"""Orders workgroups so that a large broadcast input is read from memory once.

In plain order, each repeat of an input such as an attention mask would find it gone from the
cache. Interleaved, one stretch of it serves all the repeats before the next is read.
"""

from collections.abc import Sequence

from gc_backend.core import ceil_div
from gc_backend.core.limits import Limits
from gc_backend.kernels.job import Job, Operand

#: So much of an input stays in a GPU's cache while the others stream through it.
STRETCH_BYTES = 2**21


def interleave(
    job: Job, dims: Sequence[int], groups: int, limits: Limits
) -> tuple[tuple[int, int, int], dict[str, int]]:
    """The grid and options for `workgroup()` in indexing.glsl, where `groups` run along `dims`.

    The grid may have a few more workgroups, which must do nothing.
    """

    def repeated_bytes(operand: Operand, outer: Sequence[int]) -> int:
        inner = [dim for dim, step in enumerate(operand.strides) if step and dim not in outer]
        return job.volume(inner) * operand.dtype.itemsize

    repeats = [
        (repeated_bytes(operand, dims[:at]), at)
        for operand in job.inputs
        for at, dim in enumerate(dims)
        if operand.strides[dim] == 0 and job.shape[dim] > 1
    ]
    nbytes, at = max(repeats, default=(0, 0))
    if nbytes > STRETCH_BYTES and not limits.is_cpu:
        x, z = job.shape[dims[at]], job.volume(dims[:at])
        y = ceil_div(groups, x * z)
        stretch = y * STRETCH_BYTES // nbytes
        if stretch and all(map(int.__le__, (x, y, z), limits.group_count)):
            return (x, y, z), {"INTERLEAVED": 1 << stretch.bit_length() - 1}
    return (groups, 1, 1), {}
