// The command stream: records operations in order, in batches that are submitted asynchronously.
// The GIL guards all state. It is released only to wait and to copy host memory.
#pragma once

#include <chrono>
#include <deque>
#include <kompute/Sequence.hpp>
#include <thread>

#include "operations.hpp"

namespace gcb {

struct Batch : OnDevice, kp::Sequence {
    static constexpr uint32_t maxOperations = 128, maxDescriptors = 2048;
    using kp::Sequence::mCommandBuffer;
    using kp::Sequence::mFence;
    using kp::Sequence::mOperations;
    vk::UniqueDescriptorPool descriptorPool;
    vk::UniqueQueryPool timestamps;
    const Pipeline* bound = nullptr;
    uint64_t serial = 0, bytes = 0;
    uint32_t descriptors = 0;
    std::vector<Label> timed;  // each has two timestamps

    explicit Batch(std::shared_ptr<Device> device)
        : OnDevice{device},
          kp::Sequence(device->physical, device->handle, device->queue, device->family) {
        const vk::DescriptorPoolSize size(vk::DescriptorType::eStorageBuffer, maxDescriptors);
        descriptorPool = device->handle->createDescriptorPoolUnique({{}, maxOperations, size});
    }
    ~Batch() { device->handle->destroyFence(mFence); }
};

// Adds one to a count for as long as it lives.
struct Counted {
    int& count;
    explicit Counted(int& count) : count(++count) {}
    ~Counted() { --count; }
};

class Stream {
  public:
    static constexpr size_t maxInFlight = 8;
    static constexpr uint64_t eagerBytes = 16 << 20;  // this much work is worth starting at once
    bool timing = false;
    // The first and last tick of each timed dispatch that has finished.
    std::vector<std::tuple<Label, uint64_t, uint64_t>> timings;
    uint64_t dispatches = 0, barriers = 0, submissions = 0;

    Stream(std::shared_ptr<Device> device, uint32_t pollMicroseconds)
        : device(device), poll(pollMicroseconds) {
        all.insert(this);
    }
    ~Stream() {
        all.erase(this);
        vkQueueWaitIdle(*device->queue);
    }

    // A driver must be idle when the process tears it down. This runs after the interpreter has
    // gone, when no daemon thread can queue more.
    static void quiesce() {
        if (forked) return skipExitHandlers();
        while (working) std::this_thread::sleep_for(std::chrono::milliseconds(1));
        for (const Stream* stream : all) vkQueueWaitIdle(*stream->device->queue);
    }

    size_t inFlightCount() const { return inFlight.size(); }

    void run(const std::vector<Dispatch>& program, const std::vector<const Block*>& blocks,
             std::string_view scalars) {
        admit(blocks);
        for (const auto& dispatch : program) record(dispatch, blocks, scalars);
        submitIfWorthwhile();
    }

