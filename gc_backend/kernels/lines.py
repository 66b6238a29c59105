"""Schedules work on lines, the runs along a reduced axis (see shaders/include/lines.glsl)."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gc_backend.compiler import OptionValue
from gc_backend.core import Layout, ceil_div, dense_strides, round_up
from gc_backend.core.limits import Limits
from gc_backend.kernels.access import Packing, widest_packet
from gc_backend.kernels.interleave import interleave
from gc_backend.kernels.job import Job, Operand
from gc_backend.kernels.plan import Plan
from gc_backend.kernels.splitter import LOOP_BUDGET, longest_uncut, split

_MAX_SCRATCH_BYTES = 2**24


class Lines(NamedTuple):
    """A job with one reduced dimension: the last for rows, the first for columns."""

    job: Job
    limits: Limits
    columns: bool
    packing: Packing
    #: Whether the packets run on from row to row, and the body takes single elements from them.
    staged: bool = False

    @classmethod
    def of(cls, job: Job, limits: Limits, column_width: int = 4) -> "Lines":
        """Arrange a job so that packets run along its largest input's memory.

        Each line of a packet of columns has its own running results, which limits its width.
        """
        (axis,) = job.reduced
        lead = _lead(job)
        others = job.in_memory_order([d for d in range(len(job.shape)) if d != axis], lead)
        steps = [abs(lead.strides[dim]) for dim in others if lead.strides[dim]]
        columns = bool(steps) and (steps[-1] < abs(lead.strides[axis]) or job.shape[axis] == 1)
        arranged, _ = job.arrange([axis], others) if columns else job.arrange(others, [axis])
        widest = min(widest_packet(job), column_width) if columns else widest_packet(job)
        return cls(arranged, limits, columns, _packing(arranged, limits, columns, widest))

    def as_staged(self) -> "Lines":
        """These rows as they pass through shared memory."""
        return self._replace(packing=Packing(4, len(self.job.shape)), staged=True)

    @property
    def are_vectors(self) -> bool:
        """Whether the largest input and the result move as vectors."""
        operands = _lead(self.job), self.job.outputs[0]
        return all(self.packing.is_vector(each, self.job.shape) for each in operands)

    @property
    def axis(self) -> int:
        return 0 if self.columns else len(self.job.shape) - 1

    @property
    def others(self) -> list[int]:
        """The dimensions that number the lines."""
        return [dim for dim in range(len(self.job.shape)) if dim != self.axis]

    @property
    def length(self) -> int:
        return self.job.shape[self.axis]

    @property
    def total(self) -> int:
        """The number of lines."""
        return self.job.volume(self.others)

    @property
    def adjacent(self) -> int:
        """How many columns lie side by side in the largest input's memory."""
        strides = list(map(abs, _lead(self.job).strides))
        return self.job.volume(dim for dim in self.others if 0 < strides[dim] < strides[self.axis])

    @property
    def reduces(self) -> bool:
        """Whether each line has one result, and not one for each element."""
        return self.job.outputs[0].strides[self.axis] == 0

    @property
    def step(self) -> int:
        """The positions along the axis that a packet covers."""
        return 1 if self.columns or self.staged else self.packing.width

    @property
    def packets(self) -> int:
        """The packets in a line."""
        return ceil_div(self.length + (self.step - 1 if self.packing.anchor else 0), self.step)

    @property
    def abreast(self) -> int:
        """The invocations that it takes to have one on every line."""
        return ceil_div(self.total, self.packing.width if self.columns else 1)


