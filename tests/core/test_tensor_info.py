import numpy as np
import pytest

from gc_backend.core import Padding, Quantization, TensorInfo, ValidRegion, intersect_valid_regions


def f32(*shape):
    return TensorInfo(shape, np.float32)


@pytest.mark.parametrize("shape", [(), (1,), (5,), (4, 1, 1), (1, 1, 4), (2, 3, 1, 2, 3, 2)])
def test_unpadded_info_matches_numpy(shape):
    info, array = TensorInfo(shape, ">i2"), np.zeros(shape, np.int16)
    for name in "shape", "dtype", "ndim", "size", "strides":
        assert getattr(info, name) == getattr(array, name)
    assert (info.element_size, info.total_size) == (2, array.nbytes)
    assert (info.is_resizable, info.is_view) == (True, False)
    assert info.valid_region == ((0,) * len(shape), shape)


@pytest.mark.parametrize("shape", [(), (5,), (3, 5), (2, 1, 3, 5)])
def test_padding_surrounds_each_plane(shape):
    info = f32(*shape)
    assert info.extend_padding(Padding(1, 2, 3, 4))
    planes = np.atleast_2d(np.zeros(shape, np.float32))
    buffer = np.pad(planes, [(0, 0)] * (planes.ndim - 2) + [(1, 3), (4, 2)])
    assert info.strides == buffer.strides[buffer.ndim - len(shape) :]
    assert info.offset_first_element == buffer[..., 1:, 4:].ctypes.data - buffer.ctypes.data
    assert (info.total_size, info.is_view) == (buffer.nbytes, False)


def test_empty_and_huge_infos():
    assert (f32(3, 0).size, f32(3, 0).total_size, f32(3, 0).is_view) == (0, 0, False)
    assert f32(2**30, 2**30).total_size == 2**62


def test_padding_only_grows_and_only_while_resizable():
    info = f32(3, 5)
    assert info.extend_padding(Padding(top=2, right=1))
    assert info.extend_padding(Padding(top=1, right=3))
    assert not info.extend_padding(Padding(top=2))
    with pytest.raises(ValueError, match="at least 0"):
        info.extend_padding(Padding(left=-1))
    info.is_resizable = False
    with pytest.raises(ValueError, match="configure first"):
        info.extend_padding(Padding(left=1))
    assert info.padding == (2, 3, 0, 0)
    info.is_resizable = True
    assert info.extend_padding(Padding(left=1))


@pytest.mark.parametrize(("shape", "padding"), [((), (0, 0, 0, 0)), ((5,), (0, 36, 0, 4))])
def test_auto_padding_of_low_ranks(shape, padding):
    info = f32(*shape)
    assert info.auto_padding() == any(padding)
    assert info.padding == padding


def test_quantization_is_checked():
    with pytest.raises(ValueError, match="offset"):
        TensorInfo(3, np.uint8, Quantization(1, -1))


@pytest.mark.parametrize(
    "region", [((0,), (3,)), ((1, 0), (3, 5)), ((-1, 0), (1, 1)), ((0,), (3, 5))]
)
def test_valid_region_must_lie_inside(region):
    with pytest.raises(ValueError, match="valid_region"):
        f32(3, 5).valid_region = ValidRegion(*region)


def test_intersection_works_on_ends_not_sizes():
    first, second = ValidRegion((2, 1), (4, 8)), ValidRegion((3, 0), (5, 4))
    assert intersect_valid_regions(first, second) == ((3, 1), (3, 3))
    assert intersect_valid_regions(first, second, ValidRegion((0, 0), (1, 9))).shape == (0, 3)
    with pytest.raises(ValueError, match="ranks"):
        intersect_valid_regions(first, ValidRegion((0,), (1,)))


@pytest.mark.parametrize(
    ("key", "total_size", "is_view"),
    [
        (..., None, False),
        (..., 96, False),
        (np.s_[:2], 96, True),
        (np.s_[2:], None, True),
        (np.s_[::-1], None, True),
    ],
)
def test_from_layout(key, total_size, is_view):
    layout = f32(4, 6).layout.select(key)
    info = TensorInfo.from_layout(layout, total_size=total_size)
    assert (info.layout, info.total_size, info.is_view) == (layout, 96, is_view)
    assert info.strides == np.zeros((4, 6), np.float32)[key].strides
    assert (info.padding, info.is_resizable) == (Padding(), False)


def test_a_strided_view_cannot_become_resizable():
    info = TensorInfo.from_layout(f32(4, 6).layout.transpose())
    with pytest.raises(ValueError, match="fixed"):
        info.is_resizable = True


def test_subtensor_follows_its_parent():
    parent = f32(6, 8)
    view = parent.subtensor((4, 4), (1, 2))
    nested = view.subtensor((2, 2), (1, 1))
    parent.extend_padding(Padding(1, 1, 1, 1))
    assert view.layout == parent.layout.select(np.s_[1:5, 2:6])
    assert nested.layout == parent.layout.select(np.s_[2:4, 3:5])
    assert (nested.is_view, nested.total_size, nested.padding) == (True, 320, Padding())
    assert nested.is_resizable
    parent.is_resizable = False
    assert not nested.is_resizable


def test_subtensor_forwards_padding_along_the_axes_it_spans():
    parent = f32(6, 8)
    rows, columns = parent.subtensor((2, 8), (1, 0)), parent.subtensor((6, 2), (0, 1))
    assert rows.extend_padding(Padding(right=2))
    assert columns.extend_padding(Padding(top=1))
    with pytest.raises(ValueError, match="full height"):
        rows.extend_padding(Padding(bottom=1, left=5))
    with pytest.raises(ValueError, match="full width"):
        columns.extend_padding(Padding(left=1))
    assert parent.padding == (1, 2, 0, 0)
    assert (rows.padding, columns.padding) == ((0, 2, 0, 0), (1, 0, 0, 0))


def test_extend_parent_grows_the_parent_but_lends_no_neighbour():
    parent = f32(2, 3)
    parent.valid_region = ValidRegion((0, 0), (1, 1))
    left = parent.subtensor((2, 3), (0, 0), extend_parent=True)
    left.extend_padding(Padding(right=1))
    assert left.padding.right == 1
    right = parent.subtensor((2, 4), (0, 3), extend_parent=True)
    assert (parent.shape, parent.valid_region.shape, left.padding.right) == ((2, 7), (2, 7), 0)
    assert right.extend_padding(Padding(right=2))
    assert left.strides == right.strides == (36, 4)
    with pytest.raises(ValueError, match="cannot grow"):
        left.subtensor((2, 4), (0, 0), extend_parent=True)
    parent.is_resizable = False
    with pytest.raises(ValueError, match="resizable"):
        parent.subtensor((3, 3), (0, 0), extend_parent=True)


@pytest.mark.parametrize(("shape", "coords"), [((2,), (0,)), ((2, 2), (0,)), ((2, 2), (-1, 0))])
def test_subtensor_needs_a_box_of_the_parents_rank(shape, coords):
    with pytest.raises(ValueError, match="subtensor"):
        f32(4, 4).subtensor(shape, coords)


def test_repr_shows_what_is_not_the_default():
    info = f32(3, 5)
    assert repr(info) == "TensorInfo((3, 5), float32)"
    info.extend_padding(Padding(right=3))
    info.is_resizable = False
    assert repr(info) == "TensorInfo((3, 5), float32, padding=(0, 3, 0, 0), not resizable)"
    assert "view with strides=(32, 4), offset=36" in repr(info.subtensor((1, 1), (1, 1)))
