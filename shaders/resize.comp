#version 450
// Samples the planes of `src` at evenly spaced positions (see neighbourhood.glsl).
//
//   BILINEAR   blends the four elements around a position; otherwise copies the one that it is in
//   START_Y_0 .. _2, STEP_Y_0 .. _2, and the same for X   the first position and the spacing, as
//              a signed whole part and 64 bits of fraction. Floats would pick the wrong element
//              where a position is a whole number.
//   LAST_ROW, LAST_COLUMN   positions are clamped to 0 .. these
#include "neighbourhood.glsl"

// Along one axis: the elements at and after a position, and their weights.
struct Sample {
    uvec2 at;
    vec2 weight;
};

Sample locate(uint index, uvec3 start, uvec3 step, uint last, uint pitch) {
    uvec2 high, low;
    umulExtended(step.yz, uvec2(index), high, low);
    uvec4 carry;
    uaddCarry(low.y, start.z, carry.x);
    // high.y < index, so adding one carry to it cannot wrap.
    uint fraction = uaddCarry(uaddCarry(low.x, start.y, carry.y), high.y + carry.x, carry.z);
    int whole = int(start.x + index * step.x + high.x + carry.y + carry.z);
    if (whole < 0) fraction = 0u;
    uvec2 at = min(uvec2(max(whole, 0)) + uvec2(0u, min(fraction, 1u)), last);
    return Sample(at * pitch, vec2(float(~fraction) + 1.0, float(fraction)) / 4294967296.0);
}

float blend(uint row, Sample across) {
    return dot(uintBitsToFloat(uvec2(src_get(row + across.at.x), src_get(row + across.at.y))), across.weight);
}

void main() {
    Place tile;
    if (!find_tile(tile)) return;
    uint plane = plane_in(src_slot, tile);

    Sample across[WIDTH];
    [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) {
        across[lane] = locate(min(tile.x + lane, inner_size() - 1u), uvec3(START_X_0, START_X_1, START_X_2),
                              uvec3(STEP_X_0, STEP_X_1, STEP_X_2), LAST_COLUMN, COLUMN_PITCH);
    }
    Packet values[ROWS];
    [[unroll]] for (uint row = 0u; row < ROWS; ++row) {
        Sample down = locate(min(tile.outer.at[Y] + row, extent(Y) - 1u), uvec3(START_Y_0, START_Y_1, START_Y_2),
                             uvec3(STEP_Y_0, STEP_Y_1, STEP_Y_2), LAST_ROW, ROW_PITCH);
        [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) {
#ifdef BILINEAR
            vec2 pair = vec2(blend(plane + down.at.x, across[lane]), blend(plane + down.at.y, across[lane]));
            values[row].lane[lane] = bits_of(dot(pair, down.weight));
#else
            values[row].lane[lane] = src_get(plane + down.at.x + across[lane].at.x);
#endif
        }
    }
    [[unroll]] for (uint row = 0u; row < ROWS; ++row) emit_row(tile, row, values[row]);
}
