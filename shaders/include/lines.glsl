// Walks and reduces lines: the runs of elements along the axis of a softmax or a reduction.
//
//   COLUMNS 0   the space is (lines..., axis), and a packet holds WIDTH elements of one line
//   COLUMNS 1   the space is (axis, lines...), and a packet holds one element of WIDTH lines
//   LANES       invocations that share a line, a power of two
//   DEPTH       packets that an invocation loads at once; LANES * DEPTH packets make a tile
//   CROSS_SUBGROUP   a line's invocations lie in several subgroups
//   SHIFTED     a binding whose rows start off vector boundaries: packets start at the one before
//   SPLIT       workgroup y takes one part of each line; parts meet in the operand `partial`
#ifndef LANES
#define LANES 1
#endif
#if LANES > 1
#extension GL_KHR_shader_subgroup_shuffle : require
#endif
#ifndef COLUMNS
#define COLUMNS 0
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
bool line_exists;
Place line_start;

void find_line() {
#if LANES > 1
    invocation = gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID;
#else
    invocation = gl_LocalInvocationID.x;
#endif
    line_lane = invocation / LANE_SPACING % LANES;
    // Invocations without a line repeat the first, so that they can take part in reductions.
#if COLUMNS
    uint x = (gl_WorkGroupID.x * SIDE_BY_SIDE + invocation % SIDE_BY_SIDE) * WIDTH;
    line_exists = x < inner_size();
    line_start = Place(origin(), line_exists ? x : 0u);
#else
    uint line = gl_WorkGroupID.x * SIDE_BY_SIDE + invocation / LANES;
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
    part_begin = gl_WorkGroupID.y * PART_LENGTH;
    if (gl_WorkGroupID.y + 1u < gl_NumWorkGroups.y) part_end = part_begin + PART_LENGTH;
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
    bool exists = position < part_end;
    Place place = place_at(exists ? position : part_begin);
    Packet values = prologue(place);
    [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) {
        bool inside = COLUMNS != 0 || lane_exists(place, lane);
        values.lane[lane] = exists && inside ? values.lane[lane] : bits_of(missing);
    }
    return values;
}

Lines same_for_all(Value value) {
    Lines lines;
    [[unroll]] for (uint line = 0u; line < LINES; ++line) lines.of[line] = value;
    return lines;
}

const bool BY_SUM = false, BY_MAXIMUM = true;

Value combine(Value a, Value b, const bool how) { return how == BY_SUM ? a + b : op_maximum(a, b); }

#if LANES > 1
Value within_subgroup(Value value, const bool how) {
    [[unroll]] for (uint bit = 0u; bit < uint(findMSB(LANES)); ++bit) {
        uint distance = LANE_SPACING << bit;
        if (distance < gl_SubgroupSize) value = combine(value, subgroupShuffleXor(value, distance), how);
    }
    return value;
}
#endif

#ifdef CROSS_SUBGROUP
shared Value exchange[LINES][LOCAL_SIZE_X];
#endif

// Gives each invocation of a line the combination of all their values.
Lines across_lanes(Lines values, const bool how) {
#if LANES > 1
    [[unroll]] for (uint line = 0u; line < LINES; ++line)
        values.of[line] = within_subgroup(values.of[line], how);
#endif
#ifdef CROSS_SUBGROUP
    // Each subgroup's result is read once by every subgroup, spread over its lanes.
    uint together = max(gl_SubgroupSize / LANE_SPACING, 1u), subgroups = LANES / together;
    uint first = invocation - line_lane * LANE_SPACING, mine = line_lane % together;
    barrier();
    [[unroll]] for (uint line = 0u; line < LINES; ++line) exchange[line][invocation] = values.of[line];
    barrier();
    [[unroll]] for (uint line = 0u; line < LINES; ++line) {
        Value total = how == BY_SUM ? Value(0) : values.of[line];
        for (uint other = mine; other < subgroups; other += together)
            total = combine(total, exchange[line][first + (other * together + mine) * LANE_SPACING], how);
        values.of[line] = within_subgroup(total, how);
    }
#endif
    return values;
}

// Reads or writes one value a line in a body operand, `distance` elements further on.
#define GET_LINES(name, distance, lines) \
    [[unroll]] for (uint line = 0u; line < LINES; ++line) \
        lines.of[line] = VALUE_OF(VALUE_TYPE, name##_get(address(name##_slot, GATHER, line_start, line) + (distance)));
#define PUT_LINES(name, distance, lines) \
    [[unroll]] for (uint line = 0u; line < LINES; ++line) \
        if (line_exists && line_lane == 0u && lane_exists(line_start, line)) \
            name##_put(address(name##_slot, GATHER, line_start, line) + (distance), bits_of(lines.of[line]));
