"""The ResNet-18 example against a float64 NumPy network."""

import itertools
import re

import numpy as np
import pytest

import gc_backend as gcb
from examples import resnet18
from tests.layers import references


def random_weights(rng, widths=(8, 8, 8, 8), classes=10):
    weights = {"fc.weight": rng.normal(size=(classes, widths[-1])), "fc.bias": rng.random(classes)}

    def unit(conv, norm, *shape):
        weights[f"{conv}.weight"] = rng.normal(size=shape) * np.sqrt(2 / np.prod(shape[1:]))
        weights[f"{norm}.running_mean"], weights[f"{norm}.bias"] = rng.normal(0, 0.2, (2, shape[0]))
        weights[f"{norm}.running_var"], weights[f"{norm}.weight"] = rng.uniform(
            0.5, 1, (2, shape[0])
        )

    channels = widths[0]
    unit("conv1", "bn1", channels, 3, 7, 7)
    for (stage, width), index in itertools.product(enumerate(widths, 1), (0, 1)):
        name = f"layer{stage}.{index}"
        unit(f"{name}.conv1", f"{name}.bn1", width, channels, 3, 3)
        unit(f"{name}.conv2", f"{name}.bn2", width, width, 3, 3)
        if stage > 1 and index == 0:
            unit(f"{name}.downsample.0", f"{name}.downsample.1", width, channels, 1, 1)
        channels = width
    return {name: array.astype(np.float32) for name, array in weights.items()}


def check_logits(arrays, images):
    weights = {name: gcb.asarray(array) for name, array in arrays.items()}
    network, x = gcb.fuse(lambda x: resnet18.forward(weights, x)), gcb.asarray(images)
    error, expected = network(x).numpy().astype(np.float64), references.resnet18(arrays, images)
    error -= expected
    assert np.linalg.norm(error) <= 1e-4 * np.linalg.norm(expected)
    assert np.abs(error).max() <= 1e-4 * np.abs(expected).max()
    # Twenty convolutions, two poolings and the classifier; all else rides on those.
    assert len(network.explain(x).kernels) == 23


def test_logits_with_random_weights(device, rng):
    check_logits(random_weights(rng), rng.standard_normal((2, 3, 64, 64), np.float32))


@pytest.mark.network
def test_logits_with_trained_weights(device, rng):
    check_logits(resnet18.download_weights(), rng.standard_normal((1, 3, 224, 224), np.float32))


@pytest.mark.network
def test_the_command_names_the_likeliest_classes(device, tmp_path, monkeypatch, capsys):
    from PIL import Image

    path = tmp_path / "picture.png"
    Image.effect_mandelbrot((320, 240), (-2, -1, 1, 1), 40).save(path)
    monkeypatch.setattr("sys.argv", ["resnet18.py", str(path)])
    resnet18.main()
    percents, names = zip(*re.findall(r"([\d.]+)%  (.+)", capsys.readouterr().out), strict=True)

    image = (resnet18.read_image(path) / 255 - resnet18.MEAN) / resnet18.STD
    (logits,) = references.resnet18(resnet18.download_weights(), image.transpose(2, 0, 1)[None])
    best, labels = np.argsort(-logits)[:5], resnet18.download_labels()
    assert list(names) == [labels[index] for index in best]
    expected = 100 * np.exp(logits[best]) / np.exp(logits).sum()
    np.testing.assert_allclose(list(map(float, percents)), expected, atol=0.06)
