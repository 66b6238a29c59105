"""The variant table of GEMM and convolution, and the cost model that picks a tile."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from gc_backend.core import ceil_div
from gc_backend.core.limits import Limits
from gc_backend.kernels import tensor_cores
from gc_backend.kernels.job import F16
from gc_backend.kernels.plan import Plan, Variant, always
from gc_backend.kernels.product import Product
from gc_backend.kernels.product_tile import Tile
from gc_backend.kernels.realign import is_worth_realigning
from gc_backend.kernels.reduce import schedule_reduction


class DotProducts:
    """Each result is a reduction of its own, at the speed of memory."""

    def add(self, product: Product, plan: Plan) -> None:
        schedule_reduction(product.job, plan)


class Rated(NamedTuple):
    """A tile and its speed on one compute unit, in nanoseconds.

    The figures are a least-squares fit to timings of square, skinny, batched and convolution
    shapes on one GPU. Only their ratios matter.
    """

    tile: Tile
    #: The workgroups that run on a unit at once.
    resident: int
    #: Multiply-adds a nanosecond.
    rate: float
    #: The least time that a step of k takes.
    latency: float
    #: The time that a workgroup takes to start and to store its results.
    overhead: float
    #: The time that it takes to load an element that is not part of a vector.
    gather: float = 0.066


#: Summing the parts of k takes a dispatch, a step a part, and a little for each partial result.
_DISPATCH_TIME, _PART_TIME, _PARTIAL_RESULT_TIME = 4300, 50, 0.25
_PARTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128)


def _time(product: Product, rated: Rated, gathered: int, parts: int) -> float:
    """`gathered` is how many of the tile's rows and columns are loaded an element at a time."""
    tile, units = rated.tile, product.limits.compute_units
    load = ceil_div(product.batch * tile.count_in(product) * parts, units)
    work = (tile.m * tile.n / rated.rate + gathered * rated.gather) * tile.k
    waves, rest = divmod(load, rated.resident)
    step = waves * math.hypot(rated.latency, rated.resident * work)
    step += math.hypot(rated.latency, rest * work) if rest else 0
    time = ceil_div(product.k, parts * tile.k) * step + load * rated.overhead
    if parts > 1:
        results = product.batch * product.m * product.n / units
        if product.n % 4:  # They then move an element at a time.
            results *= 4
        time += _DISPATCH_TIME + parts * (_PART_TIME + results * _PARTIAL_RESULT_TIME)
    return time


