#version 450
// Matrix multiply without shared memory or barriers, for CPU drivers (see gemm.glsl). An
// invocation sums TILE_M x 4 results. The whole workgroup reads the same elements of a, which
// such drivers load once and not once a lane.
#ifndef TILE_M
#define TILE_M 8
#define TILE_N 64
#define WIDTH 4
#endif
#include "gemm.glsl"

layout(local_size_x = TILE_N / 4) in;

void main() {
    find_tile();
    uint column = first_column + 4u * gl_LocalInvocationID.x;
    Term rows[TILE_M], columns[4];
    vec4 sums[TILE_M];
    [[unroll]] for (uint row = 0u; row < TILE_M; ++row) {
        rows[row] = a_line(min(first_row + row, m_size - 1u));
        sums[row] = vec4(0.0);
    }
    [[unroll]] for (uint lane = 0u; lane < 4u; ++lane) columns[lane] = b_line(min(column + lane, n_size - 1u));

    for (uint k = 0u; k < k_size; ++k) {
        Term left = a_depth(k), right = b_depth(k);
        vec4 values;
        [[unroll]] for (uint lane = 0u; lane < 4u; ++lane) {
            bool held = b_holds(columns[lane], right);
            uint bits = b_get(held ? columns[lane].address + right.address : 0u);
            values[lane] = held ? uintBitsToFloat(bits) : 0.0;
        }
        [[unroll]] for (uint row = 0u; row < TILE_M; ++row)
            sums[row] = fma(vec4(uintBitsToFloat(a_get(rows[row].address + left.address))), values, sums[row]);
    }
    [[unroll]] for (uint row = 0u; row < TILE_M; ++row) emit_sums(first_row + row, column, sums[row]);
}
