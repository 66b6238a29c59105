#version 450
// GEMM's matrix addition, dst += BETA * src. Bindings: src, dst to read, dst to write.
//
//   BETA                             a constant, or float_scalar(0) to take it at run time
//   DATA_TYPE_FP32, DATA_TYPE_FP16   the type of both matrices
//   LOCAL_SIZE_X                     invocations in a workgroup
#ifndef BETA
#define BETA 1.0
#endif
#ifndef PROLOGUE_INPUTS
#define OPERAND_COUNT 3
#define PROLOGUE_INPUTS OPERAND(src, 0, DATA_TYPE, DENSE) OPERAND(previous, 1, DATA_TYPE, DENSE)
#define RESULT OPERAND(dst, 2, DATA_TYPE, DENSE)
#endif
#ifndef PROLOGUE
#define PROLOGUE op_add_scaled(previous, src, float(BETA))
#endif
#include "pointwise.glsl"
