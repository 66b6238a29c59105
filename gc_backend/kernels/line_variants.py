"""The variant table that softmax and the reductions share."""

from gc_backend.core import ceil_div
from gc_backend.kernels.lines import Lines, Tiling
from gc_backend.kernels.plan import Variant, always

#: The values that an invocation likes to hold, and the most it may.
_VALUES, _MAX_VALUES = 32, 40

#: The invocations that keep a large GPU busy, and the workgroups that keep a CPU's cores busy.
_GPU_INVOCATIONS, _CPU_GROUPS = 2**17, 16


def _power_of_two_from(number: int) -> int:
    return 1 << (number - 1).bit_length()


def _largest_group(lines: Lines, at_most: int = 1024) -> int:
    limits = lines.limits
    most = min(limits.invocations, limits.local_size[0], at_most)
    return 1 << most.bit_length() - 1


def _depth_for(lines: Lines, values: int) -> int:
    return max(1, values // lines.packing().width)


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
    return lines.packets <= lanes * _depth_for(lines, _MAX_VALUES)


def _are_few(lines: Lines) -> bool:
    """Whether whole lines are too few to fill a GPU, and long enough to repay a second dispatch."""
    if lines.columns:
        return lines.abreast * 64 < _GPU_INVOCATIONS and lines.length > 1024
    return lines.total < 96 and lines.packets > 4096


def _resident_rows(lines: Lines, most_lanes: int) -> Tiling:
    depth = 2 if lines.packets <= 128 else _depth_for(lines, _VALUES // 2)
    lanes = min(_power_of_two_from(ceil_div(lines.packets, depth)), 256)
    while not _fits(lines, lanes):
        lanes *= 2
    lanes = min(lanes, most_lanes)
    return Tiling(max(lanes, 128), lanes, ceil_div(lines.packets, lanes))


def _online_rows(lines: Lines) -> Tiling:
    lanes = _largest_group(lines)
    return Tiling(lanes, lanes, _depth_for(lines, _VALUES))


def _split_rows(lines: Lines) -> Tiling:
    lanes = _largest_group(lines, 256)
    small = lines.total * lines.packets < 4 * _GPU_INVOCATIONS
    tiling = Tiling(lanes, lanes, 1 if small else _depth_for(lines, _VALUES // 2))
    return tiling._replace(parts=_parts_to_fill(lines, tiling, 2 * _GPU_INVOCATIONS // lanes))


def _column_group(lines: Lines, lanes: int, largest: int) -> tuple[int, int]:
    """The local size, and at most `lanes` lanes, leaving enough lines abreast to coalesce."""
    segment = 32 // lines.packing().width
    abreast = min(segment, _power_of_two_from(lines.abreast))
    lanes = min(lanes, _largest_group(lines, largest) // abreast)
    return max(lanes * abreast, 128), lanes


def _resident_columns(lines: Lines) -> Tiling:
    lanes = _power_of_two_from(ceil_div(lines.length, _depth_for(lines, _VALUES)))
    local_size, lanes = _column_group(lines, lanes, 1024)
    return Tiling(local_size, lanes, ceil_div(lines.length, lanes))


def _online_columns(lines: Lines) -> Tiling:
    return Tiling(*_column_group(lines, 1024, 512), _depth_for(lines, _VALUES))


def _split_columns(lines: Lines) -> Tiling:
    tiling = Tiling(*_column_group(lines, 1024, 256), _depth_for(lines, _VALUES // 2))
    groups = 2 * _GPU_INVOCATIONS // tiling.local_size
    return tiling._replace(parts=_parts_to_fill(lines, tiling, groups))


def _barrier_free(lines: Lines, lanes: int) -> Tiling:
    depth = min(_depth_for(lines, _VALUES), 8, ceil_div(lines.packets, lanes))
    tiling = Tiling(max(32, lanes), lanes, depth)
    if lines.length * lines.total < 2**16:
        return tiling
    return tiling._replace(parts=_parts_to_fill(lines, tiling, _CPU_GROUPS))


VARIANTS: tuple[Variant[Lines, Tiling], ...] = (
    Variant(
        "subgroup_rows",
        lambda lines: _is_gpu(lines) and lines.packets <= 4 * lines.limits.subgroup_size,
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
        _is_gpu,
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
