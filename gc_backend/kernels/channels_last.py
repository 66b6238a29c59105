"""Copies a convolution's operands so that the channels come last, and tiles can load vectors."""

import math
from dataclasses import replace

from gc_backend.core import ceil_div, round_up
from gc_backend.kernels.access import PACKET_BYTES
from gc_backend.kernels.job import Job, Operand
from gc_backend.kernels.layers.depthwise import CI, CO, KH, KW, OH, OW, G, N
from gc_backend.kernels.plan import Plan, Variant
from gc_backend.kernels.pointwise import aligned_copy
from gc_backend.kernels.product import Product
from gc_backend.kernels.product_tile import LONGEST_SUM
from gc_backend.kernels.product_variants import VARIANTS as PRODUCT_VARIANTS
from gc_backend.kernels.product_variants import uses_tensor_cores
from gc_backend.kernels.realign import MAX_COPY_BYTES

#: The most channels that k runs through before it moves to the next tap.
_BLOCK = 32

#: The copies pay when each element is then used this often, in a product this large.
_MIN_USES, _MIN_MULTIPLIES = 288, 2**29


def _run(job: Job) -> int:
    return PACKET_BYTES // job.prologue.inputs[1].dtype.itemsize


def _fits(product: Product) -> bool:
    """Whether both copies fit a binding, and a block's share of k is one sum."""
    job, (_, _, height, width, _) = product.whole, product.whole.context
    points = job.shape[G] * max(job.shape[N] * height * width, job.volume((CO, KH, KW)))
    nbytes = points * ceil_div(job.shape[CI], _run(job)) * PACKET_BYTES
    return (
        nbytes <= min(MAX_COPY_BYTES, product.limits.buffer_range)
        and job.volume((KH, KW)) * _BLOCK <= LONGEST_SUM
    )


def _pays(product: Product) -> bool:
    """Only tensor cores multiply so fast that gathering the image holds them up."""
    job, (_, _, height, width, _) = product.whole, product.whole.context
    image_uses = job.volume((CO, KH, KW, OH, OW)) // (height * width)
    return (
        uses_tensor_cores(product)
        and job.size >= _MIN_MULTIPLIES
        and min(image_uses, product.n) >= _MIN_USES
        and job.shape[CI] >= _run(job)
        and not product.has_vectors(product.b, _run(job))
    )


def _copy_images(job: Job, plan: Plan) -> Operand:
    """Copy whole images, and return them as the job's taps and pixels reach them."""
    images = job.prologue.inputs[1]
    top, left, height, width, _ = job.context
    dilation_y, dilation_x, stride_y, stride_x = (
        int(job.options[name]) for name in ("DILATION_Y", "DILATION_X", "STRIDE_Y", "STRIDE_X")
    )
    # The pixel under the job's first tap.
    y, x = job.start(OH) * stride_y - top, job.start(OW) * stride_x - left

    row, column = images.strides[OH] // stride_y, images.strides[OW] // stride_x
    source = images._replace(
        offset=images.offset - y * row - x * column, strides=(*images.strides[:OH], row, column)
    )
    space = (*job.shape[:OH], height, width)
    copy = aligned_copy(source, space, (G, N, OH, OW, CI), _run(job), plan, fill=True)

    strides, (row, column) = list(copy.strides), copy.strides[OH:]
    strides[KH], strides[KW] = row * dilation_y, column * dilation_x
    strides[OH], strides[OW] = row * stride_y, column * stride_x
    bounds = plan.scratch[copy.slot - plan.slots].bounds
    return copy._replace(offset=y * row + x * column, strides=tuple(strides), bounds=bounds)


class _ChannelsLast:
    """Runs k through a block of channels at each tap: it becomes (block, kh, kw, channel)."""

    def add(self, product: Product, plan: Plan) -> None:
        job, run = product.whole, _run(product.whole)
        filters = job.prologue.inputs[0]
        copies = (
            aligned_copy(filters, job.shape, (G, CO, KH, KW, CI), run, plan, fill=True),
            _copy_images(job, plan),
        )
        channels = round_up(job.shape[CI], run)
        block = math.gcd(channels, _BLOCK)

        def in_blocks(values: tuple[int, ...], outer: int, inner: int) -> tuple[int, ...]:
            return (*values[:CI], outer, *values[KH:N], inner, *values[N:])

        def blocked(operand: Operand) -> Operand:
            stride = operand.strides[CI]
            return operand._replace(strides=in_blocks(operand.strides, block * stride, stride))

        job = job._replace(prologue=job.prologue._replace(inputs=copies)).map_operands(
            blocked,
            shape=in_blocks(job.shape, channels // block, block),
            origin=in_blocks(tuple(map(job.start, range(len(job.shape)))), 0, 0),
            reduced=(CI, KH, KW, KW + 1),
        )
        product = replace(Product.of(job, plan.limits, product.image), channels_last=True)
        plan.choose(PRODUCT_VARIANTS, product).add(product, plan)


VARIANT: Variant[Product, _ChannelsLast] = Variant(
    "channels_last",
    _pays,
    lambda product: _ChannelsLast(),
    requires=_fits,
)
