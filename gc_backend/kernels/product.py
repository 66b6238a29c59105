"""Schedules sums of products, for GEMM and convolution (see shaders/include/gemm.glsl)."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from gc_backend.compiler import OptionValue
from gc_backend.core import DeviceError, ceil_div, round_up
from gc_backend.core.limits import Limits
from gc_backend.kernels.access import Packing
from gc_backend.kernels.job import F32, Hook, Job, Operand
from gc_backend.kernels.lines import partial_results
from gc_backend.kernels.plan import Plan
from gc_backend.kernels.reduce import gather_parts, schedule_reduction
from gc_backend.kernels.splitter import LOOP_BUDGET, longest_uncut, split

#: The padding above and left of an image, and its height and width.
Image = tuple[int, int, int, int]

#: Longer sums are made in parts, which keeps their rounding error near 1e-6.
_LONGEST_SUM = 2 * LOOP_BUDGET
_MAX_PARTIAL_BYTES = 2**28


class Product(NamedTuple):
    """A job whose space is (batch..., m, k..., n...), and whose prologue inputs are a and b."""

    job: Job
    #: The job as its operation described it, before any dimensions were collapsed.
    whole: Job
    limits: Limits
    k_rank: int
    n_rank: int
    #: Present if b is an image whose padding the shader must supply.
    image: Image | None = None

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

    @property
    def m_dim(self) -> int:
        return len(self.job.shape) - self.n_rank - self.k_rank - 1

    @property
    def k_dims(self) -> range:
        return range(self.m_dim + 1, self.m_dim + 1 + self.k_rank)

    @property
    def n_dims(self) -> range:
        return range(len(self.job.shape) - self.n_rank, len(self.job.shape))

    @property
    def batch(self) -> int:
        return self.job.volume(range(self.m_dim))

    @property
    def m(self) -> int:
        return self.job.shape[self.m_dim]

    @property
    def k(self) -> int:
        return self.job.volume(self.k_dims)

    @property
    def n(self) -> int:
        return self.job.volume(self.n_dims)

    @property
    def a(self) -> Operand:
        return self.job.prologue.inputs[0]

    @property
    def b(self) -> Operand:
        return self.job.prologue.inputs[1]

    def is_linear(self, operand: Operand, dims: Sequence[int]) -> bool:
        """Whether the operand's elements are evenly spaced throughout some dimensions."""
        shape, strides = self.job.shape, operand.strides
        real = [dim for dim in dims if shape[dim] > 1]
        return all(
            strides[i] == strides[j] * shape[j] for i, j in pairwise(real)
        )

    def step(self, operand: Operand, dims: Sequence[int]) -> int:
        """The operand's stride along the last of some dimensions that has several elements."""
        return next((operand.strides[d] for d in reversed(dims) if self.job.shape[d] > 1), 0)

    def runs_along_k(self, operand: Operand) -> bool:
        """Whether a or b is nearer to contiguous along k than across its lines."""
        if operand == self.b and (self.k_rank > 1 or self.image is not None):
            return False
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
            (operand == self.a or self.image is None)
            and self.step(operand, dims) == 1
            and not (whole and self.job.volume(dims) % width)
            and all(each % width == 0 for each in (operand.offset, *others))
        )


