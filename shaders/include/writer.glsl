// What the kernel writer's output calls: the library's functions, and a few that only it needs.
#include "buffers.glsl"
#include "activations.glsl"

// GLSL leaves division by zero, and the remainder of negative numbers, undefined. These truncate
// as C does, and give 0 for a divisor of 0.
uint op_divide(uint a, uint b) { return pick(b == 0u, 0u, a / max(b, 1u)); }
int op_divide(int a, int b) {
    int magnitude = int(op_divide(uint(abs(a)), uint(abs(b))));
    return pick((a ^ b) < 0, -magnitude, magnitude);
}
FOR_INTEGERS(op_modulo, pick(b == 0, b, a - op_divide(a, b) * b))

// Ties go away from zero. GLSL's round leaves them to the driver.
float op_round(float x) {
    float whole = trunc(abs(x));
    return with_sign_of(pick(abs(x) - whole >= 0.5, whole + 1.0, whole), x);
}
