#version 450
// The sum or maximum of each line (see lines.glsl). With SPLIT, each part's result goes to
// `partial` and a later dispatch reduces those.
//
//   REDUCTION   BY_SUM or BY_MAXIMUM
//   IDENTITY    the result for no elements
#include "lines.glsl"

#ifndef REDUCTION
#define REDUCTION BY_SUM
#endif
#ifndef IDENTITY
#define IDENTITY Value(0)
#endif

void main() {
    find_line();
    Value totals[WIDTH];
    [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) totals[lane] = IDENTITY;
    for (uint tile = part_begin; tile < part_end; tile += TILE) {
        [[unroll]] for (uint depth = 0u; depth < DEPTH; ++depth) {
            Packet values = load_values(position_in(tile, depth), IDENTITY);
            [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane)
                totals[lane] = combine(totals[lane], VALUE_OF(VALUE_TYPE, values.lane[lane]), REDUCTION);
        }
    }

    Lines results = same_for_all(IDENTITY);
    [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane)
        results.of[lane % LINES] = combine(results.of[lane % LINES], totals[lane], REDUCTION);
    results = across_lanes(results, REDUCTION);

#ifdef SPLIT
    PUT_LINES(partial, (FIRST_PART + gl_WorkGroupID.y) * PARTIAL_STRIDE, results)
#else
    Packet packet;
    [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) packet.lane[lane] = bits_of(results.of[lane % LINES]);
    if (line_exists && line_lane == 0u) emit(line_start, packet);
#endif
}
