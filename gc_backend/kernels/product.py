"""A sum of products, as GEMM and convolution are (see shaders/include/gemm.glsl)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from gc_backend.core.limits import Limits
from gc_backend.kernels.job import Job, Operand

#: The padding above and left of an image, and its height and width.
Image = tuple[int, int, int, int]


@dataclass(frozen=True, eq=False)
class Product:
    """A job whose space is (batch..., m, k..., n...), and whose prologue inputs are a and b."""

    job: Job
    #: The job as its operation described it, before any dimensions were collapsed.
    whole: Job
    limits: Limits
    k_rank: int
    n_rank: int
    #: Present if b is an image whose padding the shader must supply.
    image: Image | None = None
    #: Whether k ends in a dimension of channels, along which b is whole vectors.
    channels_last: bool = False

    @classmethod
    def of(cls, job: Job, limits: Limits, image: Image | None = None) -> "Product":
        """Collapse a job whose space already is in this order."""
        dims = list(range(len(job.shape)))
        m_dim, n_start = job.reduced[0] - 1, job.reduced[-1] + 1
        b = job.prologue.inputs[1]
        # Batch dimensions that share b are more rows of a.
        rows = [dim for dim in dims[: m_dim + 1] if b.strides[dim] == 0 or job.shape[dim] == 1]
        batch = [dim for dim in dims[:m_dim] if dim not in rows]
        k_groups, n_groups = [dims[m_dim + 1 : n_start]], [dims[n_start:]]
        if image is not None:
            k_groups, n_groups = ([[dim] for dim in group] for (group,) in (k_groups, n_groups))
        collapsed, ranks = job.arrange(*[batch] * bool(batch), rows, *k_groups, *n_groups)
        n_rank = sum(ranks[-len(n_groups) :])
        k_rank = sum(ranks[-len(n_groups) - len(k_groups) : -len(n_groups)])
        return cls(collapsed, job, limits, k_rank, n_rank, image)

    def of_job(self, job: Job) -> "Product":
        """The product of a part of this job, or of the same on other operands."""
        return replace(self, job=job)

    @cached_property
    def m_dim(self) -> int:
        return len(self.job.shape) - self.n_rank - self.k_rank - 1

    @cached_property
    def k_dims(self) -> range:
        return range(self.m_dim + 1, self.m_dim + 1 + self.k_rank)

    @cached_property
    def n_dims(self) -> range:
        return range(len(self.job.shape) - self.n_rank, len(self.job.shape))

    @cached_property
    def batch(self) -> int:
        return self.job.volume(range(self.m_dim))

    @cached_property
    def m(self) -> int:
        return self.job.shape[self.m_dim]

    @cached_property
    def k(self) -> int:
        return self.job.volume(self.k_dims)

    @cached_property
    def n(self) -> int:
        return self.job.volume(self.n_dims)

    @cached_property
    def a(self) -> Operand:
        return self.job.prologue.inputs[0]

    @cached_property
    def b(self) -> Operand:
        return self.job.prologue.inputs[1]

    def is_linear(self, operand: Operand, dims: Sequence[int]) -> bool:
        """Whether the operand's elements are evenly spaced throughout some dimensions."""
        shape, strides = self.job.shape, operand.strides
        real = [dim for dim in dims if shape[dim] > 1]
        return all(strides[i] == strides[j] * shape[j] for i, j in pairwise(real))

    def step(self, operand: Operand, dims: Sequence[int]) -> int:
        """The operand's stride along the last of some dimensions that has several elements."""
        return next((operand.strides[d] for d in reversed(dims) if self.job.shape[d] > 1), 0)

    def runs_along_k(self, operand: Operand) -> bool:
        """Whether a or b is nearer to contiguous along k than across its lines."""
        if operand == self.b and (self.k_rank > 1 or self.image is not None):
            return self.channels_last
        across = self.step(operand, [self.m_dim] if operand == self.a else self.n_dims)
        return 0 < abs(self.step(operand, self.k_dims)) < abs(across) or across == 0

    def has_vectors(self, operand: Operand, width: int, *, ragged: bool = False) -> bool:
        """Whether a or b is aligned vectors in the direction that it runs.

        Vectors may overhang the last line, but the end of k only if `ragged`.
        """
        shape = self.job.shape
        dims: Sequence[int] = [self.m_dim] if operand == self.a else self.n_dims
        whole = len(dims) > 1
        if self.runs_along_k(operand):
            dims, whole = self.k_dims, not ragged
        if not self.is_linear(operand, dims):
            dims = dims[-1:]
        others = [operand.strides[d] for d in range(len(shape)) if d not in dims and shape[d] > 1]
        return (
            (operand == self.a or self.image is None or self.channels_last)
            and self.step(operand, dims) == 1
            and not (whole and self.job.volume(dims) % width)
            and all(each % width == 0 for each in (operand.offset, *others))
        )
