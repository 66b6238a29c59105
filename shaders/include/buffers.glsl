// Typed access to storage buffers. Indices count elements; values are the bits of a 32-bit value.
//
//   READ_BUFFER(name, binding, type)    declares  uint name_get(index)
//   WRITE_BUFFER(name, binding, type)   declares that and  void name_put(index, bits)
//
// Both also declare  uvec4 name_words(vector, bytes),  which loads one of the buffer's vectors of 4,
// 8 or 16 bytes, and the raw views name_word[], name_pair[] and name_quad[]. The elements of the
// last two pass through `from_memory` and `to_memory`, which give and take a uvec2 or a uvec4.
#include "types.glsl"

#define BUFFER_VIEW(name, slot, qualifier, element) \
    layout(std430, binding = slot) qualifier buffer name##_block { element name[]; };

#ifdef WIDE_WORDS
// lavapipe moves each component of each invocation on its own, whatever its size.
#define MemoryPair uint64_t
#define MemoryQuad u64vec2
uvec2 from_memory(MemoryPair pair) { return unpackUint2x32(pair); }
uvec4 from_memory(MemoryQuad quad) { return uvec4(from_memory(quad.x), from_memory(quad.y)); }
MemoryPair to_memory(uvec2 words) { return packUint2x32(words); }
MemoryQuad to_memory(uvec4 words) { return MemoryQuad(to_memory(words.xy), to_memory(words.zw)); }
#else
#define MemoryPair uvec2
#define MemoryQuad uvec4
#define from_memory(vector) (vector)
#define to_memory(words) (words)
#endif

#ifdef NARROW_STORAGE
#define NARROW_VIEWS(name, slot, qualifier) \
    BUFFER_VIEW(name##_byte, slot, qualifier, uint8_t) \
    BUFFER_VIEW(name##_short, slot, qualifier, uint16_t)
#define GET_NARROW(name, type) \
    if (SIZE_OF(type) == 1u) return widen(uint(name##_byte[index]), 0u, type); \
    return widen(uint(name##_short[index]), 0u, type);
#define PUT_NARROW(name, type) \
    if (SIZE_OF(type) == 1u) name##_byte[index] = uint8_t(stored); \
    else name##_short[index] = uint16_t(stored);
#else
// Other invocations own the rest of the word, so it is changed atomically.
#define NARROW_VIEWS(name, slot, qualifier)
#define WORD_OF(type) (index / (4u / SIZE_OF(type)))
#define SHIFT_OF(type) (index * 8u * SIZE_OF(type) & 31u)
#define GET_NARROW(name, type) return widen(name##_word[WORD_OF(type)], SHIFT_OF(type), type);
#define PUT_NARROW(name, type) \
    uint mask = SIZE_OF(type) == 1u ? 0xffu : 0xffffu; \
    atomicAnd(name##_word[WORD_OF(type)], ~(mask << SHIFT_OF(type))); \
    atomicOr(name##_word[WORD_OF(type)], stored << SHIFT_OF(type));
#endif

#define BUFFER(name, slot, type, qualifier) \
    BUFFER_VIEW(name##_word, slot, qualifier, uint) \
    BUFFER_VIEW(name##_pair, slot, qualifier, MemoryPair) \
    BUFFER_VIEW(name##_quad, slot, qualifier, MemoryQuad) \
    NARROW_VIEWS(name, slot, qualifier) \
    uint name##_get(uint index) { \
        if (SIZE_OF(type) == 4u) return name##_word[index]; \
        GET_NARROW(name, type) \
    } \
    uvec4 name##_words(uint vector, const uint bytes) { \
        if (bytes == 16u) return from_memory(name##_quad[vector]); \
        if (bytes == 8u) return uvec4(from_memory(name##_pair[vector]), 0u, 0u); \
        return uvec4(name##_word[vector], 0u, 0u, 0u); \
    }

#define READ_BUFFER(name, slot, type) BUFFER(name, slot, type, restrict readonly)

#define WRITE_BUFFER(name, slot, type) \
    BUFFER(name, slot, type, ) \
    void name##_put(uint index, uint bits) { \
        uint stored = narrow(bits, type); \
        if (SIZE_OF(type) == 4u) { \
            name##_word[index] = stored; \
        } else { \
            PUT_NARROW(name, type) \
        } \
    }
