// The body of the elementwise shaders: an invocation takes UNROLL packets through both hooks.
#include "hooks.glsl"

#ifndef LOCAL_SIZE_X
#define LOCAL_SIZE_X 128
#endif
#ifndef UNROLL
#define UNROLL 1
#endif

layout(local_size_x = LOCAL_SIZE_X) in;

void main() {
    uint first = (gl_WorkGroupID.x * LOCAL_SIZE_X * UNROLL + gl_LocalInvocationID.x) * WIDTH;
    uint size = inner_size();
    if (first >= size) return;

    // All loads go ahead of all stores, and without branches, so that they are in flight together.
    Packet values[UNROLL];
    [[unroll]] for (uint step = 0u; step < UNROLL; ++step) {
        uint x = first + step * LOCAL_SIZE_X * WIDTH;
        values[step] = prologue(Place(origin(), x < size ? x : first));
    }
    [[unroll]] for (uint step = 0u; step < UNROLL; ++step) {
        uint x = first + step * LOCAL_SIZE_X * WIDTH;
        if (x < size) emit(Place(origin(), x), values[step]);
    }
}
