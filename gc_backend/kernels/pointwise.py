"""Operations on single elements: their job, and the variants that run it."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from gc_backend.core import Layout, Shape, ceil_div, dense_strides, round_up
from gc_backend.core.limits import Limits
from gc_backend.kernels.access import Packing, widest_packet
from gc_backend.kernels.interleave import interleave
from gc_backend.kernels.job import Hook, Job, Operand, Scalars, plain_axes
from gc_backend.kernels.operation import Layouts, Operation
from gc_backend.kernels.plan import Plan, Variant, always, reciprocal
from gc_backend.kernels.splitter import split

#: Below this extent a transposed operand is gathered: its lines then share cache sectors anyway.
_MIN_TRANSPOSED_EXTENT = 16

#: How often the copies of a repeating operand must be read to be worth making.
_MIN_REPEATS = 32


def _vector_packings(job: Job, width: int, inner_ranks: Sequence[int]) -> Iterator[Packing]:
    """The packings in which every output is stored as vectors, from `width` down."""
    narrowest = min(operand.dtype.itemsize for operand in job.outputs)
    while width > 1 and width * narrowest >= 4:
        for packing in (Packing(width, rank) for rank in inner_ranks):
            if all(packing.is_vector(operand, job.shape) for operand in job.outputs):
                yield packing
        width //= 2


class Space(NamedTuple):
    """A collapsed job in its output's memory order, on a device."""

    job: Job
    limits: Limits

    def packing(self) -> Packing:
        """The best packets that every output stores as vectors; else single elements."""
        job, rank = self.job, len(self.job.shape)
        possible = list(_vector_packings(job, widest_packet(job), [rank, 1]))
        # Gathering costs a division an element, which is worth giving up half the width to avoid.
        for packing in possible:
            accesses = [packing.access(operand, job.shape) for operand in job.inputs]
            if "GATHER" not in accesses and 2 * packing.width >= possible[0].width:
                return packing
        return possible[0] if possible else Packing(1, rank)

    def transposed(self) -> tuple[Operand, int] | None:
        """An input that is contiguous along another dimension than the output, and that one."""
        job = self.job
        for operand in job.prologue.inputs:
            dim = job.in_memory_order(range(len(job.shape)), operand)[-1]
            long_enough = min(job.shape[dim], job.shape[-1]) >= _MIN_TRANSPOSED_EXTENT
            if long_enough and 0 < abs(operand.strides[dim]) < abs(operand.strides[-1]):
                return operand, dim
        return None


