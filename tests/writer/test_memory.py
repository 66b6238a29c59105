"""Loads, stores and samplers, on tensors as users hold them."""

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend.writer import (
    AddressMode,
    AssignmentOp,
    BinaryOp,
    KernelWriter,
    SamplerFormat,
    TensorSampler,
    TileInfo,
)
from tests.support import Guarded, random_array

SAMPLER = TensorSampler()
GRID = np.arange(1, 31, dtype=np.int32).reshape(5, 6)


def mover(move, height=2, width=4, dtype=np.int32):
    """A kernel of src, dst, x and y, whose tile starts as 99s."""
    writer = KernelWriter()
    src, dst = (writer.declare_tensor_argument(name, dtype) for name in ("src", "dst"))
    x, y = (writer.declare_scalar_argument(name, np.int32) for name in "xy")
    tile = writer.declare_tile("tile", TileInfo(dtype, height, width))
    writer.op_assign(tile, 99)
    move(writer, src, dst, tile, x, y)
    return gcb.load_kernel(writer.emit_kernel("mover", 1))


def loader(sampler, method="op_load", **options):
    def move(writer, src, dst, tile, x, y):
        getattr(writer, method)(tile, src, sampler, x, y, **options)
        writer.op_store(dst, tile, SAMPLER, 0)

    def load(array, x, y):
        out = gcb.empty((2, 4), np.int32)
        kernel(array, out, x, y, grid=1)
        return out.tolist()

    kernel = mover(move)
    return load


def test_the_default_mode_loads_zeros_beyond_every_edge(device):
    load, padded = loader(SAMPLER), np.pad(GRID, 4)
    for x, y in ((0, 0), (-2, -1), (4, 4), (6, 0), (0, -2)):
        assert load(GRID, x, y) == padded[y + 4 : y + 6, x + 4 : x + 8].tolist()
    assert load(GRID[:0], 0, 0) == [[0] * 4] * 2


def test_the_other_modes(device):
    unchecked = {"x": AddressMode.NONE, "z": AddressMode.NONE}
    load = loader(TensorSampler(y=AddressMode.CLAMP_TO_BORDER_MAX_ONLY, **unchecked))
    assert load(GRID, 1, 4) == [[26, 27, 28, 29], [0] * 4]
    load = loader(TensorSampler(y=AddressMode.SKIP_LESS_THAN_ZERO, **unchecked))
    assert load(GRID, 0, -1) == [[99] * 4, [1, 2, 3, 4]]
    load = loader(TensorSampler(x=AddressMode.OVERLAPPING_MIN))
    assert load(GRID, 0, 0) == [[1, 2, 99, 99], [7, 8, 99, 99]]
    assert load(GRID, 2, 0) == GRID[:2, 2:].tolist()
    assert load(GRID[:, :4], 0, 0) == GRID[:2, :4].tolist()


def test_y_can_run_on_through_z_of_a_view(device):
    cube = gcb.asarray(np.arange(60, dtype=np.int32).reshape(3, 4, 5))[::-1, :3, 1:]
    load = loader(TensorSampler(format=SamplerFormat.X_YZ))
    rows = [*cube.numpy().reshape(9, 4).tolist(), [0] * 4]
    for y in (2, 8):
        assert load(cube, 0, y) == rows[y : y + 2]


def test_dilated_load(device):
    load = loader(SAMPLER, "op_load_dilated", dilation_x=2, dilation_y=3)
    assert load(GRID, 1, 1) == [[8, 10, 12, 0], [26, 28, 30, 0]]


def test_a_skipped_store_leaves_the_tensor_and_the_tile_alone(device):
    def move(writer, src, dst, tile, x, y):
        writer.op_load(tile, src, SAMPLER, 0)
        sampler = TensorSampler(
            x=AddressMode.OVERLAPPING_MIN, y=AddressMode.CLAMP_TO_BORDER_MAX_ONLY
        )
        writer.op_store(dst, tile, sampler, 0, 4)
        writer.op_store_dilated(dst, tile, SAMPLER, x, y, dilation_y=2)

    out = Guarded((5, 6), np.int32, device, gap=3)
    out.tensor[...] = 0
    mover(move)(GRID, out.tensor, 3, 0, grid=1)
    expected = np.zeros_like(GRID)
    expected[4, :2], expected[0:3:2, 3:] = GRID[0, :2], GRID[:2, :3]
    np.testing.assert_array_equal(out.numpy(), expected)


def test_indirect_load_and_views_as_coordinates(device):
    def move(writer, src, dst, tile, x, y):
        rows = writer.declare_constant_tile([[4], [-1], [1]], np.int16)
        sampler = TensorSampler(y=AddressMode.SKIP_LESS_THAN_ZERO)
        writer.op_load_indirect(tile, src, sampler, rows.scalar(2, 0), rows)
        # The coordinate is read before the load overwrites it.
        writer.op_assign(tile.scalar(1, 0), 2)
        writer.op_load(tile.row(1).scalar(0, 0), src, SAMPLER, 0, tile.scalar(1, 0))
        writer.op_store(dst, tile, SAMPLER, 0)

    out = gcb.empty((3, 2), np.int32)
    mover(move, 3, 2)(GRID, out, 0, 0, grid=1)
    assert out.tolist() == [[26, 27], [13, 99], [8, 9]]


