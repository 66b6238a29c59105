// The layers' functions of single elements.
#include "math.glsl"

// ---- Activations. Each keeps NaN.

float op_relu6(float x) { return op_clip(x, 0.0, 6.0); }
float op_hardtanh(float x, float low, float high) { return op_clip(x, low, high); }
float op_leaky_relu(float x, float slope) { return pick(x > 0.0, x, op_multiply(x, slope)); }
float op_elu(float x, float alpha) { return pick(x > 0.0, x, op_multiply(alpha, exp_minus_one(x))); }
float op_hardsigmoid(float x) { return op_multiply(op_relu6(op_add(x, 3.0)), 1.0 / 6.0); }
float op_hardswish(float x) { return op_multiply(x, op_hardsigmoid(x)); }
float op_silu(float x) { return op_multiply(x, op_sigmoid(x)); }
float op_affine(float x, float scale, float shift) { return op_add(op_multiply(x, scale), shift); }
float op_scaled_tanh(float x, float a, float b) { return op_multiply(a, op_tanh(op_multiply(b, x))); }

// The exponential's argument is never positive, so it cannot overflow.
float op_softplus(float x, float beta, float threshold) {
    float scaled = op_multiply(x, beta);
    return pick(scaled > threshold, x, op_divide(op_relu(scaled) + log_one_plus(op_exp(-abs(scaled))), beta));
}

float op_gelu(float x) {
    float tail = 0.5 * erf_tail(x * 0.70710678);
    return op_multiply(x, pick(x < 0.0, tail, 1.0 - tail));
}

// (1 + tanh(u)) / 2 is sigmoid(2u), which loses nothing for negative u.
float op_gelu_tanh(float x) { return op_multiply(x, op_sigmoid(1.59576912 * (x + 0.044715 * x * x * x))); }

// ---- Normalization.

float op_normalize_channels(float x, float mean, float deviation) { return op_divide(op_subtract(x, mean), deviation); }

float op_batch_norm(float x, float mean, float variance, float weight, float bias, float epsilon) {
    precise float result = fma(x - mean, weight * inversesqrt(variance + epsilon), bias);
    return result;
}

// x / (k + coefficient * squares)^beta
float op_local_response(float x, float squares, float coefficient, float beta, float k) {
    float base = fma(coefficient, squares, k);
    float power = exp2(-beta * log2(abs(base)));
    // A negative base has only whole powers.
    if (!(base >= 0.0)) power = pick(is_nan(base) || fract(beta) != 0.0, NAN, pick(fract(0.5 * beta) != 0.0, -power, power));
    return pick(beta == 0.0, x, op_multiply(x, power));
}
