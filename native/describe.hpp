// Reports a device's properties, limits and features to Python.
#pragma once

#include "device.hpp"

namespace gcb {
using namespace pybind11::literals;

// Lists (M, N, K, invocations) of the f16 x f16 + f32 products among those that `query` finds.
template <typename Properties, typename Query, typename Describe>
std::vector<std::array<uint32_t, 4>> halfProducts(vk::PhysicalDevice physical, Query query,
                                                  Describe describe) {
    uint32_t count = 0;
    query(physical, &count, nullptr);
    std::vector<Properties> all(count);
    query(physical, &count, reinterpret_cast<typename Properties::NativeType*>(all.data()));
    std::vector<std::array<uint32_t, 4>> found;
    for (const auto& product : all) {
        using Type = decltype(product.AType);
        if (product.AType == Type::eFloat16 && product.BType == Type::eFloat16 &&
            product.CType == Type::eFloat32 && product.ResultType == Type::eFloat32)
            found.push_back(describe(product));
    }
    return found;
}

inline void describeMatrices(const Instance& instance, vk::PhysicalDevice physical,
                             const Features& features, py::dict& report) {
    report["subgroup_matrices"] = py::list();
    report["workgroup_matrices"] = py::list();
    if (!features.v12.vulkanMemoryModel || !features.v13.maintenance4) return;
    // Their shaders need SPIR-V 1.6, in which a driver may pick any subgroup size that it has.
    vk::PhysicalDeviceVulkan13Properties v13;
    vk::PhysicalDeviceProperties2 all({}, &v13);
    physical.getProperties2(&all);
    if (v13.minSubgroupSize != v13.maxSubgroupSize) return;
#ifdef VK_KHR_cooperative_matrix
    if (features.matrix.cooperativeMatrix)
        report["subgroup_matrices"] = halfProducts<vk::CooperativeMatrixPropertiesKHR>(
            physical,
            instance.function<PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR>(
                "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"),
            [](const auto& p) { return std::array<uint32_t, 4>{p.MSize, p.NSize, p.KSize, 0}; });
#endif
#ifdef VK_NV_cooperative_matrix2
    const auto& matrix2 = features.matrix2;
    if (matrix2.cooperativeMatrixWorkgroupScope && matrix2.cooperativeMatrixFlexibleDimensions &&
        matrix2.cooperativeMatrixTensorAddressing && matrix2.cooperativeMatrixPerElementOperations) {
        report["workgroup_matrices"] =
            halfProducts<vk::CooperativeMatrixFlexibleDimensionsPropertiesNV>(
                physical,
                instance.function<
                    PFN_vkGetPhysicalDeviceCooperativeMatrixFlexibleDimensionsPropertiesNV>(
                    "vkGetPhysicalDeviceCooperativeMatrixFlexibleDimensionsPropertiesNV"),
                [](const auto& p) {
                    return std::array<uint32_t, 4>{p.MGranularity, p.NGranularity, p.KGranularity,
                                                   p.workgroupInvocations};
                });
    }
#endif
}

inline void describeComputeUnits(vk::PhysicalDevice physical, const Features& features,
                                 py::dict& report) {
    vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia;
    vk::PhysicalDeviceShaderCoreProperties2AMD amd;
    vk::PhysicalDeviceProperties2 all;
    if (features.offered.count(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) all.pNext = &nvidia;
    if (features.offered.count(VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME)) all.pNext = &amd;
    physical.getProperties2(&all);
    if (const uint32_t units = nvidia.shaderSMCount + amd.activeComputeUnitCount)
        report["compute_units"] = units;
}

inline py::dict describe(const Instance& instance, size_t index) {
    refuseAfterFork();
    const auto physical = instance.physicalDevices.at(index);
    const uint32_t version = physical.getProperties().apiVersion;
    if (version < VK_API_VERSION_1_1) return py::dict();

    vk::PhysicalDeviceVulkan12Properties v12;
    vk::PhysicalDeviceMaintenance3Properties allocation;
    vk::PhysicalDeviceSubgroupProperties subgroup;
    vk::PhysicalDeviceProperties2 all;
    all.pNext = &subgroup;
    subgroup.pNext = &allocation;
    allocation.pNext = version >= VK_API_VERSION_1_2 ? &v12 : nullptr;
    physical.getProperties2(&all);
    const auto& limits = all.properties.limits;
    const Features features(physical);

    const auto memory = physical.getMemoryProperties();
    vk::DeviceSize heap = 0;
    for (uint32_t i = 0; i < memory.memoryHeapCount; ++i)
        if (memory.memoryHeaps[i].flags & vk::MemoryHeapFlagBits::eDeviceLocal)
            heap = std::max(heap, memory.memoryHeaps[i].size);

    py::dict report(
        "name"_a = all.properties.deviceName.data(),
        "kind"_a = vk::to_string(all.properties.deviceType),
        "driver"_a = std::string(v12.driverName.data()) + " " + v12.driverInfo.data(),
        "vulkan"_a = py::make_tuple(VK_API_VERSION_MAJOR(version), VK_API_VERSION_MINOR(version)),
        "memory_bytes"_a = heap,
        "mapped_memory"_a = MemoryTypes(physical).forTensors(true).has(MemoryTypes::mappable),
        // SwiftShader counts its own padding against this limit.
        "allocation_bytes"_a = allocation.maxMemoryAllocationSize - 256,
        "buffer_range"_a = limits.maxStorageBufferRange,
        "buffer_alignment"_a = limits.minStorageBufferOffsetAlignment,
        "bindings"_a = limits.maxPerStageDescriptorStorageBuffers,
        "push_constant_bytes"_a = limits.maxPushConstantsSize,
        "shared_bytes"_a = limits.maxComputeSharedMemorySize,
        "invocations"_a = limits.maxComputeWorkGroupInvocations,
        "local_size"_a = std::array<uint32_t, 3>(limits.maxComputeWorkGroupSize),
        "group_count"_a = std::array<uint32_t, 3>(limits.maxComputeWorkGroupCount),
        "timestamp_ns"_a = limits.timestampComputeAndGraphics ? limits.timestampPeriod : 0.0f,
        "subgroup_size"_a = subgroup.subgroupSize,
        "subgroup_shuffle"_a = bool(subgroup.supportedOperations &
                                    vk::SubgroupFeatureFlagBits::eShuffle),
        "narrow_storage"_a = features.v11.storageBuffer16BitAccess &&
                             features.v12.storageBuffer8BitAccess,
        "wide_words"_a = bool(features.core.features.shaderInt64),
        "exact_float16"_a = features.v12.shaderFloat16 && v12.shaderRoundingModeRTEFloat16 &&
                            v12.shaderDenormPreserveFloat16 &&
                            v12.shaderSignedZeroInfNanPreserveFloat16,
        "float16"_a = features.v12.shaderFloat16 && features.v11.storageBuffer16BitAccess);
    describeMatrices(instance, physical, features, report);
    describeComputeUnits(physical, features, report);
    return report;
}

}  // namespace gcb
