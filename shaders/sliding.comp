#version 450
// Combines the elements of `src` under a window that slides over its planes: pooling, local response
// normalization and depthwise convolution (see neighbourhood.glsl). Rows and columns of `src` count
// from the corner of the first window, and those outside FIRST_ROW .. END_ROW - 1 and
// FIRST_COLUMN .. END_COLUMN - 1 are never read.
//
//   COMBINE    MAXIMUM, SUM, SQUARES, or WEIGHTED by the operand `weights`
//   TAPS_Y, STRIDE_Y, DILATION_Y, and the same for X   the window
//   UNROLLED   those are constants, and a tile's inputs, its patch, are loaded once into registers;
//              without it a tile is one element
//   CHUNK, PHASE   a patch is loaded as vectors of CHUNK elements, and starts PHASE into the first
//   SAFE_TOP, SAFE_BOTTOM, SAFE_LEFT, SAFE_RIGHT   this part of a patch exists for every tile
//   COUNTED_TOP, ...   the result is divided by the window's area within this box
//   RESUME     the operand `partial` holds the result for the rest of the window
#include "neighbourhood.glsl"

#define MAXIMUM 0
#define SUM 1
#define SQUARES 2
#define WEIGHTED 3

#if COMBINE == MAXIMUM
// Floats as integers in the same order, rotated so that -inf is the lowest and every NaN lies above
// +inf. A maximum that keeps NaN is then one instruction.
#define Total int
const int NOTHING = int(0x80000000u), NEGATIVE_NANS = 0x7fffff;
int mirror_negative(int bits) { return bits ^ (bits >> 31 & 0x7fffffff); }
int as_total(uint bits) { return mirror_negative(int(bits)) - NEGATIVE_NANS; }
float as_float(int total) { return intBitsToFloat(mirror_negative(total + NEGATIVE_NANS)); }
int combine(int a, int b) { return max(a, b); }
#else
#define Total float
const float NOTHING = 0.0;
float as_total(uint bits) { return uintBitsToFloat(bits); }
float as_float(float total) { return total; }
float combine(float a, float b) { return a + b; }
#endif

Total term(uint bits, bool exists) {
    Total value = as_total(bits);
    if (COMBINE == SQUARES) value *= value;
    return exists ? value : NOTHING;
}

#if COMBINE == WEIGHTED
float weight_at(Place tile, uint tap_y, uint tap_x) {
    uint index = plane_in(weights_slot, tile) + tap_y * WEIGHT_PITCH_Y + tap_x * WEIGHT_PITCH_X;
    return uintBitsToFloat(weights_get(index));
}
#endif

// The bits of the body's value for the output at y, x.
uint finish(Total total, uint y, uint x) {
    float value = as_float(total);
#ifdef COUNTED_TOP
    uint top = y * STRIDE_Y, left = x * STRIDE_X;
    uint height = min(top + WINDOW_HEIGHT, COUNTED_BOTTOM) - max(top, COUNTED_TOP);
    uint width = min(left + WINDOW_WIDTH, COUNTED_RIGHT) - max(left, COUNTED_LEFT);
    value /= float(height) * float(width);
#endif
    return bits_of(value);
}

#ifdef UNROLLED
#define PATCH_HEIGHT ((ROWS - 1) * STRIDE_Y + (TAPS_Y - 1) * DILATION_Y + 1)
#define PATCH_WIDTH ((WIDTH - 1) * STRIDE_X + (TAPS_X - 1) * DILATION_X + 1)
#define CHUNKS ((PHASE + PATCH_WIDTH + CHUNK - 1) / CHUNK)
#define ELEMENT_BYTES SIZE_OF(src_type)

struct Line {
    Total at[PATCH_WIDTH];
};

bool row_exists(uint top, int row) {
    return all(bvec2(row >= SAFE_TOP || top + row >= FIRST_ROW, row < SAFE_BOTTOM || top + row < END_ROW));
}

// Whether any of the patch's columns first .. last exists.
bool columns_exist(uint left, int first, int last) {
    return all(bvec2(last >= SAFE_LEFT || left + last >= FIRST_COLUMN, first < SAFE_RIGHT || left + first < END_COLUMN));
}

