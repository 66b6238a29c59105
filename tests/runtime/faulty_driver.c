// Preloaded in front of the Vulkan loader. A call fails with the result code that the environment
// variable of its name holds.
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

typedef uintptr_t Word;

// None of these calls has more than six arguments.
#define FAULTY(name)                                             \
    int name(Word a, Word b, Word c, Word d, Word e, Word f) {   \
        const char* code = getenv(#name);                        \
        int (*real)(Word, Word, Word, Word, Word, Word) =        \
            dlsym(dlopen("libvulkan.so.1", RTLD_NOW), #name);    \
        return code ? atoi(code) : real(a, b, c, d, e, f);       \
    }

FAULTY(vkAllocateMemory)
FAULTY(vkAllocateDescriptorSets)
FAULTY(vkCreateCommandPool)
FAULTY(vkCreateComputePipelines)
FAULTY(vkGetFenceStatus)
FAULTY(vkMapMemory)
FAULTY(vkQueueSubmit)
