"""Views, host arrays in any layout, assignment and overlap."""

import numpy as np
import pytest

import gc_backend as gcb
from tests.support import Guarded, Scattered, assert_same, random_array

KEYS = [
    np.s_[1:, ::2],
    np.s_[::-1, :, ::-3],
    np.s_[2],
    np.s_[..., 5],
    np.s_[1, 2, 3, ...],
    np.s_[:, None, 1:-1, 1:],
    np.s_[3:1],
]


def unaligned(array):
    raw = np.empty(array.nbytes + 1, np.uint8)
    moved = raw[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


HOST_LAYOUTS = {
    "Fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, -1)[..., ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "read-only": lambda array: np.broadcast_to(array, array.shape),
    "unaligned": unaligned,
    "memoryview": memoryview,
}


@pytest.mark.parametrize("dtype", ["float32", "int16"])
@pytest.mark.parametrize("layout", HOST_LAYOUTS)
def test_host_arrays_in_any_layout(device, rng, layout, dtype):
    clean = random_array(rng, (5, 7), dtype)
    held = HOST_LAYOUTS[layout](clean)
    assert_same(gcb.asarray(held), clean)
    assert_same(gcb.add(held, held), clean + clean)
    written, assigned = gcb.zeros((2, 5, 7), dtype)
    written.write(held)
    assigned[...] = held
    assert_same(written, clean)
    assert_same(assigned, clean)


def test_uploads_and_reads_are_copies(device):
    host = np.float32([1, 2, 3])
    x = gcb.asarray(host)
    host[:] = 0
    x.numpy()[:] = 0
    assert x.tolist() == [1, 2, 3]


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("key", KEYS, ids=str)
def test_views_read_and_assign_as_in_numpy(device, rng, key, dtype):
    expected = random_array(rng, (4, 6, 9), dtype)
    whole = Scattered(expected, device)
    assert_same(whole.tensor[key], expected[key])
    for value in (7, random_array(rng, expected[key].shape, dtype)):
        whole.tensor[key] = expected[key] = value
        assert_same(whole.numpy(), expected)


@pytest.mark.parametrize("dtype", ["uint8", "float16"])
def test_every_start_and_end_within_a_word(device, cramped, rng, dtype):
    for each in (device, cramped):
        for shift in range(5):
            for length in (2, 3, 4, 5, 17):
                a, b = random_array(rng, (2, length), dtype)
                out = Guarded(a.shape, dtype, each, shift=shift)
                gcb.add(a, b, out=out.tensor)
                assert_same(out.numpy(), a + b)
                out.tensor.write(a)
                assert_same(out.numpy(), a)


def test_interleaved_views_share_words(device, rng):
    planes = random_array(rng, (3, 1001), "uint8")
    pixels = gcb.zeros((1001, 3), np.uint8)
    for channel, plane in enumerate(planes):
        pixels[:, channel] = plane
    assert_same(pixels, planes.T)


@pytest.mark.parametrize(
    ("dtype", "shape", "axes"),
    [
        ("float32", (67, 45), (1, 0)),
        ("float16", (3, 33, 70), (0, 2, 1)),
        ("int8", (20, 2, 35), (2, 1, 0)),
    ],
)
def test_transposed_copy(either_kind, rng, dtype, shape, axes):
    x = random_array(rng, shape, dtype)
    out = Guarded(x.transpose(axes).shape, dtype, either_kind)
    out.tensor[...] = gcb.asarray(x, device=either_kind).transpose(axes)
    assert_same(out.numpy(), x.transpose(axes))


def test_reshape_is_a_view_only_where_numpy_gives_one(device, rng):
    x = random_array(rng, (4, 6), "float32")
    tensor = gcb.asarray(x)
    view, copied = tensor.reshape(2, -1), tensor.T.reshape(-1)
    tensor[...] = 0
    assert not view.numpy().any()
    assert_same(copied, x.T.reshape(-1))


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (lambda x: x, lambda x: x),
        (lambda x: x[:-1], lambda x: x[1:]),
        (lambda x: x[1:], lambda x: x[:-1]),
        (lambda x: x.reshape(-1)[:-1], lambda x: x.reshape(-1)[1:]),
        (lambda x: x[::-1], lambda x: x),
        (lambda x: x.T, lambda x: x),
        (lambda x: x[0], lambda x: x),
        (lambda x: x[:, ::2], lambda x: x[:, 1::2]),
    ],
    ids=["same", "ahead", "behind", "by one", "reversed", "transposed", "broadcast", "interleaved"],
)
def test_overlap_acts_as_if_inputs_were_copied(device, rng, source, target):
    expected = random_array(rng, (200, 200), "float32")
    x = gcb.asarray(expected)
    gcb.add(source(x), target(x), out=target(x))
    target(expected)[...] = source(expected) + target(expected)
    assert_same(x, expected)
    target(x)[...] = source(x)
    target(expected)[...] = source(expected).copy()
    assert_same(x, expected)


def test_augmented_assignment_to_a_view_is_one_dispatch(device):
    x = gcb.zeros((4, 4))
    before = device.statistics()["dispatches"]
    x[1:] += 1
    assert device.statistics()["dispatches"] == before + 1
    assert x.numpy().sum() == 12


def test_assignment_broadcasts_and_drops_leading_ones(device):
    x = gcb.zeros((2, 3))
    x[...] = [1, 2, 3]
    x[0] = np.float32([[[4, 5, 6]]])
    assert x.tolist() == [[4, 5, 6], [1, 2, 3]]


def test_quantized_assignment_takes_real_scalars_and_stored_arrays(device):
    x = gcb.zeros(3, np.uint8, quantization=gcb.Quantization(0.5, 10))
    x[0] = 2
    x[1:] = [2, 3]
    assert x.tolist() == [14, 2, 3]


def test_a_view_outlives_its_parent(device):
    view = gcb.asarray(np.arange(1000, dtype=np.int32))[900:]
    gcb.zeros(1000, np.int32)
    assert_same(view, np.arange(900, 1000, dtype=np.int32))


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        (np.ones(2, "int8"), ValueError, r"\(2,\)"),
        (np.ones((2, 3), "int8"), ValueError, r"\(2, 3\)"),
        (np.ones(3, "uint8"), TypeError, "assignment.*cast"),
        (0.5, TypeError, "assignment.*cast"),
        ([0.5, 1.5, 2.5], TypeError, "assignment.*cast"),
        (128, ValueError, "assignment.*128"),
        ([1, 2, 128], ValueError, "128"),
    ],
)
def test_refused_assignment_writes_nothing(device, value, error, message):
    x = gcb.asarray(np.int8([1, 2, 3]))
    with pytest.raises(error, match=message):
        x[...] = value
    assert x.tolist() == [1, 2, 3]
