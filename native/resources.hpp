// Memory and pipelines: Kompute's Tensor and Algorithm, made usable for per-dispatch binding.
#pragma once

#include <kompute/Algorithm.hpp>

#include "device.hpp"

namespace gcb {

// A base class, so that the device outlives the Kompute base that follows it.
struct OnDevice {
    std::shared_ptr<Device> device;
};

struct Memory : OnDevice, kp::Tensor {
    static constexpr uint32_t unit = 16;
    vk::Buffer buffer;

    Memory(std::shared_ptr<Device> device, uint64_t bytes, bool host)
        : OnDevice{device},
          kp::Tensor(device->physical, device->handle, nullptr, (bytes + unit - 1) / unit, unit,
                     TensorDataTypes::eUnsignedInt,
                     host ? TensorTypes::eHost : TensorTypes::eStorage),
          buffer(constructDescriptorBufferInfo().buffer) {}
};

// When a block was last read and written (in barrier epochs), and by which batch.
struct Use {
    uint64_t read = 0, written = 0, batch = 0;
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

    uint8_t* mapped(uint64_t start, uint64_t bytes) const {
        require(start, bytes);
        if (memory->tensorType() != kp::Tensor::TensorTypes::eHost)
            throw std::invalid_argument("device memory is not mapped");
        return memory->data<uint8_t>() + offset + start;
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
