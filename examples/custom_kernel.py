"""Two kernels of your own, checked with NumPy: one from the kernel writer, one from a GLSL file."""

import tempfile
from pathlib import Path

import numpy as np

import gc_backend as gcb
from gc_backend.writer import (
    AssignmentOp,
    BinaryOp,
    EmittedKernel,
    KernelWriter,
    TensorSampler,
    TileInfo,
    UnaryOp,
)

TILE = 4

LEAKY_RELU = """#version 450
layout(local_size_x = 128) in;
layout(binding = 0) buffer Data { float x[]; };
layout(push_constant) uniform Constants { float shift; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < x.length()) x[i] = max(x[i], x[i] * SLOPE) + shift;
}
"""


def write_tanh_product() -> EmittedKernel:
    """`dst = tanh(scale * a @ b.T)` for any shapes. An invocation computes one square of it."""
    writer = KernelWriter()
    a, b, dst = (writer.declare_tensor_argument(name, np.float32) for name in ("a", "b", "dst"))
    scale = writer.declare_scalar_argument("scale", np.float32)
    sampler = TensorSampler()  # Beyond the edges it loads zeros and stores nothing.

    x, y, k = (writer.declare_tile(name, TileInfo(np.int32)) for name in "xyk")
    for tile, dim in ((x, "x"), (y, "y")):
        writer.op_get_global_id(tile, dim)
        writer.op_binary(tile, BinaryOp.MUL, tile, TILE)

    square = TileInfo(np.float32, TILE, TILE)
    total = writer.declare_tile("total", square)
    with writer.op_for_loop(k, BinaryOp.LESS, a.dim("x"), k, AssignmentOp.INCREMENT, TILE):
        left, right = writer.declare_tile("left", square), writer.declare_tile("right", square)
        writer.op_load(left, a, sampler, k, y)
        writer.op_load(right, b, sampler, k, x)
        writer.op_binary(total, BinaryOp.MATMUL_NT_T, left, right)

    writer.op_binary(total, BinaryOp.MUL, total, scale)
    writer.op_unary(total, UnaryOp.TANH, total)
    writer.op_store(dst, total, sampler, x, y)
    return writer.emit_kernel("tanh_product", local_size=(8, 8))


def main() -> None:
    random = np.random.default_rng(0)
    a, b = (random.standard_normal((rows, 30), np.float32) for rows in (37, 50))

    emitted = write_tanh_product()
    print(emitted.source)
    result = gcb.empty((37, 50))
    gcb.load_kernel(emitted)(a, b, result, 0.125, grid=(-(-50 // TILE), -(-37 // TILE)))
    expected = np.tanh(0.125 * a.astype(np.float64) @ b.T)
    np.testing.assert_allclose(result.numpy(), expected, atol=1e-5)
    print("The written kernel matches NumPy.")

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "leaky_relu.comp")
        path.write_text(LEAKY_RELU)
        leaky_relu = gcb.load_kernel(path, {"SLOPE": 0.1})
    leaky_relu(result, 2.0, grid=result.size)
    np.testing.assert_allclose(result.numpy(), np.maximum(expected, expected / 10) + 2, atol=1e-5)
    print("The GLSL file matches NumPy.")


if __name__ == "__main__":
    main()
