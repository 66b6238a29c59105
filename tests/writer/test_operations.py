"""Each operation of the writer, compiled, run and compared with NumPy."""

import math

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend.core import DTYPES
from gc_backend.writer import (
    AssignmentOp,
    BinaryOp,
    ConvertPolicy,
    KernelWriter,
    TensorSampler,
    TernaryOp,
    TileInfo,
    UnaryOp,
)
from tests.support import assert_close, assert_sum_close, random_array

SAMPLER = TensorSampler()


class Bench:
    """One kernel of one invocation, whose tiles come from arrays and go back to arrays."""

    def __init__(self):
        self.writer = KernelWriter()
        self.tensors, self.outputs = [], {}
        self.count = 0

    def tile(self, dtype, *shape):
        self.count += 1
        return self.writer.declare_tile(f"tile{self.count}", TileInfo(dtype, *shape))

    def load(self, array):
        tile = self.tile(array.dtype, *np.atleast_2d(array).shape)
        argument = self.writer.declare_tensor_argument(f"in{self.count}", array.dtype)
        self.writer.op_load(tile, argument, SAMPLER, 0)
        self.tensors.append(array)
        return tile

    def run(self, *tiles):
        """The tiles' values. Those of one type leave through the planes of one tensor."""
        tiles = [self._as_number(tile) for tile in tiles]
        size = [max(tile.shape[axis] for tile in tiles) for axis in (0, 1)]
        for dtype in dict.fromkeys(tile.dtype for tile in tiles):
            argument = self.writer.declare_tensor_argument(f"out_{dtype}", dtype)
            self.outputs[dtype] = gcb.zeros((len(tiles), *size), dtype)
            for plane, tile in enumerate(tiles):
                if tile.dtype == dtype:
                    self.writer.op_store(argument, tile, SAMPLER, 0, 0, plane)
        kernel = gcb.load_kernel(self.writer.emit_kernel("bench", 1))
        kernel(*self.tensors, *self.outputs.values(), grid=1)
        return [
            self.outputs[tile.dtype].numpy()[plane, : tile.height, : tile.width]
            for plane, tile in enumerate(tiles)
        ]

    def _as_number(self, tile):
        if tile.dtype != bool:
            return tile
        number = self.tile(np.int32, *tile.shape)
        self.writer.op_cast(number, tile)
        return number

    def compute(self, method, dtype, shape, *arguments):
        dst = self.tile(dtype, *shape)
        getattr(self.writer, method)(dst, *arguments)
        return dst


@pytest.fixture
def bench(device):
    return Bench()


