#version 450
// Matrix multiply through double-buffered shared memory (see gemm.glsl). An invocation keeps
// THREAD_M x THREAD_N sums in registers, as blocks of 4 x 4.
#ifndef TILE_M
#define TILE_M 64
#define TILE_N 64
#define TILE_K 8
#define THREAD_M 4
#define THREAD_N 8
#define WIDTH 4
#endif
#define LOCAL_SIZE_X (TILE_M * TILE_N / (THREAD_M * THREAD_N))
#include "gemm_fetch.glsl"

layout(local_size_x = LOCAL_SIZE_X) in;

// Both slices are stored k-major. The extra vector spreads transposing stores over the banks.
#define DEFINE_SLICE(x, TILE, RUN, ALONG_K) \
    shared vec4 x##_slice[2][TILE_K][TILE / 4 + 1]; \
    void x##_stash(uint side) { \
        FOR_FETCHED(x) { \
            uint line = x##_line_at(i), k = x##_depth_at(j); \
            Packet run = unpack(x##_fetched[i][j], RUN == 1 ? FP32 : x##_type); \
            vec4 values = uintBitsToFloat(uvec4(run.lane[0], run.lane[1], run.lane[2], run.lane[3])); \
            if (RUN == 4 && ALONG_K == 0) { \
                x##_slice[side][k][line / 4u] = values; \
            } else { \
                [[unroll]] for (uint lane = 0u; lane < RUN; ++lane) \
                    x##_slice[side][k + lane][line / 4u][line % 4u] = values[lane]; \
            } \
        } \
    }

DEFINE_SLICE(a, TILE_M, A_RUN, A_ALONG_K)
DEFINE_SLICE(b, TILE_N, B_RUN, B_ALONG_K)

// Invocations form squads of 4 x 8, whose reads of shared memory are then few and adjacent.
const uint SQUAD_M = 4u, SQUAD_N = 8u, SQUADS_ACROSS = TILE_N / (SQUAD_N * THREAD_N);

void main() {
    find_tile();
    uint squad = gl_LocalInvocationID.x / 32u, member = gl_LocalInvocationID.x % 32u;
    uint row_block = squad / SQUADS_ACROSS * THREAD_M + member / 2u % SQUAD_M;
    uint column_block = squad % SQUADS_ACROSS * (2u * THREAD_N) + member / 8u * 2u + member % 2u;

    vec4 sums[THREAD_M][THREAD_N / 4];
    [[unroll]] for (uint row = 0u; row < THREAD_M; ++row)
        [[unroll]] for (uint block = 0u; block < THREAD_N / 4; ++block) sums[row][block] = vec4(0.0);

    a_begin();
    b_begin();
    a_fetch(0u);
    b_fetch(0u);
    uint side = 0u;
    for (uint slice = 0u; slice < k_size; slice += TILE_K) {
        a_stash(side);
        b_stash(side);
        barrier();
        // The last round fetches its own slice again, which is cheaper than a branch.
        uint next = slice + TILE_K < k_size ? slice + TILE_K : slice;
        a_fetch(next);
        b_fetch(next);
        [[unroll]] for (uint k = 0u; k < TILE_K; ++k) {
            vec4 left[THREAD_M / 4], right[THREAD_N / 4];
            [[unroll]] for (uint block = 0u; block < THREAD_M / 4; ++block)
                left[block] = a_slice[side][k][row_block + block * SQUAD_M];
            [[unroll]] for (uint block = 0u; block < THREAD_N / 4; ++block)
                right[block] = b_slice[side][k][column_block + block * SQUAD_N];
            [[unroll]] for (uint row = 0u; row < THREAD_M; ++row)
                [[unroll]] for (uint block = 0u; block < THREAD_N / 4; ++block)
                    sums[row][block] = fma(vec4(left[row / 4u][row % 4u]), right[block], sums[row][block]);
        }
        side ^= 1u;
    }

    [[unroll]] for (uint row = 0u; row < THREAD_M; ++row)
        [[unroll]] for (uint block = 0u; block < THREAD_N / 4; ++block)
            emit_sums(first_row + (row_block + row / 4u * SQUAD_M) * 4u + row % 4u,
                      first_column + (column_block + block * SQUAD_N) * 4u, sums[row][block]);
}
