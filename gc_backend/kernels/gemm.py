"""General matrix multiplication: alpha * a @ b + beta * c."""

from dataclasses import dataclass

from gc_backend.core import Layout, Shape, TensorInfo, Window, broadcast_shapes
from gc_backend.kernels.base import Kernel
from gc_backend.kernels.job import Hook, Job, Operand, Scalars, plain_axes
from gc_backend.kernels.matrix_addition import add_scaled
from gc_backend.kernels.operation import Layouts, Operation
from gc_backend.kernels.plan import Plan
from gc_backend.kernels.product import Product
from gc_backend.kernels.product_variants import VARIANTS
from gc_backend.kernels.reduce import schedule_reduction
from gc_backend.kernels.words import float_word
from gc_backend.runtime import DeviceLike, Tensor

_ONE, _ZEROS = float_word("", 1.0), (float_word("", 0.0), float_word("", -0.0))


@dataclass(frozen=True)
class Gemm(Operation):
    """Takes a, b and perhaps c, shaped as for numpy.matmul. Its run-time words: alpha, beta."""

    #: Whether alpha differs from 1.
    scaled: bool = False
    #: Whether beta differs from 0. If not, c is checked but not read.
    adds_c: bool = True
    #: Whether b is given transposed, as `linear` takes its weights.
    transposed_b: bool = False

    variants = VARIANTS

    @property
    def name(self) -> str:
        return "linear" if self.transposed_b else "gemm"

    def infer(self, *inputs: Layout) -> tuple[Layout, ...]:
        a, b, *c = inputs
        self.require_float(*inputs)
        given = f"a is {a.shape} and b is {b.shape}"
        if self.transposed_b:
            given = f"x is {a.shape} and weight is {b.shape}"
            if b.ndim > 2:
                raise ValueError(f"linear: {given}; weight must have one or two axes")
            b = b.transpose()
        if not (a.ndim and b.ndim):
            raise ValueError(f"{self.name}: {given}; both need at least one axis")
        if a.shape[-1] != (depth := b.shape[-min(b.ndim, 2)]):
            raise ValueError(
                f"{self.name}: {given}; inner sizes {a.shape[-1]} and {depth} must match"
            )
        batch = broadcast_shapes(f"{self.name}: the batch axes", a.shape[:-2], b.shape[:-2])
        shape: Shape = (*batch, *a.shape[-2:-1], *b.shape[1:][-1:])
        if c and broadcast_shapes(self.name, c[0].shape, shape) != shape:
            raise ValueError(
                f"{self.name}: the addend must broadcast to the result's {shape}, got {c[0].shape}"
            )
        return (Layout.dense(shape, a.dtype),)

    def job(self, inputs: Layouts, outputs: Layouts, scalars: Scalars) -> Job:
        (a, b, *c), (dst,) = inputs, outputs
        if self.transposed_b:
            b = b.transpose()
        has_m, has_n = a.ndim > 1, b.ndim > 1
        rank = dst.ndim - has_m - has_n
        m, k, n = rank, rank + 1, rank + 2
        shape = (
            *dst.shape[:rank],
            a.shape[-2] if has_m else 1,
            a.shape[-1],
            b.shape[-1] if has_n else 1,
        )
        axes = plain_axes([*range(rank), *[m] * has_m, *[n] * has_n])
        factors = (
            Operand.of("a", 0, a, shape, plain_axes([*range(rank), m, k])),
            Operand.of("b", 1, b, shape, plain_axes([*range(rank), k, *[n] * has_n])),
        )
        code = f"op_multiply(value, {scalars.runtime(0)})" if self.scaled else "value"
        added: tuple[Operand, ...] = ()
        if c and self.adds_c:
            code = add_scaled(code, "c", scalars.runtime(1))
            added = (Operand.of("c", 2, c[0], shape, axes),)
        result = Operand.of("dst", len(inputs), dst, shape, axes)
        return Job(shape, Hook("a * b", factors), Hook(code, added, (result,)), axes, (k,))

    def schedule(self, job: Job, plan: Plan) -> None:
        if job.size == 0:
            schedule_reduction(job, plan)
            return
        product = Product.of(job, plan.limits)
        plan.choose(VARIANTS, product).add(product, plan)


def gemm_operation(alpha: float, beta: float) -> tuple[Gemm, bytes]:
    """The operation and its run-time words, from a caller's arguments."""
    alpha_word, beta_word = float_word("gemm: alpha", alpha), float_word("gemm: beta", beta)
    return Gemm(alpha_word != _ONE, beta_word not in _ZEROS), alpha_word + beta_word


class GEMMMatrixMultiplyKernel(Kernel):
    """`dst = alpha * a @ b + beta * c` in float32 or float16, summed in float32."""

    family = Gemm

    @classmethod
    def validate(
        cls,
        a: TensorInfo,
        b: TensorInfo,
        dst: TensorInfo,
        *,
        c: TensorInfo | None = None,
        alpha: float = 1.0,
        beta: float = 1.0,
    ) -> None:
        """Raise unless the kernel can be configured so. Needs no device."""
        cls._validate(gemm_operation(alpha, beta)[0], (a, b) if c is None else (a, b, c), (dst,))

    def configure(
        self,
        a: TensorInfo,
        b: TensorInfo,
        dst: TensorInfo,
        *,
        c: TensorInfo | None = None,
        alpha: float = 1.0,
        beta: float = 1.0,
        device: DeviceLike = None,
        variant: str | None = None,
    ) -> None:
        """Choose the variant and the window, which covers `dst`, and compile."""
        operation, words = gemm_operation(alpha, beta)
        inputs = (a, b) if c is None else (a, b, c)
        self._configure(operation, inputs, (dst,), device, variant, words)

    def run(
        self,
        a: Tensor,
        b: Tensor,
        dst: Tensor,
        *,
        c: Tensor | None = None,
        window: Window | None = None,
    ) -> None:
        """Queue the kernel on its whole window, or on a sub-window."""
        self._run((a, b) if c is None else (a, b, c), (dst,), window)
