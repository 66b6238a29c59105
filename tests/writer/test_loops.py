"""Long loops give the right result or are refused, on drivers that cut them short."""

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend.runtime.discovery import _loop_iterations
from gc_backend.writer import AssignmentOp, BinaryOp, KernelWriter, TensorSampler, TileInfo

UP, DOWN = AssignmentOp.INCREMENT, AssignmentOp.DECREMENT


class Loops(KernelWriter):
    def __init__(self):
        super().__init__()
        self.out = self.declare_tensor_argument("out", np.float32)
        self.n = self.declare_scalar_argument("n", np.int32)
        self.i, self.j = (self.declare_tile(name, TileInfo(np.int32)) for name in "ij")

    def up_to(self, var, limit):
        return self.op_for_loop(var, BinaryOp.LESS, limit, var, UP, 1)

    def estimate(self, n):
        return self.emit_kernel("loops").loop_iterations([(3, 7)], [n])


def counter(shape):
    w = Loops()
    total = w.declare_tile("total", TileInfo(np.float32, *shape))
    with w.up_to(w.i, w.n):
        w.op_binary(total, BinaryOp.ADD, total, 1.0)
    w.op_store(w.out, total, TensorSampler(), 0)
    return gcb.load_kernel(w.emit_kernel("counter"))


@pytest.mark.parametrize(
    ("shape", "most", "more"),
    [((1, 1), 65535, 100_000), ((1, 100), 640, 641), ((3, 40), 506, 507), ((9, 9), 65535, 65536)],
)
def test_a_long_loop_is_right_or_refused(device, shape, most, more):
    kernel, limited = counter(shape), device.with_limits(loop_iterations=65535)
    for call in (kernel, gcb.fuse(lambda out, n, grid: kernel(out, n, grid=grid))):
        out = gcb.zeros(shape, device=limited)
        call(out, most, grid=1)
        with pytest.raises(gcb.DeviceError, match="counter: the device allows 65,535 loop iter"):
            call(out, more, grid=1)
        assert (out.numpy() == most).all()
    if device.limits.loop_iterations is None:
        out = gcb.zeros(shape)
        kernel(out, more, grid=1)
        assert (out.numpy() == more).all()


@pytest.mark.parametrize(
    ("start", "op", "limit", "update", "amount", "trips"),
    [
        (0, BinaryOp.LESS, 10, UP, 3, 4),
        (-2, BinaryOp.LESS_EQUAL, 10, UP, 3, 5),
        (10, BinaryOp.GREATER, 0, DOWN, 2, 5),
        (10, BinaryOp.GREATER_EQUAL, 0, UP, -2, 6),
        (0, BinaryOp.NOT_EQUAL, 12, UP, 4, 3),
        (20, BinaryOp.LESS, 10, UP, 1, 0),
        (0, BinaryOp.LESS, 10, UP, 0, 1),
    ],
)
@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_trips(dtype, start, op, limit, update, amount, trips):
    w = Loops()
    var = w.declare_tile("var", TileInfo(dtype))
    w.op_assign(var, start)
    with w.op_for_loop(var, op, limit, var, update, amount):
        pass
    assert w.estimate(0) == trips


def test_nested_loops_multiply_and_sequential_ones_add():
    w = Loops()
    limit = w.declare_tile("limit", TileInfo(np.int32))
    w.op_assign(limit, w.out.dim("x"))
    with w.up_to(w.i, w.n):
        w.op_assign(w.j, 0)
        with w.up_to(w.j, limit):
            w.op_write_raw_code(f"if ({w.j} <= 3 && {w.j} == {limit}) {{}}")
    w.op_assign(w.i, 0)
    with w.up_to(w.i, w.out.dim("y")):
        pass
    assert w.estimate(100) == 100 * (7 + 2) + 2 + 3


@pytest.mark.parametrize(
    "change",
    [
        lambda w: w.op_binary(w.i, BinaryOp.MUL, w.i, 2),
        lambda w: w.op_get_global_id(w.i, "x"),
        lambda w: w.op_write_raw_code(f"{w.i} *= 2;"),
        lambda w: w.op_return(),
    ],
)
def test_a_loop_that_depends_on_data_counts_once(change):
    w = Loops()
    with w.up_to(w.i, w.n), w.op_if(w.j, BinaryOp.LESS, 1):
        change(w)
    assert w.estimate(10**6) == 1


def test_an_inner_loop_that_does_not_restart_is_not_multiplied():
    w = Loops()
    with w.up_to(w.i, w.n), w.up_to(w.j, w.n):
        pass
    assert w.estimate(1000) == 3001


def test_which_drivers_have_the_limit():
    for version in ("Mesa 22.3.6 (LLVM 15.0.6)", "Mesa 25.0.7", "unknown"):
        assert _loop_iterations(f"llvmpipe {version}") == 65535
    for driver in ("llvmpipe Mesa 26.2.3 (LLVM 23.1.1)", "radv Mesa 22.3.6"):
        assert _loop_iterations(driver) is None
