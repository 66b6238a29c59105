// Chooses the Vulkan memory types that tensors and transfers use.
#pragma once

#include <kompute/Core.hpp>
#include <optional>

namespace gcb {
using Property = vk::MemoryPropertyFlagBits;

struct MemoryType : vk::MemoryType {
    uint32_t index;

    bool has(vk::MemoryPropertyFlags flags) const { return (propertyFlags & flags) == flags; }
};

class MemoryTypes {
  public:
    static constexpr vk::MemoryPropertyFlags mappable =
        Property::eHostVisible | Property::eHostCoherent;

    explicit MemoryTypes(vk::PhysicalDevice physical, uint32_t allowed = ~0u)
        : memory(physical.getMemoryProperties()), allowed(allowed) {}

    // Some GPUs show the host only a small window of their memory, which is a heap of its own.
    MemoryType forTensors(bool mapped) const {
        const MemoryType local = first(Property::eDeviceLocal).value();
        const auto visible = first(mappable | Property::eDeviceLocal);
        return mapped && visible && visible->heapIndex == local.heapIndex ? *visible : local;
    }

    // Uncached memory is slow to read.
    MemoryType forStaging() const {
        return first(mappable | Property::eHostCached).value_or(first(mappable).value());
    }

  private:
    vk::PhysicalDeviceMemoryProperties memory;
    uint32_t allowed;

    std::optional<MemoryType> first(vk::MemoryPropertyFlags flags) const {
        for (uint32_t index = 0; index < memory.memoryTypeCount; ++index)
            if (const MemoryType type{memory.memoryTypes[index], index};
                (allowed >> index & 1) && type.has(flags))
                return type;
        return {};
    }
};

}  // namespace gcb
