// The iteration space of a dispatch, and where each operand lies in it.
//
//   RANK              dimensions of the space
//   INNER_RANK        how many of the last ones are walked as one flat index, `x`
//   OPERAND_COUNT     bound tensors; each has an offset and a stride per dimension, in elements
//   SCALAR_COUNT      words given at run time
//   ARGUMENT_COUNT    further words that the shader body defines
//   GEOMETRY_PUSHED   only so many of these words fit in the push constants after the scalars;
//                     all of them are in the binding after the operands
#ifndef RANK
#define RANK 1
#endif
#ifndef INNER_RANK
#define INNER_RANK 1
#endif
#ifndef OPERAND_COUNT
#define OPERAND_COUNT 2
#endif
#ifndef SCALAR_COUNT
#define SCALAR_COUNT 0
#endif
#ifndef ARGUMENT_COUNT
#define ARGUMENT_COUNT 0
#endif
#define OUTER_RANK (RANK - INNER_RANK)
#define GEOMETRY_COUNT (ARGUMENT_COUNT + 2 * RANK + OPERAND_COUNT * (RANK + 1))

layout(push_constant) uniform Constants {
#if SCALAR_COUNT > 0
    uint scalars[SCALAR_COUNT];
#endif
#ifdef GEOMETRY_PUSHED
    uint pushed[GEOMETRY_PUSHED];
};
layout(std430, binding = OPERAND_COUNT) restrict readonly buffer Geometry { uint spilled[]; };
#define geometry(i) ((i) < GEOMETRY_PUSHED ? pushed[min(i, GEOMETRY_PUSHED - 1)] : spilled[i])
#else
    uint pushed[GEOMETRY_COUNT];
};
#define geometry(i) pushed[i]
#endif

#define float_scalar(i) uintBitsToFloat(scalars[i])
#define int_scalar(i) int(scalars[i])
#define uint_scalar(i) scalars[i]
#define argument(i) geometry(i)
#define extent(dim) geometry(ARGUMENT_COUNT + (dim))
#define reciprocal(dim) geometry(ARGUMENT_COUNT + RANK + (dim))
#define offset_of(slot) geometry(ARGUMENT_COUNT + 2 * RANK + (slot) * (RANK + 1))
#define stride_of(slot, dim) geometry(ARGUMENT_COUNT + 2 * RANK + (slot) * (RANK + 1) + 1 + (dim))

// The number of this workgroup. An INTERLEAVED grid is (repeats of an input, workgroups in each,
// sets of repeats). In the order in which they start, its workgroups take so many numbers from one
// repeat, then the same stretch of the next.
uint workgroup() {
#ifdef INTERLEAVED
    uvec3 id = gl_WorkGroupID, grid = gl_NumWorkGroups;
    uint first = id.y / INTERLEAVED * INTERLEAVED, stretch = min(INTERLEAVED, grid.y - first);
    uint turn = (id.y - first) * grid.x + id.x;
    uint repeat = stretch == INTERLEAVED ? turn / INTERLEAVED : turn / stretch;
    return (id.z * grid.x + repeat) * grid.y + first + turn - repeat * stretch;
#else
    return gl_WorkGroupID.x;
#endif
}

struct Coordinates {
    uint at[RANK];
};

// A run of consecutive elements: its outer coordinates, and its first inner index.
struct Place {
    Coordinates outer;
    uint x;
};

Coordinates origin() {
    Coordinates zero;
    [[unroll]] for (int dim = 0; dim < RANK; ++dim) zero.at[dim] = 0u;
    return zero;
}

// The number of elements in dimensions first .. end - 1.
uint volume(const int first, const int end) {
    uint product = 1u;
    [[unroll]] for (int dim = 0; dim < RANK; ++dim)
        if (dim >= first && dim < end) product *= extent(dim);
    return product;
}

uint inner_size() { return volume(OUTER_RANK, RANK); }

// n / divisor for n < 2^31, from the multiplier that the host worked out for this divisor.
uint divide(uint n, uint divisor, uint multiplier) {
    uint high, low;
    umulExtended(n, multiplier, high, low);
    return high + n >> findMSB(divisor - 1u) + 1;
}

// `known`, with dimensions first .. end - 1 set from a flat index over them.
Coordinates unravel(Coordinates known, uint index, const int first, const int end) {
    [[unroll]] for (int dim = RANK - 1; dim >= 0; --dim) {
        if (dim == first && dim < end) {
            known.at[dim] = index;
        } else if (dim > first && dim < end) {
            uint rest = divide(index, extent(dim), reciprocal(dim));
            known.at[dim] = index - rest * extent(dim);
            index = rest;
        }
    }
    return known;
}

// How far coordinates move the operand in `slot`.
uint distance_in(const int slot, Coordinates point) {
    uint sum = 0u;
    [[unroll]] for (int dim = 0; dim < RANK; ++dim) sum += point.at[dim] * stride_of(slot, dim);
    return sum;
}
