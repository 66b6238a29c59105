"""ResNet-18 with random weights: the example's network for gc_backend, and one for the peers."""

import importlib
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from benchmarks import check
from benchmarks.case import Case, Input, Target
from benchmarks.cases.sizes import Sizes, extent, label

WIDTHS = (64, 128, 256, 512)
CLASSES = 1000
NORM_FIELDS = ("running_mean", "running_var", "weight", "bias")


def blocks() -> Iterator[tuple[str, int, int]]:
    """Each residual block's name, and its input and output channels."""
    channels = WIDTHS[0]
    for stage, width in enumerate(WIDTHS, start=1):
        yield f"layer{stage}.0", channels, width
        yield f"layer{stage}.1", width, width
        channels = width


def weight_specs() -> dict[str, Input]:
    """The state dict, scaled so that activations keep their size from layer to layer."""
    specs = {"fc.weight": Input((CLASSES, WIDTHS[-1]), scale=0.04), "fc.bias": Input((CLASSES,))}

    def unit(conv: str, norm: str, channels: int, width: int, kernel: int) -> None:
        scale = math.sqrt(2 / (channels * kernel**2))
        specs[f"{conv}.weight"] = Input((width, channels, kernel, kernel), scale=scale)
        for field in NORM_FIELDS:
            positive = field in ("running_var", "weight")
            specs[f"{norm}.{field}"] = Input((width,), positive=positive, scale=0.5)

    unit("conv1", "bn1", 3, WIDTHS[0], 7)
    for name, channels, width in blocks():
        unit(f"{name}.conv1", f"{name}.bn1", channels, width, 3)
        unit(f"{name}.conv2", f"{name}.bn2", width, width, 3)
        if channels != width:
            unit(f"{name}.downsample.0", f"{name}.downsample.1", channels, width, 1)
    return specs


def forward(ops: Any, weights: Mapping[str, Any], images: Any) -> Any:
    def unit(x: Any, conv: str, norm: str, stride: int, padding: int) -> Any:
        x = ops.conv2d(x, weights[f"{conv}.weight"], None, stride, padding)
        return ops.batch_norm(x, *(weights[f"{norm}.{field}"] for field in NORM_FIELDS))

    x = ops.max_pool2d(ops.relu(unit(images, "conv1", "bn1", 2, 3)), 3, 2, 1)
    for name, channels, width in blocks():
        stride = width // channels
        y = ops.relu(unit(x, f"{name}.conv1", f"{name}.bn1", stride, 1))
        y = unit(y, f"{name}.conv2", f"{name}.bn2", 1, 1)
        if channels != width:
            x = unit(x, f"{name}.downsample.0", f"{name}.downsample.1", stride, 0)
        x = ops.relu(ops.add(x, y))
    return ops.linear(ops.mean(x, (-2, -1)), weights["fc.weight"], weights["fc.bias"])


def resnet(batch: int, side: int, target: Target) -> Case:
    specs = weight_specs()
    pictures = Input((batch, 3, side, side))

    def ours(ops: Any, images: Any, *weights: Any) -> Any:
        example = importlib.import_module("examples.resnet18")
        return example.forward(dict(zip(specs, weights, strict=True)), images)

    def theirs(ops: Any, images: Any, *weights: Any) -> Any:
        return forward(ops, dict(zip(specs, weights, strict=True)), images)

    return Case(
        "resnet",
        label("resnet18", pictures),
        (pictures, *specs.values()),
        ours,
        check.in_norm(1e-4),
        target,
        peer_call=theirs,
        single_op=False,
        fused=True,
        captured=len(specs),
        images=True,
        ncnn_on_gpu=True,
    )


def cases(sizes: Sizes) -> Iterator[Case]:
    batch, side = (64, 224) if sizes.gpu else (4, 64)
    yield resnet(1, side, Target(ratios={"torch": 2.0, "ncnn": 2.0}))
    yield resnet(batch, side, Target(ratios={"torch": 0.7, "ncnn": 2.0}))
    for rng in itertools.islice(sizes.draws("resnet"), 1):
        yield resnet(extent(rng, 2, batch), side, Target())
