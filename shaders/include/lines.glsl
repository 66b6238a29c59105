// Walks and reduces lines: the runs of elements along the axis of a softmax or a reduction.
//
//   COLUMNS 0   the space is (lines..., axis), and a packet holds WIDTH elements of one line
//   COLUMNS 1   the space is (axis, lines...), and a packet holds one element of WIDTH lines
//   LANES       invocations that share a line, a power of two
//   DEPTH       packets that an invocation loads at once; LANES * DEPTH packets make a tile
//   TOGETHER    how many of them lie in one subgroup
//   WHOLE_DEPTH so many of an invocation's packets in any tile end inside the line
//   SHIFTED     a binding whose rows start off vector boundaries: packets start at the one before
//   SPLIT       workgroup y takes one part of each line; parts meet in the operand `partial`
//   STAGED      the rows pass through shared memory (see staged_rows.glsl)
#ifndef LANES
#define LANES 1
#endif
#ifndef TOGETHER
#define TOGETHER 1
#endif
#if TOGETHER > 1
#extension GL_KHR_shader_subgroup_shuffle : require
#endif
#ifndef COLUMNS
#define COLUMNS 0
#endif
#ifndef WHOLE_DEPTH
#define WHOLE_DEPTH 0
#endif
#ifndef DEPTH
#define DEPTH 4
#endif
#ifndef LOCAL_SIZE_X
#define LOCAL_SIZE_X 64
#endif
#ifndef RANK
#define RANK 2
#endif
#include "hooks.glsl"

layout(local_size_x = LOCAL_SIZE_X) in;

#define SIDE_BY_SIDE (LOCAL_SIZE_X / LANES)
#ifdef STAGED
#define RUN 1u  // values in a packet of the body
#else
#define RUN WIDTH
#endif
#if COLUMNS
#define AXIS 0
#define STEP 1u                   // positions along the axis that a packet covers
#define LINES WIDTH               // lines that an invocation works on
#define LANE_SPACING SIDE_BY_SIDE  // between the invocations that share a line
#else
#define AXIS (RANK - 1)
#define STEP RUN
#define LINES 1
#define LANE_SPACING 1u
#endif
#define TILE (LANES * DEPTH * STEP)

#define PART_LENGTH argument(0)
#define FIRST_PART argument(1)
#define PART_COUNT argument(2)
#define PARTIAL_STRIDE argument(3)
#define COLUMNS_IN_GROUP argument(ARGUMENT_COUNT - 1)

struct Lines {
    Value of[LINES];
};

// This invocation's work. Positions count from `shift` elements before the start of the line.
uint invocation, line_lane, shift, part_begin, part_end;
uvec2 group;
bool line_exists;
Place line_start;

void find_invocation() {
#if TOGETHER > 1
    invocation = gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID;
#else
    invocation = gl_LocalInvocationID.x;
#endif
    line_lane = invocation / LANE_SPACING % LANES;
}

uint position_in(uint tile, uint depth) { return tile + (depth * LANES + line_lane) * STEP; }
bool is_in_part(uint tile, uint depth) { return int(depth) < WHOLE_DEPTH || position_in(tile, depth) < part_end; }

#ifdef STAGED
#include "staged_rows.glsl"
#else
// Going `backwards` starts with what the previous dispatch read last, which is still in the cache.
void find_line(const bool backwards) {
    find_invocation();
    group = backwards ? gl_NumWorkGroups.xy - 1u - gl_WorkGroupID.xy : uvec2(workgroup(), gl_WorkGroupID.y);
    // Invocations without a line repeat the first, so that they can take part in reductions.
#if COLUMNS
    uint first = group.x * COLUMNS_IN_GROUP, beyond = invocation % SIDE_BY_SIDE * WIDTH;
    line_exists = beyond < min(COLUMNS_IN_GROUP, inner_size() - first);
    line_start = Place(origin(), line_exists ? first + beyond : first);
#else
    uint line = group.x * SIDE_BY_SIDE + invocation / LANES;
    line_exists = line < volume(0, AXIS);
    line_start = Place(unravel(origin(), line_exists ? line : 0u, 0, AXIS), 0u);
#endif
#ifdef SHIFTED
    shift = address(SHIFTED, DENSE, line_start, 0u) % WIDTH;
#else
    shift = 0u;
#endif
    part_begin = 0u;
    part_end = extent(AXIS) + shift;
#ifdef SPLIT
    part_begin = group.y * PART_LENGTH;
    if (group.y + 1u < gl_NumWorkGroups.y) part_end = part_begin + PART_LENGTH;
#endif
}