    // Writes zeros when `from` is null.
    void copy(const Block& to, uint64_t toOffset, const Block* from, uint64_t fromOffset,
              uint64_t bytes) {
        to.require(toOffset, bytes);
        if (from) from->require(fromOffset, bytes);
        admit(std::array{&to, from});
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

    // Does the host's access unless the block is in use or out of reach, and says which.
    template <auto access>
    bool inPlace(const Block& block, uint64_t start, py::handle array) {
        if (heldBack || !isIdle(block) || block.use->onHost || !block.memory->mapped())
            return false;
        const Counted use(block.use->onHost);
        (block.*access)(start, array);
        return true;
    }

    bool isIdle(const Block& block) {
        check();
        const uint64_t batch = block.use->batch;
        if (recording && recording->serial <= batch) return false;
        retire();
        return inFlight.empty() || inFlight.front()->serial > batch;
    }

    void submit() {
        check();
        if (!recording) return;
        // The host may read the results where they lie.
        if (device->tensorMemory.has(MemoryTypes::mappable))
            recording->mCommandBuffer->pipelineBarrier(
                Stage::eComputeShader, Stage::eHost, {},
                vk::MemoryBarrier(Access::eShaderWrite, Access::eHostRead), {}, {});
        orLose([&] { recording->evalAsync(); });
        inFlight.push_back(std::move(recording));
        ++submissions;
    }

    void wait(const Block& block) { waitFor(block.use->batch); }
    void synchronize() { waitFor(serial); }

  private:
    using Clock = std::chrono::steady_clock;
    static inline std::set<const Stream*> all;
    std::shared_ptr<Device> device;
    std::chrono::microseconds poll;
    std::shared_ptr<Batch> recording;
    std::deque<std::shared_ptr<Batch>> inFlight;
    std::vector<std::shared_ptr<Batch>> spare;
    std::vector<vk::DescriptorBufferInfo> ranges;
    uint64_t serial = 0, epoch = 1;
    int heldBack = 0;  // threads waiting for an access in place, which the next must not overtake
    std::string failure;

    void check() const {
        refuseAfterFork();
        if (!failure.empty()) throw DeviceError("the device is lost (" + failure + ")");
    }

    // After a failed submission or wait, nothing says which of the queued work has run.
    template <typename Work>
    void orLose(Work work) {
        try {
            work();
        } catch (const vk::SystemError& error) {
            failure = error.what();
            check();
        }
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
            op->query = 2 * batch.timed.size();
            batch.timed.push_back(dispatch.label);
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
        orLose([&] { retireFinished(); });
    }

    void retireFinished() {
        while (!inFlight.empty() && finished(*inFlight.front())) {
            auto batch = std::move(inFlight.front());
            inFlight.pop_front();
            batch->evalAwait();
            if (const uint32_t queries = 2 * batch->timed.size()) {
                const auto ticks = device->handle->getQueryPoolResults<uint64_t>(
                    *batch->timestamps, 0, queries, 8 * queries, 8,
                    vk::QueryResultFlagBits::e64 | vk::QueryResultFlagBits::eWait);
                for (uint32_t i = 0; i < queries; i += 2)
                    timings.emplace_back(batch->timed[i / 2], ticks.value[i], ticks.value[i + 1]);
                batch->timed.clear();
            }
            batch->clear();
            device->handle->resetDescriptorPool(*batch->descriptorPool);
            batch->bound = nullptr;
            batch->bytes = batch->descriptors = 0;
            if (spare.size() <= maxInFlight) spare.push_back(std::move(batch));
        }
    }

    // Bounds the queue of a program that never reads a result, and keeps work on a block behind
    // another thread's access to it. A daemon thread never ends one once Python is exiting.
    template <typename Blocks>
    void admit(const Blocks& blocks) {
        const auto onHost = [](const Block* block) { return block && block->use->onHost; };
        for (check();; check()) {
            if (inFlight.size() >= maxInFlight) {
                await(inFlight.front(), {});
            } else if (std::any_of(blocks.begin(), blocks.end(), onHost) && Py_IsInitialized()) {
                const Counted thread(heldBack);
                withoutGil([] { std::this_thread::sleep_for(std::chrono::microseconds(50)); });
            } else {
                return;
            }
        }
    }

    void waitFor(uint64_t batch) {
        check();
        if (recording && recording->serial <= batch) submit();
        const auto pollUntil = Clock::now() + poll;
        while (!inFlight.empty() && inFlight.front()->serial <= batch)
            await(inFlight.front(), pollUntil);
    }

    // Polls until then, and blocks for a moment; returns in any case so that signals are seen.
    void await(std::shared_ptr<Batch> batch, Clock::time_point pollUntil) {
        const auto block = [&] {
            while (Clock::now() < pollUntil)
                if (finished(*batch)) return;
            (void)device->handle->waitForFences(batch->mFence, true, 20'000'000);
        };
        orLose([&] { withoutGil(block); });
        batch.reset();
        retire();
        if (PyErr_CheckSignals()) throw py::error_already_set();
    }
};

}  // namespace gcb
