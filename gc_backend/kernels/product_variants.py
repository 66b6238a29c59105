"""The variant table of GEMM and convolution, and the cost model that picks a tile."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gc_backend.core import ceil_div
from gc_backend.core.limits import Limits
from gc_backend.kernels import tensor_cores
from gc_backend.kernels.job import F16
from gc_backend.kernels.plan import Plan, Variant, always
from gc_backend.kernels.product import Product, Tile
from gc_backend.kernels.reduce import schedule_reduction


class DotProducts:
    """Each result is a reduction of its own, at the speed of memory."""

    def add(self, product: Product, plan: Plan) -> None:
        schedule_reduction(product.job, plan)


class Rated(NamedTuple):
    """A tile and its speed, in cycles of one compute unit."""

    tile: Tile
    #: Multiply-adds a cycle when the unit is full of such workgroups.
    rate: float
    #: The cycles that one workgroup alone takes for each step of k, beyond its multiply-adds.
    latency: float
    #: The cycles that a workgroup takes to start and to store its results.
    overhead: float


_DISPATCH_CYCLES = 4000
_PARTIAL_RESULTS_PER_CYCLE = 2.0
_PARTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)


def _cycles(rated: Rated, parts: int, m: int, n: int, k: int, batch: int, units: int) -> float:
    tile = rated.tile
    steps = ceil_div(ceil_div(k, parts), tile.k)
    load = ceil_div(batch * ceil_div(m, tile.m) * ceil_div(n, tile.n) * parts, units)
    work = tile.m * tile.n * tile.k / rated.rate
    cycles = steps * (load * work + rated.latency / load) + load * rated.overhead
    if parts > 1:
        cycles += _DISPATCH_CYCLES + batch * m * n * parts / (units * _PARTIAL_RESULTS_PER_CYCLE)
    return cycles


def _fastest(product: Product, tiles: Sequence[Rated], parts: Sequence[int] = _PARTS) -> Tile:
    sizes = (product.m, product.n, product.k, product.batch, product.limits.compute_units)
    useful = [count for count in parts if count <= 2 or product.k // count >= 32]
    rated, count = min(
        ((rated, count) for rated in tiles for count in useful),
        key=lambda choice: _cycles(*choice, *sizes),
    )
    return rated.tile._replace(parts=count)


def register_tile(m: int, n: int, k: int, each_m: int, each_n: int) -> Tile:
    """An m x n tile of gemm_tiled.comp, of which each invocation takes each_m x each_n."""
    return Tile("gemm_tiled", m, n, k, {"THREAD_M": each_m, "THREAD_N": each_n})


_REGISTER_TILES = (
    Rated(register_tile(128, 128, 8, 8, 8), 100, 200, 2000),
    Rated(register_tile(64, 128, 8, 8, 8), 95, 300, 1000),
    Rated(register_tile(64, 64, 16, 4, 8), 80, 300, 500),
    Rated(register_tile(32, 32, 16, 4, 4), 50, 400, 200),
    Rated(register_tile(16, 64, 16, 4, 4), 45, 400, 200),
)


def _fits(tile: Tile, limits: Limits) -> bool:
    invocations = tile.m * tile.n // (int(tile.options["THREAD_M"]) * int(tile.options["THREAD_N"]))
    shared_bytes = 2 * tile.k * (tile.m + tile.n + 8) * 4
    return invocations <= min(limits.invocations, limits.local_size[0]) and (
        shared_bytes <= limits.shared_bytes
    )


@functools.lru_cache(16)
def _register_tiles(limits: Limits) -> list[Rated]:
    return [rated for rated in _REGISTER_TILES if _fits(rated.tile, limits)]


@functools.lru_cache(16)
def _subgroup_tiles(limits: Limits) -> list[Rated]:
    if tensor_cores.subgroup_matrix(limits) is None:
        return []
    tile = functools.partial(tensor_cores.subgroup_tile, limits)
    return [
        Rated(tile(128, 128, 64, 32), 500, 400, 3000),
        Rated(tile(64, 64, 32, 32), 300, 500, 800),
    ]


@functools.lru_cache(16)
def _workgroup_tiles(limits: Limits) -> list[Rated]:
    rows = (
        ((128, 256, 64, 256), 900, 300, 6000),
        ((128, 128, 64, 128), 800, 400, 3000),
        ((64, 64, 64, 128), 400, 500, 800),
    )
    tiles = [(tensor_cores.workgroup_tile(limits, *shape), speed) for shape, *speed in rows]
    return [Rated(tile, *speed) for tile, speed in tiles if tile is not None]


def _is_gpu(product: Product) -> bool:
    return not product.limits.is_cpu


def _has_workgroup_matrices(product: Product) -> bool:
    """Pieces cut to a device's limits could lose their alignment, so the operands must fit whole."""
    job, limits = product.job, product.limits
    spans = [operand.span(job.shape) for operand in job.prologue.inputs]
    return (
        product.a.dtype == F16
        and product.k_rank == product.n_rank == 1
        and min(product.m, product.n, product.k) > 1
        and all(16 * (high - low) < limits.buffer_range for low, high in spans)
        and bool(_workgroup_tiles(limits))
    )


def _suits_workgroup_matrices(product: Product) -> bool:
    """Copying an operand to align it pays only when each of its elements is used many times."""
    uses = zip(product.job.prologue.inputs, (product.n, product.m), strict=True)
    return _is_gpu(product) and all(
        tensor_cores.is_aligned(product, operand) or count >= 512 for operand, count in uses
    )


def _best_register_tile(product: Product) -> Tile:
    return _fastest(product, _register_tiles(product.limits))


def _register_variant(rated: Rated) -> Variant[Product, Tile | DotProducts]:
    tile = rated.tile
    return Variant(
        f"tile_{tile.m}x{tile.n}",
        lambda product: _is_gpu(product) and _best_register_tile(product) == tile,
        lambda product: tile,
        requires=lambda product: _fits(tile, product.limits),
    )


def _direct(product: Product) -> Tile:
    rows = 16 if product.m > 8 else 4
    return Tile("gemm_direct", rows, 32 if product.n <= 96 else 64, 1, {})


def _among(tiles: Callable[[Limits], list[Rated]]) -> Callable[[Product], Tile]:
    return lambda product: _fastest(product, tiles(product.limits))


VARIANTS: tuple[Variant[Product, Tile | DotProducts], ...] = (
    Variant(
        "matrix_vector",
        lambda product: min(product.m, product.n) == 1 or product.m * product.n <= 64,
        lambda product: DotProducts(),
        requires=lambda product: product.image is None,
    ),
    Variant(
        "workgroup_matrix",
        _suits_workgroup_matrices,
        _among(_workgroup_tiles),
        requires=_has_workgroup_matrices,
    ),
    Variant(
        "subgroup_matrix",
        _is_gpu,
        _among(_subgroup_tiles),
        requires=lambda product: product.a.dtype == F16 and bool(_subgroup_tiles(product.limits)),
    ),
    Variant(
        "split_k",
        lambda product: _is_gpu(product) and _best_register_tile(product).parts > 1,
        lambda product: _fastest(product, _register_tiles(product.limits), _PARTS[1:]),
    ),
    *map(_register_variant, _REGISTER_TILES),
    Variant("direct", always, _direct),
)
