// The command stream: records operations in order, in batches that are submitted asynchronously.
// The GIL guards all state. It is released only inside `await`, which changes nothing meanwhile.
#pragma once

#include <chrono>
#include <deque>
#include <kompute/Sequence.hpp>

#include "operations.hpp"

namespace gcb {

struct Batch : OnDevice, kp::Sequence {
    static constexpr uint32_t maxOperations = 128, maxDescriptors = 2048;
    using kp::Sequence::mFence;
    using kp::Sequence::mOperations;
    vk::UniqueDescriptorPool descriptorPool;
    vk::UniqueQueryPool timestamps;
    const Pipeline* bound = nullptr;
    uint64_t serial = 0, bytes = 0;
    uint32_t descriptors = 0, queries = 0;

    explicit Batch(std::shared_ptr<Device> device)
        : OnDevice{device},
          kp::Sequence(device->physical, device->handle, device->queue, device->family) {
        const vk::DescriptorPoolSize size(vk::DescriptorType::eStorageBuffer, maxDescriptors);
        descriptorPool = device->handle->createDescriptorPoolUnique({{}, maxOperations, size});
    }
    ~Batch() { device->handle->destroyFence(mFence); }
};

class Stream {
  public:
    static constexpr size_t maxInFlight = 8;
    static constexpr uint64_t eagerBytes = 16 << 20;  // this much work is worth starting at once
    bool timing = false;
    std::vector<uint64_t> ticks;  // start and end of each timed dispatch that has finished
    uint64_t dispatches = 0, barriers = 0, submissions = 0;

    Stream(std::shared_ptr<Device> device, uint32_t pollMicroseconds)
        : device(device), poll(pollMicroseconds) {}
    ~Stream() { vkQueueWaitIdle(*device->queue); }

    size_t inFlightCount() const { return inFlight.size(); }

    void run(const std::vector<Dispatch>& program, const std::vector<const Block*>& blocks,
             std::string_view scalars) {
        throttle();
        for (const auto& dispatch : program) record(dispatch, blocks, scalars);
        submitIfWorthwhile();
    }

    // Writes zeros when `from` is null.
    void copy(const Block& to, uint64_t toOffset, const Block* from, uint64_t fromOffset,
              uint64_t bytes) {
        to.require(toOffset, bytes);
        if (from) from->require(fromOffset, bytes);
        throttle();
        Batch& batch = open(0);
        auto op = std::make_shared<OpCopy>();
        op->region = vk::BufferCopy(from ? from->offset + fromOffset : 0, to.offset + toOffset, bytes);
        for (const Block* block : {&to, from}) {
            if (!block) continue;
            op->memories.push_back(block->memory);
            block->use->batch = batch.serial;
        }
        batch.record(op);
    }

    void submit() {
        check();
        if (!recording) return;
        lost = true;  // stays set if the submission throws: its work is gone
        recording->evalAsync();
        lost = false;
        inFlight.push_back(std::move(recording));
        ++submissions;
    }

    void wait(const Block& block) { waitFor(block.use->batch); }
    void synchronize() { waitFor(serial); }

  private:
    std::shared_ptr<Device> device;
    std::chrono::microseconds poll;
    std::shared_ptr<Batch> recording;
    std::deque<std::shared_ptr<Batch>> inFlight;
    std::vector<std::shared_ptr<Batch>> spare;
    std::vector<vk::DescriptorBufferInfo> ranges;
    uint64_t serial = 0, epoch = 1;
    bool lost = false;

    void check() const {
        refuseAfterFork();
        if (lost) throw DeviceError("the device is unusable after an earlier failure");
    }

    // The batch being recorded, with room for one more operation.
    Batch& open(size_t descriptors) {
        if (recording && (recording->mOperations.size() == Batch::maxOperations ||
                          recording->descriptors + descriptors > Batch::maxDescriptors))
            submit();
        if (!recording) {
            retire();
            // Another thread may still be inside a wait on a spare batch's fence.
            const auto idle = std::find_if(spare.begin(), spare.end(),
                                           [](auto& batch) { return batch.use_count() == 1; });
            if (idle == spare.end()) {
                recording = own<Batch>(device);
            } else {
                recording = *idle;
                spare.erase(idle);
            }
            recording->serial = ++serial;
            recording->begin();
        }
        recording->descriptors += descriptors;
        return *recording;
    }