def _packing(job: Job, limits: Limits, columns: bool, width: int) -> Packing:
    """The widest packets that load the largest input as vectors; else single elements."""
    lead, last = _lead(job), len(job.shape) - 1
    length, uncut = job.shape[last], longest_uncut(job, [last], limits)
    inner_rank = last if columns else 1
    widths = [width >> halvings for halvings in range(width.bit_length() - 1)]
    if not columns:
        widths = [each for each in widths if length > each // 2 and uncut >= min(each, length)]
    aligned = [each for each in widths if Packing(each, inner_rank).is_vector(lead, job.shape)]
    best = max(aligned, default=1)
    if not columns and lead.strides[-1] == 1:
        # A shifted row's end packets are stored an element at a time, so the row must be long.
        shifted = max([each for each in widths if length >= 4 * each * max(each, 4)], default=1)
        if shifted > (best if best < 4 else 2 * best):
            return Packing(shifted, 1, lead)
    return Packing(best, inner_rank)


def _lead(job: Job) -> Operand:
    """The input with the most distinct elements."""
    return max(
        job.prologue.inputs,
        key=lambda operand: job.volume(dim for dim, step in enumerate(operand.strides) if step),
    )


class Tiling(NamedTuple):
    """How a workgroup of `local_size` invocations covers lines; see lines.glsl."""

    local_size: int
    lanes: int
    depth: int
    #: The number of workgroups to spread each line over. Device limits may force more.
    parts: int = 1
    #: The further tiles that registers have room for, as f16.
    held: int = 0
    #: The columns that a workgroup takes, if they are fewer than it has room for.
    columns: int = 0
    #: Whether it is a tiling of `Lines.as_staged`.
    staged: bool = False

    def part_length(self, lines: Lines) -> int:
        """The elements of a line that one workgroup takes."""
        tile = self.lanes * self.depth * lines.step
        length = min(round_up(ceil_div(lines.length, self.parts), tile), tile * LOOP_BUDGET)
        uncut = longest_uncut(lines.job, [lines.axis], lines.limits)
        if uncut < lines.length and uncut < length:
            length = max(uncut // lines.step, 1) * lines.step
        return length

    def tiles(self, lines: Lines) -> int:
        """The tiles in a line, at most."""
        return ceil_div(lines.packets, self.lanes * self.depth)


def batches(lines: Lines, words: int) -> Iterator[Lines]:
    """Sets of lines so few that `words` partial results for each make a small scratch tensor."""
    most = max(1, min(_MAX_SCRATCH_BYTES, lines.limits.buffer_range // 2) // (4 * words))
    if lines.total <= most:
        yield lines
        return
    dim = next(dim for dim in lines.others if lines.job.shape[dim] > 1)
    extent = lines.job.shape[dim]
    size = max(1, most // (lines.total // extent))
    for start in range(0, extent, size):
        job = lines.job.narrow(dim, start, min(start + size, extent))
        yield from batches(lines._replace(job=job), words)


def partial_results(
    job: Job, others: Sequence[int], words: int, dtype: np.dtype[Any], plan: Plan
) -> Operand:
    """A scratch operand with `words` values for each point of the dimensions `others`.

    A point's values lie `job.volume(others)` elements apart.
    """
    total = job.volume(others)
    slot = plan.add_scratch(Layout.dense((words, total), dtype))
    strides = dict(zip(others, dense_strides(tuple(job.shape[d] for d in others)), strict=True))
    spread = tuple(strides.get(dim, 0) for dim in range(len(job.shape)))
    return Operand("partial", slot, dtype, 0, spread, reach=(words - 1) * total)


def add_lines(
    plan: Plan,
    shader: str,
    lines: Lines,
    tiling: Tiling,
    options: Mapping[str, OptionValue],
    part_length: int | None = None,
) -> None:
    """Add one pass over the lines; over their parts if `part_length` is given."""
    limits, axis = lines.limits, lines.axis
    width = lines.packing.width
    side_by_side = tiling.local_size // tiling.lanes
    in_group = tiling.columns or side_by_side * (width if lines.columns else 1)

    def groups(job: Job) -> tuple[int, int, int]:
        parts = ceil_div(job.shape[axis], part_length) if part_length else 1
        return ceil_div(job.volume(lines.others), in_group), parts, 1

    def overflow(job: Job) -> Sequence[int]:
        x, y, _ = groups(job)
        if x > limits.group_count[0]:
            return lines.others
        return [axis] if y > limits.group_count[1] else []

    grains = dict.fromkeys(lines.others, 1)
    options = {
        "COLUMNS": int(lines.columns),
        "LOCAL_SIZE_X": tiling.local_size,
        "LANES": tiling.lanes,
        "DEPTH": tiling.depth,
        **options,
    }
    in_subgroup = limits.subgroup_size // (side_by_side if lines.columns else 1)
    options["TOGETHER"] = max(1, min(tiling.lanes, in_subgroup))
    if part_length:
        grains[axis] = part_length
        options["SPLIT"] = 1
    if lines.staged:
        options["STAGED"] = 1
    whole = lines.packing
    tile = tiling.lanes * tiling.depth * lines.step
    if whole.anchor is None and lines.length % tile == (part_length or 0) % tile == 0:
        options["WHOLE_DEPTH"] = tiling.depth
    elif not part_length and tiling.tiles(lines) == 1:
        options["WHOLE_DEPTH"] = lines.length // (tiling.lanes * lines.step)
    for piece in split(lines.job, limits, grains, overflow):
        # A piece keeps the whole's packets, so that its lines still fit their tiles.
        packing = whole._replace(anchor=whole.anchor and _lead_like(piece, whole.anchor))
        arguments: tuple[int, ...] = ()
        if part_length:
            first = (piece.start(axis) - lines.job.start(axis)) // part_length
            arguments = (part_length, first, ceil_div(lines.length, part_length), lines.total)
        if lines.columns:
            arguments += (in_group,)
        if part_length or lines.columns or lines.staged:
            plan.add(shader, piece, packing, groups(piece), options, arguments)
        else:
            grid, order = interleave(piece, lines.others, groups(piece)[0], limits)
            plan.add(shader, piece, packing, grid, options | order, arguments)


def _lead_like(job: Job, operand: Operand) -> Operand:
    return next(each for each in job.prologue.inputs if each.name == operand.name)
