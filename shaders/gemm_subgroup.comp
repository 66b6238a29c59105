#version 450
// f16 matrix multiply on GL_KHR_cooperative_matrix, summed in f32 (see gemm.glsl). Each subgroup
// keeps SUBGROUP_M x SUBGROUP_N sums, as matrices of MATRIX_M x MATRIX_N x MATRIX_K.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#define LOCAL_SIZE_X (TILE_M / SUBGROUP_M * (TILE_N / SUBGROUP_N) * SUBGROUP_SIZE)
#include "gemm_fetch.glsl"

layout(local_size_x = LOCAL_SIZE_X) in;

#define CELL_1 float16_t
#define CELL_8 uvec4
#define TO_CELL_1(fetched) float16_t(uintBitsToFloat(fetched.x))
#define TO_CELL_8(fetched) fetched

// A slice keeps the direction that it was fetched in, with 16 bytes of padding against bank conflicts.
#define DEFINE_SLICE_(x, TILE, RUN, ALONG_K) \
    const uint x##_pitch = ((ALONG_K != 0 ? TILE_K : TILE) + 8u) / RUN; \
    shared CELL_##RUN x##_slice[(ALONG_K != 0 ? TILE : TILE_K) * x##_pitch]; \
    uint x##_cell(uint line, uint k) { \
        return ALONG_K != 0 ? line * x##_pitch + k / RUN : k * x##_pitch + line / RUN; \
    } \
    void x##_stash() { \
        FOR_FETCHED(x) x##_slice[x##_cell(x##_line_at(i), x##_depth_at(j))] = TO_CELL_##RUN(x##_fetched[i][j]); \
    }
#define DEFINE_SLICE(x, TILE, RUN, ALONG_K) DEFINE_SLICE_(x, TILE, RUN, ALONG_K)

DEFINE_SLICE(a, TILE_M, A_RUN, A_ALONG_K)
DEFINE_SLICE(b, TILE_N, B_RUN, B_ALONG_K)

const int ROW_MAJOR = gl_CooperativeMatrixLayoutRowMajor, COLUMN_MAJOR = gl_CooperativeMatrixLayoutColumnMajor;
const uint DOWN = SUBGROUP_M / MATRIX_M, ACROSS = SUBGROUP_N / MATRIX_N;
const uint PACKETS = MATRIX_M * MATRIX_N / 4u;

// Each subgroup passes its sums to the epilogue through here, a matrix at a time.
shared vec4 finished[LOCAL_SIZE_X / SUBGROUP_SIZE * PACKETS];

#define Sums coopmat<float, gl_ScopeSubgroup, MATRIX_M, MATRIX_N, gl_MatrixUseAccumulator>

void main() {
    find_tile();
    uint top = gl_SubgroupID / (TILE_N / SUBGROUP_N) * SUBGROUP_M;
    uint left = gl_SubgroupID % (TILE_N / SUBGROUP_N) * SUBGROUP_N;
    Sums sums[DOWN * ACROSS];
    [[unroll]] for (uint each = 0u; each < DOWN * ACROSS; ++each) sums[each] = Sums(0.0);

    begin_fetching();
    // If the loop is unrolled, compilers move each fetch down to its use, where it stalls.
    [[dont_unroll]] for (uint slice = 0u; slice < k_size; slice += TILE_K) {
        barrier();
        a_stash();
        b_stash();
        barrier();
        fetch_slice(slice + TILE_K);
        [[unroll]] for (uint k = 0u; k < TILE_K; k += MATRIX_K) {
            coopmat<float16_t, gl_ScopeSubgroup, MATRIX_K, MATRIX_N, gl_MatrixUseB> columns[ACROSS];
            [[unroll]] for (uint j = 0u; j < ACROSS; ++j)
                coopMatLoad(columns[j], b_slice, b_cell(left + j * MATRIX_N, k), b_pitch,
                            B_ALONG_K != 0 ? COLUMN_MAJOR : ROW_MAJOR);
            [[unroll]] for (uint i = 0u; i < DOWN; ++i) {
                coopmat<float16_t, gl_ScopeSubgroup, MATRIX_M, MATRIX_K, gl_MatrixUseA> rows;
                coopMatLoad(rows, a_slice, a_cell(top + i * MATRIX_M, k), a_pitch,
                            A_ALONG_K != 0 ? ROW_MAJOR : COLUMN_MAJOR);
                [[unroll]] for (uint j = 0u; j < ACROSS; ++j)
                    sums[i * ACROSS + j] = coopMatMulAdd(rows, columns[j], sums[i * ACROSS + j]);
            }
        }
    }

    uint mine = gl_SubgroupID * PACKETS;
    [[unroll]] for (uint each = 0u; each < DOWN * ACROSS; ++each) {
        subgroupBarrier();
        coopMatStore(sums[each], finished, mine, MATRIX_N / 4u, ROW_MAJOR);
        subgroupBarrier();
        uint row = first_row + top + each / ACROSS * MATRIX_M;
        uint column = first_column + left + each % ACROSS * MATRIX_N;
        for (uint packet = gl_SubgroupInvocationID; packet < PACKETS; packet += SUBGROUP_SIZE)
            emit_sums(row + packet * 4u / MATRIX_N, column + packet * 4u % MATRIX_N, finished[mine + packet]);
    }
}
