"""Two-dimensional convolution of NCHW images, as an implicit GEMM or depthwise."""

from dataclasses import dataclass

from gc_backend.core import (
    Layout,
    Steps,
    TensorInfo,
    Window,
    as_int,
    calculate_max_window,
)
from gc_backend.kernels import channels_last
from gc_backend.kernels.base import Kernel
from gc_backend.kernels.job import Hook, Job, Operand, Scalars
from gc_backend.kernels.layers.arguments import Pair, as_pair
from gc_backend.kernels.layers.depthwise import CI, CO, KH, KW, OH, OW, G, N, schedule_depthwise
from gc_backend.kernels.operation import Layouts, Operation
from gc_backend.kernels.plan import Plan, Variant
from gc_backend.kernels.product import Product
from gc_backend.kernels.product_variants import VARIANTS as PRODUCT_VARIANTS
from gc_backend.kernels.reduce import schedule_reduction
from gc_backend.runtime import DeviceLike, Tensor


class _Depthwise:
    """Filters that each see one channel share no inputs, so a matrix tile would gain nothing."""

    def add(self, product: Product, plan: Plan) -> None:
        top, left, height, width, _ = product.whole.context
        schedule_depthwise(product.whole, plan, (top, left, height, width))


_DEPTHWISE: Variant[Product, _Depthwise] = Variant(
    "depthwise",
    lambda product: product.whole.shape[CO] < 16,
    lambda product: _Depthwise(),
    requires=lambda product: product.whole.shape[CI] == 1,
)


