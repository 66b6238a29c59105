"""Mistakes raise at the call that makes them, and leave no code behind. Needs no device."""

import types

import numpy as np
import pytest

from gc_backend.compiler import Shader, compile_shader
from gc_backend.writer import (
    AddressMode,
    AssignmentOp,
    BinaryOp,
    KernelWriter,
    SamplerFormat,
    TensorSampler,
    TernaryOp,
    TileInfo,
    UnaryOp,
)

PLAIN, SPANNING = TensorSampler(), TensorSampler(format=SamplerFormat.X_YZ)
OVERLAPPING = TensorSampler(x=AddressMode.OVERLAPPING_MIN)
STEP = AssignmentOp.INCREMENT


@pytest.fixture
def parts():
    writer = KernelWriter()
    with writer.op_if(writer.declare_scalar_argument("s", np.int32), BinaryOp.LESS, 1):
        gone = writer.declare_tile("gone", TileInfo(np.float32))
    return types.SimpleNamespace(
        writer=writer,
        gone=gone,
        f=writer.declare_tile("f", TileInfo(np.float32, 2, 4)),
        i=writer.declare_tile("i", TileInfo(np.int32)),
        u8=writer.declare_tile("u8", TileInfo(np.uint8)),
        flag=writer.declare_tile("flag", TileInfo(bool)),
        constant=writer.declare_constant_tile([1, 2, 3], np.float32),
        tensor=writer.declare_tensor_argument("tensor", np.float32),
        foreign=KernelWriter().declare_tile("f", TileInfo(np.float32)),
    )


TYPE_MISTAKES = [
    ("op_cast converts", lambda w, p: w.op_assign(p.f, p.i)),
    ("must be a int32 tile or number", lambda w, p: w.op_assign(p.i, 0.5)),
    ("tile or number", lambda w, p: w.op_assign(p.f, "1.0; return")),
    ("dst", lambda w, p: w.op_assign(1.0, p.f)),
    ("EXP takes floats", lambda w, p: w.op_unary(p.i, UnaryOp.EXP, p.i)),
    ("takes bools", lambda w, p: w.op_unary(p.i, UnaryOp.LOGICAL_NOT, p.i)),
    ("UnaryOp", lambda w, p: w.op_unary(p.f, BinaryOp.ADD, p.f)),
    ("MOD takes integers", lambda w, p: w.op_binary(p.f, BinaryOp.MOD, p.f, p.f)),
    ("gives bool", lambda w, p: w.op_binary(p.i, BinaryOp.LESS, p.i, p.i)),
    ("b must be int32", lambda w, p: w.op_binary(p.flag, BinaryOp.LESS, p.i, p.u8)),
    ("takes floats", lambda w, p: w.op_binary(p.i, BinaryOp.MATMUL_NT_T, p.i, p.i)),
    ("c must be bool", lambda w, p: w.op_ternary(p.f, TernaryOp.SELECT, p.f, p.f, p.f)),
    ("a must be float32", lambda w, p: w.op_ternary(p.f, TernaryOp.SELECT, p.i, p.f, p.flag)),
    ("one side must be a tile", lambda w, p: w.op_if(1, BinaryOp.LESS, 2)),
    ("int32 or uint32", lambda w, p: w.op_get_global_id(p.u8, 0)),
    ("tile must be float32", lambda w, p: w.op_load(p.i, p.tensor, PLAIN, 0)),
    ("x must be int32", lambda w, p: w.op_load(p.f, p.tensor, PLAIN, p.f.scalar(0, 0))),
    ("sampler", lambda w, p: w.op_store(p.tensor, p.f, None, 0)),
    ("float64", lambda w, p: TileInfo(np.float64)),
    ("AddressMode", lambda w, p: TensorSampler(x="none")),
    ("a value", lambda w, p: w.declare_constant_tile([1, "2"], np.int32)),
]
VALUE_MISTAKES = [
    ("must broadcast", lambda w, p: w.op_assign(p.f, p.constant)),
    ("must broadcast", lambda w, p: w.op_assign(p.f.row(0), p.f)),
    ("must fit uint8", lambda w, p: w.op_assign(p.u8, 256)),
    ("read-only", lambda w, p: w.op_assign(p.constant.scalar(0, 0), 0)),
    ("read-only", lambda w, p: w.op_load(p.constant, p.tensor, PLAIN, 0)),
    ("block still open", lambda w, p: w.op_assign(p.f, p.gone)),
    ("from this writer", lambda w, p: w.op_assign(p.f, p.foreign)),
    ("from this writer", lambda w, p: KernelWriter().op_store(p.tensor, p.f, PLAIN, 0)),
    ("ConvertPolicy", lambda w, p: w.op_cast(p.u8, p.i, "clip")),
    ("b must have shape", lambda w, p: w.op_binary(p.f, BinaryOp.MATMUL_NT_T, p.f, p.f)),
    ("a comparison", lambda w, p: w.op_if(p.i, BinaryOp.ADD, 1)),
    ("must broadcast", lambda w, p: w.op_if(p.f, BinaryOp.LESS, 1)),
    ("straight after", lambda w, p: w.op_else()),
    ("straight after", lambda w, p: w.op_else_if(p.i, BinaryOp.LESS, 1)),
    ("must broadcast", lambda w, p: w.op_for_loop(p.i, BinaryOp.LESS, 3, p.f, STEP, 1)),
    ("dim must be", lambda w, p: w.op_get_global_id(p.i, 3)),
    ("y must have shape", lambda w, p: w.op_load_indirect(p.f, p.tensor, PLAIN, 0, p.i)),
    ("z must be 0", lambda w, p: w.op_load(p.f, p.tensor, SPANNING, 0, 0, p.i)),
    ("dilation_x", lambda w, p: w.op_load_dilated(p.f, p.tensor, OVERLAPPING, 0, dilation_x=2)),
    ("for x only", lambda w, p: TensorSampler(y=AddressMode.OVERLAPPING_MIN)),
    ("row must be from 0 to 1", lambda w, p: p.f.row(2)),
    ("column must be", lambda w, p: p.f.scalar(0, -1)),
    ("dimension", lambda w, p: p.tensor.dim("w")),
    ("at most 1024", lambda w, p: TileInfo(np.float32, 64, 64)),
    ("width", lambda w, p: TileInfo(np.float32, 1, 0)),
    ("one length", lambda w, p: w.declare_constant_tile([[1, 2], [3]], np.int32)),
    ("must be new", lambda w, p: w.declare_tile("tensor", TileInfo(bool))),
    ("1 to 3 extents", lambda w, p: w.emit_kernel("k", (1, 1, 1, 1))),
]


