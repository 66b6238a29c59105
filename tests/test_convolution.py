"""conv2d and ConvolutionKernel against a float64 sum over the filter's taps."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gc_backend as gcb
from gc_backend.kernels import ConvolutionKernel
from gc_backend.kernels.tensor_cores import subgroup_matrix
from tests.support import Guarded, assert_sum_close, random_array


def correlate(x, weight, stride=1, padding=0, dilation=1, groups=1, padding_after=None):
    after = padding if padding_after is None else padding_after
    stride, before, dilation, after = (
        np.broadcast_to(v, 2) for v in (stride, padding, dilation, after)
    )
    x = np.pad(x.astype(np.float64), [(0, 0), (0, 0), *zip(before, after, strict=True)])
    reach = (np.array(weight.shape[2:]) - 1) * dilation + 1
    windows = np.lib.stride_tricks.sliding_window_view(x, tuple(reach), axis=(2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    windows = windows.reshape(len(x), groups, -1, *windows.shape[2:])
    filters = weight.astype(np.float64).reshape(groups, -1, *weight.shape[1:])
    result = np.einsum("ngcyxij,gocij->ngoyx", windows, filters)
    return result.reshape(len(x), -1, *result.shape[3:])


def run(rng, device, dtype, image, filters, variant=None, *, parts=None, **options):
    x, weight, bias = (random_array(rng, s, dtype) for s in (image, filters, filters[:1]))
    reference = correlate(x, weight, **options) + bias[:, None, None]
    magnitude = correlate(np.abs(x), np.abs(weight), **options) + np.abs(bias)[:, None, None]
    # NaNs round the image show up if the shader reads where it should supply zeros.
    framed = np.pad(x, [(0, 0), (0, 0), (1, 1), (4, 4)], constant_values=np.nan)
    src = gcb.asarray(framed, device=device)[:, :, 1:-1, 4:-4]
    if not np.any(options.get("padding", 0)):
        src = src.copy()
    w, b = gcb.asarray(weight, device=device), gcb.asarray(bias, device=device)
    out = Guarded(reference.shape, dtype, device)
    if variant is None and parts is None:
        gcb.conv2d(src, w, b, **options, out=out.tensor)
    else:
        kernel = ConvolutionKernel()
        kernel.configure(
            src.info,
            w.info,
            out.tensor.info,
            bias=b.info,
            **options,
            device=device,
            variant=variant,
        )
        for part in range(2):
            kernel.run(src, w, out.tensor, bias=b, window=kernel.window.split(parts or 0, part, 2))
    assert_sum_close(out.numpy(), reference, magnitude, weight[0].size + 1)


@pytest.mark.parametrize(
    ("dtype", "image", "filters", "options"),
    [
        (np.float32, (2, 8, 14, 14), (16, 8, 3, 3), {"padding": 1}),
        (np.float32, (2, 3, 17, 19), (9, 3, 7, 7), {"stride": 2, "padding": 3}),
        (np.float32, (3, 16, 6, 6), (12, 16, 1, 1), {}),
        (np.float16, (2, 16, 7, 7), (12, 16, 1, 1), {"stride": 2}),
        (
            np.float16,
            (2, 6, 9, 11),
            (8, 3, 2, 3),
            {"groups": 2, "dilation": (2, 1), "padding": (0, 2)},
        ),
        (np.float32, (1, 4, 8, 9), (5, 4, 3, 2), {"padding": (1, 0), "padding_after": (0, 2)}),
        (np.float32, (2, 5, 9, 8), (10, 1, 3, 3), {"groups": 5, "padding": 1, "stride": 2}),
        (np.float32, (2, 4, 3, 3), (6, 4, 3, 3), {}),
    ],
)
def test_layers(rng, either_kind, dtype, image, filters, options):
    run(rng, either_kind, dtype, image, filters, **options)


@pytest.mark.parametrize("variant", ["split_k", "tile_64x128", "direct"])
def test_variants(rng, device, variant):
    run(rng, device, np.float32, (2, 20, 7, 7), (24, 20, 3, 3), variant, padding=1)


@pytest.mark.cooperative
def test_float16_uses_cooperative_matrices_where_there_are_any(rng, device):
    variant = "subgroup_matrix" if subgroup_matrix(device.limits) else "tile_32x32"
    run(rng, device, np.float16, (2, 16, 7, 7), (24, 16, 3, 3), variant, padding=1)


@pytest.mark.cooperative
@pytest.mark.parametrize(
    ("dtype", "image", "filters", "parts", "options"),
    [
        (np.float16, (2, 20, 7, 7), (24, 20, 3, 3), "x", {"padding": 1}),
        (np.float16, (1, 128, 4, 4), (40, 128, 3, 3), 0, {"padding": 1}),
        (np.float16, (3, 64, 6, 6), (12, 64, 1, 1), 0, {"stride": 2}),
        (np.float16, (2, 16, 5, 6), (8, 16, 3, 2), "z", {}),
        (
            np.float32,
            (2, 6, 9, 11),
            (8, 3, 2, 3),
            "y",
            {"groups": 2, "dilation": (2, 1), "stride": (2, 3), "padding": (1, 2)},
        ),
    ],
)
def test_channels_last(rng, either_kind, dtype, image, filters, parts, options):
    # The copies' scratch memory may be this, and what fills up their channels must be zeros.
    for size in 2 ** np.arange(9, 16):
        gcb.asarray(np.full((2, size), np.nan, dtype), device=either_kind)
    run(rng, either_kind, dtype, image, filters, "channels_last", parts=parts, **options)


@pytest.mark.parametrize("dimension", ["x", "y", "z"])
def test_sub_windows(rng, device, dimension):
    options = {"padding": 1, "stride": 2, "groups": 2}
    run(rng, device, np.float32, (2, 4, 11, 12), (6, 2, 3, 3), parts=dimension, **options)


def test_images_beyond_the_limits(rng, cramped):
    run(rng, cramped, np.float32, (2, 4, 24, 24), (4, 4, 3, 3), padding=1)


@settings(max_examples=6)
@given(
    size=st.tuples(st.integers(7, 20), st.integers(7, 20)),
    taps=st.tuples(st.integers(1, 4), st.integers(1, 4)),
    channels=st.tuples(st.integers(1, 5), st.integers(1, 5)),
    options=st.fixed_dictionaries(
        {
            "stride": st.tuples(st.integers(1, 3), st.integers(1, 3)),
            "padding": st.tuples(st.integers(0, 4), st.integers(0, 4)),
            "dilation": st.integers(1, 2),
            "groups": st.integers(1, 3),
        }
    ),
)
def test_random_layers(size, taps, channels, options):
    groups, rng = options["groups"], np.random.default_rng(size)
    image, filters = (2, channels[0] * groups, *size), (channels[1] * groups, channels[0], *taps)
    run(rng, gcb.default_device(), np.float32, image, filters, **options)


def test_one_filter_on_large_images_needs_no_scratch(device):
    shapes = ((8, 3, 1024, 1024), (1, 3, 7, 7), (8, 1, 1018, 1018))
    kernel = ConvolutionKernel()
    kernel.configure(*[gcb.TensorInfo(shape, np.float32) for shape in shapes])
    assert kernel.tmp_tensor_info is None


def test_same_padding_and_a_single_image(rng, device):
    x, weight = (
        random_array(rng, (3, 8, 9), np.float32),
        random_array(rng, (4, 3, 2, 3), np.float32),
    )
    options = {"padding": (0, 1), "padding_after": 1}
    reference, magnitude = (
        correlate(x[None], weight, **options),
        correlate(abs(x[None]), abs(weight), **options),
    )
    assert_sum_close(gcb.conv2d(x, weight, padding="same").numpy(), reference[0], magnitude[0], 18)


def test_empty_batches_and_channels(device):
    weight, bias = np.ones((2, 3, 3, 3), np.float32), np.float32([1, 2])
    assert gcb.conv2d(np.ones((0, 3, 5, 5), np.float32), weight).shape == (0, 2, 3, 3)
    result = gcb.conv2d(np.ones((1, 0, 3, 3), np.float32), weight[:, :0], bias)
    assert result.numpy().ravel().tolist() == [1, 2]


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        ((1, 4, 5, 5), {}, "must have 3 channels"),
        ((1, 3, 2, 5), {}, "must fit"),
        ((5, 5), {}, "must be"),
        ((1, 3, 5, 5), {"stride": 0}, "stride"),
        ((1, 3, 5, 5), {"padding": "same", "stride": 2}, "stride 1"),
        ((1, 3, 5, 5), {"bias": np.zeros(3, np.float32)}, "bias"),
    ],
)
def test_refusals(device, image, options, message):
    with pytest.raises(ValueError, match=message):
        gcb.conv2d(np.zeros(image, np.float32), np.zeros((2, 3, 3, 3), np.float32), **options)