@dataclass(frozen=True)
class Convolution(Operation):
    """Takes images, weights and perhaps a bias. Pairs are (y, x)."""

    stride: tuple[int, int]
    #: (before, after) for y and for x; None for as much as keeps the size.
    padding: tuple[tuple[int, int], tuple[int, int]] | None
    dilation: tuple[int, int]
    groups: int

    variants = (_DEPTHWISE, channels_last.VARIANT, *PRODUCT_VARIANTS)

    @property
    def name(self) -> str:
        return "conv2d"

    def infer(self, *inputs: Layout) -> tuple[Layout, ...]:
        x, weight, *bias = inputs
        self.require_float(*inputs)
        given = f"x is {x.shape} and weight is {weight.shape}"
        if x.ndim not in (3, 4) or weight.ndim != 4:
            raise ValueError(
                f"conv2d: {given}; they must be ([N,] C, H, W) and (O, C/groups, KH, KW)"
            )
        if x.shape[-3] != weight.shape[1] * self.groups or weight.shape[0] % self.groups:
            raise ValueError(
                f"conv2d: {given}; with {self.groups} groups, x must have "
                f"{weight.shape[1] * self.groups} channels, and the groups must share the filters"
            )
        if bias and bias[0].shape != weight.shape[:1]:
            raise ValueError(
                f"conv2d: bias must have shape {weight.shape[:1]}, got {bias[0].shape}"
            )
        if 0 in (*x.shape[-2:], *weight.shape[-2:]):
            raise ValueError(f"conv2d: {given}; images and filters must not be empty")
        room = [
            x.shape[axis] + sum(self._padding(weight, axis)) - self._reach(weight, axis)
            for axis in (-2, -1)
        ]
        if min(room) < 0:
            raise ValueError(f"conv2d: {given}; the dilated filter must fit in the padded image")
        size = [extra // stride + 1 for extra, stride in zip(room, self.stride, strict=True)]
        return (Layout.dense((*x.shape[:-3], weight.shape[0], *size), x.dtype),)

    def job(self, inputs: Layouts, outputs: Layouts, scalars: Scalars) -> Job:
        (x, weight, *bias), (dst,) = inputs, outputs
        filters, channels, *taps = weight.shape
        count = x.shape[0] if x.ndim == 4 else 1
        shape = (self.groups, filters // self.groups, channels, *taps, count, *dst.shape[-2:])
        axes = ((N,), (G, CO) if self.groups > 1 else (CO,), (OH,), (OW,))[-x.ndim :]

        (top, bottom), (left, right) = self._padding(weight, -2), self._padding(weight, -1)
        image = Operand.of("b", 0, x, shape, ((N,), (G, CI), (), ()))
        row, column = x.strides[-2:]
        strides = list(image.strides)
        strides[KH], strides[KW] = row * self.dilation[0], column * self.dilation[1]
        strides[OH], strides[OW] = row * self.stride[0], column * self.stride[1]
        offset = x.offset - top * row - left * column
        factors = (
            Operand.of("a", 1, weight, shape, ((G, CO), (CI,), (KH,), (KW,))),
            image._replace(offset=offset, strides=tuple(strides), bounds=x.bounds),
        )
        added = tuple(Operand.of("bias", 2, each, shape, ((G, CO),)) for each in bias)
        result = Operand.of("dst", len(inputs), dst, shape, axes)
        return Job(
            shape,
            Hook("a * b", factors),
            Hook("op_add(value, bias)" if bias else "value", added, (result,)),
            axes,
            (CI, KH, KW),
            options={
                "STRIDE_Y": self.stride[0],
                "STRIDE_X": self.stride[1],
                "DILATION_Y": self.dilation[0],
                "DILATION_X": self.dilation[1],
            },
            context=(top, left, *x.shape[-2:], top + bottom + left + right),
        )

    def schedule(self, job: Job, plan: Plan) -> None:
        if job.size == 0:
            schedule_reduction(job, plan)
            return
        top, left, height, width, padding = job.context
        product = Product.of(job, plan.limits, (top, left, height, width) if padding else None)
        plan.choose(self.variants, product).add(product, plan)

    def window(self, inputs: Layouts, outputs: Layouts) -> Window:
        step = outputs[0].shape[-3] // self.groups if self.groups > 1 else 1
        return calculate_max_window(outputs[0].shape, Steps(z=step or 1))

    def _reach(self, weight: Layout, axis: int) -> int:
        return (weight.shape[axis] - 1) * self.dilation[axis] + 1

    def _padding(self, weight: Layout, axis: int) -> tuple[int, int]:
        if self.padding is not None:
            return self.padding[axis]
        total = self._reach(weight, axis) - 1
        return total // 2, total - total // 2


def convolution(
    stride: Pair, padding: Pair | str, dilation: Pair, groups: int, padding_after: Pair | None
) -> Convolution:
    """The operation, from a caller's arguments."""
    strides = as_pair("conv2d: stride", stride, 1)
    sides = None
    if not isinstance(padding, str) or padding == "valid":
        before = (0, 0) if isinstance(padding, str) else as_pair("conv2d: padding", padding, 0)
        after = (
            before if padding_after is None else as_pair("conv2d: padding_after", padding_after, 0)
        )
        sides = ((before[0], after[0]), (before[1], after[1]))
    elif padding != "same" or strides != (1, 1) or padding_after is not None:
        raise ValueError(
            "conv2d: a named padding must be 'valid', or 'same' with stride 1 and no "
            f"padding_after, got {padding!r} with stride {strides}"
        )
    return Convolution(
        strides,
        sides,
        as_pair("conv2d: dilation", dilation, 1),
        as_int("conv2d: groups", groups, 1),
    )


class ConvolutionKernel(Kernel):
    """Cross-correlates NCHW images with OIHW weights; the arguments are those of `conv2d`.

    With several groups, its window steps through the channels a group at a time.
    """

    family = Convolution

    @classmethod
    def validate(
        cls,
        src: TensorInfo,
        weight: TensorInfo,
        dst: TensorInfo,
        *,
        bias: TensorInfo | None = None,
        stride: Pair = 1,
        padding: Pair | str = 0,
        dilation: Pair = 1,
        groups: int = 1,
        padding_after: Pair | None = None,
    ) -> None:
        """Raise unless the kernel can be configured so. Needs no device."""
        operation = convolution(stride, padding, dilation, groups, padding_after)
        cls._validate(operation, (src, weight) if bias is None else (src, weight, bias), (dst,))

    def configure(
        self,
        src: TensorInfo,
        weight: TensorInfo,
        dst: TensorInfo,
        *,
        bias: TensorInfo | None = None,
        stride: Pair = 1,
        padding: Pair | str = 0,
        dilation: Pair = 1,
        groups: int = 1,
        padding_after: Pair | None = None,
        device: DeviceLike = None,
        variant: str | None = None,
    ) -> None:
        """Choose the variant and the window, and compile. The shader supplies the zero padding."""
        operation = convolution(stride, padding, dilation, groups, padding_after)
        inputs = (src, weight) if bias is None else (src, weight, bias)
        self._configure(operation, inputs, (dst,), device, variant)

    def run(
        self,
        src: Tensor,
        weight: Tensor,
        dst: Tensor,
        *,
        bias: Tensor | None = None,
        window: Window | None = None,
    ) -> None:
        """Queue the kernel on its whole window, or on a sub-window."""
        self._run((src, weight) if bias is None else (src, weight, bias), (dst,), window)
