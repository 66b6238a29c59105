"""Schedules shaders whose outputs depend on where they lie (shaders/include/neighbourhood.glsl)."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from gc_backend.compiler import OptionValue
from gc_backend.core import Layout, Shape, ceil_div
from gc_backend.kernels.access import Packing, widest_packet
from gc_backend.kernels.job import Hook, Job, Operand, plain_axes
from gc_backend.kernels.plan import Plan, reciprocal
from gc_backend.kernels.splitter import bound_range, split


class Tile(NamedTuple):
    """Each invocation computes `rows` packets, one below another, of at most `width` elements."""

    local_size: int
    width: int
    rows: int


class Side(NamedTuple):
    """The rows or the columns of an input's planes: how many, and how many elements apart."""

    extent: int
    pitch: int


class Piece(NamedTuple):
    """A part of a job, ready to run. The shader knows each argument by its name."""

    job: Job
    options: Mapping[str, OptionValue]
    arguments: Mapping[str, int]


class _Pinned(Operand):
    """An operand of which the body reads the elements within `bounds`, whatever the space."""

    def span(self, space: Shape) -> tuple[int, int]:
        return self.bounds or super().span(space)


def pin(operand: Operand, space: Shape, sides: Sequence[Side], parts: Sequence[range]) -> Operand:
    """Bind some rows and columns of the planes of an operand that has no strides along y and x."""
    pitches = [side.pitch for side in sides]
    corner = sum(part.start * pitch for part, pitch in zip(parts, pitches, strict=True))
    shape, strides = (*space, *map(len, parts)), (*operand.strides, *pitches)
    bounds = Layout(shape, strides, operand.offset + corner, operand.dtype, None).bounds
    return _Pinned(*operand._replace(bounds=bounds))


def _unpinned(operand: Operand) -> Operand:
    return Operand(*operand._replace(bounds=None)) if isinstance(operand, _Pinned) else operand


def planes_job(src: Layout, dst: Layout, dims: Sequence[int], code: str = "value") -> Job:
    """A job on the output's space whose body reads `src` anywhere along `dims`.

    `code` is the epilogue.
    """
    first = tuple([slice(1) if dim in dims else slice(None) for dim in range(src.ndim)])
    source = Operand.of("src", 0, src.select(first), dst.shape)
    return Job(
        dst.shape,
        Hook("0.0"),
        Hook(code, outputs=(Operand.of("dst", 1, dst, dst.shape),)),
        plain_axes(range(dst.ndim)),
        body=Hook(inputs=(_Pinned(*source._replace(bounds=src.bounds)),)),
        context=tuple([size for dim in dims for size in (src.shape[dim], src.strides[dim])]),
    )


def sides_of(job: Job) -> list[Side]:
    """The input along the `dims` of a `planes_job`."""
    return list(map(Side, job.context[::2], job.context[1::2]))


def as_planes(job: Job, y: int = -2, x: int = -1) -> Job:
    """Arrange a job as (planes..., y, x)."""
    y, x = y % len(job.shape), x % len(job.shape)
    others = [dim for dim in range(len(job.shape)) if dim not in (y, x)]
    return job.arrange(job.in_memory_order(others, job.outputs[0]), [y], [x])[0]


def row_packing(job: Job, most: int) -> Packing:
    """The widest packets, of at most `most` elements, that every output stores as vectors."""
    width = min(most, widest_packet(job))
    while width > 1 and not all(Packing(width).is_vector(out, job.shape) for out in job.outputs):
        width //= 2
    return Packing(width)


def add_tiles(
    plan: Plan, shader: str, job: Job, tile: Tile, prepare: Callable[[Job, Tile], Piece]
) -> None:
    """Add the dispatches of a job in (planes..., y, x).

    `prepare` gets each part that the splitter tries, and the tile at that part's packet width.
    """
    limits, dims = plan.limits, range(len(job.shape))

    def fitted(part: Job) -> Tile:
        return tile._replace(width=row_packing(part, tile.width).width)

    def counts(part: Job) -> tuple[int, int, int]:
        down = ceil_div(part.shape[-2], tile.rows)
        across = ceil_div(part.shape[-1], fitted(part).width)
        return down, across, ceil_div(part.volume(dims[:-2]) * down * across, tile.local_size)

    def bytes_read(part: Job) -> int:
        inputs = prepare(part, fitted(part)).job.body.inputs
        return max([bound_range(operand, part.shape)[1] for operand in inputs], default=0)

    def overflow(part: Job) -> Sequence[int]:
        if bytes_read(part) > limits.buffer_range:
            return sorted(
                dims, key=lambda dim: bytes_read(part.narrow(dim, 0, ceil_div(part.shape[dim], 2)))
            )
        return dims if counts(part)[2] > limits.group_count[0] else ()

    for part in split(job.map_operands(_unpinned), limits, dict.fromkeys(dims, 1), overflow):
        piece = prepare(part, fitted(part))
        down, across, groups = counts(part)
        arguments = {
            "TILES_DOWN": down,
            "TILES_DOWN_RECIPROCAL": reciprocal(down),
            "TILES_ACROSS": across,
            "TILES_ACROSS_RECIPROCAL": reciprocal(across),
            **piece.arguments,
        }
        options = {
            "LOCAL_SIZE_X": tile.local_size,
            "ROWS": tile.rows,
            "WHOLE_TILES": int(part.shape[-2] % tile.rows == 0),
            **{name: f"argument({index})" for index, name in enumerate(arguments)},
            **piece.options,
        }
        packing = Packing(fitted(part).width)
        plan.add(shader, piece.job, packing, (groups, 1, 1), options, list(arguments.values()))
