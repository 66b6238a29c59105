#version 450
// Softmax of each line (see lines.glsl): with z = SCALE * (x - max x) and S = sum exp(z), the
// epilogue gets exp(z) / S.
//
//   SCALE        positive and finite; the prologue applies the rest of beta
//   LOG          gives z - log(S) instead
//   SHIFT_ONLY   leaves S out of the result, and writes it to the operand `line_sums`
//   RESIDENT     a line is one tile, so it is read once and stays in registers
//   SPLIT        writes each part's maximum and sum to `partial`; with APPLY, reads them all
//                back and finishes the part
#include "lines.glsl"

#ifndef SCALE
#define SCALE 1.0
#endif

float values[DEPTH][WIDTH];

void load_tile(uint tile) {
    [[unroll]] for (uint depth = 0u; depth < DEPTH; ++depth) {
        Packet packet = load_values(position_in(tile, depth), -INFINITY);
        [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane)
            values[depth][lane] = uintBitsToFloat(packet.lane[lane]);
    }
}

// Maxima start finite, so that a masked stretch gives exp(-inf) and not exp(-inf + inf).
Lines raise_maxima(Lines maxima) {
    [[unroll]] for (uint depth = 0u; depth < DEPTH; ++depth)
        [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane)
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
        [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) {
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

void merge_lanes() {
    maxima = across_lanes(maxima, BY_MAXIMUM);
    [[unroll]] for (uint line = 0u; line < LINES; ++line)
        sums.of[line] *= weight(reference.of[line], maxima.of[line]);
    sums = across_lanes(sums, BY_SUM);
}

// `weighted` says that the values already are weights.
void store_tile(uint tile, const bool weighted) {
    Lines by;
    [[unroll]] for (uint line = 0u; line < LINES; ++line) {
        // A line of nothing but -inf has no softmax.
        float sum = sums.of[line] == 0.0 ? NAN : sums.of[line];
#if defined(SHIFT_ONLY) && defined(LOG)
        by.of[line] = 0.0;
#elif defined(SHIFT_ONLY)
        by.of[line] = 1.0;
#elif defined(LOG)
        by.of[line] = op_log(sum);
#else
        by.of[line] = 1.0 / sum;
#endif
    }
    [[unroll]] for (uint depth = 0u; depth < DEPTH; ++depth) {
        Packet packet;
        [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) {
            float x = values[depth][lane], maximum = maxima.of[lane % LINES];
#ifdef LOG
            precise float result = (x - maximum) * SCALE - by.of[lane % LINES];
#else
            float result = (weighted ? x : weight(x, maximum)) * by.of[lane % LINES];
#endif
            packet.lane[lane] = floatBitsToUint(result);
        }
        uint position = position_in(tile, depth);
        if (line_exists && position < part_end) emit(place_at(position), packet);
    }
}

void main() {
    find_line();
    maxima = reference = same_for_all(-FLOAT_MAX);
    sums = lost = same_for_all(0.0);

#ifdef RESIDENT
#ifdef LOG
    const bool weighted = false;
#else
    const bool weighted = true;
#endif
    load_tile(0u);
    maxima = across_lanes(raise_maxima(maxima), BY_MAXIMUM);
    sums = across_lanes(sum_weights(maxima, weighted), BY_SUM);
    store_tile(0u, weighted);
#else

#ifdef APPLY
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
#else
    for (uint tile = part_begin; tile < part_end; tile += TILE) {
        load_tile(tile);
        maxima = raise_maxima(maxima);
        follow_maxima();
        accumulate(sum_weights(reference, false));
    }
#endif
    merge_lanes();

#if defined(SPLIT) && !defined(APPLY)
    uint part = FIRST_PART + gl_WorkGroupID.y;
    PUT_LINES(partial, 2u * part * PARTIAL_STRIDE, maxima)
    PUT_LINES(partial, (2u * part + 1u) * PARTIAL_STRIDE, sums)
#else
    // Backwards: the last tile is still in registers, and those before it in the cache.
    uint tile = part_begin + (part_end - part_begin - 1u) / TILE * TILE;
#ifdef APPLY
    load_tile(tile);
#endif
    while (true) {
        store_tile(tile, false);
        if (tile == part_begin) break;
        tile -= TILE;
        load_tile(tile);
    }
#endif
#endif

#if defined(SHIFT_ONLY) && (defined(APPLY) || !defined(SPLIT))
    if (part_begin == 0u) PUT_LINES(line_sums, 0u, sums)
#endif
}
