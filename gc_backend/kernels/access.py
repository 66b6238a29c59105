"""Decides how an operand's elements lie under a packet (see shaders/include/packets.glsl)."""

from typing import NamedTuple

from gc_backend.core import Shape
from gc_backend.kernels.job import Job, Operand

PACKET_BYTES = 16


def widest_packet(job: Job) -> int:
    """The most elements that a packet of every operand can hold."""
    return PACKET_BYTES // max(operand.dtype.itemsize for operand in job.operands)


class Packing(NamedTuple):
    """Packets of `width` elements along the flat index of the last `inner_rank` dimensions."""

    width: int = 1
    inner_rank: int = 1
    #: With one, packets start at this operand's vector boundaries and not at index 0.
    anchor: Operand | None = None

    def is_ragged(self, job: Job) -> bool:
        """Whether some packets reach beyond the inner dimensions."""
        size = job.volume(range(-self.inner_rank, 0))
        return self.anchor is not None or size % self.width != 0

    def is_vector(self, operand: Operand, space: Shape) -> bool:
        """Whether a packet of the operand is one aligned vector."""
        return self.access(operand, space) in ("DENSE", "VECTOR")

    def access(self, operand: Operand, space: Shape) -> str:
        """The cheapest way to reach the operand's packets."""
        strides = operand.strides
        inner = range(len(space) - self.inner_rank, len(space))
        linear = all(strides[dim] == strides[dim + 1] * space[dim + 1] for dim in inner[:-1])
        within_rows = self.inner_rank == 1 or space[-1] % self.width == 0
        if strides[-1] == 1:
            if linear and self._is_aligned(operand, space, inner[0]):
                return "DENSE"
            if within_rows and self._is_aligned(operand, space, len(space) - 1):
                return "VECTOR"
        if strides[-1] == 0 and (within_rows or linear):
            return "BROADCAST"
        return "LINEAR" if linear else "GATHER"

    def _is_aligned(self, operand: Operand, space: Shape, rank: int) -> bool:
        """Whether the first `rank` dimensions only ever lead to the start of a vector."""
        anchor = self.anchor or operand._replace(offset=0, strides=(0,) * len(space))
        return (operand.offset - anchor.offset) % self.width == 0 and all(
            (operand.strides[dim] - anchor.strides[dim]) % self.width == 0 or space[dim] == 1
            for dim in range(rank)
        )
