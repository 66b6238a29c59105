// The layers' functions of single elements.
#include "math.glsl"