// A row of the patch. What does not exist is read at index 0 and dropped, so that no load branches.
Line load_line(uint start, uint left, bool row_is_there) {
    Line line;
    [[unroll]] for (int chunk = 0; chunk < CHUNKS; ++chunk) {
        int base = chunk * CHUNK - PHASE;
        int first = max(base, 0), last = min(base + CHUNK, PATCH_WIDTH) - 1;
        bool exists = all(bvec2(row_is_there, columns_exist(left, first, last)));
        uint index = start + (first == last ? first : base) * COLUMN_PITCH;
        if (first == last) {
            line.at[first] = term(src_get(exists ? index : 0u), exists);
        } else {
            uvec4 words = src_words((exists ? index : 0u) / CHUNK, CHUNK * ELEMENT_BYTES);
            [[unroll]] for (int lane = 0; lane < CHUNK; ++lane) {
                int column = base + lane;
                uint bit = lane * 8u * ELEMENT_BYTES;
                bool wanted = all(bvec2(row_is_there, columns_exist(left, column, column)));
                if (column >= 0 && column < PATCH_WIDTH)
                    line.at[clamp(column, 0, PATCH_WIDTH - 1)] = term(widen(words[bit / 32u], bit % 32u, src_type), wanted);
            }
        }
    }
    return line;
}

void compute(Place tile, uint top, uint left, uint corner) {
    Line lines[PATCH_HEIGHT];
    [[unroll]] for (int row = 0; row < PATCH_HEIGHT; ++row)
        lines[row] = load_line(corner + row * ROW_PITCH, left, row_exists(top, row));

#if COMBINE == WEIGHTED
    float weights[TAPS_Y * TAPS_X];
    [[unroll]] for (int tap = 0; tap < TAPS_Y * TAPS_X; ++tap)
        weights[tap] = weight_at(tile, tap / TAPS_X, tap % TAPS_X);
#else
    // Along the rows first: the windows above and below each other share these results.
    Total across[PATCH_HEIGHT][WIDTH];
    [[unroll]] for (int row = 0; row < PATCH_HEIGHT; ++row) {
        [[unroll]] for (int lane = 0; lane < WIDTH; ++lane) {
            across[row][lane] = lines[row].at[lane * STRIDE_X];
            [[unroll]] for (int tap = 1; tap < TAPS_X; ++tap)
                across[row][lane] = combine(across[row][lane], lines[row].at[lane * STRIDE_X + tap * DILATION_X]);
        }
    }
#endif

    [[unroll]] for (int row = 0; row < ROWS; ++row) {
        Packet values;
        [[unroll]] for (int lane = 0; lane < WIDTH; ++lane) {
#if COMBINE == WEIGHTED
            float total = 0.0;
            [[unroll]] for (int tap = 0; tap < TAPS_Y * TAPS_X; ++tap) {
                int y = row * STRIDE_Y + tap / TAPS_X * DILATION_Y;
                total = fma(weights[tap], lines[y].at[lane * STRIDE_X + tap % TAPS_X * DILATION_X], total);
            }
#else
            Total total = across[row * STRIDE_Y][lane];
            [[unroll]] for (int tap = 1; tap < TAPS_Y; ++tap)
                total = combine(total, across[row * STRIDE_Y + tap * DILATION_Y][lane]);
#endif
            values.lane[lane] = finish(total, tile.outer.at[Y] + row, tile.x + lane);
        }
        emit_row(tile, row, values);
    }
}
#else
void compute(Place tile, uint top, uint left, uint corner) {
#ifdef RESUME
    Total total = as_total(partial_load(tile).lane[0]);
#else
    Total total = NOTHING;
#endif
    for (uint tap_y = 0u; tap_y < TAPS_Y; ++tap_y) {
        uint row = tap_y * DILATION_Y;
        bool row_is_there = top + row - FIRST_ROW < END_ROW - FIRST_ROW;
        for (uint tap_x = 0u; tap_x < TAPS_X; ++tap_x) {
            uint column = tap_x * DILATION_X;
            bool exists = row_is_there && left + column - FIRST_COLUMN < END_COLUMN - FIRST_COLUMN;
            uint index = corner + row * ROW_PITCH + column * COLUMN_PITCH;
            Total value = term(src_get(exists ? index : 0u), exists);
#if COMBINE == WEIGHTED
            value *= weight_at(tile, tap_y, tap_x);
#endif
            total = combine(total, value);
        }
    }
    emit_row(tile, 0u, Packet(uint[1](finish(total, tile.outer.at[Y], tile.x))));
}
#endif

void main() {
    Place tile;
    if (!find_tile(tile)) return;
    uint top = tile.outer.at[Y] * STRIDE_Y, left = tile.x * STRIDE_X;
    compute(tile, top, left, plane_in(src_slot, tile) + top * ROW_PITCH + left * COLUMN_PITCH);
}
