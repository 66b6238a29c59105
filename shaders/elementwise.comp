#version 450
// Any function of single elements, with broadcasting and strides. PROLOGUE is the function, as in
// op_add(t0, t1); by default it copies binding 0 to binding 1.
#include "pointwise.glsl"