    void record(const Dispatch& dispatch, const std::vector<const Block*>& blocks,
                std::string_view scalars) {
        auto op = std::make_shared<OpDispatch>();
        op->pipeline = dispatch.pipeline;
        op->groups = dispatch.groups;
        op->constants = dispatch.constants;
        for (const auto [position, index] : dispatch.scalars)
            scalars.substr(4 * index, 4).copy(reinterpret_cast<char*>(&op->constants.at(position)), 4);

        Batch& batch = open(dispatch.bindings.size());
        op->barrier = timing;
        op->memories.reserve(dispatch.bindings.size());
        ranges.clear();
        for (const auto& binding : dispatch.bindings) {
            const Block& block = *blocks.at(binding.slot);
            block.require(binding.offset, binding.range);
            if (block.memory->device != device)
                throw std::invalid_argument("a tensor belongs to another device");
            op->barrier |=
                block.use->written == epoch || (binding.writes && block.use->read == epoch);
            op->memories.push_back(block.memory);
            ranges.emplace_back(block.memory->buffer, block.offset + binding.offset, binding.range);
            batch.bytes += binding.range;
        }

        const vk::DescriptorSetAllocateInfo allocation(*batch.descriptorPool,
                                                       *dispatch.pipeline->mDescriptorSetLayout);
        const auto result = device->handle->allocateDescriptorSets(&allocation, &op->set);
        if (result != vk::Result::eSuccess)
            throw vk::SystemError(vk::make_error_code(result), "allocateDescriptorSets");
        // One write runs on through the consecutive bindings.
        device->handle->updateDescriptorSets(
            vk::WriteDescriptorSet(op->set, 0, 0, vk::DescriptorType::eStorageBuffer, {}, ranges),
            {});

        if (timing) {
            if (!batch.timestamps)
                batch.timestamps = device->handle->createQueryPoolUnique(
                    {{}, vk::QueryType::eTimestamp, 2 * Batch::maxOperations});
            op->timestamps = *batch.timestamps;
            op->query = std::exchange(batch.queries, batch.queries + 2);
        }
        op->rebind = std::exchange(batch.bound, op->pipeline.get()) != op->pipeline.get();
        batch.record(op);
        epoch += op->barrier;
        barriers += op->barrier;
        ++dispatches;
        for (const auto& binding : dispatch.bindings) {
            Use& use = *blocks[binding.slot]->use;
            (binding.writes ? use.written : use.read) = epoch;
            use.batch = batch.serial;
        }
    }

    // Large work starts at once unless the device has enough to go on with.
    void submitIfWorthwhile() {
        if (!recording || recording->bytes < eagerBytes) return;
        retire();
        if (inFlight.size() < 2) submit();
    }

    bool finished(const Batch& batch) const {
        return device->handle->getFenceStatus(batch.mFence) == vk::Result::eSuccess;
    }

    void retire() {
        while (!inFlight.empty() && finished(*inFlight.front())) {
            auto batch = std::move(inFlight.front());
            inFlight.pop_front();
            batch->evalAwait();
            if (batch->queries) {
                const auto times = device->handle->getQueryPoolResults<uint64_t>(
                    *batch->timestamps, 0, batch->queries, 8 * batch->queries, 8,
                    vk::QueryResultFlagBits::e64 | vk::QueryResultFlagBits::eWait);
                ticks.insert(ticks.end(), times.value.begin(), times.value.end());
            }
            batch->clear();
            device->handle->resetDescriptorPool(*batch->descriptorPool);
            batch->bound = nullptr;
            batch->bytes = batch->descriptors = batch->queries = 0;
            if (spare.size() <= maxInFlight) spare.push_back(std::move(batch));
        }
    }

    // Bounds the queue of a program that never reads a result.
    void throttle() {
        check();
        while (inFlight.size() >= maxInFlight) await(inFlight.front());
    }

    void waitFor(uint64_t batch) {
        check();
        if (recording && recording->serial <= batch) submit();
        while (!inFlight.empty() && inFlight.front()->serial <= batch) await(inFlight.front());
    }

    // Polls, then blocks for a moment; returns in any case so that signals are seen.
    void await(std::shared_ptr<Batch> batch) {
        withoutGil([&] {
            const auto deadline = std::chrono::steady_clock::now() + poll;
            while (std::chrono::steady_clock::now() < deadline)
                if (finished(*batch)) return;
            (void)device->handle->waitForFences(batch->mFence, true, 20'000'000);
        });
        batch.reset();
        retire();
        if (PyErr_CheckSignals()) throw py::error_already_set();
    }
};

}  // namespace gcb
