// The functions of single elements that kernels, fusion and the kernel writer share.
// Arithmetic is `precise`, so that a chain of operations rounds as its steps would.
#include "types.glsl"

// Drivers may assume that floats are never NaN; they assume nothing about bits.
bool is_nan(float x) { return (floatBitsToUint(x) & 0x7fffffffu) > 0x7f800000u; }

// ---- Conversions. Integers of any size are held as int or uint.

// Drivers drop a conversion to f16 and back, so these bits pass through a zero that they cannot see.
uint sealed_halves(vec2 pair) { return pack_halves(pair) ^ uint(gl_WorkGroupID.x >= gl_NumWorkGroups.x); }

float round_to_half(float x) { return unpackHalf2x16(sealed_halves(vec2(x, 0.0))).x; }

// Rounds once. From 2^31 up, float(x) rounds twice on some drivers.
float nearest_float(uint x) {
    precise float sum = float(int(x >> 16)) * 65536.0 + float(int(x & 0xffffu));
    return sum;
}

int wrap_int(int x, const int bits) { return bitfieldExtract(x, 0, bits); }
uint wrap_uint(uint x, const int bits) { return bitfieldExtract(x, 0, bits); }

int saturate_int(int x, const int bits) {
    int highest = 0x7fffffff >> 32 - bits;
    return clamp(x, -highest - 1, highest);
}
int saturate_int(uint x, const int bits) { return int(min(x, 0x7fffffffu >> 32 - bits)); }
int saturate_int(float x, const int bits) {
    int whole = pick(x >= 2147483648.0, 0x7fffffff, int(max(x, -2147483648.0)));
    return pick(is_nan(x), 0, saturate_int(whole, bits));
}

uint saturate_uint(uint x, const int bits) { return min(x, 0xffffffffu >> 32 - bits); }
uint saturate_uint(int x, const int bits) { return saturate_uint(uint(max(x, 0)), bits); }
uint saturate_uint(float x, const int bits) {
    uint whole = pick(x >= 4294967296.0, 0xffffffffu, uint(max(x, 0.0)));
    return pick(is_nan(x), 0u, saturate_uint(whole, bits));
}

// Near 1.5 * 2^23 a float's low bits count whole numbers. Converting through that range rounds
// ties to even, and is several times faster on a GPU than its conversion instructions.
const float WHOLE_NUMBERS = 12582912.0;
const int WHOLE_NUMBERS_BITS = 0x4b400000;

// WHOLE_NUMBERS + code, exactly.
float beside_whole_numbers(int code) { return intBitsToFloat(WHOLE_NUMBERS_BITS + code); }

float dequantize(int code, float scale, int offset) {
    precise float real = (intBitsToFloat(code + (WHOLE_NUMBERS_BITS - offset)) - WHOLE_NUMBERS) * scale;
    return real;
}

int quantize(float real, float inverse_scale, int offset, const int lowest, const int highest) {
    precise float steps = real * inverse_scale;
    precise float whole = clamp(steps, float(lowest - offset), float(highest - offset)) + WHOLE_NUMBERS;
    return floatBitsToInt(whole) - (WHOLE_NUMBERS_BITS - offset);
}

float zero_if_nan(float x) { return pick(is_nan(x), 0.0, x); }

// In steps of 1/256.
int quantize_probability(float probability, const int offset) {
    int whole = floatBitsToInt(fma(probability, 256.0, WHOLE_NUMBERS));
    return min(whole, WHOLE_NUMBERS_BITS + 255) - (WHOLE_NUMBERS_BITS - offset);
}

// ---- Arithmetic. The saturating forms saturate at 32 bits.

#define FOR_INTEGERS(name, expression) \
    int name(int a, int b) { return expression; } \
    uint name(uint a, uint b) { return expression; }
#define FOR_FLOATS(name, expression) \
    float name(float a, float b) { \
        precise float result = expression; \
        return result; \
    }

FOR_INTEGERS(op_add, a + b)
FOR_INTEGERS(op_subtract, a - b)
FOR_INTEGERS(op_multiply, a * b)
FOR_INTEGERS(op_minimum, min(a, b))
FOR_INTEGERS(op_maximum, max(a, b))
FOR_FLOATS(op_add, a + b)
FOR_FLOATS(op_subtract, a - b)
FOR_FLOATS(op_multiply, a * b)
FOR_FLOATS(op_minimum, pick((is_nan(a) || a < b) && !is_nan(b), a, b))
FOR_FLOATS(op_maximum, pick((is_nan(a) || a > b) && !is_nan(b), a, b))
FOR_FLOATS(op_absolute_difference, abs(a - b))

