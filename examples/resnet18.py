"""Classify an image with ResNet-18, with every layer on the device.

    pip install huggingface_hub safetensors pillow
    python examples/resnet18.py photo.jpg

The first run downloads two files from Hugging Face, both under the Apache License 2.0:
- the weights of timm/resnet18.a1_in1k, trained by Wightman, Touvron and Jégou ("ResNet strikes
  back", arXiv:2110.00476) for the network of He et al. (arXiv:1512.03385);
- the names of the ImageNet-1k classes, from the configuration of microsoft/resnet-50.
"""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import gc_backend as gcb
from gc_backend import Tensor

MODEL, LABELS = "timm/resnet18.a1_in1k", "microsoft/resnet-50"

# How the model's images are prepared, from its config.json.
SIDE, CROP_FRACTION = 224, 0.95
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

NORM_FIELDS = ("running_mean", "running_var", "weight", "bias")


def forward(weights: Mapping[str, Tensor], images: Tensor) -> Tensor:
    """The logits of normalized (N, 3, H, W) images. `weights` has timm's state-dict names."""

    def unit(x: Tensor, conv: str, norm: str, stride: int) -> Tensor:
        filters = weights[f"{conv}.weight"]
        x = gcb.conv2d(x, filters, stride=stride, padding=filters.shape[-1] // 2)
        mean, var, weight, bias = (weights[f"{norm}.{field}"] for field in NORM_FIELDS)
        return gcb.batch_norm(x, mean, var, weight, bias)

    def block(x: Tensor, name: str, stride: int) -> Tensor:
        y = gcb.relu(unit(x, f"{name}.conv1", f"{name}.bn1", stride))
        if stride > 1:
            x = unit(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return gcb.relu(unit(y, f"{name}.conv2", f"{name}.bn2", 1) + x)

    x = gcb.max_pool2d(gcb.relu(unit(images, "conv1", "bn1", 2)), 3, stride=2, padding=1)
    for stage, stride in enumerate((1, 2, 2, 2), start=1):
        x = block(block(x, f"layer{stage}.0", stride), f"layer{stage}.1", 1)
    return gcb.linear(gcb.mean(x, (2, 3)), weights["fc.weight"], weights["fc.bias"])


def download_weights() -> dict[str, NDArray[np.float32]]:
    """The model's state dict, without its training counters."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    arrays = load_file(hf_hub_download(MODEL, "model.safetensors"))
    return {name: array for name, array in arrays.items() if array.dtype == np.float32}


def download_labels() -> list[str]:
    """The name of each class."""
    from huggingface_hub import hf_hub_download

    names = json.loads(Path(hf_hub_download(LABELS, "config.json")).read_bytes())["id2label"]
    return [names[str(index)] for index in range(len(names))]


def read_image(path: Path) -> NDArray[np.uint8]:
    """The upright image's central square, as (SIDE, SIDE, 3) RGB."""
    from PIL import Image, ImageOps

    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file).convert("RGB")
    side = int(SIDE / CROP_FRACTION)
    square = np.asarray(ImageOps.fit(image, (side, side), Image.Resampling.BICUBIC))
    margin = (side - SIDE) // 2
    return square[margin : margin + SIDE, margin : margin + SIDE]


def main() -> None:
    parser = argparse.ArgumentParser(description="Classify an image with ResNet-18.")
    parser.add_argument("image", type=Path, help="a file in any format that Pillow reads")
    arguments = parser.parse_args()
    try:
        pixels = read_image(arguments.image)
    except OSError as error:
        parser.error(str(error))
    weights = {name: gcb.asarray(array) for name, array in download_weights().items()}
    labels = download_labels()

    @gcb.fuse
    def classify(batch: Tensor) -> Tensor:
        images = gcb.cast(gcb.transpose(batch, (0, 3, 1, 2)), np.float32) / 255
        return gcb.softmax(forward(weights, gcb.normalize_channels(images, MEAN, STD)))

    (probabilities,) = classify(gcb.asarray(pixels[None])).numpy()
    for index in np.argsort(-probabilities)[:5]:
        print(f"{probabilities[index]:6.1%}  {labels[index]}")


if __name__ == "__main__":
    main()
