// Walks and reduces lines: the runs of elements along the axis of a softmax or a reduction.
//
//   COLUMNS 0   the space is (lines..., axis), and a packet holds WIDTH elements of one line
//   COLUMNS 1   the space is (axis, lines...), and a packet holds one element of WIDTH lines
//   LANES       invocations that share a line, a power of two
//   DEPTH       packets that an invocation loads at once; LANES * DEPTH packets make a tile
//   TOGETHER    how many of them lie in one subgroup
//   WHOLE_TILES every tile lies inside its line
//   SHIFTED     a binding whose rows start off vector boundaries: packets start at the one before
//   SPLIT       workgroup y takes one part of each line; parts meet in the operand `partial`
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
#ifndef WHOLE_TILES
#define WHOLE_TILES 0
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
#if COLUMNS
#define AXIS 0
#define STEP 1u                   // positions along the axis that a packet covers
#define LINES WIDTH               // lines that an invocation works on
#define LANE_SPACING SIDE_BY_SIDE  // between the invocations that share a line
#else
#define AXIS (RANK - 1)
#define STEP WIDTH
#define LINES 1
#define LANE_SPACING 1u
#endif
#define TILE (LANES * DEPTH * STEP)

#define PART_LENGTH argument(0)
#define FIRST_PART argument(1)
#define PART_COUNT argument(2)
#define PARTIAL_STRIDE argument(3)

struct Lines {
    Value of[LINES];
};

// This invocation's work. Positions count from `shift` elements before the start of the line.
uint invocation, line_lane, shift, part_begin, part_end;
uvec2 group;
bool line_exists;
Place line_start;

// Going `backwards` starts with what the previous dispatch read last, which is still in the cache.
void find_line(const bool backwards) {
    group = backwards ? gl_NumWorkGroups.xy - 1u - gl_WorkGroupID.xy : gl_WorkGroupID.xy;
#if TOGETHER > 1
    invocation = gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID;
#else
    invocation = gl_LocalInvocationID.x;
#endif
    line_lane = invocation / LANE_SPACING % LANES;
    // Invocations without a line repeat the first, so that they can take part in reductions.
#if COLUMNS
    uint x = (group.x * SIDE_BY_SIDE + invocation % SIDE_BY_SIDE) * WIDTH;
    line_exists = x < inner_size();
    line_start = Place(origin(), line_exists ? x : 0u);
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

uint position_in(uint tile, uint depth) { return tile + (depth * LANES + line_lane) * STEP; }

Place place_at(uint position) {
    Place place = line_start;
#if COLUMNS
    place.outer.at[AXIS] = position;
#else
    place.x = position - shift;
#endif
    return place;
}

// The prologue's values at a position, and `missing` beyond the line. It has no branch, so that
// the loads of a tile are in flight together.
Packet load_values(uint position, Value missing) {
    bool exists = WHOLE_TILES != 0 || position < part_end;
    Place place = place_at(exists ? position : part_begin);
    Packet values = prologue(place);
    [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) {
        bool inside = COLUMNS != 0 || lane_exists(place, lane);
        values.lane[lane] = pick(exists && inside, values.lane[lane], bits_of(missing));
    }
    return values;
}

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
