// The Kompute operations that a stream records. Each keeps what it uses alive until it has run.
#pragma once

#include <kompute/operations/OpBase.hpp>

#include "resources.hpp"

namespace gcb {
using Stage = vk::PipelineStageFlagBits;
using Access = vk::AccessFlagBits;

// What a profile says of a dispatch: its name, and the bytes that it moves.
using Label = std::pair<std::string, uint64_t>;

// One dispatch of a program. Slots index the blocks given when it runs, and each of `scalars` is
// a position in `constants` with the index of the word, also given then, that goes there.
struct Dispatch {
    struct Binding {
        uint32_t slot;
        uint64_t offset, range;
        bool writes;
    };
    std::shared_ptr<Pipeline> pipeline;
    std::vector<Binding> bindings;
    std::vector<std::pair<uint32_t, uint32_t>> scalars;
    std::vector<uint32_t> constants;
    kp::Workgroup groups;
    Label label;
};

struct Operation : kp::OpBase {
    std::vector<std::shared_ptr<Memory>> memories;
    void preEval(const vk::CommandBuffer&) override {}
    void postEval(const vk::CommandBuffer&) override {}
};

struct OpDispatch : Operation {
    std::shared_ptr<Pipeline> pipeline;
    vk::DescriptorSet set;
    std::vector<uint32_t> constants;
    kp::Workgroup groups;
    bool barrier = false, rebind = true;
    vk::QueryPool timestamps;
    uint32_t query = 0;

    void record(const vk::CommandBuffer& commands) override {
        if (barrier)
            commands.pipelineBarrier(
                Stage::eComputeShader, Stage::eComputeShader, {},
                vk::MemoryBarrier(Access::eShaderWrite, Access::eShaderRead | Access::eShaderWrite),
                {}, {});
        const auto layout = *pipeline->mPipelineLayout;
        if (rebind) commands.bindPipeline(vk::PipelineBindPoint::eCompute, *pipeline->mPipeline);
        commands.bindDescriptorSets(vk::PipelineBindPoint::eCompute, layout, 0, set, {});
        if (!constants.empty())
            commands.pushConstants<uint32_t>(layout, vk::ShaderStageFlagBits::eCompute, 0,
                                             constants);
        if (timestamps) {
            commands.resetQueryPool(timestamps, query, 2);
            commands.writeTimestamp(Stage::eBottomOfPipe, timestamps, query);
        }
        pipeline->setWorkgroup(groups);
        pipeline->recordDispatch(commands);
        if (timestamps) commands.writeTimestamp(Stage::eBottomOfPipe, timestamps, query + 1);
    }
};

// Copies memories[1], or zeros if there is none, to memories[0]: after all earlier work and before
// all later work.
struct OpCopy : Operation {
    vk::BufferCopy region;

    void record(const vk::CommandBuffer& commands) override {
        commands.pipelineBarrier(
            Stage::eComputeShader | Stage::eTransfer, Stage::eTransfer, {},
            vk::MemoryBarrier(Access::eShaderWrite | Access::eTransferWrite,
                              Access::eTransferRead | Access::eTransferWrite),
            {}, {});
        if (memories.size() == 2)
            commands.copyBuffer(memories[1]->buffer, memories[0]->buffer, region);
        else
            commands.fillBuffer(memories[0]->buffer, region.dstOffset, region.size, 0);
        commands.pipelineBarrier(
            Stage::eTransfer, Stage::eComputeShader | Stage::eHost, {},
            vk::MemoryBarrier(Access::eTransferWrite,
                              Access::eShaderRead | Access::eShaderWrite | Access::eHostRead),
            {}, {});
    }
};

}  // namespace gcb
