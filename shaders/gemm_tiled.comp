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

// Both slices are stored k-major. An extra vector spreads transposing stores over the banks.
#define DEFINE_SLICE(x, TILE, RUN, ALONG_K) \
    shared vec4 x##_slice[2][TILE_K][TILE / 4 + ALONG_K]; \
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

uint row_block, column_block;
float sums[THREAD_M][THREAD_N];

// The factors of two steps of k: one is multiplied while the next is read.
vec4 left[2][THREAD_M / 4], right[2][THREAD_N / 4];

void stash_slice(uint side) {
    a_stash(side);
    b_stash(side);
    barrier();
}

void read_step(uint side, uint k) {
    [[unroll]] for (uint block = 0u; block < THREAD_M / 4; ++block)
        left[k % 2u][block] = a_slice[side][k][row_block + block * SQUAD_M];
    [[unroll]] for (uint block = 0u; block < THREAD_N / 4; ++block)
        right[k % 2u][block] = b_slice[side][k][column_block + block * SQUAD_N];
}

// In a zigzag, so that each product shares a factor with the one before.
void multiply_step(uint k) {
    [[unroll]] for (uint row = 0u; row < THREAD_M; ++row) {
        [[unroll]] for (uint turn = 0u; turn < THREAD_N; ++turn) {
            uint column = row % 2u == 0u ? turn : THREAD_N - 1u - turn;
            sums[row][column] = fma(left[k % 2u][row / 4u][row % 4u],
                                    right[k % 2u][column / 4u][column % 4u], sums[row][column]);
        }
    }
}

void main() {
    find_tile();
    uint squad = gl_LocalInvocationID.x / 32u, member = gl_LocalInvocationID.x % 32u;
    row_block = squad / SQUADS_ACROSS * THREAD_M + member / 2u % SQUAD_M;
    column_block = squad % SQUADS_ACROSS * (2u * THREAD_N) + member / 8u * 2u + member % 2u;
    [[unroll]] for (uint row = 0u; row < THREAD_M; ++row)
        [[unroll]] for (uint column = 0u; column < THREAD_N; ++column) sums[row][column] = 0.0;

    uint side = 0u;
    begin_fetching();
    stash_slice(side);
    read_step(side, 0u);
    [[dont_unroll]] for (uint slice = 0u; slice < k_size; slice += TILE_K) {
        fetch_slice(slice + TILE_K);
        [[unroll]] for (uint k = 0u; k < TILE_K; ++k) {
            if (k == TILE_K - 1) {
                side ^= 1u;
                stash_slice(side);
            }
            read_step(side, (k + 1u) % TILE_K);
            multiply_step(k);
        }
    }

    [[unroll]] for (uint row = 0u; row < THREAD_M; ++row) {
        [[unroll]] for (uint column = 0u; column < THREAD_N; column += 4u) {
            emit_sums(first_row + (row_block + row / 4u * SQUAD_M) * 4u + row % 4u,
                      first_column + column_block * 4u + column * SQUAD_N,
                      vec4(sums[row][column], sums[row][column + 1u], sums[row][column + 2u], sums[row][column + 3u]));
        }
    }
}