class Walk(NamedTuple):
    """Each invocation takes `unroll` packets, which are single elements unless `vectors`."""

    local_size: int
    unroll: int
    vectors: bool = True

    def add(self, space: Space, shader: str, plan: Plan) -> None:
        def packed(job: Job) -> tuple[Packing, int, int]:
            packing = Packing(1, len(job.shape))
            if self.vectors:
                packing = Space(job, plan.limits).packing()
            inner = job.volume(range(-packing.inner_rank, 0))
            in_row = ceil_div(inner, packing.width)
            groups = ceil_div(job.size // inner * in_row, self.local_size * self.unroll)
            return packing, in_row, groups

        dims = range(len(space.job.shape))
        most = plan.limits.group_count[0]
        options = {"LOCAL_SIZE_X": self.local_size, "UNROLL": self.unroll}
        for piece in split(
            space.job,
            plan.limits,
            dict.fromkeys(dims, 1),
            lambda job: dims if packed(job)[2] > most else (),
        ):
            packing, in_row, groups = packed(piece)
            by_rows = packing.inner_rank < len(dims)
            arguments = (in_row, reciprocal(in_row)) if by_rows else ()
            grid, order = interleave(piece, dims, groups, plan.limits)
            plan.add(shader, piece, packing, grid, options | order, arguments)


class Turn(NamedTuple):
    """Each workgroup turns a square of the transposed input round in shared memory."""

    local_size: int
    tile: int

    def add(self, space: Space, shader: str, plan: Plan) -> None:
        job = space.job
        found = space.transposed()
        assert found is not None  # noqa: S101 (the variant requires it)
        turned, along = found
        expression = re.sub(rf"\b{turned.name}\b", "value", job.prologue.code)
        others = tuple(operand for operand in job.prologue.inputs if operand != turned)
        epilogue = Hook(
            re.sub(r"\bvalue\b", f"({expression})", job.epilogue.code),
            others + job.epilogue.inputs,
            job.epilogue.outputs,
        )
        prologue = Hook("turned", (turned._replace(name="turned"),))
        job = job._replace(prologue=prologue, epilogue=epilogue, value_dtype=turned.dtype)
        last = len(job.shape) - 1
        job, (rank, _, _) = job.arrange([d for d in range(last) if d != along], [along], [last])

        def groups(piece: Job) -> tuple[int, int, int]:
            across, down = (ceil_div(piece.shape[dim], self.tile) for dim in (-1, -2))
            return across, down, piece.volume(range(rank))

        def overflow(piece: Job) -> Sequence[int]:
            blame = zip(
                groups(piece),
                plan.limits.group_count,
                ([rank + 1], [rank], range(rank)),
                strict=True,
            )
            return [dim for count, most, dims in blame if count > most for dim in dims]

        options = {"LOCAL_SIZE_X": self.local_size, "TILE": self.tile}
        for piece in split(job, plan.limits, dict.fromkeys(range(rank + 2), 1), overflow):
            widest = min(widest_packet(piece), self.tile**2 // self.local_size)
            packing = next(_vector_packings(piece, widest, [1]), Packing())
            plan.add("transpose", piece, packing, groups(piece), options)


class Repeat:
    """Copies what would be gathered again for each step of the first dimension, a few times over.

    With as many copies as a packet has elements, packets read them as vectors.
    """

    @staticmethod
    def inputs(space: Space) -> list[Operand]:
        """The inputs that this serves."""
        job, packing = space.job, space.packing()
        if packing.width == 1 or job.shape[0] < _MIN_REPEATS * packing.width:
            return []
        gathered = [each for each in job.inputs if packing.access(each, job.shape) == "GATHER"]
        repeated = [each for each in gathered if each.strides[0] == 0]
        # The copies must run on into one long row, and so must all the other operands.
        others = [each for each in job.operands if each not in repeated]
        is_flat = all(packing.access(each, job.shape) != "GATHER" for each in others)
        return repeated if is_flat and packing.inner_rank > 1 else []

    def add(self, space: Space, shader: str, plan: Plan) -> None:
        job, copies, repeated = space.job, space.packing().width, self.inputs(space)
        period = (copies, *job.shape[1:])

        def in_periods(operand: Operand) -> Operand:
            if operand in repeated:
                copy = aligned_copy(operand, period, range(len(period)), 1, plan, fill=False)
                return copy._replace(strides=(0, *copy.strides))
            return operand._replace(strides=(copies * operand.strides[0], *operand.strides))

        periods, rest = divmod(job.shape[0], copies)
        whole = job.map_operands(in_periods, shape=(periods, *period), origin=())
        schedule_pointwise(whole, plan, shader)
        if rest:
            schedule_pointwise(job.narrow(0, periods * copies, job.shape[0]), plan, shader)


def _walk(space: Space, gpu_unroll: int, vectors: bool = True) -> Walk:
    unrolls = not space.limits.is_cpu and space.job.size >= 2**20
    return Walk(128, gpu_unroll if unrolls else 1, vectors)


def _computes_much(job: Job) -> bool:
    """Judged by its calls: a compound expression, or a fused chain of more than about six steps."""
    return (job.prologue.code + job.epilogue.code).count("(") > 2 or job.functions.count("(") > 10


def _walk_contiguous(space: Space) -> Walk:
    """One packet an invocation keeps memory busiest, unless there is much to compute."""
    if space.limits.is_cpu or _computes_much(space.job):
        return _walk(space, 2)
    return Walk(min(256, space.limits.invocations, space.limits.local_size[0]), 1)


def _is_contiguous(space: Space) -> bool:
    packing, job = space.packing(), space.job
    return len(job.shape) == 1 and all(packing.is_vector(each, job.shape) for each in job.operands)


VARIANTS: tuple[Variant[Space, Walk | Turn | Repeat], ...] = (
    Variant(
        "transposed",
        lambda space: not space.limits.is_cpu,
        lambda space: Turn(128, 32),
        requires=lambda space: space.transposed() is not None,
    ),
    Variant("contiguous", always, _walk_contiguous, requires=_is_contiguous),
    Variant(
        "repeating",
        lambda space: space.job.size >= 2**24 and space.packing().width > 8,
        lambda space: Repeat(),
        requires=lambda space: bool(Repeat.inputs(space)),
    ),
    Variant("vector", lambda space: space.packing().width > 1, lambda space: _walk(space, 2)),
    Variant("scalar", always, lambda space: _walk(space, 4, vectors=False)),
)


def schedule_pointwise(job: Job, plan: Plan, shader: str = "elementwise") -> None:
    """Add the dispatches of a job that has no body between its hooks."""
    job, _ = job.arrange(job.in_memory_order(range(len(job.shape)), job.outputs[0]))
    space = Space(job, plan.limits)
    plan.choose(VARIANTS, space).add(space, shader, plan)


def aligned_copy(
    operand: Operand, space: Shape, dims: Sequence[int], run: int, plan: Plan, *, fill: bool
) -> Operand:
    """A scratch copy with `dims` in this order, and the last rounded up to a multiple of `run`.

    `fill` puts zeros in the elements that this adds.
    """
    length, pitch = space[dims[-1]], round_up(space[dims[-1]], run)
    padded = (*[space[dim] for dim in dims[:-1]], pitch)
    strides = dict(zip(dims, dense_strides(padded), strict=True))
    slot = plan.add_scratch(Layout.dense(padded, operand.dtype))
    spread = tuple(strides.get(dim, 0) for dim in range(len(space)))
    copy = Operand("dst", slot, operand.dtype, 0, spread)

    shape = tuple(extent if dim in dims else 1 for dim, extent in enumerate(space))
    job = Job(
        shape, Hook(operand.name, (operand,)), Hook(outputs=(copy,)), (), value_dtype=operand.dtype
    )
    schedule_pointwise(job, plan)
    if fill and pitch > length:
        schedule_pointwise(job.narrow(dims[-1], length, pitch)._replace(prologue=Hook("0.0")), plan)
    return copy._replace(name=operand.name)


@dataclass(frozen=True)
class Pointwise(Operation):
    """An operation whose result is an expression of its broadcast inputs' elements."""

    in_place: ClassVar[bool] = True
    variants = VARIANTS

    @abstractmethod
    def expression(
        self, names: Sequence[str], inputs: Layouts, outputs: Layouts, scalars: Scalars
    ) -> str:
        """The result in GLSL, before storing rounds or wraps it. `names` are the inputs' values."""

    def job(self, inputs: Layouts, outputs: Layouts, scalars: Scalars) -> Job:
        shape = outputs[0].shape
        operands = [Operand.of(f"t{slot}", slot, each, shape) for slot, each in enumerate(inputs)]
        code = self.expression([each.name for each in operands], inputs, outputs, scalars)
        return Job(
            shape,
            Hook(code, tuple(operands)),
            Hook(outputs=(Operand.of("dst", len(inputs), outputs[0], shape),)),
            plain_axes(range(len(shape))),
            value_dtype=outputs[0].dtype,
        )

    def schedule(self, job: Job, plan: Plan) -> None:
        schedule_pointwise(job, plan)
