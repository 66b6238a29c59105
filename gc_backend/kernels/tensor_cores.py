"""The f16 multiplies on cooperative matrices, and whether a device and the compiler have them."""

from gc_backend.compiler import OptionValue, supports_extension
from gc_backend.core.limits import Limits, MatrixShape
from gc_backend.kernels.access import Packing
from gc_backend.kernels.job import F16
from gc_backend.kernels.product import Product
from gc_backend.kernels.product_tile import Tile

_KHR, _NV = "GL_KHR_cooperative_matrix", "GL_NV_cooperative_matrix2"
RUN = 8
_VULKAN = (1, 3)


def subgroup_matrix(limits: Limits) -> MatrixShape | None:
    """The largest subgroup matrix that the shader can use, if there is one."""
    usable = [
        shape
        for shape in limits.subgroup_matrices
        if all(extent in (8, 16, 32) for extent in shape[:3])
    ]
    roomy = limits.shared_bytes >= 2**15 and 8 <= limits.subgroup_size <= limits.invocations // 4
    if usable and limits.float16 and roomy and supports_extension(_KHR):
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
        return "not in use: the driver has no f16 cooperative matrices on a fixed subgroup size"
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
    return Tile("gemm_subgroup", m, n, k, options, run=RUN, vulkan=_VULKAN)


class WorkgroupTile(Tile):
    """A tile of gemm_workgroup.comp. Its `k` is a round of the loop: one slice or several."""

    def divides(self, product: Product) -> bool:
        """Whether the product is whole tiles."""
        return not (product.m % self.m or product.n % self.n or product.k % self.k)

    def load_options(self, piece: Product, left: int) -> dict[str, OptionValue]:
        result, *extra = piece.job.outputs
        options: dict[str, OptionValue] = {
            "A_ALONG_K": int(piece.runs_along_k(piece.a)),
            "B_ALONG_K": int(piece.runs_along_k(piece.b)),
        }
        if piece.job.epilogue.code == "value":
            options["PLAIN"] = 1
        is_matrix = Packing(RUN).is_vector(result, piece.job.shape)
        if is_matrix and result.strides[piece.m_dim] > 0 and result.dtype.kind == "f" and not extra:
            options["STORE_AS"] = "float16_t" if result.dtype == F16 else "float"
        return options


def workgroup_tile(
    limits: Limits, m: int, n: int, k: int, size: int, unroll: int = 1
) -> WorkgroupTile | None:
    """An m x n x k tile for about `size` invocations, if the device has one."""
    local_size = workgroup_size(limits, m, n, k, size)
    if local_size is None:
        return None
    options = {"LOCAL_SIZE_X": local_size, "TILE_K": k, "UNROLL": unroll}
    return WorkgroupTile("gemm_workgroup", m, n, k * unroll, options, RUN, 1, _VULKAN)


def are_plain_matrices(product: Product) -> bool:
    """Whether a and b have ascending, aligned lines, and no limit will cut the product up."""
    job, limits = product.job, product.limits
    spans = [operand.span(job.shape) for operand in job.operands]
    return (
        product.k_rank == product.n_rank == 1
        and all(
            product.has_vectors(operand, RUN) and min(operand.strides[product.m_dim :]) >= 0
            for operand in job.prologue.inputs
        )
        and all(8 * (high - low) < min(limits.buffer_range, 2**32) for low, high in spans)
        and product.m * product.n <= 64 * 64 * limits.group_count[0]
    )
