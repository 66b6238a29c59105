"""What a device can do, as plain data: variants are chosen from this and nothing else."""

from dataclasses import dataclass

#: Every tensor is smaller than this, so that shaders can index it with 32 bits.
MAX_TENSOR_BYTES = 2**32

#: Buffers are bound at multiples of this, the largest alignment that Vulkan lets a device ask for.
BINDING_ALIGNMENT = 256

#: The M, N and K that a cooperative matrix's extents are multiples of, and the invocations that
#: share it (0: one subgroup).
MatrixShape = tuple[int, int, int, int]


@dataclass(frozen=True, kw_only=True)
class Limits:
    """A device's limits and features. The defaults are what Vulkan 1.1 guarantees."""

    is_cpu: bool = False
    memory_bytes: int = 2**30
    allocation_bytes: int = 2**30
    buffer_range: int = 2**27
    bindings: int = 4
    push_constant_bytes: int = 128
    shared_bytes: int = 16384
    invocations: int = 128
    local_size: tuple[int, int, int] = (128, 128, 64)
    group_count: tuple[int, int, int] = (65535, 65535, 65535)
    #: Multiprocessors or their like, where the driver says; else a guess.
    compute_units: int = 32
    subgroup_size: int = 1
    subgroup_shuffle: bool = False
    #: Single 8- and 16-bit elements can be loaded and stored.
    narrow_storage: bool = False
    #: f16 can be stored and computed in.
    float16: bool = False
    #: Conversion to f16 rounds to nearest even and keeps subnormals.
    exact_float16: bool = False
    #: The f16 x f16 + f32 products of VK_KHR_cooperative_matrix and VK_NV_cooperative_matrix2.
    subgroup_matrices: tuple[MatrixShape, ...] = ()
    workgroup_matrices: tuple[MatrixShape, ...] = ()
    #: Nanoseconds per timestamp tick; 0 if the device has no timestamps.
    timestamp_ns: float = 0.0
