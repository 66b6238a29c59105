"""The f16 multiplies on cooperative matrices, and whether a device and the compiler have them."""

from collections.abc import Mapping

from gc_backend.compiler import OptionValue, supports_extension
from gc_backend.core import Layout, dense_strides, round_up
from gc_backend.core.limits import Limits, MatrixShape
from gc_backend.kernels.access import Packing
from gc_backend.kernels.job import F16, Hook, Operand
from gc_backend.kernels.plan import Plan
from gc_backend.kernels.pointwise import schedule_pointwise
from gc_backend.kernels.product import Product, Tile

_KHR, _NV = "GL_KHR_cooperative_matrix", "GL_NV_cooperative_matrix2"
_RUN = 8
_VULKAN = (1, 3)


def subgroup_matrix(limits: Limits) -> MatrixShape | None:
    """The largest subgroup matrix that the shader can use, if there is one."""
    usable = [
        shape
        for shape in limits.subgroup_matrices
        if all(extent in (8, 16, 32) for extent in shape[:3])
    ]
    if usable and limits.float16 and limits.shared_bytes >= 2**15 and supports_extension(_KHR):
        return max(usable)
    return None


def workgroup_size(limits: Limits, m: int, n: int, k: int, wanted: int) -> int | None:
    """The local size nearest to `wanted` that can share an m x n x k workgroup matrix, if any."""
    sizes = [
        size
        for grain_m, grain_n, grain_k, size in limits.workgroup_matrices
        if size and not (m % grain_m or n % grain_n or k % grain_k)
    ]
    if sizes and limits.float16 and supports_extension(_NV):
        return min(sizes, key=lambda size: abs(size - wanted))
    return None


def tensor_core_report(limits: Limits) -> str:
    """Whether f16 products use cooperative matrices, and if not, why."""
    if not supports_extension(_KHR):
        return f"not in use: this build's shaderc lacks {_KHR}; build with conda-forge's toolchain"
    if subgroup_matrix(limits) is None:
        return "not in use: the driver offers no f16 cooperative matrix with f32 sums"
    if limits.is_cpu:
        return "not in use: a CPU driver only emulates them"
    return (
        f"in use ({_KHR}, {_NV})"
        if workgroup_size(limits, 128, 128, 64, 128)
        else f"in use ({_KHR})"
    )


def subgroup_tile(limits: Limits, m: int, n: int, each_m: int, each_n: int, k: int = 32) -> Tile:
    """An m x n tile, of which each subgroup takes each_m x each_n."""
    matrix_m, matrix_n, matrix_k, _ = subgroup_matrix(limits) or (16, 16, 16, 0)
    options = {
        "MATRIX_M": matrix_m,
        "MATRIX_N": matrix_n,
        "MATRIX_K": matrix_k,
        "SUBGROUP_M": each_m,
        "SUBGROUP_N": each_n,
        "SUBGROUP_SIZE": limits.subgroup_size,
    }
    return Tile("gemm_subgroup", m, n, k, options, run=_RUN, vulkan=_VULKAN)


class WorkgroupTile(Tile):
    """A tile of gemm_workgroup.comp, which takes only aligned operands: others are copied first."""

    def add(self, product: Product, plan: Plan) -> None:
        inputs = tuple(
            each if is_aligned(product, each) else _aligned_copy(product, each, plan)
            for each in product.job.prologue.inputs
        )
        job = product.job._replace(prologue=product.job.prologue._replace(inputs=inputs))
        super().add(product._replace(job=job), plan)

    def piece_options(self, piece: Product, left: int) -> Mapping[str, OptionValue]:
        result, *extra = piece.job.outputs
        round_of_k = self.k * int(self.options["UNROLL"])
        ragged = piece.m % self.m or piece.n % self.n or piece.k % round_of_k or left % round_of_k
        options: dict[str, OptionValue] = {"WHOLE_TILES": int(not ragged)}
        if piece.job.epilogue.code == "value":
            options["PLAIN"] = 1
        is_matrix = Packing(_RUN).is_vector(result, piece.job.shape)
        if is_matrix and result.strides[piece.m_dim] > 0 and result.dtype.kind == "f" and not extra:
            options["STORE_AS"] = "float16_t" if result.dtype == F16 else "float"
        return options


def workgroup_tile(
    limits: Limits, m: int, n: int, k: int, size: int, unroll: int = 1
) -> Tile | None:
    """An m x n x k tile for about `size` invocations, if the device has one."""
    local_size = workgroup_size(limits, m, n, k, size)
    if local_size is None:
        return None
    options = {"LOCAL_SIZE_X": local_size, "UNROLL": unroll}
    return WorkgroupTile("gemm_workgroup", m, n, k, options, run=_RUN, width=1, vulkan=_VULKAN)


def is_aligned(product: Product, operand: Operand) -> bool:
    """Whether a or b is a plain matrix of ascending, aligned lines."""
    pitch = max(operand.strides[product.m_dim :])
    return product.has_vectors(operand, _RUN, ragged=True) and pitch > 1


def _aligned_copy(product: Product, operand: Operand, plan: Plan) -> Operand:
    job = product.job
    line = product.m_dim if operand == product.a else product.n_dims[0]
    (depth,) = product.k_dims
    dims = [dim for dim in range(product.m_dim) if operand.strides[dim]]
    dims += [line, depth] if product.runs_along_k(operand) else [depth, line]
    padded = (*[job.shape[dim] for dim in dims[:-1]], round_up(job.shape[dims[-1]], _RUN))
    strides = dict(zip(dims, dense_strides(padded), strict=True))
    slot = plan.add_scratch(Layout.dense(padded, F16))
    copy = Operand(
        operand.name, slot, F16, 0, tuple(strides.get(d, 0) for d in range(len(job.shape)))
    )
    schedule_pointwise(
        job._replace(
            shape=tuple(extent if dim in dims else 1 for dim, extent in enumerate(job.shape)),
            prologue=Hook(operand.name, (operand,)),
            epilogue=Hook(outputs=(copy._replace(name="dst"),)),
            reduced=(),
        ),
        plan,
    )
    return copy