Place place_at(uint position) {
    Place place = line_start;
#if COLUMNS
    place.outer.at[AXIS] = position;
#else
    place.x = position - shift;
#endif
    return place;
}

// The prologue's values for a packet of a tile, and `missing` beyond the line. It has no branch, so
// that the loads of a tile are in flight together.
Packet load_values(uint tile, uint depth, Value missing) {
    bool exists = is_in_part(tile, depth), whole = COLUMNS != 0 || int(depth) < WHOLE_DEPTH;
#ifdef SHIFTED
    whole = whole && depth > 0u;
#endif
    Place place = place_at(exists ? position_in(tile, depth) : part_begin);
    Packet values = prologue(place);
    [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) {
        bool inside = whole || lane_exists(place, lane);
        values.lane[lane] = pick(exists && inside, values.lane[lane], bits_of(missing));
    }
    return values;
}

void store_values(uint tile, uint depth, Packet values) {
    if (is_in_part(tile, depth)) emit(place_at(position_in(tile, depth)), values);
}

void finish_lines() {}
#endif

Lines same_for_all(Value value) {
    Lines lines;
    [[unroll]] for (uint line = 0u; line < LINES; ++line) lines.of[line] = value;
    return lines;
}

// Combines `value` among `count` neighbouring lanes of a line, which lie in one subgroup.
#if TOGETHER > 1
#define ACROSS(count, combine, value) \
    [[unroll]] for (int bit = 0; bit < 7; ++bit) \
        if (1 << bit < (count)) value = combine(value, subgroupShuffleXor(value, LANE_SPACING << bit));
#else
#define ACROSS(count, combine, value)
#endif

// A line's subgroups meet once, in shared memory. Each publishes its results and waits at a
// barrier. Then, in every subgroup, COLLECTORS lanes share out the reading of all the results.
#define SUBGROUPS (LANES / TOGETHER)
#define COLLECTORS min(SUBGROUPS, TOGETHER)
#define DECLARE_EXCHANGE(name) shared Value name[LINES][SUBGROUPS][SIDE_BY_SIDE];
#define EXCHANGED(name, line, subgroup) name[line][subgroup][COLUMNS != 0 ? invocation % SIDE_BY_SIDE : invocation / LANES]
#define PUBLISH(name, lines) \
    if (line_lane % TOGETHER == 0u) \
        [[unroll]] for (uint line = 0u; line < LINES; ++line) \
            EXCHANGED(name, line, line_lane / TOGETHER) = lines.of[line];
#define FOR_COLLECTED(subgroup) \
    for (uint turn = 0u, subgroup = line_lane % COLLECTORS; turn < SUBGROUPS / COLLECTORS; ++turn, subgroup += COLLECTORS)

// Reads or writes one value a line in a body operand, `distance` elements further on.
#define GET_LINES(name, distance, lines) \
    [[unroll]] for (uint line = 0u; line < LINES; ++line) \
        lines.of[line] = VALUE_OF(VALUE_TYPE, name##_get(address(name##_slot, GATHER, line_start, line) + (distance)));
#define PUT_LINES(name, distance, lines) \
    [[unroll]] for (uint line = 0u; line < LINES; ++line) \
        if (line_exists && line_lane == 0u && lane_exists(line_start, line)) \
            name##_put(address(name##_slot, GATHER, line_start, line) + (distance), bits_of(lines.of[line]));
