#version 450
// Elementwise work whose input `turned` is contiguous along y, while the epilogue's operands are
// contiguous along x. A workgroup turns a TILE x TILE square round in shared memory, so that both
// sides are coalesced. The space is (outer..., y, x).
#ifndef RANK
#define RANK 2
#define PROLOGUE_INPUTS OPERAND(turned, 0, DATA_TYPE, LINEAR)
#define PROLOGUE turned
#endif
#include "hooks.glsl"

#ifndef TILE
#define TILE 32
#endif
#ifndef LOCAL_SIZE_X
#define LOCAL_SIZE_X 128
#endif
#define Y (RANK - 2)
#define X (RANK - 1)

layout(local_size_x = LOCAL_SIZE_X) in;

shared uint square[TILE][TILE + 1];  // the extra column keeps a column's words in distinct banks

const uint COLUMNS_AT_ONCE = LOCAL_SIZE_X / TILE, LOADS = TILE / COLUMNS_AT_ONCE;
const uint PACKETS_IN_ROW = TILE / WIDTH, ROWS_AT_ONCE = LOCAL_SIZE_X / PACKETS_IN_ROW;

void main() {
    uint left = gl_WorkGroupID.x * TILE, top = gl_WorkGroupID.y * TILE;
    Coordinates outer = unravel(origin(), gl_WorkGroupID.z, 0, Y);

    uint row = gl_LocalInvocationID.x % TILE, column = gl_LocalInvocationID.x / TILE;
    outer.at[Y] = min(top + row, extent(Y) - 1u);
    uint start = offset_of(turned_slot) + distance_in(turned_slot, outer);
    uint loaded[LOADS];
    [[unroll]] for (uint load = 0u; load < LOADS; ++load) {
        uint x = min(left + column + load * COLUMNS_AT_ONCE, extent(X) - 1u);
        loaded[load] = turned_get(start + x * stride_of(turned_slot, X));
    }
    [[unroll]] for (uint load = 0u; load < LOADS; ++load)
        square[column + load * COLUMNS_AT_ONCE][row] = loaded[load];
    barrier();

    column = gl_LocalInvocationID.x % PACKETS_IN_ROW * WIDTH;
    if (left + column >= extent(X)) return;
    [[unroll]] for (uint step = 0u; step < TILE; step += ROWS_AT_ONCE) {
        row = gl_LocalInvocationID.x / PACKETS_IN_ROW + step;
        outer.at[Y] = top + row;
        Packet packet;
        [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) packet.lane[lane] = square[column + lane][row];
        if (top + row < extent(Y)) emit(Place(outer, left + column), packet);
    }
}
