#version 450
// Elementwise work whose prologue is contiguous along y and whose epilogue is contiguous along x.
// A workgroup turns a TILE x TILE square round in shared memory, so both sides are coalesced.
// The space is (outer..., y, x).
#ifndef RANK
#define RANK 2
#endif
#include "hooks.glsl"

#ifndef TILE
#define TILE 32
#endif
#ifndef LOCAL_SIZE_X
#define LOCAL_SIZE_X 128
#endif
#define ROWS_AT_ONCE (LOCAL_SIZE_X / TILE)
#define Y (RANK - 2)

layout(local_size_x = LOCAL_SIZE_X) in;

shared uint square[TILE][TILE + 1];  // the extra column keeps a column's words in distinct banks

void main() {
    uint height = extent(Y), width = extent(RANK - 1);
    uint across = (width + TILE - 1u) / TILE;
    uint top = gl_WorkGroupID.x / across * TILE, left = gl_WorkGroupID.x % across * TILE;
    uint fast = gl_LocalInvocationID.x % TILE, slow = gl_LocalInvocationID.x / TILE;
    Coordinates outer = unravel(origin(), gl_WorkGroupID.y, 0, Y);

    outer.at[Y] = min(top + fast, height - 1u);
    uint loaded[TILE / ROWS_AT_ONCE];
    [[unroll]] for (uint step = 0u; step < TILE / ROWS_AT_ONCE; ++step)
        loaded[step] = prologue(Place(outer, min(left + slow + step * ROWS_AT_ONCE, width - 1u))).lane[0];
    [[unroll]] for (uint step = 0u; step < TILE / ROWS_AT_ONCE; ++step)
        square[slow + step * ROWS_AT_ONCE][fast] = loaded[step];
    barrier();
    if (left + fast >= width) return;
    [[unroll]] for (uint step = 0u; step < TILE; step += ROWS_AT_ONCE) {
        uint row = slow + step;
        outer.at[Y] = top + row;
        if (top + row < height) emit(Place(outer, left + fast), Packet(uint[1](square[fast][row])));
    }
}
