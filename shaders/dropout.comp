#version 450
// Hands the epilogue a random mask of 0.0 and 1.0 (see neighbourhood.glsl). An element's draw
// depends only on the seed and its position in the whole tensor.
//
//   KEEP_FROM        an element is kept if its 31-bit draw is at least this
//   SEED_0, SEED_1   the seed
//   POSITION         the position of the element at coordinates `at`
#include "neighbourhood.glsl"

// MurmurHash3's finalizer: each input bit affects every output bit.
uint scramble(uint bits) {
    bits = (bits ^ bits >> 16) * 0x85ebca6bu;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
    return bits ^ bits >> 16;
}

void main() {
    Place tile;
    if (!find_tile(tile)) return;
    uint at[RANK] = tile.outer.at;
    Packet mask;
    [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) {
        at[RANK - 1] = tile.x + lane;
        uint draw = scramble(scramble((POSITION) ^ SEED_0) + SEED_1) >> 1;
        // Made from bits: a driver turns a product with a select of 0.0 and 1.0 into a select,
        // which loses NaN and the sign of zero.
        uint kept = uint(int(KEEP_FROM - 1u - draw) >> 31);
        mask.lane[lane] = kept & bits_of(1.0);
    }
    emit_row(tile, 0u, mask);
}
