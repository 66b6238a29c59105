// Storage types, and the conversions between them and the 32-bit types that shaders compute in.
// This header declares extensions, so it comes first.
//
//   DATA_TYPE_FP32, _FP16, _S8, _U8, _S16, _U16, _S32, _U32   selects DATA_TYPE (default FP32)
//   NARROW_STORAGE   the device loads and stores single 8- and 16-bit elements
//   EXACT_FLOAT16    the device converts to f16 as IEEE 754 does; needs Vulkan 1.2
//   BRANCH_FREE      `pick` evaluates both of its values
//   WIDE_WORDS       vectors move as 64-bit words
#extension GL_EXT_control_flow_attributes : require
#ifdef WIDE_WORDS
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#endif
#ifdef NARROW_STORAGE
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#endif
#ifdef EXACT_FLOAT16
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_EXT_spirv_intrinsics : require
// DenormPreserve and RoundingModeRTE, for 16-bit floats. Before Vulkan 1.2 they need an extension,
// which makes the SPIR-V optimizer give up.
spirv_execution_mode(capabilities = [4464], 4459, 16);
spirv_execution_mode(capabilities = [4467], 4462, 16);
#endif

// Use this for ?: in code that runs for every element. SwiftShader's compiler takes twice the time
// and memory for each two-way branch inside a loop.
#ifdef BRANCH_FREE
#define pick(condition, if_true, if_false) mix(if_false, if_true, condition)
#else
#define pick(condition, if_true, if_false) ((condition) ? (if_true) : (if_false))
#endif

// A type is its size in bytes plus flags.
const uint SIGNED = 8u, FLOATING = 16u;
const uint U8 = 1u, U16 = 2u, U32 = 4u;
const uint S8 = SIGNED | 1u, S16 = SIGNED | 2u, S32 = SIGNED | 4u;
const uint FP16 = FLOATING | 2u, FP32 = FLOATING | 4u;
#define SIZE_OF(type) ((type) & 7u)

// TYPE##_t is what the type is computed in, and TYPE##_value reads that from its bits.
#define U8_t uint
#define U16_t uint
#define U32_t uint
#define S8_t int
#define S16_t int
#define S32_t int
#define FP16_t float
#define FP32_t float
#define U8_value uint
#define U16_value uint
#define U32_value uint
#define S8_value int
#define S16_value int
#define S32_value int
#define FP16_value uintBitsToFloat
#define FP32_value uintBitsToFloat

#if defined(DATA_TYPE_FP16)
#define DATA_TYPE FP16
#elif defined(DATA_TYPE_S8)
#define DATA_TYPE S8
#elif defined(DATA_TYPE_U8)
#define DATA_TYPE U8
#elif defined(DATA_TYPE_S16)
#define DATA_TYPE S16
#elif defined(DATA_TYPE_U16)
#define DATA_TYPE U16
#elif defined(DATA_TYPE_S32)
#define DATA_TYPE S32
#elif defined(DATA_TYPE_U32)
#define DATA_TYPE U32
#else
#define DATA_TYPE FP32
#endif

#define INFINITY uintBitsToFloat(0x7f800000u)
#define NAN uintBitsToFloat(0x7fc00000u)
#define FLOAT_MAX uintBitsToFloat(0x7f7fffffu)
#define SMALLEST_NORMAL uintBitsToFloat(0x00800000u)

uint bits_of(float x) { return floatBitsToUint(x); }
uint bits_of(int x) { return uint(x); }
uint bits_of(uint x) { return x; }

// Two floats as f16, rounded to nearest even and overflowing to infinity. packHalf2x16 promises
// neither.
#ifdef EXACT_FLOAT16
uint pack_halves(vec2 pair) { return packFloat2x16(f16vec2(pair)); }
#else
uint half_bits(float x) {
    uint magnitude = floatBitsToUint(x) & 0x7fffffffu;
    uint normal = (magnitude - 0x38000000u + 0xfffu + (magnitude >> 13 & 1u)) >> 13;
    // Adding 0.5 shifts a subnormal f16 to the bottom of the mantissa, and rounds it.
    precise float shifted = uintBitsToFloat(magnitude) + 0.5;
    uint subnormal = floatBitsToUint(shifted) - 0x3f000000u;
    uint rounded = pick(magnitude < 0x38800000u, subnormal, min(normal, 0x7c00u));
    return (floatBitsToUint(x) >> 16 & 0x8000u) | pick(magnitude > 0x7f800000u, 0x7e00u, rounded);
}
uint pack_halves(vec2 pair) { return half_bits(pair.x) | half_bits(pair.y) << 16; }
#endif

// The bits of the 32-bit value of the element that starts `shift` bits into `word`.
uint widen(uint word, uint shift, const uint type) {
    if (SIZE_OF(type) == 4u) return word;
    if (type == FP16) {
        vec2 pair = unpackHalf2x16(word);
        return floatBitsToUint(pick(shift == 0u, pair.x, pair.y));
    }
    int size = int(8u * SIZE_OF(type));
    if ((type & SIGNED) != 0u) return uint(bitfieldExtract(int(word), int(shift), size));
    return bitfieldExtract(word, int(shift), size);
}

// The stored form of a 32-bit value, in the low bits. Integers wrap.
uint narrow(uint bits, const uint type) {
    if (type == FP16) return pack_halves(vec2(uintBitsToFloat(bits), 0.0));
    return bits & 0xffffffffu >> 32u - 8u * SIZE_OF(type);
}