def _fastest(product: Product, tiles: Sequence[Rated], parts: Sequence[int] = _PARTS) -> Tile:
    """Of some tiles of one shader, the one that should be done first, and in how many parts."""
    run = tiles[0].tile.run
    realigns = is_worth_realigning(product, run)
    a, b = (not (realigns or product.has_vectors(x, run)) for x in (product.a, product.b))
    useful = [count for count in parts if count <= 2 or product.k // count >= 32]
    rated, count = min(
        ((rated, count) for rated in tiles for count in useful),
        key=lambda pair: _time(product, pair[0], a * pair[0].tile.m + b * pair[0].tile.n, pair[1]),
    )
    return rated.tile._replace(parts=count, realigns=realigns)


def register_tile(m: int, n: int, k: int, each_m: int, each_n: int) -> Tile:
    """An m x n tile of gemm_tiled.comp, of which each invocation takes each_m x each_n."""
    return Tile("gemm_tiled", m, n, k, {"THREAD_M": each_m, "THREAD_N": each_n})


#: None has more than 128 invocations, which every device allows.
_REGISTER_TILES = (
    Rated(register_tile(64, 256, 8, 16, 8), 2, 190, 663, 2033),
    Rated(register_tile(64, 128, 8, 8, 8), 3, 183, 448, 755),
    Rated(register_tile(128, 64, 8, 8, 8), 3, 179, 445, 956),
    Rated(register_tile(64, 64, 16, 4, 8), 2, 169, 526, 600),
    Rated(register_tile(32, 64, 16, 4, 4), 3, 127, 322, 373),
    Rated(register_tile(32, 32, 16, 4, 4), 6, 116, 360, 245),
    Rated(register_tile(16, 64, 16, 4, 4), 4, 127, 408, 222),
)


def _fits(tile: Tile, limits: Limits) -> bool:
    return 2 * tile.k * (tile.m + tile.n + 8) * 4 <= limits.shared_bytes


def _register_tiles(product: Product) -> list[Rated]:
    return [rated for rated in _REGISTER_TILES if _fits(rated.tile, product.limits)]


def _subgroup_tiles(product: Product) -> list[Rated]:
    if product.a.dtype != F16 or tensor_cores.subgroup_matrix(product.limits) is None:
        return []
    tile = functools.partial(tensor_cores.subgroup_tile, product.limits)
    return [
        Rated(tile(128, 128, 64, 64), 2, 1270, 499, 2324, gather=0.29),
        Rated(tile(64, 64, 32, 32), 3, 1100, 560, 666, gather=0.22),
    ]


def _workgroup_tiles(product: Product) -> list[Rated]:
    if product.a.dtype != F16 or not tensor_cores.are_plain_matrices(product):
        return []
    tile = functools.partial(tensor_cores.workgroup_tile, product.limits)
    rows = (
        (tile(128, 256, 32, 256, unroll=4), (1, 1250, 1200, 8000)),
        (tile(128, 128, 32, 128, unroll=2), (2, 1303, 800, 3256)),
        (tile(64, 64, 64, 128), (2, 1100, 741, 466)),
    )
    return [Rated(found, *speed) for found, speed in rows if found and found.divides(product)]


def _is_gpu(product: Product) -> bool:
    return not product.limits.is_cpu


def uses_tensor_cores(product: Product) -> bool:
    """Whether a product that no special variant suits gets cooperative matrices."""
    return _is_gpu(product) and bool(_subgroup_tiles(product))


def _suits_dot_products(product: Product) -> bool:
    """Several dimensions of k are reduced one at a time, through scratch memory."""
    longest = max(product.job.shape[dim] for dim in product.k_dims)
    fits = product.k_rank == 1 or product.job.size // longest <= 2**24
    return fits and (min(product.m, product.n) == 1 or product.m * product.n <= 64)


def _suits_workgroup_matrices(product: Product) -> bool:
    """They are slower to store their results, and their small tile is slow on large products."""
    large_enough = len(_workgroup_tiles(product)) > 1 or product.m * product.n <= 2**20
    return _is_gpu(product) and product.k >= 256 and large_enough


@functools.lru_cache(1)  # Every row of the table asks.
def _best_register_tile(product: Product) -> Tile:
    return _fastest(product, _register_tiles(product))


def _register_variant(rated: Rated) -> Variant[Product, Tile | DotProducts]:
    tile = rated.tile
    return Variant(
        f"tile_{tile.m}x{tile.n}",
        lambda product: _is_gpu(product) and _best_register_tile(product)[:5] == tile[:5],
        lambda product: _fastest(product, [rated], [1]),
        requires=lambda product: _fits(tile, product.limits),
    )


def _direct(product: Product) -> Tile:
    limits, rows = product.limits, 32 if product.m >= 256 else 16 if product.m > 8 else 8
    sharers = min(limits.subgroup_size, 8) if limits.subgroup_shuffle else 1
    width = 4 if product.n > 16 else 2 if product.n > 8 else 1
    # With wide SIMD, few rows wait on a large b, which streams best one cache line at a time.
    streams = product.m <= 16 and product.k * product.n >= 2**20 and sharers == 8
    if streams and not product.runs_along_k(product.b):
        width = min(width, 2)
    return Tile("gemm_direct", rows, 8 * width, 1, {"SHARERS": sharers}, width=width)


VARIANTS: tuple[Variant[Product, Tile | DotProducts], ...] = (
    Variant(
        "matrix_vector",
        _suits_dot_products,
        lambda product: DotProducts(),
        requires=lambda product: product.image is None,
    ),
    Variant(
        "workgroup_matrix",
        _suits_workgroup_matrices,
        lambda product: _fastest(product, _workgroup_tiles(product)),
        requires=lambda product: bool(_workgroup_tiles(product)),
    ),
    Variant(
        "subgroup_matrix",
        _is_gpu,
        lambda product: _fastest(product, _subgroup_tiles(product)),
        requires=lambda product: bool(_subgroup_tiles(product)),
    ),
    Variant(
        "split_k",
        lambda product: _is_gpu(product) and _best_register_tile(product).parts > 1,
        lambda product: _fastest(product, _register_tiles(product), _PARTS[1:]),
    ),
    *map(_register_variant, _REGISTER_TILES),
    Variant("direct", always, _direct),
)
