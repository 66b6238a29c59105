// The Python binding. gc_backend.runtime is its only user.
#include "describe.hpp"
#include "stream.hpp"

using namespace gcb;

namespace {

struct Program {
    std::vector<Dispatch> dispatches;
};

void translate(std::exception_ptr thrown) {
    const auto deviceError = [](const char* message) {
        py::set_error(py::module_::import("gc_backend.core.errors").attr("DeviceError"), message);
    };
    try {
        std::rethrow_exception(thrown);
    } catch (const DeviceError& error) {
        deviceError(error.what());
    } catch (const vk::SystemError& error) {
        const auto result = static_cast<vk::Result>(error.code().value());
        if (result == vk::Result::eErrorOutOfDeviceMemory ||
            result == vk::Result::eErrorOutOfHostMemory)
            py::set_error(PyExc_MemoryError, error.what());
        else
            deviceError(error.what());
    }
}

Block part(const Block& block, uint64_t offset, uint64_t size, std::shared_ptr<Use> use) {
    block.require(offset, size);
    return {block.memory, block.offset + offset, size, use};
}

}  // namespace

PYBIND11_MODULE(kompute, module) {
    py::register_local_exception_translator(translate);
    Py_AtExit(Stream::quiesce);

    module.def("refuse_after_fork", refuseAfterFork);
    module.def("touch_pages", touchPages);
    module.def("live_objects", [] {
        return py::dict("memories"_a = live<Memory>.load(), "pipelines"_a = live<Pipeline>.load(),
                        "batches"_a = live<Batch>.load());
    });

    py::class_<Instance, std::shared_ptr<Instance>>(module, "Instance")
        .def(py::init([](bool validate) { return own<Instance>(validate); }))
        .def("__len__", [](const Instance& self) { return self.physicalDevices.size(); })
        .def("describe", describe)
        .def("take_messages", &Instance::takeMessages);

    py::class_<Device, std::shared_ptr<Device>>(module, "Device")
        .def(py::init([](std::shared_ptr<Instance> instance, size_t index, bool mapTensors) {
            return own<Device>(instance, index, mapTensors);
        }))
        .def_property_readonly(
            "host_caches",
            [](const Device& self) { return self.tensorMemory.has(Property::eHostCached); })
        .def("allocate", [](std::shared_ptr<Device> self, uint64_t bytes, bool host) {
            if (bytes == 0 || bytes > 1ull << 32) throw std::length_error("1 byte to 4 GiB only");
            const MemoryType& type = host ? self->stagingMemory : self->tensorMemory;
            return Block{own<Memory>(self, bytes, type), 0, bytes, std::make_shared<Use>()};
        });

    py::class_<Block>(module, "Block")
        .def_readonly("size", &Block::size)
        .def("write", &Block::write)
        .def("read", &Block::read)
        .def("carve",
             [](const Block& self, uint64_t offset, uint64_t size) {
                 return part(self, offset, size, std::make_shared<Use>());
             })
        .def("view",
             [](const Block& self, uint64_t offset) {
                 return part(self, offset, self.size - offset, self.use);
             });

    py::class_<Pipeline, std::shared_ptr<Pipeline>>(module, "Pipeline")
        .def(py::init([](const Block& placeholder, std::string_view spirv, size_t bindings,
                         size_t constants) {
            std::vector<uint32_t> words(spirv.size() / 4);
            spirv.copy(reinterpret_cast<char*>(words.data()), 4 * words.size());
            auto pipeline = own<Pipeline>(placeholder.memory);
            withoutGil([&] { pipeline->build(words, bindings, constants); });
            return pipeline;
        }));

    using Bindings = std::vector<std::tuple<uint32_t, uint64_t, uint64_t, bool>>;
    py::class_<Program>(module, "Program")
        .def(py::init())
        .def("append", [](Program& self, std::shared_ptr<Pipeline> pipeline,
                          const Bindings& bindings, decltype(Dispatch::scalars) scalars,
                          std::vector<uint32_t> constants, kp::Workgroup groups, Label label) {
            Dispatch dispatch{pipeline, {}, scalars, constants, groups, label};
            for (const auto& [slot, offset, range, writes] : bindings)
                dispatch.bindings.push_back({slot, offset, range, writes});
            self.dispatches.push_back(std::move(dispatch));
        });

    py::class_<Stream, std::shared_ptr<Stream>>(module, "Stream")
        .def(py::init([](std::shared_ptr<Device> device, uint32_t pollMicroseconds) {
            return own<Stream>(device, pollMicroseconds);
        }))
        .def("run",
             [](Stream& self, const Program& program, const py::list& blocks,
                const py::bytes& scalars) {
                 std::vector<const Block*> bound;
                 bound.reserve(blocks.size());
                 for (py::handle block : blocks) bound.push_back(&block.cast<const Block&>());
                 self.run(program.dispatches, bound, std::string_view(scalars));
             })
        .def("copy", &Stream::copy)
        .def("write_in_place", &Stream::inPlace<&Block::write>)
        .def("read_in_place", &Stream::inPlace<&Block::read>)
        .def("submit", &Stream::submit)
        .def("is_idle", &Stream::isIdle)
        .def("wait", &Stream::wait)
        .def("synchronize", &Stream::synchronize)
        .def("take_timings", [](Stream& self) { return std::exchange(self.timings, {}); })
        .def_readwrite("timing", &Stream::timing)
        .def_readonly("dispatches", &Stream::dispatches)
        .def_readonly("barriers", &Stream::barriers)
        .def_readonly("submissions", &Stream::submissions)
        .def_property_readonly("in_flight", &Stream::inFlightCount);
}
