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
#ifndef PAD
#define PAD 1
#endif
#ifndef PIPE
#define PIPE 1
#endif
#ifndef ORDER
#define ORDER 0
#endif
#define LOCAL_SIZE_X (TILE_M * TILE_N / (THREAD_M * THREAD_N))
#include "gemm_fetch.glsl"

layout(local_size_x = LOCAL_SIZE_X) in;

// Both slices are stored k-major. The extra vector spreads transposing stores over the banks.
#define DEFINE_SLICE(x, TILE, RUN, ALONG_K) \
    shared vec4 x##_slice[2][TILE_K][TILE / 4 + ALONG_K * PAD]; \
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

vec4 left[2][THREAD_M / 4], right[2][THREAD_N / 4];
uint row_block, column_block;

void read_step(uint side, uint k) {
    [[unroll]] for (uint block = 0u; block < THREAD_M / 4; ++block)
        left[k % 2u][block] = a_slice[side][k][row_block + block * SQUAD_M];
    [[unroll]] for (uint block = 0u; block < THREAD_N / 4; ++block)
        right[k % 2u][block] = b_slice[side][k][column_block + block * SQUAD_N];
}

void main() {
    find_tile();
    uint squad = gl_LocalInvocationID.x / 32u, member = gl_LocalInvocationID.x % 32u;
    row_block = squad / SQUADS_ACROSS * THREAD_M + member / 2u % SQUAD_M;
    column_block = squad % SQUADS_ACROSS * (2u * THREAD_N) + member / 8u * 2u + member % 2u;

    float sums[THREAD_M][THREAD_N];
    [[unroll]] for (uint row = 0u; row < THREAD_M; ++row)
        [[unroll]] for (uint column = 0u; column < THREAD_N; ++column) sums[row][column] = 0.0;

    a_begin();
    b_begin();
    fetch_slice(0u);
    uint side = 0u;
    a_stash(side);
    b_stash(side);
    if (PIPE == 2) fetch_slice(TILE_K);
    barrier();
    read_step(side, 0u);
    [[dont_unroll]] for (uint slice = 0u; slice < k_size; slice += TILE_K) {
        if (PIPE == 1) fetch_slice(slice + TILE_K);
        [[unroll]] for (uint k = 0u; k < TILE_K; ++k) {
            if (k == TILE_K - 1) {
                side ^= 1u;
                a_stash(side);
                b_stash(side);
                if (PIPE == 2) fetch_slice(slice + 2u * TILE_K);
                barrier();
            }
            read_step(side, (k + 1u) % TILE_K);
            const uint SLOW = (ORDER & 1) != 0 ? THREAD_N : THREAD_M, FAST = THREAD_M * THREAD_N / SLOW;
            [[unroll]] for (uint slow = 0u; slow < SLOW; ++slow)
                [[unroll]] for (uint each = 0u; each < FAST; ++each) {
                    uint fast = (ORDER & 2) != 0 && slow % 2u == 1u ? FAST - 1u - each : each;
                    uint row = (ORDER & 1) != 0 ? fast : slow, column = (ORDER & 1) != 0 ? slow : fast;
                    sums[row][column] = fma(left[k % 2u][row / 4u][row % 4u], right[k % 2u][column / 4u][column % 4u], sums[row][column]);
                }
        }
    }

    [[unroll]] for (uint row = 0u; row < THREAD_M; ++row)
        [[unroll]] for (uint block = 0u; block < THREAD_N / 4; ++block)
            emit_sums(first_row + (row_block + row / 4u * SQUAD_M) * 4u + row % 4u,
                      first_column + (column_block + block * SQUAD_N) * 4u,
                      vec4(sums[row][4u * block], sums[row][4u * block + 1u], sums[row][4u * block + 2u], sums[row][4u * block + 3u]));
}