UNARY = {
    UnaryOp.NEGATE: np.negative,
    UnaryOp.ABS: np.abs,
    UnaryOp.EXP: np.exp,
    UnaryOp.LOG: np.log,
    UnaryOp.SQRT: np.sqrt,
    UnaryOp.TANH: np.tanh,
    UnaryOp.SIGMOID: lambda x: 1 / (1 + np.exp(-x)),
    UnaryOp.ERF: np.vectorize(math.erf),
    UnaryOp.ROUND: lambda x: np.sign(x) * np.floor(np.abs(x) + 0.5),
    UnaryOp.FLOOR: np.floor,
}
ARITHMETIC = {
    BinaryOp.ADD: np.add,
    BinaryOp.SUB: np.subtract,
    BinaryOp.MUL: np.multiply,
    BinaryOp.MIN: np.minimum,
    BinaryOp.MAX: np.maximum,
}
INTEGER = {
    BinaryOp.DIV: lambda a, b: np.where(b, (a - np.fmod(a, b)) // b, 0),
    BinaryOp.MOD: np.fmod,
    BinaryOp.BITWISE_XOR: np.bitwise_xor,
}
COMPARISONS = {
    BinaryOp.EQUAL: np.equal,
    BinaryOp.NOT_EQUAL: np.not_equal,
    BinaryOp.LESS: np.less,
    BinaryOp.LESS_EQUAL: np.less_equal,
    BinaryOp.GREATER: np.greater,
    BinaryOp.GREATER_EQUAL: np.greater_equal,
}
LOGICAL = {BinaryOp.LOGICAL_AND: np.logical_and, BinaryOp.LOGICAL_OR: np.logical_or}
PRODUCTS = [op for op in BinaryOp if op.multiplies_matrices]


def test_these_tables_cover_every_operator():
    assert {*UNARY, UnaryOp.LOGICAL_NOT, UnaryOp.BITWISE_NOT} == set(UnaryOp)
    assert {*ARITHMETIC, *INTEGER, *COMPARISONS, *LOGICAL, *PRODUCTS} == set(BinaryOp)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_functions_of_floats(bench, dtype):
    x = np.array([[0.5, 2.5, -1.5, 0.49999997], [100, -100, 0, 1.25]], dtype)
    tile = bench.load(x)
    results = bench.run(*[bench.compute("op_unary", dtype, x.shape, op, tile) for op in UNARY])
    with np.errstate(all="ignore"):
        for result, function in zip(results, UNARY.values(), strict=True):
            assert_close(result, function(x.astype(np.float64)))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_arithmetic_broadcasts_and_stays_in_its_type(bench, rng, dtype):
    a, b = random_array(rng, (2, 1), dtype), random_array(rng, (1, 3), dtype)
    table = ARITHMETIC | (INTEGER if dtype.kind != "f" else {})
    if dtype.kind != "f":
        b[0, :2] = 0, np.array(-7).astype(dtype) if dtype.kind == "i" else 7
    tiles = bench.load(a), bench.load(b)
    results = [bench.compute("op_binary", dtype, (2, 3), op, *tiles) for op in table]
    # Widening shows what the tile itself holds, before any store could round or wrap it.
    wide = np.dtype(f"{dtype.kind}4")
    results = bench.run(*[bench.compute("op_cast", wide, (2, 3), tile) for tile in results])
    exact = np.float64 if dtype.kind == "f" else np.int64
    with np.errstate(all="ignore"):
        for result, function in zip(results, table.values(), strict=True):
            expected = function(a.astype(exact), b.astype(exact)).astype(dtype)
            np.testing.assert_array_equal(result, expected)


def test_float_division_and_bitwise_not(bench):
    x, n = np.array([1, -3], np.float32), np.array([0, 200], np.uint8)
    quotient = bench.compute("op_binary", np.float32, (1, 2), BinaryOp.DIV, bench.load(x), 3)
    inverse = bench.compute("op_unary", np.uint8, (1, 2), UnaryOp.BITWISE_NOT, bench.load(n))
    quotient, inverse = bench.run(quotient, bench.compute("op_cast", np.int32, (1, 2), inverse))
    assert_close(quotient[0], x / 3)
    assert inverse.tolist() == [[255, 55]]


def test_comparisons_logic_select_and_clamp(bench):
    a, b = np.array([[1], [2]], np.float32), np.array([[0, 1, 3]], np.float32)
    tiles = bench.load(a), bench.load(b)
    flags = [bench.compute("op_binary", bool, (2, 3), op, *tiles) for op in COMPARISONS]
    at_most, at_least = flags[3], flags[5]
    results = bench.run(
        *flags,
        *[bench.compute("op_binary", bool, (2, 3), op, at_most, at_least) for op in LOGICAL],
        bench.compute("op_unary", bool, (2, 3), UnaryOp.LOGICAL_NOT, at_most),
        bench.compute("op_ternary", np.float32, (2, 3), TernaryOp.SELECT, *tiles, at_most),
        bench.compute("op_ternary", np.float32, (2, 3), TernaryOp.CLAMP, tiles[1], 0.5, tiles[0]),
    )
    expected = [function(a, b) for function in COMPARISONS.values()]
    expected += [function(a <= b, a >= b) for function in LOGICAL.values()]
    np.testing.assert_array_equal(results, [*expected, a > b, np.maximum(a, b), np.clip(b, 0.5, a)])


def test_casts(bench):
    floats = bench.load(np.array([70000, -1.5, 2.9, np.nan], np.float32))
    integers = bench.load(np.array([300, -1, 0, -200], np.int32))
    cases = [
        (floats, np.uint8, ConvertPolicy.WRAP, [255, 0, 2, 0]),
        (floats, np.int32, "saturate", [70000, -1, 2, 0]),
        (floats, np.float16, ConvertPolicy.SATURATE, [np.inf, -1.5, np.float16(2.9), np.nan]),
        (integers, np.uint8, ConvertPolicy.WRAP, [44, 255, 0, 56]),
        (integers, np.int8, ConvertPolicy.SATURATE, [127, -1, 0, -128]),
        (integers, bool, ConvertPolicy.WRAP, [1, 1, 0, 1]),
    ]
    tiles = [bench.compute("op_cast", dtype, (1, 4), src, how) for src, dtype, how, _ in cases]
    for result, case in zip(bench.run(*tiles), cases, strict=True):
        np.testing.assert_array_equal(result[0], case[-1])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_matrix_products_accumulate(bench, rng, dtype):
    a, b, c = (random_array(rng, shape, dtype) for shape in ((2, 5), (5, 3), (2, 3)))
    left = {"NT": bench.load(a), "T": bench.load(a.T)}
    right = {"NT": bench.load(b), "T": bench.load(b.T)}
    start, tiles = bench.load(c), []
    for op in PRODUCTS:
        _, first, second = op.name.split("_")
        tiles.append(bench.compute("op_assign", dtype, (2, 3), start))
        bench.writer.op_binary(tiles[-1], op, left[first], right[second])
    a, b, c = (each.astype(np.float64) for each in (a, b, c))
    for result in bench.run(*tiles):
        assert_sum_close(result, a @ b + c, np.abs(a) @ np.abs(b) + np.abs(c), 6)


def test_constants_views_and_sources_that_overlap_the_destination(bench):
    writer, values = bench.writer, np.array([[1, 2], [3, 5]], np.float32)
    constant = writer.declare_constant_tile(values, np.float32)
    rows, shifted, squared = (bench.compute("op_assign", "f4", (2, 2), constant) for _ in range(3))
    writer.op_assign(rows.row(0), constant.row(1))
    writer.op_assign(rows.row(1).scalar(0, 1), writer.declare_constant_tile(-np.inf, "f4"))
    writer.op_binary(shifted, BinaryOp.SUB, shifted, shifted.scalar(0, 0))
    writer.op_binary(squared, BinaryOp.MATMUL_NT_T, squared, squared)
    lowest = writer.declare_constant_tile([-(2**31), 7], np.int32)
    results = bench.run(rows, shifted, squared, bench.tile("f4", 2, 2), lowest)
    expected = [[[3, 5], [3, -np.inf]], values - 1, values + values @ values.T, values * 0]
    np.testing.assert_array_equal(results[:4], expected)
    assert results[4].tolist() == [[-(2**31), 7]]


def test_branches_loops_ids_comments_and_raw_code(device):
    writer = KernelWriter()
    out = writer.declare_tensor_argument("out", np.int32)
    step = writer.declare_scalar_argument("step", np.int32)
    x, y, z, total, count = (writer.declare_tile(name, TileInfo(np.int32)) for name in "xyztc")
    for tile, dim in ((x, 0), (y, "y"), (z, 2)):
        writer.op_get_global_id(tile, dim)
    with writer.op_if(x, BinaryOp.EQUAL, 0):
        writer.op_return()
    writer.op_comment("a backslash \\")
    with writer.op_else_if(x, BinaryOp.LESS, 3):
        writer.op_assign(count, x)
        with writer.op_for_loop(count, BinaryOp.GREATER, 0, count, AssignmentOp.DECREMENT, 1):
            writer.op_binary(total, BinaryOp.ADD, total, step)
    with writer.op_else():
        inner = writer.declare_tile("x", TileInfo(np.int32))
        with writer.op_for_loop(inner, BinaryOp.LESS, x, total, AssignmentOp.INCREMENT, step):
            writer.op_binary(inner, BinaryOp.ADD, inner, 2)
    writer.op_comment(f'*/ /*\n{total} = 0;\r{total} = 0;\x00\u2028#include "x" \\')
    writer.op_write_raw_code(f"{total} += 100 * {y} + 1000 * {z};")
    writer.op_store(out, total, SAMPLER, x, y, z)

    result = gcb.full((2, 3, 7), -1, np.int32)
    gcb.load_kernel(writer.emit_kernel("flow", (4, 2)))(result, 5, grid=(6, 3, 2))
    expected = np.full((2, 3, 7), -1)
    expected[..., 1:6] = [5, 10, 10, 10, 15] + np.array([[0, 1, 2], [10, 11, 12]])[..., None] * 100
    np.testing.assert_array_equal(result.numpy(), expected)