def adder(dtype, inputs=2):
    """Sums its inputs: an invocation takes one element of each of the batch."""
    writer = KernelWriter()
    sources = [writer.declare_tensor_argument(f"src{n}", dtype) for n in range(inputs)]
    dst = writer.declare_tensor_argument("dst", dtype)
    x, y, z, batch = place = [writer.declare_tile(name, TileInfo(np.int32)) for name in "xyzb"]
    for dim, tile in enumerate((x, y, z)):
        writer.op_get_global_id(tile, dim)
    step = AssignmentOp.INCREMENT
    with writer.op_for_loop(batch, BinaryOp.LESS, dst.dim("batch"), batch, step, 1):
        total, term = (writer.declare_tile(name, TileInfo(dtype)) for name in ("total", "term"))
        for source in sources:
            writer.op_load(term, source, SAMPLER, *place)
            writer.op_binary(total, BinaryOp.ADD, total, term)
        writer.op_store(dst, total, SAMPLER, *place)
    return writer.emit_kernel("adder", (8, 2))


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32])
def test_views_of_any_rank_are_read_and_written_in_place(device, cramped, rng, dtype):
    kernel = gcb.load_kernel(adder(dtype))
    for target in (device, cramped):
        for shape in ((), (7,), (2, 3, 5), (2, 3, 2, 2, 3)):
            a, b = random_array(rng, shape[::-1], dtype), random_array(rng, shape, dtype)
            flip = (slice(None, None, -1),) * len(shape)
            out = Guarded(shape, dtype, target, shift=1, gap=2)
            first, second = gcb.asarray(a, device=target).T, gcb.asarray(b, device=target)[flip]
            kernel(first, second, out.tensor, grid=(*shape[::-1], 1, 1, 1)[:3])
            np.testing.assert_array_equal(out.numpy(), a.T + b[flip])


def test_an_input_that_overlaps_the_output_is_copied_first(device):
    values = np.arange(500, dtype=np.float32)
    x = gcb.asarray(values)
    gcb.load_kernel(adder(np.float32))(x[::-1], x, x, grid=500)
    np.testing.assert_array_equal(x.numpy(), 499)


def test_geometry_beyond_the_push_constants_goes_into_a_buffer(device):
    emitted = adder(np.int32, inputs=4)
    assert emitted.has_table
    out = gcb.empty((5, 6), np.int32)
    gcb.load_kernel(emitted)(GRID, GRID, GRID[::-1], GRID, out, grid=(6, 5))
    np.testing.assert_array_equal(out.numpy(), 3 * GRID + GRID[::-1])


def test_only_used_components_are_passed_and_raw_code_can_address_tensors(device):
    writer = KernelWriter()
    out = writer.declare_tensor_argument("out", gcb.TensorInfo((2, 3), np.int32))
    index = f"{out.offset} + {out.stride('y')}"
    writer.op_write_raw_code(f"{out}_put({index}, bits_of({out.dim('x')} * {out.dim('z')}));")
    emitted = writer.emit_kernel("raw")
    assert emitted.tensors[0].components == ("offset", "stride_y")
    kernel, result = gcb.load_kernel(emitted), gcb.zeros((3, 3), np.int32)
    kernel(result[1:], grid=1)
    assert result.tolist() == [[0, 0, 0], [0, 0, 0], [3, 0, 0]]
    with pytest.raises(ValueError, match=r"raw: out must have shape \(2, 3\), got \(3, 3\)"):
        kernel(result, grid=1)
    with pytest.raises(TypeError, match="raw: out must be int32, got float32"):
        kernel(gcb.zeros((2, 3)), grid=1)


def test_a_written_kernel_is_replayed_in_a_fused_function(device):
    kernel, bias = gcb.load_kernel(adder(np.float32)), gcb.full(1000, 1.0)[700:708]

    @gcb.fuse
    def function(x):
        out = gcb.empty(8)
        kernel(x * 2 + 1, bias, out, grid=8)
        return out * 3 - 1

    for value in (1.0, 5.0):
        bias[...] = value
        assert function(gcb.full(8, value)).tolist() == [(3 * value + 1) * 3 - 1] * 8
    names = [kernel.name for kernel in function.explain(bias).kernels]
    assert names == ["multiply___add", "adder", "multiply___subtract"]


@pytest.mark.parametrize("side", [4, 32])
def test_guarded_tiles_in_a_loop_compile_on_every_driver(device, side):
    def move(writer, src, dst, tile, x, y):
        at = writer.declare_tile("at", TileInfo(np.int32))
        with writer.op_for_loop(at, BinaryOp.LESS, src.dim("x"), at, AssignmentOp.INCREMENT, side):
            writer.op_load(tile, src, SAMPLER, at, y, y, y)
            writer.op_store(dst, tile, SAMPLER, at, y, y, y)

    out = gcb.zeros((4, 6), np.int32)
    mover(move, side, side)(GRID, out, 0, 0, grid=1)
    np.testing.assert_array_equal(out.numpy(), GRID[:4])


def test_raw_code_takes_buffer_indices(device):
    writer = KernelWriter()
    dst = writer.declare_tensor_argument("dst", np.float32)
    index = f"uint({dst.offset} + 2 * {dst.stride('x')})"
    writer.op_write_raw_code(f"{dst}_put({index}, floatBitsToUint(7.0));")
    out = gcb.zeros((3, 2))
    gcb.load_kernel(writer.emit_kernel("raw"))(out[:, 1], grid=1)
    assert out.tolist() == [[0, 0], [0, 0], [0, 7]]
