"""The variant table that softmax and the reductions share."""

import math

from gc_backend.core import ceil_div
from gc_backend.kernels.access import widest_packet
from gc_backend.kernels.job import F16
from gc_backend.kernels.lines import Lines, Tiling
from gc_backend.kernels.plan import Variant, always
from gc_backend.kernels.splitter import longest_uncut

#: The values that an invocation likes to hold, and the most it may of rows and of columns.
_VALUES, _MAX_VALUES, _MAX_COLUMN_VALUES = 32, 40, 64

#: Staged rows go fastest with small workgroups, whose invocations take about this many values.
_STAGED_GROUP, _STAGED_VALUES = 64, 11

#: The invocations that keep a large GPU busy, and the workgroups that keep a CPU's cores busy.
_GPU_INVOCATIONS, _CPU_GROUPS = 2**17, 16


def _power_of_two_from(number: int) -> int:
    return 1 << (number - 1).bit_length()


def _largest_group(lines: Lines, at_most: int = 1024) -> int:
    limits = lines.limits
    most = min(limits.invocations, limits.local_size[0], at_most)
    return 1 << most.bit_length() - 1


def _depth_for(lines: Lines, values: int) -> int:
    return max(1, values // lines.packing.width)


def _parts_to_fill(lines: Lines, tiling: Tiling, groups: int) -> int:
    """How many parts a line needs for there to be so many workgroups; each has a tile or more."""
    wanted = groups // ceil_div(lines.abreast, tiling.local_size // tiling.lanes)
    return max(1, min(wanted, ceil_div(lines.packets, tiling.lanes * tiling.depth)))


def _is_gpu(lines: Lines) -> bool:
    return not lines.limits.is_cpu


def _shuffles_rows(lines: Lines) -> bool:
    return lines.limits.subgroup_shuffle and not lines.columns


def _shuffles_columns(lines: Lines) -> bool:
    return lines.limits.subgroup_shuffle and lines.columns


def _fits(lines: Lines, lanes: int) -> bool:
    values = _MAX_COLUMN_VALUES if lines.columns else _MAX_VALUES
    return lines.packets <= lanes * _depth_for(lines, values)


def _are_few(lines: Lines) -> bool:
    """Whether whole lines are too few to fill a GPU, and long enough to repay a second dispatch."""
    if lines.columns:
        return _split_columns(lines).parts > 1 and lines.length * lines.total > 2**18
    return lines.total < lines.limits.compute_units and lines.packets > 4096


def _resident_rows(lines: Lines, most_lanes: int) -> Tiling:
    """Short rows take a lane for every few packets. Longer ones take as few lanes as hold them."""
    job, packets = lines.job, lines.packets
    each = 2 if lines.packing.width == widest_packet(job) else 3.3
    lanes = _power_of_two_from(packets if packets <= 4 else math.ceil(packets / each))
    if lines.reduces:  # It stores nothing that needs coalescing.
        lanes = max(lanes // 2, 1)
    lanes = min(lanes, 32 if lines.total >= 1024 else 256)
    while not _fits(lines, lanes):
        lanes *= 2
    lanes = min(lanes, most_lanes)
    smallest = _largest_group(lines, 256) if packets == 1 else 128
    return Tiling(max(lanes, smallest), lanes, ceil_div(packets, lanes))


def _staged_rows(lines: Lines) -> Tiling:
    lanes = _power_of_two_from(ceil_div(lines.length, _STAGED_VALUES))
    depth = ceil_div(lines.length, lanes)
    return Tiling(_STAGED_GROUP * (1 if depth > 7 else 2), lanes, depth, staged=True)


def _can_stage(lines: Lines) -> bool:
    """A workgroup's rows must be whole packets, so it takes at least four."""
    limits = lines.limits
    return (
        _shuffles_rows(lines)
        and _staged_rows(lines).lanes <= min(limits.subgroup_size, _STAGED_GROUP // 4)
        and lines.length == longest_uncut(lines.job, [lines.axis], limits)
    )


def _suits_staging(lines: Lines) -> bool:
    width, anchor = lines.packing.width, lines.packing.anchor
    mostly_ends = anchor is not None and lines.length <= 8 * _STAGED_VALUES
    # Rows of an odd number of packets share cache sectors. Narrower types cost too much to stage.
    odd = anchor is None and lines.packets % 2 == 1 and width == widest_packet(lines.job) == 4
    gains = mostly_ends or (lines.packets > 1 and (width < 4 or odd))
    return _is_gpu(lines) and gains and lines.as_staged().are_vectors


def _online_rows(lines: Lines) -> Tiling:
    lanes = _largest_group(lines)
    if lines.packing.width < 8 or lines.reduces:
        return Tiling(lanes, lanes, _depth_for(lines, _VALUES))
    # Half tiles leave registers to hold more of a narrow row, and room for a second workgroup.
    if lines.length <= 2**16:
        lanes = _largest_group(lines, 512)
    if lines.job.value_dtype == F16 and lines.packets <= 8 * lanes:
        return Tiling(lanes, lanes, 1, held=7)
    return Tiling(lanes, lanes, _depth_for(lines, _VALUES // 2), held=3)


def _split_rows(lines: Lines) -> Tiling:
    if lines.total * lines.packets < 4 * _GPU_INVOCATIONS:
        lanes, depth = _largest_group(lines, 256), 2
    else:
        lanes, depth = _largest_group(lines, 512), _depth_for(lines, _VALUES)
    tiling = Tiling(lanes, lanes, depth)
    return tiling._replace(parts=_parts_to_fill(lines, tiling, 4 * _GPU_INVOCATIONS // lanes))


def _suits_registers(lines: Lines) -> bool:
    """The largest workgroups run alone on a compute unit. Narrow types then leave memory idle."""
    return _is_gpu(lines) and (lines.packing.width <= 4 or _fits(lines, 512))


def _short_run(lines: Lines, most: int) -> int | None:
    """The invocations abreast that cover all adjacent columns, if `most` do and it is worth it.

    Workgroups that share cache sectors are slow, so each should take whole runs of such columns.
    """
    packets, rest = divmod(lines.adjacent, lines.packing.width)
    splits_sectors = lines.adjacent % 32 != 0 and lines.adjacent < lines.total
    return _power_of_two_from(packets) if splits_sectors and not rest and packets <= most else None


def _column_group(lines: Lines, lanes: int, abreast: int, largest: int, smallest: int) -> Tiling:
    """At most `lanes` lanes, leaving so many packets abreast to coalesce. Its depth is unset."""
    width = lines.packing.width
    abreast = min(abreast, _power_of_two_from(lines.abreast))
    fitting = _largest_group(lines, min(largest, lines.limits.shared_bytes // (8 * width)))
    lanes = max(1, min(lanes, fitting // abreast))
    local_size = max(lanes * abreast, min(smallest, fitting))
    room = local_size // lanes * width
    runs = room // lines.adjacent if _short_run(lines, room // width) else 0
    return Tiling(local_size, lanes, 0, columns=runs * lines.adjacent)


def _resident_columns(lines: Lines) -> Tiling:
    width = lines.packing.width
    lanes = _power_of_two_from(ceil_div(lines.length, _depth_for(lines, _MAX_COLUMN_VALUES)))
    abreast, smallest = min(32 // width, 16), 128
    run = _short_run(lines, 128)
    if run is None and width == 1:  # They are misaligned, and longer runs split fewer sectors.
        run, smallest = 128, 256
    if run is not None:
        abreast = min(run, max(abreast, 512 // lanes))
        # More lanes keep a workgroup's memory together, but cost narrow types too much to merge.
        if abreast < 32 or not (lines.reduces or widest_packet(lines.job) > 4):
            while lanes * abreast < smallest and lines.length * width >= 20 * lanes:
                lanes *= 2
    while lanes * lines.abreast < _GPU_INVOCATIONS // 2 and 4 * lanes < lines.length:
        lanes *= 2
    tiling = _column_group(lines, lanes, abreast, 512, smallest)
    return tiling._replace(depth=ceil_div(lines.length, tiling.lanes))


def _online_columns(lines: Lines) -> Tiling:
    tiling = _column_group(lines, 256, _short_run(lines, 64) or 32, 256, 128)
    return tiling._replace(depth=min(16, _depth_for(lines, _VALUES)))


def _split_columns(lines: Lines) -> Tiling:
    tiling = _online_columns(lines)
    groups = lines.limits.compute_units * 8
    return tiling._replace(parts=_parts_to_fill(lines, tiling, groups))


def _barrier_free(lines: Lines, lanes: int) -> Tiling:
    depth = min(_depth_for(lines, _VALUES), 8, ceil_div(lines.packets, lanes))
    tiling = Tiling(32 if lanes == 1 else lanes, lanes, depth)
    if lines.length * lines.total < 2**16:
        return tiling
    return tiling._replace(parts=_parts_to_fill(lines, tiling, _CPU_GROUPS))


#: For work that has a result for each element.
STAGED_ROWS: Variant[Lines, Tiling] = Variant(
    "staged_rows", _suits_staging, _staged_rows, requires=_can_stage
)

VARIANTS: tuple[Variant[Lines, Tiling], ...] = (
    Variant(
        "subgroup_rows",
        lambda lines: _is_gpu(lines) and lines.packets <= 2 * lines.limits.subgroup_size,
        lambda lines: _resident_rows(lines, lines.limits.subgroup_size),
        requires=lambda lines: _shuffles_rows(lines) and _fits(lines, lines.limits.subgroup_size),
    ),
    Variant(
        "split_rows",
        lambda lines: _is_gpu(lines) and _are_few(lines),
        _split_rows,
        requires=_shuffles_rows,
    ),
    Variant(
        "register_rows",
        _suits_registers,
        lambda lines: _resident_rows(lines, _largest_group(lines)),
        requires=lambda lines: _shuffles_rows(lines) and _fits(lines, _largest_group(lines)),
    ),
    Variant("online_rows", _is_gpu, _online_rows, requires=_shuffles_rows),
    Variant(
        "register_columns",
        _is_gpu,
        _resident_columns,
        requires=lambda lines: (
            _shuffles_columns(lines) and _fits(lines, _resident_columns(lines).lanes)
        ),
    ),
    Variant(
        "split_columns",
        lambda lines: _is_gpu(lines) and _are_few(lines),
        _split_columns,
        requires=_shuffles_columns,
    ),
    Variant("online_columns", _is_gpu, _online_columns, requires=_shuffles_columns),
    Variant(
        "simd_rows",
        lambda lines: lines.total < 64 and lines.packets >= 4 * lines.limits.subgroup_size,
        lambda lines: _barrier_free(lines, lines.limits.subgroup_size),
        requires=_shuffles_rows,
    ),
    Variant("serial", always, lambda lines: _barrier_free(lines, 1)),
)
