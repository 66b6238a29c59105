#version 450
// Softmax of each line (see lines.glsl): with z = SCALE * (x - max x) and S = sum exp(z), the
// epilogue gets exp(z) / S.
//
//   SCALE        positive and finite; the prologue applies the rest of beta
//   LOG          gives z - log(S) instead
//   SHIFT_ONLY   leaves S out of the result, and writes it to the operand `line_sums`
//   RESIDENT     a line is one tile, so it is read once and stays in registers
//   HELD         so many tiles at the start of a longer line stay there too, as f16: the
//                prologue must give f16 values
//   ALL_HELD     only one tile follows those, so the whole line is in registers
//   SPLIT        writes each part's maximum and sum to `partial`; with APPLY, reads them all
//                back and finishes the part
#include "lines.glsl"

#ifndef SCALE
#define SCALE 1.0
#endif

float values[DEPTH][RUN];

void load_tile(uint tile) {
    [[unroll]] for (uint depth = 0u; depth < DEPTH; ++depth) {
        Packet packet = load_values(tile, depth, -INFINITY);
        [[unroll]] for (uint lane = 0u; lane < RUN; ++lane)
            values[depth][lane] = uintBitsToFloat(packet.lane[lane]);
    }
}

// Maxima start finite, so that a masked stretch gives exp(-inf) and not exp(-inf + inf).
Lines raise_maxima(Lines maxima) {
    [[unroll]] for (uint depth = 0u; depth < DEPTH; ++depth)
        [[unroll]] for (uint lane = 0u; lane < RUN; ++lane)
            maxima.of[lane % LINES] = max(maxima.of[lane % LINES], values[depth][lane]);
    return maxima;
}

float weight(float x, float maximum) {
    precise float exponent = (x - maximum) * (SCALE * 1.442695041);
    return exp2(exponent);
}

// Sums the tile's weights. With `keep`, they replace the values.
Lines sum_weights(Lines maxima, const bool keep) {
    Lines sums = same_for_all(0.0);
    [[unroll]] for (uint depth = 0u; depth < DEPTH; ++depth) {
        Lines packet_sums = same_for_all(-0.0);
        [[unroll]] for (uint lane = 0u; lane < RUN; ++lane) {
            float term = weight(values[depth][lane], maxima.of[lane % LINES]);
            packet_sums.of[lane % LINES] += term;
            if (keep) values[depth][lane] = term;
        }
        [[unroll]] for (uint line = 0u; line < LINES; ++line) sums.of[line] += packet_sums.of[line];
    }
    return sums;
}

// A running sum of weights, relative to `reference`. Two things keep rounding errors from growing
// with the length of a line: the sum is compensated, and the reference follows the maximum only
// in large steps.
Lines maxima, sums, reference, lost;

void follow_maxima() {
    [[unroll]] for (uint line = 0u; line < LINES; ++line) {
        if ((maxima.of[line] - reference.of[line]) * SCALE > 2.0) {
            float factor = weight(reference.of[line], maxima.of[line]);
            sums.of[line] *= factor;
            lost.of[line] *= factor;
            reference.of[line] = maxima.of[line];
        }
    }
}

void accumulate(Lines terms) {
    [[unroll]] for (uint line = 0u; line < LINES; ++line) {
        precise float term = terms.of[line] + lost.of[line];
        precise float sum = sums.of[line] + term;
        precise float error = term - (sum - sums.of[line]);
        sums.of[line] = sum;
        lost.of[line] = error;
    }
}

float plus(float a, float b) { return a + b; }

#if SUBGROUPS > 1
DECLARE_EXCHANGE(all_maxima)
DECLARE_EXCHANGE(all_sums)
#endif

// Gives every lane its line's maximum, and the sum relative to that. `reference` stays.
void merge_lanes() {
    [[unroll]] for (uint line = 0u; line < LINES; ++line) {
        ACROSS(TOGETHER, max, maxima.of[line])
        sums.of[line] *= weight(reference.of[line], maxima.of[line]);
        ACROSS(TOGETHER, plus, sums.of[line])
    }
#if SUBGROUPS > 1
    PUBLISH(all_maxima, maxima)
    PUBLISH(all_sums, sums)
    barrier();
    [[unroll]] for (uint line = 0u; line < LINES; ++line) {
        float maximum = -FLOAT_MAX, sum = 0.0;
        FOR_COLLECTED(subgroup) maximum = max(maximum, EXCHANGED(all_maxima, line, subgroup));
        ACROSS(COLLECTORS, max, maximum)
        FOR_COLLECTED(subgroup)
            sum += EXCHANGED(all_sums, line, subgroup) * weight(EXCHANGED(all_maxima, line, subgroup), maximum);
        ACROSS(COLLECTORS, plus, sum)
        maxima.of[line] = maximum;
        sums.of[line] = sum;
    }
#endif
}

// What each line's values are multiplied by, or with LOG reduced by. `weighted` says that the
// values already are weights, relative to `reference`.
Lines normalizers(const bool weighted) {
    Lines by;
    [[unroll]] for (uint line = 0u; line < LINES; ++line) {
        // A line of nothing but -inf has no softmax, and some drivers take exp2(NaN) for +inf.
        float sum = sums.of[line] > 0.0 && sums.of[line] <= FLOAT_MAX ? sums.of[line] : NAN;
        sums.of[line] = sum;
#ifdef SHIFT_ONLY
        sum = is_nan(sum) ? sum : 1.0;
#endif
#ifdef LOG
        by.of[line] = sum == 1.0 ? 0.0 : op_log(sum);
#else
        by.of[line] = (weighted ? weight(reference.of[line], maxima.of[line]) : 1.0) / sum;
#endif
    }
    return by;
}

