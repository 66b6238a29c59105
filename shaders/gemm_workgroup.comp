#version 450
// f16 matrix multiply on GL_NV_cooperative_matrix2, summed in f32 (see gemm.glsl). The workgroup
// shares one TILE_M x TILE_N matrix, and the driver stages the operands. Both are plain matrices
// of whole tiles, whose lines start on multiples of 8 elements: clamped loads are far slower.
//
//   A_ALONG_K, B_ALONG_K   the operand is contiguous along k
//   STORE_AS               the result is such a matrix too, of this type, and is stored whole
//   UNROLL                 slices of TILE_K in a round of the loop
//   PLAIN                  the epilogue changes nothing
#extension GL_KHR_cooperative_matrix : require
#extension GL_NV_cooperative_matrix2 : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_EXT_shader_16bit_storage : require
#include "gemm.glsl"

layout(local_size_x = LOCAL_SIZE_X) in;

BUFFER_VIEW(a_halves, a_slot, restrict readonly, float16_t)
BUFFER_VIEW(b_halves, b_slot, restrict readonly, float16_t)

#define Matrix(type, rows, columns, use) coopmat<type, gl_ScopeWorkgroup, rows, columns, use>
#define Sums Matrix(float, TILE_M, TILE_N, gl_MatrixUseAccumulator)

// Masking tells the compiler what the host has checked, so that it uses 16-byte loads.
#define ALIGNED(index) ((index) & ~7u)
#define PLANE(rows, columns, pitch) \
    setTensorLayoutStrideNV(setTensorLayoutDimensionNV(createTensorLayoutNV(2), rows, columns), ALIGNED(pitch), 1)
#define AS_STORED(matrix, data, start, rows, columns, pitch, top, height, left, width) \
    coopMatLoadTensorNV(matrix, data, start, sliceTensorLayoutNV(PLANE(rows, columns, pitch), top, height, left, width))
#define TURNED(matrix, data, start, rows, columns, pitch, top, height, left, width) \
    coopMatLoadTensorNV(matrix, data, start, sliceTensorLayoutNV(PLANE(columns, rows, pitch), left, width, top, height), \
                        createTensorViewNV(2, false, 1, 0))
#if A_ALONG_K
#define LOAD_A AS_STORED
#define A_PITCH stride_of(a_slot, M_DIM)
#else
#define LOAD_A TURNED
#define A_PITCH stride_of(a_slot, K_DIM)
#endif
#if B_ALONG_K
#define LOAD_B TURNED
#define B_PITCH stride_of(b_slot, RANK - 1)
#else
#define LOAD_B AS_STORED
#define B_PITCH stride_of(b_slot, K_DIM)
#endif

float finish(const in uint row, const in uint column, const in float sum) {
    Place place = place_in_result(first_row + row, first_column + column);
    Packet packet = Packet(uint[1](floatBitsToUint(sum)));
#ifdef STORE_AS
    return uintBitsToFloat(epilogue(place, packet).lane[0]);
#else
    emit(place, packet);
    return sum;
#endif
}

#ifdef STORE_AS
#define OPERAND(name, slot, type, access) const int result_slot = slot;
RESULT
#undef OPERAND
BUFFER_VIEW(result_elements, result_slot, , STORE_AS)
#endif

void main() {
    find_tile();
    uint top = ALIGNED(first_row), left = ALIGNED(first_column);
    uint a_start = ALIGNED(a_line(0u).address), b_start = ALIGNED(b_line(0u).address);
    Sums sums = Sums(0.0);
    uint k = 0u;
    for (uint rounds = k_size / (UNROLL * TILE_K); rounds > 0u; --rounds) {
        [[unroll]] for (uint step = 0u; step < UNROLL; ++step, k += TILE_K) {
            Matrix(float16_t, TILE_M, TILE_K, gl_MatrixUseA) rows;
            Matrix(float16_t, TILE_K, TILE_N, gl_MatrixUseB) columns;
            LOAD_A(rows, a_halves, a_start, m_size, k_size, A_PITCH, top, TILE_M, ALIGNED(k), TILE_K);
            LOAD_B(columns, b_halves, b_start, k_size, n_size, B_PITCH, ALIGNED(k), TILE_K, left, TILE_N);
            sums = coopMatMulAdd(rows, columns, sums);
        }
    }

#if !defined(PLAIN) || !defined(STORE_AS)
    coopMatPerElementNV(sums, sums, finish);
#endif
#ifdef STORE_AS
    uint start = ALIGNED(offset_of(result_slot) + distance_in(result_slot, batch));
    coopMatStoreTensorNV(
        Matrix(STORE_AS, TILE_M, TILE_N, gl_MatrixUseAccumulator)(sums), result_elements, start,
        sliceTensorLayoutNV(PLANE(m_size, n_size, stride_of(result_slot, M_DIM)),
                            top, TILE_M, left, TILE_N));
#endif
}
