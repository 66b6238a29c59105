// Memory and pipelines: Kompute's Tensor and Algorithm, made usable for per-dispatch binding.
#pragma once

#include <kompute/Algorithm.hpp>

#include "device.hpp"
#include "host_copy.hpp"

namespace gcb {

// A base class, so that the device outlives the Kompute base that follows it.
struct OnDevice {
    std::shared_ptr<Device> device;
};

struct Memory : OnDevice, kp::Tensor {
    static constexpr uint32_t unit = 16;
    vk::Buffer buffer;

    Memory(std::shared_ptr<Device> device, uint64_t bytes, const MemoryType& type)
        : OnDevice{device},
          kp::Tensor(device->physical, device->handle, nullptr, 0, 0, TensorDataTypes::eUnsignedInt,
                     TensorTypes::eStorage),
          isMappable(type.has(MemoryTypes::mappable)) {
        mMemoryType = type.index;
        rebuild(nullptr, (bytes + unit - 1) / unit, unit);
        buffer = *mPrimaryBuffer;
    }

    // Maps on first use. Null if the host cannot reach this memory.
    uint8_t* mapped() {
        refuseAfterFork();
        if (isMappable && !mapping)
            isMappable = vkMapMemory(*mDevice, *mPrimaryMemory, 0, VK_WHOLE_SIZE, 0, &mapping) ==
                         VK_SUCCESS;
        return isMappable ? static_cast<uint8_t*>(mapping) : nullptr;
    }

  private:
    bool isMappable;
    void* mapping = nullptr;
};

// When a block was last read and written (in barrier epochs), and by which batch.
struct Use {
    uint64_t read = 0, written = 0, batch = 0;
    int onHost = 0;  // threads that are reading or writing it in place
};

// A byte range of a Memory. Blocks that may overlap share one Use.
struct Block {
    std::shared_ptr<Memory> memory;
    uint64_t offset, size;
    std::shared_ptr<Use> use;

    void require(uint64_t start, uint64_t bytes) const {
        if (start > size || bytes > size - start)
            throw std::out_of_range("a byte range reaches beyond its block of device memory");
    }

    // The host's own accesses. The caller sees to it that no queued work uses these bytes.
    void write(uint64_t start, py::handle array) const {
        const HostBytes host(array, PyBUF_SIMPLE);
        copyOnHost(mapped(start, host.len), host.buf, host.len);
    }

    void read(uint64_t start, py::handle array) const {
        const HostBytes host(array, PyBUF_WRITABLE);
        copyOnHost(host.buf, mapped(start, host.len), host.len);
    }

    uint8_t* mapped(uint64_t start, uint64_t bytes) const {
        require(start, bytes);
        if (uint8_t* mapping = memory->mapped()) return mapping + offset + start;
        throw DeviceError("the driver cannot map memory for a transfer");
    }
};

struct Pipeline : OnDevice, kp::Algorithm {
    using kp::Algorithm::mDescriptorSetLayout;
    using kp::Algorithm::mPipeline;
    using kp::Algorithm::mPipelineLayout;

    // An Algorithm takes its binding count from tensors. `placeholder` stands in for all of them.
    Pipeline(std::shared_ptr<Memory> placeholder)
        : OnDevice{placeholder->device}, kp::Algorithm(device->handle), placeholder(placeholder) {}
    ~Pipeline() { free(mPushConstantsData); }  // Algorithm never frees it

    void build(const std::vector<uint32_t>& spirv, size_t bindings, size_t constants) {
        rebuild<float, uint32_t>(std::vector<std::shared_ptr<kp::Tensor>>(bindings, placeholder),
                                 spirv, {1, 1, 1}, {}, std::vector<uint32_t>(constants));
        mSpirv = {};
    }

  private:
    std::shared_ptr<Memory> placeholder;
};

}  // namespace gcb