int limit_with_sign(int sign) { return sign >> 31 ^ 0x7fffffff; }

int op_add_saturate(int a, int b) { return pick(((a ^ a + b) & (b ^ a + b)) < 0, limit_with_sign(a), a + b); }
uint op_add_saturate(uint a, uint b) { return a + min(b, ~a); }

int op_subtract_saturate(int a, int b) { return pick(((a ^ b) & (a ^ a - b)) < 0, limit_with_sign(a), a - b); }
uint op_subtract_saturate(uint a, uint b) { return a - min(a, b); }

int op_multiply_saturate(int a, int b) {
    int high, low;
    imulExtended(a, b, high, low);
    return pick(high == low >> 31, low, limit_with_sign(high));
}
uint op_multiply_saturate(uint a, uint b) {
    uint high, low;
    umulExtended(a, b, high, low);
    return pick(high == 0u, low, 0xffffffffu);
}

FOR_INTEGERS(op_absolute_difference, op_subtract_saturate(max(a, b), min(a, b)))

// Vulkan defines division only for divisors up to 2^126.
float op_divide(float a, float b) {
    float scale = pick(abs(b) > 8.5e37, 0.25, 1.0);
    precise float quotient = (a * scale) / (b * scale);
    return quotient;
}

float op_add_scaled(float dst, float src, float beta) { return fma(beta, src, dst); }
float op_multiply_scaled(float a, float b, float scale) { return op_multiply(op_multiply(a, b), scale); }

#define FOR_EVERY_TYPE(define) define(float) define(int) define(uint)
#define DEFINE_SIMPLE(T) \
    T op_negative(T x) { return -x; } \
    T op_square(T x) { return op_multiply(x, x); } \
    T op_relu(T x) { return op_maximum(x, T(0)); } \
    T op_clip(T x, T low, T high) { return op_minimum(op_maximum(x, low), high); }
FOR_EVERY_TYPE(DEFINE_SIMPLE)

float op_abs(float x) { return abs(x); }
int op_abs(int x) { return abs(x); }
uint op_abs(uint x) { return x; }

// ---- Functions of floats. GLSL leaves the ends of their domains undefined, so they are spelled out.

float op_exp(float x) { return pick(is_nan(x), x, pick(x >= 88.7228394, INFINITY, exp(x))); }

// A subnormal counts as 0: some drivers keep it, but take the logarithm of another number.
float op_log(float x) {
    if (is_nan(x) || x < 0.0) return NAN;
    return pick(x < SMALLEST_NORMAL, -INFINITY, pick(x > FLOAT_MAX, x, log(x)));
}

float op_sqrt(float x) { return pick(x < 0.0, NAN, sqrt(x)); }

float op_sigmoid(float x) {
    float small = op_exp(-abs(x));
    return pick(x < 0.0, small, 1.0) / (1.0 + small);
}

// exp(x) - 1 and log(1 + x), accurate near 0.
float exp_minus_one(float x) {
    float series = x + x * x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x * (1.0 / 120.0))));
    return pick(abs(x) < 0.125, series, op_exp(x) - 1.0);
}
float log_one_plus(float x) {
    float ratio = x / (2.0 + x), square = ratio * ratio;
    float series = 2.0 * ratio * (1.0 + square * (1.0 / 3.0 + square * (0.2 + square / 7.0)));
    return pick(abs(x) < 0.4, series, op_log(1.0 + x));
}

float with_sign_of(float magnitude, float x) {
    return uintBitsToFloat(floatBitsToUint(abs(magnitude)) | floatBitsToUint(x) & 0x80000000u);
}

float op_tanh(float x) {
    float below_one = exp_minus_one(-2.0 * abs(x));
    return with_sign_of(below_one / (2.0 + below_one), x);
}

// 1 - erf(|x|), within 1.5e-7 (Abramowitz and Stegun, 7.1.26).
float erf_tail(float x) {
    float t = 1.0 / (1.0 + 0.3275911 * min(abs(x), 16.0));
    float fit = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
    return t * fit * op_exp(-x * x);
}

float op_erf(float x) {
    float s = x * x;
    float series = 1.128379167 * x * (1.0 - s * (1.0 / 3.0 - s * (0.1 - s * (1.0 / 42.0 - s / 216.0))));
    return pick(abs(x) < 0.4, series, with_sign_of(1.0 - erf_tail(x), x));
}

// A softmax input times a factor of any sign: -inf stays a mask, and +inf still spoils its line.
float scale_logit(float x, float factor) { return pick(x < -FLOAT_MAX, x, pick(x > FLOAT_MAX, NAN, x * factor)); }
