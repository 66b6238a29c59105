// Rows that reach lines.glsl through shared memory, since each is too short and odd to be vectors.
// The hooks walk the whole space as one flat index, in packets of four. A row is one tile.
#define ROW_LENGTH extent(AXIS)

// The packets that each invocation moves.
const uint MOVES = (DEPTH + 3u) / 4u;
shared uint stage[MOVES * LOCAL_SIZE_X * 4u];

uint packet_at(uint move) { return (move * LOCAL_SIZE_X + invocation) * 4u; }

// The workgroup's elements, and where among them this invocation's row starts.
uint stage_start, stage_size, row_offset;

void find_line(const bool backwards) {
    find_invocation();
    stage_start = gl_WorkGroupID.x * SIDE_BY_SIDE * ROW_LENGTH;
    stage_size = min(SIDE_BY_SIDE * ROW_LENGTH, inner_size() - stage_start);
    row_offset = invocation / LANES * ROW_LENGTH;
    line_exists = row_offset < stage_size;
    line_start = Place(origin(), stage_start + row_offset);
    part_begin = 0u;
    part_end = ROW_LENGTH;

    Packet packets[MOVES];
    [[unroll]] for (uint move = 0u; move < MOVES; ++move) {
        uint offset = packet_at(move);
        packets[move] = prologue(Place(origin(), stage_start + pick(offset < stage_size, offset, 0u)));
    }
    [[unroll]] for (uint move = 0u; move < MOVES; ++move)
        [[unroll]] for (uint lane = 0u; lane < 4u; ++lane) stage[packet_at(move) + lane] = packets[move].lane[lane];
    barrier();
}

Packet load_values(uint tile, uint depth, Value missing) {
    Packet values;
    values.lane[0] = bits_of(missing);
    if (is_in_part(tile, depth)) values.lane[0] = stage[row_offset + position_in(tile, depth)];
    return values;
}

void store_values(uint tile, uint depth, Packet values) {
    if (is_in_part(tile, depth)) stage[row_offset + position_in(tile, depth)] = values.lane[0];
}

void finish_lines() {
    barrier();
    [[unroll]] for (uint move = 0u; move < MOVES; ++move) {
        Packet values;
        [[unroll]] for (uint lane = 0u; lane < 4u; ++lane) values.lane[lane] = stage[packet_at(move) + lane];
        if (packet_at(move) < stage_size) emit(Place(origin(), stage_start + packet_at(move)), values);
    }
}
