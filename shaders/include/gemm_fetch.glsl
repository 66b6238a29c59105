// Fetches a TILE_K-deep slice of each operand's tile into registers, on its way to shared memory.
// A line is a row of a or a column of b.
//
//   A_ALONG_K, B_ALONG_K   neighbouring invocations fetch along k, and not across lines
//   A_RUN, B_RUN           elements in one load, in that direction: 1 or an aligned vector
#include "gemm.glsl"

#ifndef A_RUN
#define A_RUN 1
#define B_RUN 1
#define A_ALONG_K 1
#define B_ALONG_K 0
#endif

// An invocation fetches x_lines by x_depths runs. If a slice has fewer runs than the workgroup has
// invocations, several fetch the same one. Lines past the end repeat the last: their sums are
// never stored.
#define DEFINE_FETCH(x, TILE, first, size, RUN, ALONG_K) \
    const uint x##_line_run = ALONG_K != 0 ? 1u : RUN, x##_depth_run = ALONG_K != 0 ? RUN : 1u; \
    const uint x##_line_runs = TILE / x##_line_run, x##_depth_runs = TILE_K / x##_depth_run; \
    const uint x##_abreast = min(ALONG_K != 0 ? x##_depth_runs : x##_line_runs, 32u); \
    const uint x##_line_step = ALONG_K != 0 ? LOCAL_SIZE_X / x##_abreast : x##_abreast; \
    const uint x##_depth_step = LOCAL_SIZE_X / x##_line_step; \
    const uint x##_lines = max(x##_line_runs / x##_line_step, 1u); \
    const uint x##_depths = max(x##_depth_runs / x##_depth_step, 1u); \
    Term x##_terms[x##_lines]; \
    uvec4 x##_fetched[x##_lines][x##_depths]; \
    uint x##_line_at(uint i) { \
        uint mine = ALONG_K != 0 ? gl_LocalInvocationIndex / x##_abreast : gl_LocalInvocationIndex; \
        return (mine % min(x##_line_step, x##_line_runs) + i * x##_line_step) * x##_line_run; \
    } \
    uint x##_depth_at(uint j) { \
        uint mine = ALONG_K != 0 ? gl_LocalInvocationIndex : gl_LocalInvocationIndex / x##_abreast; \
        return (mine % min(x##_depth_step, x##_depth_runs) + j * x##_depth_step) * x##_depth_run; \
    } \
    void x##_begin() { \
        uint last = (size - 1u) / x##_line_run * x##_line_run; \
        [[unroll]] for (uint i = 0u; i < x##_lines; ++i) \
            x##_terms[i] = x##_line(min(first + x##_line_at(i), last)); \
    } \
    uvec4 x##_read(uint run) { \
        if (RUN == 1) return uvec4(x##_get(run), 0u, 0u, 0u); \
        return x##_words(run, RUN * SIZE_OF(x##_type)); \
    } \
    void x##_fetch(uint slice) { \
        [[unroll]] for (uint j = 0u; j < x##_depths; ++j) { \
            uint k = slice + x##_depth_at(j); \
            Term depth = x##_depth(k); \
            /* With one dimension of k, only the slice's share changes in the loop. It may be negative. */ \
            uint mine = K_RANK == 1 ? x##_depth(x##_depth_at(j)).address : depth.address; \
            uint runs = K_RANK == 1 ? uint(int(x##_depth(slice).address) >> findMSB(RUN)) : 0u; \
            [[unroll]] for (uint i = 0u; i < x##_lines; ++i) { \
                x##_fetched[i][j] = uvec4(0u); \
                if ((K_RAGGED == 0 || k < k_size) && x##_holds(x##_terms[i], depth)) \
                    x##_fetched[i][j] = x##_read((x##_terms[i].address + mine) / RUN + runs); \
            } \
        } \
    }

DEFINE_FETCH(a, TILE_M, first_row, m_size, A_RUN, A_ALONG_K)
DEFINE_FETCH(b, TILE_N, first_column, n_size, B_RUN, B_ALONG_K)

// Past the end it fetches the first slice again, which is cheaper than a branch.
void fetch_slice(uint slice) {
    uint start = slice < k_size ? slice : 0u;
    a_fetch(start);
    b_fetch(start);
}

void begin_fetching() {
    a_begin();
    b_begin();
    fetch_slice(0u);
}

#define FOR_FETCHED(x) \
    [[unroll]] for (uint i = 0u; i < x##_lines; ++i) [[unroll]] for (uint j = 0u; j < x##_depths; ++j)
