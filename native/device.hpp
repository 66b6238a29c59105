// The Vulkan instance and devices. kp::Manager enables no device feature, so they are made here
// and handed to Kompute's public constructors.
#pragma once

#include <pthread.h>
#include <pybind11/stl.h>

#include <kompute/Core.hpp>
#include <mutex>
#include <set>

#include "memory_types.hpp"
#include "process.hpp"

namespace gcb {
namespace py = pybind11;

class Instance {
  public:
    vk::Instance handle;
    std::vector<vk::PhysicalDevice> physicalDevices;

    explicit Instance(bool validate) {
        pthread_atfork(nullptr, nullptr, [] { forked = true; });
        vk::ApplicationInfo application("gc_backend", 0, "Kompute", 0, VK_API_VERSION_1_3);
        vk::InstanceCreateInfo info({}, &application);
        const std::vector<const char*> layers{"VK_LAYER_KHRONOS_validation"};
        const std::vector<const char*> extensions{"VK_EXT_debug_utils",
                                                  "VK_EXT_validation_features"};
        const auto check = vk::ValidationFeatureEnableEXT::eSynchronizationValidation;
        const vk::ValidationFeaturesEXT checks(1, &check);
        if (validate)
            info.setPEnabledLayerNames(layers).setPEnabledExtensionNames(extensions).setPNext(
                &checks);
        handle = vk::createInstance(info);
        if (validate) listen();
        physicalDevices = handle.enumeratePhysicalDevices();
    }

    ~Instance() {
        if (messenger)
            function<PFN_vkDestroyDebugUtilsMessengerEXT>("vkDestroyDebugUtilsMessengerEXT")(
                handle, messenger, nullptr);
        handle.destroy();
    }

    template <typename Function>
    Function function(const char* name) const {
        return reinterpret_cast<Function>(handle.getProcAddr(name));
    }

    std::vector<std::string> takeMessages() {
        std::lock_guard lock(mutex);
        return std::exchange(messages, {});
    }

  private:
    VkDebugUtilsMessengerEXT messenger{};
    std::mutex mutex;
    std::vector<std::string> messages;

    void listen() {
        VkDebugUtilsMessengerCreateInfoEXT info{
            VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT};
        info.messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                               VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT;
        info.messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT |
                           VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT;
        info.pUserData = this;
        info.pfnUserCallback = [](auto, auto, const auto* data, void* user) -> VkBool32 {
            auto* self = static_cast<Instance*>(user);
            std::lock_guard lock(self->mutex);
            if (self->messages.size() < 1000) self->messages.emplace_back(data->pMessage);
            return VK_FALSE;
        };
        function<PFN_vkCreateDebugUtilsMessengerEXT>("vkCreateDebugUtilsMessengerEXT")(
            handle, &info, nullptr, &messenger);
    }
};

// The optional features that shaders may use, as far as a device has them, chained for enabling.
struct Features {
    vk::PhysicalDeviceFeatures2 core;
    vk::PhysicalDeviceVulkan11Features v11;
    vk::PhysicalDeviceVulkan12Features v12;
    vk::PhysicalDeviceVulkan13Features v13;
#ifdef VK_KHR_cooperative_matrix
    vk::PhysicalDeviceCooperativeMatrixFeaturesKHR matrix;
#endif
#ifdef VK_NV_cooperative_matrix2
    vk::PhysicalDeviceCooperativeMatrix2FeaturesNV matrix2;
#endif
    std::vector<const char*> extensions;
    std::set<std::string> offered;

    explicit Features(vk::PhysicalDevice physical) {
        const auto properties = physical.getProperties();
        for (const auto& extension : physical.enumerateDeviceExtensionProperties())
            offered.insert(extension.extensionName.data());
        const auto chain = [&](auto& features, uint32_t version, const char* extension = nullptr) {
            if (properties.apiVersion < version || (extension && !offered.count(extension))) return;
            if (extension) extensions.push_back(extension);
            features.pNext = std::exchange(core.pNext, &features);
        };
        chain(v11, VK_API_VERSION_1_2);
        chain(v12, VK_API_VERSION_1_2);
        chain(v13, VK_API_VERSION_1_3);
#ifdef VK_KHR_cooperative_matrix
        chain(matrix, VK_API_VERSION_1_3, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME);
#endif
#ifdef VK_NV_cooperative_matrix2
        chain(matrix2, VK_API_VERSION_1_3, VK_NV_COOPERATIVE_MATRIX_2_EXTENSION_NAME);
#endif
        physical.getFeatures2(&core);
        // Bounds checks slow a GPU down. On a CPU driver they keep a faulty shader from
        // overwriting the process.
        core.features.robustBufferAccess = properties.deviceType == vk::PhysicalDeviceType::eCpu;
        v12.bufferDeviceAddressCaptureReplay = v13.robustImageAccess = false;
#ifdef VK_KHR_cooperative_matrix
        matrix.cooperativeMatrixRobustBufferAccess = false;
#endif
    }
    Features(const Features&) = delete;
};

// A queue that does no graphics answers sooner.
inline uint32_t computeFamily(vk::PhysicalDevice physical) {
    const auto families = physical.getQueueFamilyProperties();
    const auto rank = [](const vk::QueueFamilyProperties& family) {
        return std::pair(!(family.queueFlags & vk::QueueFlagBits::eCompute),
                         bool(family.queueFlags & vk::QueueFlagBits::eGraphics));
    };
    const auto best = std::min_element(families.begin(), families.end(),
                                       [&](auto& a, auto& b) { return rank(a) < rank(b); });
    return best - families.begin();
}

struct Device {
    std::shared_ptr<Instance> instance;
    std::shared_ptr<vk::PhysicalDevice> physical;
    std::shared_ptr<vk::Device> handle;
    std::shared_ptr<vk::Queue> queue;
    uint32_t family;
    MemoryType tensorMemory, stagingMemory;

    Device(std::shared_ptr<Instance> instance, size_t index, bool mapTensors)
        : instance(instance),
          physical(std::make_shared<vk::PhysicalDevice>(instance->physicalDevices.at(index))),
          family(computeFamily(*physical)) {
        const float priority = 1;
        const vk::DeviceQueueCreateInfo queueInfo({}, family, 1, &priority);
        const Features features(*physical);
        vk::DeviceCreateInfo info({}, queueInfo, {}, features.extensions);
        handle = std::make_shared<vk::Device>(physical->createDevice(info.setPNext(&features.core)));
        queue = std::make_shared<vk::Queue>(handle->getQueue(family, 0));

        // Buffers of one usage all allow the same memory types.
        using Usage = vk::BufferUsageFlagBits;
        const auto sample = handle->createBufferUnique(
            {{}, 16, Usage::eStorageBuffer | Usage::eTransferSrc | Usage::eTransferDst});
        const MemoryTypes types(*physical,
                                handle->getBufferMemoryRequirements(*sample).memoryTypeBits);
        tensorMemory = types.forTensors(mapTensors);
        stagingMemory = types.forStaging();
    }

    ~Device() { handle->destroy(); }
};

}  // namespace gcb
