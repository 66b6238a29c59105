// The body of the elementwise shaders: an invocation takes UNROLL packets through both hooks.
#include "hooks.glsl"

#ifndef LOCAL_SIZE_X
#define LOCAL_SIZE_X 128
#endif
#ifndef UNROLL
#define UNROLL 1
#endif

layout(local_size_x = LOCAL_SIZE_X) in;

#if OUTER_RANK == 0
uint packet_count() { return (inner_size() + WIDTH - 1u) / WIDTH; }
Place place_of(uint packet) { return Place(origin(), packet * WIDTH); }
#else
// Each row starts a new packet.
#define PACKETS_IN_ROW argument(0)
uint packet_count() { return volume(0, OUTER_RANK) * PACKETS_IN_ROW; }
Place place_of(uint packet) {
    uint row = divide(packet, PACKETS_IN_ROW, argument(1));
    return Place(unravel(origin(), row, 0, OUTER_RANK), (packet - row * PACKETS_IN_ROW) * WIDTH);
}
#endif

void main() {
    uint first = workgroup() * LOCAL_SIZE_X * UNROLL + gl_LocalInvocationID.x;
    uint count = packet_count();
    if (first >= count) return;

    // All loads go ahead of all stores, and without branches, so that they are in flight together.
    Packet values[UNROLL];
    [[unroll]] for (uint step = 0u; step < UNROLL; ++step) {
        uint packet = first + step * LOCAL_SIZE_X;
        values[step] = prologue(place_of(packet < count ? packet : first));
    }
    [[unroll]] for (uint step = 0u; step < UNROLL; ++step) {
        uint packet = first + step * LOCAL_SIZE_X;
        if (packet < count) emit(place_of(packet), values[step]);
    }
}