@pytest.mark.parametrize(
    ("error", "message", "mistake"),
    [(TypeError, *each) for each in TYPE_MISTAKES]
    + [(ValueError, *each) for each in VALUE_MISTAKES],
)
def test_a_mistake_raises_and_writes_nothing(parts, error, message, mistake):
    before = parts.writer.emit_kernel("k")
    with pytest.raises(error, match=message):
        mistake(parts.writer, parts)
    assert parts.writer.emit_kernel("k") == before


@pytest.mark.parametrize(
    "name", ["", "a b", "x; return", "x\n", "1x", "_x", "x__y", "é", "x" * 129]
)
def test_a_name_cannot_carry_code(name):
    writer = KernelWriter()
    for declare in (writer.declare_tensor_argument, writer.declare_scalar_argument):
        with pytest.raises(ValueError, match="a name is"):
            declare(name, np.float32)
    with pytest.raises(ValueError, match="a name is"):
        writer.declare_tile(name, TileInfo(bool))
    with pytest.raises(ValueError, match="a name is"):
        writer.emit_kernel(name)


def test_names_that_glsl_or_the_library_use_are_harmless():
    writer = KernelWriter()
    tensor = writer.declare_tensor_argument("main", np.float32)
    for name in ("float", "x", "r", "FP32", "gl_Position", "op_add", "main_get"):
        writer.op_store(tensor, writer.declare_tile(name, TileInfo("f4", 2, 2)), PLAIN, 0)
    assert compile_shader(Shader.from_text(writer.emit_kernel("void").source, "names"))


def test_a_block_without_with_is_noticed(parts):
    parts.writer.op_if(parts.i, BinaryOp.LESS, 1)
    with pytest.raises(ValueError, match="`with` block"):
        parts.writer.emit_kernel("k")


def test_no_branch_follows_else(parts):
    with parts.writer.op_if(parts.i, BinaryOp.LESS, 1):
        pass
    with parts.writer.op_else():
        pass
    with pytest.raises(ValueError, match="straight after"):
        parts.writer.op_else()
