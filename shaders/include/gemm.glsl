// What the matrix multiplies share. The space is (batch..., m, k..., n...), and the epilogue gets
// the sum over k of a * b. A convolution is the case where k and n have several dimensions.
// Workgroup x takes a TILE_M x TILE_N tile, and workgroup y an entry of the batch.
//
//   K_RANK     dimensions of k; INNER_RANK are those of n
//   K_RAGGED   k may end within a step of TILE_K
//   A_CONTIGUOUS_K   a is contiguous throughout several dimensions of k
//   SPLIT      the last batch dimension numbers parts of k, of which the last may be short
//   PADDED     b is an image with zeros round it: k is (c, kh, kw, ...), and n ends in (oh, ow)
#ifndef RANK
#define RANK 4
#define OPERAND_COUNT 3
#define PROLOGUE_INPUTS OPERAND(a, 0, DATA_TYPE, GATHER) OPERAND(b, 1, DATA_TYPE, GATHER)
#define PROLOGUE a * b
#define RESULT OPERAND(dst, 2, DATA_TYPE, LINEAR)
#define RAGGED 1
#define K_RANK 1
#define K_RAGGED 1
#endif
#include "hooks.glsl"

#define K_DIM (OUTER_RANK - K_RANK)
#define M_DIM (K_DIM - 1)

#define K_LEFT argument(0)
#define IMAGE_TOP argument(1)
#define IMAGE_LEFT argument(2)
#define IMAGE_HEIGHT argument(3)
#define IMAGE_WIDTH argument(4)

// Tiles run down bands of this many, so that those in flight share their operands in the cache.
const uint BAND = 8u;

Coordinates batch;
uint m_size, n_size, k_size, first_row, first_column;

void find_tile() {
    batch = unravel(origin(), gl_WorkGroupID.y, 0, M_DIM);
    m_size = extent(M_DIM);
    n_size = inner_size();
    k_size = volume(K_DIM, OUTER_RANK);
#ifdef SPLIT
    k_size = min(k_size, K_LEFT - batch.at[M_DIM - 1] * k_size);
#endif
    uint down = (m_size + TILE_M - 1u) / TILE_M, across = (n_size + TILE_N - 1u) / TILE_N;
    uint band = gl_WorkGroupID.x / (BAND * across), within = gl_WorkGroupID.x % (BAND * across);
    uint height = min(BAND, down - band * BAND);
    first_row = (band * BAND + within % height) * TILE_M;
    first_column = within / height * TILE_N;
}

// An index of m, n or k, as its share of an operand's address and of the position in the image.
struct Term {
    uint address;
    uvec2 position;
};

Term a_line(uint row) {
    uint start = offset_of(a_slot) + distance_in(a_slot, batch);
    return Term(start + row * stride_of(a_slot, M_DIM), uvec2(0u));
}

Term b_line(uint column) {
    Coordinates point = unravel(batch, column, OUTER_RANK, RANK);
    Term term = Term(offset_of(b_slot) + distance_in(b_slot, point), uvec2(0u));
#ifdef PADDED
    term.position = uvec2(point.at[RANK - 2] * STRIDE_Y + IMAGE_TOP, point.at[RANK - 1] * STRIDE_X + IMAGE_LEFT);
#endif
    return term;
}

Term depth_term(const int slot, uint k) {
    Coordinates point = unravel(origin(), k, K_DIM, OUTER_RANK);
    Term term = Term(distance_in(slot, point), uvec2(0u));
#ifdef PADDED
    term.position = uvec2(point.at[K_DIM + 1] * DILATION_Y, point.at[K_DIM + 2] * DILATION_X);
#endif
    return term;
}

Term a_depth(uint k) {
#ifdef A_CONTIGUOUS_K
    return Term(k, uvec2(0u));
#else
    return depth_term(a_slot, k);
#endif
}
Term b_depth(uint k) { return depth_term(b_slot, k); }

// Whether an element is in memory, and not a zero of the padding.
bool a_holds(Term line, Term depth) { return true; }
bool b_holds(Term line, Term depth) {
#ifdef PADDED
    return all(lessThan(line.position + depth.position, uvec2(IMAGE_HEIGHT, IMAGE_WIDTH)));
#else
    return true;
#endif
}

Place place_in_result(uint row, uint column) {
    Place place = Place(batch, column);
    place.outer.at[M_DIM] = row;
    return place;
}

// Emits the first WIDTH of some sums.
void emit_sums(uint row, uint column, vec4 sums) {
    Packet packet;
    [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) packet.lane[lane] = floatBitsToUint(sums[lane]);
    if (row < m_size && column < n_size) emit(place_in_result(row, column), packet);
}
