"""Covers a product with the tiles of one shader (see shaders/include/gemm.glsl)."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gc_backend.compiler import OptionValue
from gc_backend.core import DeviceError, ceil_div, round_up
from gc_backend.kernels.access import Packing
from gc_backend.kernels.job import F32, Hook, Job, Operand
from gc_backend.kernels.lines import partial_results
from gc_backend.kernels.plan import Plan
from gc_backend.kernels.product import Product
from gc_backend.kernels.realign import realigned
from gc_backend.kernels.reduce import gather_parts, schedule_reduction
from gc_backend.kernels.splitter import LOOP_BUDGET, longest_uncut, split

#: Longer sums are made in parts, which keeps their rounding error near 1e-6.
LONGEST_SUM = 2 * LOOP_BUDGET
_MAX_PARTIAL_BYTES = 2**28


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
    #: Whether to copy the operands that it could only load an element at a time.
    realigns: bool = False

    def count_in(self, product: Product) -> int:
        """The tiles in one entry of the batch."""
        return ceil_div(product.m, self.m) * ceil_div(product.n, self.n)

    def add(self, product: Product, plan: Plan) -> None:
        """Add the dispatches of the whole product."""
        if self.realigns:
            product = realigned(product, self.run, plan)
        job, first = product.job, product.k_dims[0]
        extent = job.shape[first]
        taps = product.k // extent
        grain = max(self.k, self.run) if taps == 1 else self.run // math.gcd(taps, self.run)
        length = round_up(ceil_div(extent, self.parts), grain)
        longest = min(max(LONGEST_SUM // taps, 1), longest_uncut(job, product.k_dims, plan.limits))
        if longest < min(length, extent):
            length = longest // grain * grain or longest
        if taps > 3 * LONGEST_SUM * self.k:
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
        grains = {at: self.m, kept[-1]: self.n}
        dim = max(kept, key=lambda each: ceil_div(job.shape[each], grains.get(each, 1)))
        middle = round_up(job.shape[dim] // 2, grains.get(dim, 1))
        if 4 * parts * total > _MAX_PARTIAL_BYTES and 0 < middle < job.shape[dim]:
            for start, stop in ((0, middle), (middle, job.shape[dim])):
                self._add_in_parts(product.of_job(job.narrow(dim, start, stop)), plan, length)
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
        self._add_pieces(product.of_job(multiply), plan, product.k)
        schedule_reduction(gather_parts(job, partial, parts), plan)

    def _add_pieces(self, product: Product, plan: Plan, whole_k: int | None) -> None:
        most = plan.limits.group_count
        tiled = [product.m_dim, *product.n_dims]

        def overflow(job: Job) -> Sequence[int]:
            piece = product.of_job(job)
            if self.count_in(piece) > most[0]:
                return sorted(tiled, key=lambda dim: -job.shape[dim])
            return range(product.m_dim) if piece.batch > most[1] else ()

        grains = dict.fromkeys([*range(product.m_dim), *tiled], 1)
        for job in split(product.job, plan.limits, grains, overflow):
            self._add_piece(product.of_job(job), plan, whole_k)

    def _add_piece(self, piece: Product, plan: Plan, whole_k: int | None) -> None:
        job = piece.job
        left = piece.k if whole_k is None else whole_k - job.start(piece.m_dim - 1) * piece.k
        options = {"TILE_M": self.m, "TILE_N": self.n, "K_RANK": piece.k_rank, **self.options}
        arguments = [left]
        if whole_k is not None:
            options["SPLIT"] = 1
        a, k_dims = piece.a, piece.k_dims
        if piece.k_rank > 1 and piece.is_linear(a, k_dims) and piece.step(a, k_dims) == 1:
            options["A_CONTIGUOUS_K"] = 1
        if piece.image is None:
            job = job._replace(options={})
        else:
            options["PADDED"] = 1
            for dim, axis, padding in zip((-2, -1), "YX", piece.image, strict=False):
                arguments.append(job.start(dim) * int(job.options[f"STRIDE_{axis}"]) - padding)
            arguments += piece.image[2:]
        options |= self.load_options(piece, left)
        packing, groups = Packing(self.width, piece.n_rank), (self.count_in(piece), piece.batch, 1)
        plan.add(self.shader, job, packing, groups, options, arguments, self.vulkan)

    def load_options(self, piece: Product, left: int) -> dict[str, OptionValue]:
        """How slices of the operands are loaded. `left` is k from this piece's start on."""
        if self.k == 1:
            return {}
        ragged = piece.k % self.k or left % self.k
        options: dict[str, OptionValue] = {"TILE_K": self.k, "K_RAGGED": int(bool(ragged))}
        # Zeros follow the end of k in realigned operands, but not the end of a part.
        may_overhang = self.realigns and (left <= piece.k or piece.k % self.run == 0)
        for name, operand in zip("AB", piece.job.prologue.inputs, strict=True):
            along_k = piece.runs_along_k(operand)
            overhangs = along_k and left % self.run and not may_overhang
            vectors = piece.has_vectors(operand, self.run, ragged=may_overhang) and not overhangs
            options[f"{name}_ALONG_K"] = int(along_k)
            options[f"{name}_RUN"] = self.run if vectors else 1
        return options