class Tile(NamedTuple):
    """A shader, and the tile that its workgroup multiplies, `k` deep at a time."""

    shader: str
    m: int
    n: int
    k: int
    options: Mapping[str, OptionValue]
    #: The elements in the vectors that it can load, and in the packets of its epilogue.
    run: int = 4
    width: int = 4
    vulkan: tuple[int, int] = (1, 1)
    #: The workgroups to spread k over. Device limits may force more.
    parts: int = 1

    def count_in(self, product: Product) -> int:
        """The tiles in one entry of the batch."""
        return ceil_div(product.m, self.m) * ceil_div(product.n, self.n)

    def add(self, product: Product, plan: Plan) -> None:
        """Add the dispatches of the whole product."""
        job, first = product.job, product.k_dims[0]
        extent = job.shape[first]
        taps = product.k // extent
        grain = max(self.k, 8) if taps == 1 else 8
        length = round_up(ceil_div(extent, self.parts), grain)
        longest = min(max(_LONGEST_SUM // taps, 1), longest_uncut(job, product.k_dims, plan.limits))
        if longest < min(length, extent):
            length = longest // grain * grain or longest
        if taps > 3 * _LONGEST_SUM * self.k:
            raise DeviceError(
                f"a convolution's kernel of {taps:,} elements is too large to loop over"
            )
        if length >= extent:
            self._add_pieces(product, plan, None)
        else:
            self._add_in_parts(product, plan, length)

    def _add_in_parts(self, product: Product, plan: Plan, length: int) -> None:
        """Multiply parts of k into scratch memory, as one more batch dimension, and sum those."""
        job, first, at = product.job, product.k_dims[0], product.m_dim
        parts = ceil_div(job.shape[first], length)
        kept = [dim for dim in range(len(job.shape)) if dim not in product.k_dims]
        total = job.volume(kept)
        if 4 * parts * total > _MAX_PARTIAL_BYTES and total > 1:
            dim = max(kept, key=job.shape.__getitem__)
            middle = job.shape[dim] // 2
            for start, stop in ((0, middle), (middle, job.shape[dim])):
                self._add_in_parts(product._replace(job=job.narrow(dim, start, stop)), plan, length)
            return
        partial = partial_results(job, kept, parts, F32, plan)

        def in_parts(operand: Operand, stride: int) -> Operand:
            return operand._replace(strides=(*operand.strides[:at], stride, *operand.strides[at:]))

        sources = tuple(
            in_parts(each, length * each.strides[first])._replace(bounds=each.span(job.shape))
            for each in job.prologue.inputs
        )
        shape = job.narrow(first, 0, length).shape
        origin = [job.start(dim) for dim in range(len(shape))]
        multiply = job._replace(
            shape=(*shape[:at], parts, *shape[at:]),
            origin=(*origin[:at], 0, *origin[at:]),
            prologue=job.prologue._replace(inputs=sources),
            epilogue=Hook(outputs=(in_parts(partial._replace(reach=0), total),)),
        )
        self._add_pieces(product._replace(job=multiply), plan, product.k)
        schedule_reduction(gather_parts(job, partial, parts), plan)

    def _add_pieces(self, product: Product, plan: Plan, whole_k: int | None) -> None:
        most = plan.limits.group_count
        tiled = [product.m_dim, *product.n_dims]

        def overflow(job: Job) -> Sequence[int]:
            piece = product._replace(job=job)
            if self.count_in(piece) > most[0]:
                return sorted(tiled, key=lambda dim: -job.shape[dim])
            return range(product.m_dim) if piece.batch > most[1] else ()

        grains = dict.fromkeys([*range(product.m_dim), *tiled], 1)
        for job in split(product.job, plan.limits, grains, overflow):
            self._add_piece(product._replace(job=job), plan, whole_k)

    def _add_piece(self, piece: Product, plan: Plan, whole_k: int | None) -> None:
        job = piece.job
        left = piece.k if whole_k is None else whole_k - job.start(piece.m_dim - 1) * piece.k
        options: dict[str, OptionValue] = {
            "TILE_M": self.m,
            "TILE_N": self.n,
            "K_RANK": piece.k_rank,
            **self.options,
        }
        arguments = [left]
        if whole_k is not None:
            options["SPLIT"] = 1
        if (
            piece.k_rank > 1
            and piece.is_linear(piece.a, piece.k_dims)
            and piece.step(piece.a, piece.k_dims) == 1
        ):
            options["A_LINEAR_K"] = 1
        if piece.image is not None:
            options["PADDED"] = 1
            top, left_edge, height, width = piece.image
            strides = [int(job.options[name]) for name in ("STRIDE_Y", "STRIDE_X")]
            starts = [
                job.start(dim) * stride
                for dim, stride in zip(piece.n_dims[-2:], strides, strict=True)
            ]
            arguments += [starts[0] - top, starts[1] - left_edge, height, width]
        else:
            job = job._replace(options={})
        if self.k > 1:
            options |= {"TILE_K": self.k, "K_RAGGED": int(bool(piece.k % self.k or left % self.k))}
            for name, operand in zip("AB", job.prologue.inputs, strict=True):
                along_k = piece.runs_along_k(operand)
                vectors = piece.has_vectors(operand, self.run) and not (along_k and left % self.run)
                options |= {
                    f"{name}_ALONG_K": int(along_k),
                    f"{name}_RUN": self.run if vectors else 1,
                }
        options |= self.piece_options(piece, left)
        groups = (self.count_in(piece), piece.batch, 1)
        plan.add(
            self.shader,
            job,
            Packing(self.width, piece.n_rank),
            groups,
            options,
            arguments,
            self.vulkan,
        )

    def piece_options(self, piece: Product, left: int) -> Mapping[str, OptionValue]:
        """The options that only this tile's shader has. `left` is k from this piece's start on."""
        return {}
