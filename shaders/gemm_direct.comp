#version 450
// Matrix multiply without shared memory or barriers, for CPU drivers (see gemm.glsl). An
// invocation sums TILE_M x WIDTH results.
//
//   SHARERS   invocations of a subgroup that share out the loads of a, which are the slow part
#ifndef TILE_M
#define TILE_M 8
#define TILE_N 64
#define WIDTH 4
#define SHARERS 1
#endif
#if SHARERS > 1
#extension GL_KHR_shader_subgroup_shuffle : require
#define SHARER (gl_SubgroupInvocationID % SHARERS)
#define FROM_SHARER(value, sharer) subgroupShuffle(value, sharer)
#else
#define SHARER 0u
#define FROM_SHARER(value, sharer) value
#endif
#undef WIDE_WORDS  // Its few stores gain nothing by them, and lavapipe makes a slower loop.
#include "gemm.glsl"

layout(local_size_x = TILE_N / WIDTH) in;

const uint LOADS = TILE_M / SHARERS;

void main() {
    find_tile();
    uint column = first_column + WIDTH * gl_LocalInvocationID.x;
    Term rows[LOADS], columns[WIDTH];
    [[unroll]] for (uint load = 0u; load < LOADS; ++load)
        rows[load] = a_line(min(first_row + load * SHARERS + SHARER, m_size - 1u));
    [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) columns[lane] = b_line(min(column + lane, n_size - 1u));
    vec4 sums[TILE_M];
    [[unroll]] for (uint row = 0u; row < TILE_M; ++row) sums[row] = vec4(0.0);

    for (uint k = 0u; k < k_size; ++k) {
        Term left = a_depth(k), right = b_depth(k);
        vec4 values = vec4(0.0);
        [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) {
            bool held = b_holds(columns[lane], right);
            uint bits = b_get(pick(held, columns[lane].address + right.address, 0u));
            values[lane] = pick(held, uintBitsToFloat(bits), 0.0);
        }
        [[unroll]] for (uint load = 0u; load < LOADS; ++load) {
            float factor = uintBitsToFloat(a_get(rows[load].address + left.address));
            [[unroll]] for (uint sharer = 0u; sharer < SHARERS; ++sharer) {
                uint row = load * SHARERS + sharer;
                sums[row] = fma(vec4(FROM_SHARER(factor, sharer)), values, sums[row]);
            }
        }
    }
    [[unroll]] for (uint row = 0u; row < TILE_M; ++row) emit_sums(first_row + row, column, sums[row]);
}