void store_tile(uint tile, Lines by, const bool weighted) {
    [[unroll]] for (uint depth = 0u; depth < DEPTH; ++depth) {
        Packet packet;
        [[unroll]] for (uint lane = 0u; lane < RUN; ++lane) {
            float x = values[depth][lane], maximum = maxima.of[lane % LINES];
#ifdef LOG
            precise float result = (x - maximum) * SCALE - by.of[lane % LINES];
#else
            float result = (weighted ? x : weight(x, maximum)) * by.of[lane % LINES];
#endif
            packet.lane[lane] = floatBitsToUint(result);
        }
        store_values(tile, depth, packet);
    }
}

void measure_tile() {
    maxima = raise_maxima(maxima);
#ifdef ALL_HELD
    // So few tiles need no care about rounding, and registers are short.
    sums.of[0] = sums.of[0] * weight(reference.of[0], maxima.of[0]) + sum_weights(maxima, false).of[0];
    reference = maxima;
#else
    follow_maxima();
    accumulate(sum_weights(reference, false));
#endif
}

#ifdef HELD
uint held[HELD][DEPTH][RUN / 2];

void measure_held_tiles() {
    [[unroll]] for (uint tile = 0u; tile < HELD; ++tile) {
        load_tile(tile * TILE);
        [[unroll]] for (uint depth = 0u; depth < DEPTH; ++depth)
            [[unroll]] for (uint lane = 0u; lane < RUN; lane += 2u)
                held[tile][depth][lane / 2u] = sealed_halves(vec2(values[depth][lane], values[depth][lane + 1u]));
        measure_tile();
    }
    part_begin = HELD * TILE;
}

void finish_held_tiles(Lines by) {
    [[unroll]] for (uint tile = 0u; tile < HELD; ++tile) {
        [[unroll]] for (uint depth = 0u; depth < DEPTH; ++depth)
            [[unroll]] for (uint lane = 0u; lane < RUN; ++lane)
                values[depth][lane] = unpackHalf2x16(held[tile][depth][lane / 2u])[lane % 2u];
        store_tile(tile * TILE, by, false);
    }
    part_begin = 0u;
}
#else
void measure_held_tiles() {}
void finish_held_tiles(Lines by) {}
#endif

void measure_part() {
    measure_held_tiles();
    for (uint tile = part_begin; tile < part_end; tile += TILE) {
        load_tile(tile);
        measure_tile();
    }
}

// Backwards, from the last tile, which is in registers, through those still in the cache.
void finish_part(uint tile) {
    Lines by = normalizers(false);
    while (true) {
        store_tile(tile, by, false);
        if (tile == part_begin) break;
        tile -= TILE;
        load_tile(tile);
    }
    finish_held_tiles(by);
}

uint last_tile() { return part_begin + (part_end - part_begin - 1u) / TILE * TILE; }

#ifdef APPLY
void measure_parts() {
    for (uint part = line_lane; part < PART_COUNT; part += LANES) {
        Lines part_maxima, terms;
        GET_LINES(partial, 2u * part * PARTIAL_STRIDE, part_maxima)
        GET_LINES(partial, (2u * part + 1u) * PARTIAL_STRIDE, terms)
        [[unroll]] for (uint line = 0u; line < LINES; ++line)
            maxima.of[line] = max(maxima.of[line], part_maxima.of[line]);
        follow_maxima();
        [[unroll]] for (uint line = 0u; line < LINES; ++line)
            terms.of[line] *= weight(part_maxima.of[line], reference.of[line]);
        accumulate(terms);
    }
}
#endif

void main() {
    maxima = reference = same_for_all(-FLOAT_MAX);
    sums = lost = same_for_all(0.0);
#if defined(RESIDENT)
#ifdef LOG
    const bool weighted = false;
#else
    const bool weighted = true;
#endif
    find_line(false);
    load_tile(0u);
    maxima = reference = raise_maxima(maxima);
    sums = sum_weights(reference, weighted);
    merge_lanes();
    if (line_exists) store_tile(0u, normalizers(weighted), weighted);
    finish_lines();
#elif defined(ALL_HELD)
    find_line(false);
    measure_held_tiles();
    load_tile(HELD * TILE);
    measure_tile();
    merge_lanes();
    if (line_exists) {
        Lines by = normalizers(false);
        store_tile(HELD * TILE, by, false);
        finish_held_tiles(by);
    }
#elif defined(APPLY)
    find_line(true);
    load_tile(last_tile());
    measure_parts();
    merge_lanes();
    if (line_exists) finish_part(last_tile());
#elif defined(SPLIT)
    find_line(false);
    measure_part();
    merge_lanes();
    PUT_LINES(partial, 2u * (FIRST_PART + group.y) * PARTIAL_STRIDE, maxima)
    PUT_LINES(partial, (2u * (FIRST_PART + group.y) + 1u) * PARTIAL_STRIDE, sums)
#else
    find_line(false);
    measure_part();
    merge_lanes();
    if (line_exists) finish_part(last_tile());
#endif

#if defined(SHIFT_ONLY) && (defined(APPLY) || !defined(SPLIT))
    if (part_begin == 0u) PUT_LINES(line_sums, 0u, sums)
#endif
}
