// The two ends of every shader body. The prologue makes the values that the body works on; the
// epilogue turns the body's values into results. Both are expressions on single elements.
//
//   PROLOGUE          an expression of the PROLOGUE_INPUTS, of type VALUE_TYPE
//   EPILOGUE          an expression of `value` and the EPILOGUE_INPUTS, stored in the RESULT;
//                     it assigns the EXTRA_OUTPUTS, if any
//   BODY_INPUTS, BODY_OUTPUTS   operands that the body addresses itself
//
// Each list of operands is a run of OPERAND(name, binding, type, access).
#include "packets.glsl"
#include "activations.glsl"
#include "fused.glsl"

#ifndef VALUE_TYPE
#define VALUE_TYPE FP32
#endif
#ifndef PROLOGUE_INPUTS
#define PROLOGUE_INPUTS OPERAND(src, 0, DATA_TYPE, DENSE)
#endif
#ifndef PROLOGUE
#define PROLOGUE src
#endif
#ifndef EPILOGUE_INPUTS
#define EPILOGUE_INPUTS
#endif
#ifndef EPILOGUE
#define EPILOGUE value
#endif
#ifndef RESULT
#define RESULT OPERAND(dst, 1, DATA_TYPE, DENSE)
#endif
#ifndef EXTRA_OUTPUTS
#define EXTRA_OUTPUTS
#endif
#ifndef BODY_INPUTS
#define BODY_INPUTS
#endif
#ifndef BODY_OUTPUTS
#define BODY_OUTPUTS
#endif

// The second level lets a type that is itself a macro expand before it is pasted.
#define COMPUTED_AS_(type) type##_t
#define COMPUTED_AS(type) COMPUTED_AS_(type)
#define VALUE_OF_(type, bits) type##_value(bits)
#define VALUE_OF(type, bits) VALUE_OF_(type, bits)
#define Value COMPUTED_AS(VALUE_TYPE)

#define OPERAND(name, slot, type, access) INPUT(name, slot, type, access)
PROLOGUE_INPUTS EPILOGUE_INPUTS BODY_INPUTS
#undef OPERAND
#define OPERAND(name, slot, type, access) OUTPUT(name, slot, type, access)
RESULT EXTRA_OUTPUTS BODY_OUTPUTS
#undef OPERAND

#define LOAD_PACKET(name) Packet name##_packet = name##_load(place);
#define PICK_LANE(name, type) COMPUTED_AS(type) name = VALUE_OF(type, name##_packet.lane[lane]);

Packet prologue(Place place) {
#define OPERAND(name, slot, type, access) LOAD_PACKET(name)
    PROLOGUE_INPUTS
#undef OPERAND
    Packet values;
    [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) {
#define OPERAND(name, slot, type, access) PICK_LANE(name, type)
        PROLOGUE_INPUTS
#undef OPERAND
        values.lane[lane] = bits_of(PROLOGUE);
    }
    return values;
}

// Stores the extra outputs, and returns the result for the caller to store.
Packet epilogue(Place place, Packet values) {
#define OPERAND(name, slot, type, access) LOAD_PACKET(name)
    EPILOGUE_INPUTS
#undef OPERAND
#define OPERAND(name, slot, type, access) Packet name##_packet;
    EXTRA_OUTPUTS
#undef OPERAND
    [[unroll]] for (uint lane = 0u; lane < WIDTH; ++lane) {
        Value value = VALUE_OF(VALUE_TYPE, values.lane[lane]);
#define OPERAND(name, slot, type, access) PICK_LANE(name, type)
        EPILOGUE_INPUTS
#undef OPERAND
#define OPERAND(name, slot, type, access) COMPUTED_AS(type) name;
        EXTRA_OUTPUTS
#undef OPERAND
        values.lane[lane] = bits_of(EPILOGUE);
#define OPERAND(name, slot, type, access) name##_packet.lane[lane] = bits_of(name);
        EXTRA_OUTPUTS
#undef OPERAND
    }
#define OPERAND(name, slot, type, access) name##_store(place, name##_packet);
    EXTRA_OUTPUTS
#undef OPERAND
    return values;
}

void emit(Place place, Packet values) {
#define OPERAND(name, slot, type, access) name##_store(place, epilogue(place, values));
    RESULT
#undef OPERAND
}
