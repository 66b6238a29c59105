"""Schedules a window that slides over planes (see shaders/sliding.comp)."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from gc_backend.compiler import OptionValue
from gc_backend.core import Layout, ceil_div
from gc_backend.core.limits import Limits
from gc_backend.kernels.access import PACKET_BYTES
from gc_backend.kernels.job import F32, Hook, Job, Operand
from gc_backend.kernels.layers.tiles import Piece, Side, Tile, add_tiles, pin, row_packing
from gc_backend.kernels.plan import Plan, Variant, always
from gc_backend.kernels.splitter import LOOP_BUDGET, bound_range

Combine = Literal["MAXIMUM", "SUM", "SQUARES", "WEIGHTED"]

#: The most elements that one window may cover, gaps included, to be unrolled.
_MAX_UNROLLED = 49

#: The heights of tiles. Networks' planes are mostly multiples of 7 high.
_HEIGHTS = (1, 2, 4, 7, 8)

#: From this many outputs, tiles of several rows still leave enough invocations to fill a device.
_MANY_ON_GPU, _MANY_ON_CPU = 2**19, 2**14


class Slide(NamedTuple):
    """A window's course along one axis. The first window starts `padding` before the input."""

    taps: int
    stride: int = 1
    padding: int = 0
    dilation: int = 1

    def reach(self, outputs: int = 1) -> int:
        """The positions from the start of a window to the end of the last of so many."""
        return (outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    def corner(self, output: int) -> int:
        """The position in the input at which an output's window starts."""
        return output * self.stride - self.padding


class Sliding(NamedTuple):
    """A job in (planes..., y, x) whose body inputs are `src` and, if WEIGHTED, `weights`.

    They have no strides along y and x. Each sequence has an entry for y and one for x.
    """

    job: Job
    limits: Limits
    combine: Combine
    sides: Sequence[Side]
    slides: Sequence[Slide]
    weight_sides: Sequence[Side] = ()
    #: If given, results are divided by how many of their window's positions lie in these.
    counted: Sequence[range] = ()

    def patch(self, rows: int, width: int) -> int:
        """The inputs under a tile."""
        return self.slides[0].reach(rows) * self.slides[1].reach(width)

    def taps_at_once(self) -> tuple[int, int]:
        """The rows and columns of a window that one dispatch can loop over and bind."""
        most = [slide.taps for slide in self.slides]
        dilations = ([slide.dilation for slide in self.slides], (1, 1))
        for operand, sides, gaps in zip(
            self.job.body.inputs, (self.sides, self.weight_sides), dilations, strict=False
        ):
            whole = pin(operand, self.job.shape, sides, [range(side.extent) for side in sides])
            if bound_range(whole, self.job.shape)[1] > self.limits.buffer_range:
                room = self.limits.buffer_range // 3 // operand.dtype.itemsize
                for axis, (side, gap) in enumerate(zip(sides, gaps, strict=True)):
                    most[axis] = min(most[axis], room // max(abs(side.pitch) * gap, 1) + 1)
        columns = min(most[1], LOOP_BUDGET)
        return min(most[0], LOOP_BUDGET // columns), columns


class Unrolled(NamedTuple):
    """Tiles of at most `rows` by `width` outputs, with at most `patch` inputs in registers."""

    local_size: int
    width: int
    rows: int
    patch: int

    def add(self, sliding: Sliding, plan: Plan) -> None:
        width = row_packing(sliding.job, self.width).width
        while width > 1 and sliding.patch(1, width) > self.patch:
            width //= 2
        fitting = [n for n in _HEIGHTS if n <= self.rows and sliding.patch(n, width) <= self.patch]

        def work(rows: int) -> int:
            # Finding a tile costs about as much as two of its rows.
            tiles = ceil_div(sliding.job.shape[-2], rows)
            return tiles * (sliding.slides[0].reach(rows) + rows + 2)

        def prepare(job: Job, tile: Tile) -> Piece:
            piece = _piece(sliding, job, sliding.slides)
            return piece._replace(options={**piece.options, **_patch_options(sliding, piece, tile)})

        tile = Tile(self.local_size, width, min(fitting, key=work, default=1))
        add_tiles(plan, "sliding", sliding.job, tile, prepare)


class Looped(NamedTuple):
    """One output an invocation. A window too large for one dispatch is taken part by part."""

    local_size: int

    def add(self, sliding: Sliding, plan: Plan) -> None:
        *earlier, last = _window_parts(sliding)
        if earlier:
            shape = sliding.job.shape
            layout = Layout.dense(shape, F32)
            partial = Operand.of("partial", plan.add_scratch(layout), layout, shape)
        for index, part in enumerate((*earlier, last)):
            job = part.job
            if index:
                job = job._replace(prologue=Hook(partial.name, (partial,)))
            if part is not last:
                job = job._replace(epilogue=Hook(outputs=(partial._replace(name="dst"),)))
            self._add_part(part._replace(job=job), sliding.slides, plan)

    def _add_part(self, part: Sliding, whole: Sequence[Slide], plan: Plan) -> None:
        def prepare(job: Job, _: Tile) -> Piece:
            piece = _piece(part, job, whole)
            options = {**piece.options, **({"RESUME": 1} if job.prologue.inputs else {})}
            return Piece(piece.job, options, {**piece.arguments, **_window(part)})

        add_tiles(plan, "sliding", part.job, Tile(self.local_size, 1, 1), prepare)


def _taps_on_input(sliding: Sliding, dim: int) -> range:
    """The taps that are not in the padding for every output; at least one."""
    slide, first = sliding.slides[dim], sliding.job.start(dim)
    before = -slide.corner(first + sliding.job.shape[dim] - 1)
    room = sliding.sides[dim].extent - slide.corner(first)
    start, stop = (ceil_div(max(each, 0), slide.dilation) for each in (before, room))
    return range(slide.taps)[start:stop] or range(1)


def _window_parts(sliding: Sliding) -> Iterator[Sliding]:
    """The same outputs with parts of the window, of which only the last divides by the count."""
    cuts = []
    for dim, step in zip((-2, -1), sliding.taps_at_once(), strict=True):
        used = _taps_on_input(sliding, dim)
        cuts.append([used[start : start + step] for start in range(0, len(used), step)])
    for taps in itertools.product(*cuts):
        slides = [
            slide._replace(taps=len(part), padding=slide.padding - part.start * slide.dilation)
            for slide, part in zip(sliding.slides, taps, strict=True)
        ]
        src, *weights = sliding.job.body.inputs
        skipped = sum(p.start * s.pitch for p, s in zip(taps, sliding.weight_sides, strict=False))
        inputs = (src, *[each._replace(offset=each.offset + skipped) for each in weights])
        is_last = taps == (cuts[0][-1], cuts[1][-1])
        yield sliding._replace(
            job=sliding.job._replace(body=Hook(inputs=inputs)),
            slides=slides,
            counted=sliding.counted if is_last else (),
        )


def _window(sliding: Sliding) -> dict[str, int]:
    return {
        f"{field}_{axis}": value
        for axis, slide in zip("YX", sliding.slides, strict=True)
        for field, value in (
            ("TAPS", slide.taps),
            ("STRIDE", slide.stride),
            ("DILATION", slide.dilation),
        )
    }


def _piece(sliding: Sliding, job: Job, whole: Sequence[Slide]) -> Piece:
    """Bind what a part of the job reads, and count rows and columns from its first window."""
    src, *weights = job.body.inputs
    arguments: dict[str, int] = {}
    read, shift = [], 0
    for dim, name, side, slide in zip(
        (-2, -1), ("ROW", "COLUMN"), sliding.sides, sliding.slides, strict=True
    ):
        corner = slide.corner(job.start(dim))
        first, end = max(0, -corner), min(slide.reach(job.shape[dim]), side.extent - corner)
        read.append(range(corner + first, corner + end) or range(1))
        first, end = (first, end) if first < end else (0, 0)
        arguments |= {f"{name}_PITCH": side.pitch, f"FIRST_{name}": first, f"END_{name}": end}
        shift += corner * side.pitch
    inputs = [pin(src, job.shape, sliding.sides, read)._replace(offset=src.offset + shift)]
    if weights:
        taps = [range(slide.taps) for slide in sliding.slides]
        inputs.append(pin(weights[0], job.shape, sliding.weight_sides, taps))
        rows, columns = sliding.weight_sides
        arguments |= {"WEIGHT_PITCH_Y": rows.pitch, "WEIGHT_PITCH_X": columns.pitch}
    names = (("TOP", "BOTTOM", "HEIGHT"), ("LEFT", "RIGHT", "WIDTH"))
    for dim, (low, high, size), counted, slide in zip(
        (-2, -1), names, sliding.counted, whole, strict=False
    ):
        corner = slide.corner(job.start(dim))
        arguments[f"COUNTED_{low}"] = max(0, counted.start - corner)
        arguments[f"COUNTED_{high}"] = counted.stop - corner
        arguments[f"WINDOW_{size}"] = slide.taps
    job = job._replace(body=Hook(inputs=tuple(inputs)))
    return Piece(job, {"COMBINE": sliding.combine}, arguments)


def _patch_options(sliding: Sliding, piece: Piece, tile: Tile) -> dict[str, OptionValue]:
    """How a patch is loaded, and which of its rows and columns need no guard."""
    src, (rows, columns) = piece.job.body.inputs[0], sliding.sides
    steps = (*src.strides, rows.pitch, tile.width * sliding.slides[1].stride)
    chunk = PACKET_BYTES // src.dtype.itemsize if columns.pitch == 1 else 1
    while any(step % chunk for step in steps):
        chunk //= 2
    options: dict[str, OptionValue] = {"UNROLLED": 1, "CHUNK": chunk, "PHASE": src.offset % chunk}
    if columns.pitch == 1:
        options["COLUMN_PITCH"] = 1
    for dim, name, (low, high), slide, outputs in zip(
        (-2, -1),
        ("ROW", "COLUMN"),
        (("TOP", "BOTTOM"), ("LEFT", "RIGHT")),
        sliding.slides,
        (tile.rows, tile.width),
        strict=True,
    ):
        size, halo = slide.reach(outputs), slide.reach() - 1
        last_tile = (piece.job.shape[dim] - 1) // outputs * outputs * slide.stride
        first, end = piece.arguments[f"FIRST_{name}"], piece.arguments[f"END_{name}"] - last_tile
        # Margins beyond the halo guard everything, so that odd shapes share their shaders.
        options[f"SAFE_{low}"] = first if first <= halo else size
        options[f"SAFE_{high}"] = min(end, size) if end >= size - halo else 0
    return {**options, **_window(sliding)}


def _can_unroll(sliding: Sliding) -> bool:
    whole = tuple(slide.taps for slide in sliding.slides)
    return sliding.patch(1, 1) <= _MAX_UNROLLED and sliding.taps_at_once() == whole


def _has_many_outputs(sliding: Sliding) -> bool:
    return sliding.job.size >= (_MANY_ON_CPU if sliding.limits.is_cpu else _MANY_ON_GPU)


def _gpu_tiles(sliding: Sliding) -> Unrolled:
    if sliding.job.body.inputs[0].dtype.itemsize < 4:
        return Unrolled(local_size=128, width=8, rows=8, patch=100)
    # Tall tiles of a narrow plane scatter their stores, and a small window has little to reuse.
    narrow = 8 < sliding.job.shape[-1] < 16 and sliding.patch(1, 1) <= 9
    return Unrolled(local_size=128, width=8, rows=4 if narrow else 8, patch=72)


CPU_TILES = Unrolled(local_size=64, width=4, rows=4, patch=56)
ROWS = Unrolled(local_size=128, width=4, rows=1, patch=56)
LOOP = Looped(local_size=128)

VARIANTS: tuple[Variant[Sliding, Unrolled | Looped], ...] = (
    Variant(
        "unrolled_tiles",
        _has_many_outputs,
        lambda sliding: CPU_TILES if sliding.limits.is_cpu else _gpu_tiles(sliding),
        requires=_can_unroll,
    ),
    Variant("unrolled_rows", always, lambda _: ROWS, requires=_can_unroll),
    Variant("looped", always, lambda _: LOOP),
)


def schedule_sliding(sliding: Sliding, plan: Plan) -> None:
    """Add the dispatches of a sliding window."""
    plan.choose(VARIANTS, sliding).add(sliding, plan)
