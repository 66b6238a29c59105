"""Network layers, on the shapes of ResNet, VGG and MobileNet."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks import check
from benchmarks.case import Call, Case, Input, Target
from benchmarks.cases.sizes import FLOATS, Sizes, extent, label

GPU_BATCH = 32
CPU_SIDE = 28
MEMORY_BOUND = Target(0.70)
CHANNELS_LAST = (0, 2, 3, 1)

# Input channels, output channels, image side, kernel side, stride.
CONVOLUTIONS = (
    (3, 64, 224, 7, 2),  # ResNet
    (64, 64, 56, 3, 1),
    (64, 128, 56, 3, 2),
    (256, 256, 14, 3, 1),
    (512, 512, 7, 3, 1),
    (1024, 256, 14, 1, 1),
    (128, 128, 112, 3, 1),  # VGG
    (512, 512, 28, 3, 1),
    (3, 32, 224, 3, 2),  # MobileNet
    (24, 144, 56, 1, 1),
)
# Channels, image side, kernel side, stride.
DEPTHWISE = ((32, 112, 3, 1), (144, 56, 3, 2), (240, 28, 5, 1))


def layer(
    name: str, call: Call, *inputs: Input, tolerance: check.Tolerance = check.EXACT, note: str = ""
) -> Case:
    title = label(name, *inputs[:2], note=note)
    return Case("layers", title, inputs, call, tolerance, MEMORY_BOUND, images=True)


def conv2d(x: Input, filters: int, kernel: int, stride: int, groups: int = 1) -> Case:
    depth = x.shape[1] // groups
    return layer(
        "conv2d" if groups == 1 else "depthwise",
        lambda ops, image, w, bias: ops.conv2d(image, w, bias, stride, kernel // 2, 1, groups),
        x,
        Input((filters, depth, kernel, kernel), x.dtype),
        Input((filters,), x.dtype),
        tolerance=check.sum_of(depth * kernel**2 + 1),
        note=f"stride {stride}",
    )


def convolution(sizes: Sizes, dtype: str, shape: tuple[int, int, int, int, int]) -> Case:
    channels, filters, side, kernel, stride = shape
    batch, side = (GPU_BATCH, side) if sizes.gpu else (1, min(side, CPU_SIDE))
    case = conv2d(Input((batch, channels, side, side), dtype), filters, kernel, stride)
    outputs = batch * filters * ((side - 1) // stride + 1) ** 2
    return replace(case, target=Target(), flops=2 * outputs * channels * kernel**2)


def pooling(sizes: Sizes, dtype: str) -> Iterator[Case]:
    x = Input(sizes.fill(64, 112, 112, dtype=dtype), dtype)
    yield layer("max_pool2d 3/2", lambda ops, x: ops.max_pool2d(x, 3, 2, 1), x)
    yield layer(
        "avg_pool2d 2/2", lambda ops, x: ops.avg_pool2d(x, 2, 2), x, tolerance=check.sum_of(4)
    )
    features = Input(sizes.fill(2048, 7, 7, dtype=dtype), dtype)
    whole = layer(
        "global pool", lambda ops, x: ops.avg_pool2d(x, 7), features, tolerance=check.sum_of(49)
    )
    yield replace(whole, peer_call=lambda ops, x: ops.mean(x, (-2, -1), keepdims=True))


def normalization(x: Input) -> Iterator[Case]:
    vector = Input(x.shape[1:2], x.dtype)
    yield layer(
        "batch_norm",
        lambda ops, *operands: ops.batch_norm(*operands),
        *(x, vector, replace(vector, positive=True), vector, vector),
        tolerance=check.in_norm(1e-5),
    )
    yield layer(
        "local_response_norm",
        lambda ops, x: ops.local_response_norm(x, 5, 0.5),
        x,
        tolerance=check.UNARY,
    )


def rearrangement(x: Input) -> Iterator[Case]:
    yield layer("concatenate", lambda ops, a, b: ops.concatenate([a, b], -3), x, x)
    yield replace(
        layer("transpose", lambda ops, x: ops.transpose(x, CHANNELS_LAST).copy(), x),
        peer_call=lambda ops, x: ops.contiguous(ops.transpose(x, CHANNELS_LAST)),
    )


def interpolate(x: Input, mode: str, tolerance: check.Tolerance) -> Case:
    case = layer(
        f"interpolate {mode}",
        lambda ops, x: ops.interpolate(x, scale_factor=2, mode=mode),
        replace(x, shape=(max(1, x.shape[0] // 4), *x.shape[1:])),
        tolerance=tolerance,
    )
    return replace(case, target=Target())


def cases(sizes: Sizes) -> Iterator[Case]:
    for dtype in FLOATS:
        yield from (convolution(sizes, dtype, shape) for shape in CONVOLUTIONS)
        for channels, side, kernel, stride in DEPTHWISE:
            x = Input(sizes.fill(channels, side, side, dtype=dtype), dtype)
            yield conv2d(x, channels, kernel, stride, groups=channels)
        yield from pooling(sizes, dtype)
        maps = Input(sizes.fill(96, 56, 56, dtype=dtype), dtype)
        yield from normalization(maps)
        yield from rearrangement(maps)
        yield interpolate(maps, "nearest", check.EXACT)
        yield interpolate(maps, "bilinear", check.sum_of(4))
    for rng in sizes.draws("layers"):
        widths = extent(rng, 8, 512), extent(rng, 8, 512)
        shape = (*widths, extent(rng, 7, 64), rng.choice((1, 3, 5)), rng.choice((1, 2)))
        yield convolution(sizes, rng.choice(FLOATS), shape)
