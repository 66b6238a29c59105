// The walk of the shaders whose outputs depend on where they lie. The space is (planes..., y, x),
// and an invocation computes one tile: ROWS packets, one below another. Tiles are numbered through
// all planes, so that small planes leave no invocation idle.
//
//   TILES_ACROSS, TILES_DOWN   tiles in a plane, each with its _RECIPROCAL
//   WHOLE_TILES                no tile reaches below the last row
//
// The host defines each run-time argument by name, as an option that expands to argument(i).
#include "hooks.glsl"

layout(local_size_x = LOCAL_SIZE_X) in;

#define Y (RANK - 2)

// Finds the first packet of this invocation's tile, if it has one.
bool find_tile(out Place tile) {
    uint index = gl_GlobalInvocationID.x;
    uint band = divide(index, TILES_ACROSS, TILES_ACROSS_RECIPROCAL);
    uint plane = divide(band, TILES_DOWN, TILES_DOWN_RECIPROCAL);
    tile = Place(unravel(origin(), plane, 0, Y), (index - band * TILES_ACROSS) * WIDTH);
    tile.outer.at[Y] = (band - plane * TILES_DOWN) * ROWS;
    return plane < volume(0, Y);
}

// Where the tile's plane begins in a body operand, which has no strides along y and x.
uint plane_in(const int slot, Place tile) {
    tile.outer.at[Y] = 0u;
    return offset_of(slot) + distance_in(slot, tile.outer);
}

void emit_row(Place tile, uint row, Packet values) {
    tile.outer.at[Y] += row;
    if (WHOLE_TILES != 0 || tile.outer.at[Y] < extent(Y)) emit(tile, values);
}
