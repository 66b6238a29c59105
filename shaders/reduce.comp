#version 450
// The sum or maximum of each line (see lines.glsl). With SPLIT, each part's result goes to
// `partial` and a later dispatch reduces those.
//
//   REDUCTION   op_add or op_maximum
//   IDENTITY    the result for no elements
#include "lines.glsl"

#ifndef REDUCTION
#define REDUCTION op_add
#endif
#ifndef IDENTITY
#define IDENTITY Value(0)
#endif

#if SUBGROUPS > 1
DECLARE_EXCHANGE(exchange)
#endif

void main() {
    find_line(false);
    Value totals[WIDTH];
    [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) totals[lane] = IDENTITY;
    for (uint tile = part_begin; tile < part_end; tile += TILE) {
        [[unroll]] for (uint depth = 0u; depth < DEPTH; ++depth) {
            Packet values = load_values(tile, depth, IDENTITY);
            [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane)
                totals[lane] = REDUCTION(totals[lane], VALUE_OF(VALUE_TYPE, values.lane[lane]));
        }
    }

    Lines results = same_for_all(IDENTITY);
    [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane)
        results.of[lane % LINES] = REDUCTION(results.of[lane % LINES], totals[lane]);
    [[unroll]] for (uint line = 0u; line < LINES; ++line) { ACROSS(TOGETHER, REDUCTION, results.of[line]) }
#if SUBGROUPS > 1
    PUBLISH(exchange, results)
    barrier();
    [[unroll]] for (uint line = 0u; line < LINES; ++line) {
        Value total = IDENTITY;
        FOR_COLLECTED(subgroup) total = REDUCTION(total, EXCHANGED(exchange, line, subgroup));
        ACROSS(COLLECTORS, REDUCTION, total)
        results.of[line] = total;
    }
#endif

#ifdef SPLIT
    PUT_LINES(partial, (FIRST_PART + group.y) * PARTIAL_STRIDE, results)
#else
    Packet packet;
    [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) packet.lane[lane] = bits_of(results.of[lane % LINES]);
    if (line_exists && line_lane == 0u) emit(line_start, packet);
#endif
}
