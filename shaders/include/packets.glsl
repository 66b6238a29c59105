// Operands, loaded and stored a packet of WIDTH elements at a time.
//
//   WIDTH    elements in a packet; WIDTH elements of any operand take 16 bytes at most
//   RAGGED   some packets reach beyond the inner dimensions, so their lanes need guarding
//
//   INPUT(name, binding, type, access)    declares  Packet name_load(Place)
//   OUTPUT(name, binding, type, access)   declares  void name_store(Place, Packet)
#include "buffers.glsl"
#include "indexing.glsl"

#ifndef WIDTH
#define WIDTH 1
#endif
#ifndef RAGGED
#define RAGGED 0
#endif

// How an operand's elements lie under a packet.
const uint DENSE = 0u;      // one aligned vector, and the inner dimensions are contiguous
const uint VECTOR = 1u;     // one aligned vector
const uint BROADCAST = 2u;  // one element
const uint LINEAR = 3u;     // evenly spaced throughout the inner dimensions
const uint GATHER = 4u;     // anywhere

struct Packet {
    uint lane[WIDTH];
};

bool lane_exists(Place place, uint lane) { return RAGGED == 0 || place.x + lane < inner_size(); }

// The index of a lane's element in the operand in `slot`.
uint address(const int slot, const uint access, Place place, uint lane) {
    uint row = offset_of(slot) + distance_in(slot, place.outer);
    uint x = place.x + lane;
    if (access == DENSE) return row + x;
    if (RAGGED != 0 && access != VECTOR) x = min(x, inner_size() - 1u);
    if (access == LINEAR) return row + x * stride_of(slot, RANK - 1);
    return row + distance_in(slot, unravel(origin(), x, OUTER_RANK, RANK));
}

Packet unpack(uvec4 words, const uint type) {
    Packet packet;
    [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) {
        uint bit = lane * 8u * SIZE_OF(type);
        packet.lane[lane] = widen(words[bit / 32u], bit % 32u, type);
    }
    return packet;
}

uvec4 pack(Packet packet, const uint type) {
    uvec4 words = uvec4(0u);
    if (type == FP16) {
        [[unroll]] for (uint pair = 0u; pair < min(WIDTH / 2u, 4u); ++pair) {
            uvec2 bits = uvec2(packet.lane[2u * pair], packet.lane[2u * pair + 1u]);
            words[pair] = pack_halves(uintBitsToFloat(bits));
        }
    } else {
        [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) {
            uint bit = lane * 8u * SIZE_OF(type);
            words[bit / 32u] |= narrow(packet.lane[lane], type) << bit % 32u;
        }
    }
    return words;
}

#define PACKET_BYTES(type) (WIDTH * SIZE_OF(type))
#define IS_VECTOR(type, access) (access <= VECTOR && PACKET_BYTES(type) >= 4u)

#define INPUT(name, slot, type, access) \
    READ_BUFFER(name, slot, type) \
    const int name##_slot = slot; \
    const uint name##_type = type, name##_access = access; \
    Packet name##_load(Place place) { \
        if (IS_VECTOR(type, access)) \
            return unpack(name##_words(address(slot, access, place, 0u) / WIDTH, PACKET_BYTES(type)), type); \
        Packet packet; \
        if (access == BROADCAST) { \
            uint bits = name##_get(address(slot, access, place, 0u)); \
            [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) packet.lane[lane] = bits; \
        } else { \
            [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) \
                packet.lane[lane] = name##_get(address(slot, access, place, lane)); \
        } \
        return packet; \
    }

// An output with BROADCAST access is the result of a reduction, and takes the first lane.
#define OUTPUT(name, slot, type, access) \
    WRITE_BUFFER(name, slot, type) \
    const int name##_slot = slot; \
    const uint name##_type = type, name##_access = access; \
    void name##_store_lanes(Place place, Packet packet) { \
        [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) \
            if (lane_exists(place, lane)) \
                name##_put(address(slot, access, place, lane), packet.lane[lane]); \
    } \
    void name##_store_vector(Place place, Packet packet) { \
        uint index = address(slot, access, place, 0u) / WIDTH; \
        uvec4 words = pack(packet, type); \
        if (PACKET_BYTES(type) == 16u) name##_quad[index] = to_memory(words); \
        else if (PACKET_BYTES(type) == 8u) name##_pair[index] = to_memory(words.xy); \
        else name##_word[index] = words.x; \
    } \
    void name##_store(Place place, Packet packet) { \
        if (access == BROADCAST) name##_put(address(slot, access, place, 0u), packet.lane[0]); \
        else if (!IS_VECTOR(type, access)) name##_store_lanes(place, packet); \
        else if (RAGGED == 0) name##_store_vector(place, packet); \
        else if (lane_exists(place, 0u) && lane_exists(place, WIDTH - 1u)) \
            name##_store_vector(place, packet); \
        else name##_store_lanes(place, packet); \
    }
