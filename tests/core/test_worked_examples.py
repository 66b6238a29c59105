"""Windows, paddings and strides worked out from Arm Compute Library's rules, in NumPy order."""

import numpy as np
import pytest

from gc_backend.core import (
    AccessWindowHorizontal,
    AccessWindowRectangle,
    AccessWindowStatic,
    AccessWindowTranspose,
    Padding,
    Steps,
    TensorInfo,
    Window,
    calculate_max_window,
    update_window_and_padding,
)


def memory(info):
    return info.padding, info.strides, info.offset_first_element, info.total_size


def test_horizontal_access_pads_each_row_to_whole_steps():
    info = TensorInfo((2, 13, 27), np.float32)
    window = calculate_max_window(info, Steps(8))
    assert window.dimensions == ((0, 2, 1), (0, 13, 1), (0, 32, 8))
    assert update_window_and_padding(window, AccessWindowHorizontal(info, 0, 8)) == (window, False)
    assert memory(info) == ((0, 5, 0, 0), (1664, 128, 4), 0, 3328)


def test_allocated_tensor_shrinks_the_window_instead():
    info = TensorInfo((2, 13, 27), np.float32)
    info.is_resizable = False
    access = AccessWindowHorizontal(info, 0, 8)
    window, changed = update_window_and_padding(calculate_max_window(info, Steps(8)), access)
    access.set_valid_region(window, info.valid_region)
    assert (window.x, changed, info.padding) == ((0, 24, 8), True, Padding())
    assert info.valid_region == ((0, 0, 0), (2, 13, 24))


def test_stencil_pads_every_side():
    info = TensorInfo((6, 10), np.float32)
    window = calculate_max_window(info, Steps(4))
    window, changed = update_window_and_padding(window, AccessWindowRectangle(info, -1, -1, 6, 3))
    assert (window.x, changed) == ((0, 12, 4), False)
    assert memory(info) == ((1, 3, 1, 1), (56, 4), 60, 448)


def test_stencil_that_skips_its_border_needs_no_padding():
    src, dst = TensorInfo((6, 10), np.float32), TensorInfo((6, 10), np.float32)
    border = Padding(1, 1, 1, 1)
    written = AccessWindowHorizontal(dst, 0, 4)
    window, changed = update_window_and_padding(
        calculate_max_window(src, Steps(4), True, border),
        AccessWindowRectangle(src, -1, -1, 6, 3),
        written,
    )
    written.set_valid_region(window, src.valid_region, True, border)
    assert (window.x, window.y, changed) == ((1, 9, 4), (1, 5, 1), False)
    assert src.padding == dst.padding == Padding()
    assert dst.valid_region == ((1, 1), (4, 8))


def test_auto_padding():
    info = TensorInfo((10, 10, 10), np.uint8)
    assert info.auto_padding()
    assert memory(info) == ((4, 36, 4, 4), (900, 50, 1), 204, 9000)


def test_static_access_pads_or_empties_the_window():
    info, allocated = TensorInfo((4, 5), np.float32), TensorInfo((4, 5), np.float32)
    allocated.is_resizable = False
    full = calculate_max_window(info)
    assert update_window_and_padding(full, AccessWindowStatic(info, -2, -1, 8, 5)) == (full, False)
    assert memory(info) == ((1, 3, 1, 2), (40, 4), 48, 240)
    window, changed = update_window_and_padding(full, AccessWindowStatic(allocated, -2, -1, 8, 5))
    assert (window.dimensions, changed) == (((0, 0, 1), (0, 0, 1)), True)


def test_transposed_access():
    src, dst = TensorInfo((6, 10), np.float32), TensorInfo((10, 6), np.float32)
    window, changed = update_window_and_padding(
        calculate_max_window(src, Steps(4, 4)),
        AccessWindowRectangle(src, 0, 0, 4, 4),
        AccessWindowTranspose(dst, 0, 0, 4, 4),
    )
    assert (window.x, window.y, changed) == ((0, 12, 4), (0, 8, 4), False)
    assert src.padding == dst.padding == (0, 2, 2, 0)
    assert (src.strides[-2], dst.strides[-2]) == (48, 32)


def test_split_and_subwindows():
    full = Window([(0, 40, 4)])
    parts = [full.split("x", index, 3) for index in range(3)]
    assert [part.x for part in parts] == [(0, 16, 4), (16, 28, 4), (28, 40, 4)]
    assert all(part.is_subwindow_of(full) for part in parts)
    for other in (2, 18, 4), (0, 40, 8), (28, 44, 4):
        assert not Window([other]).is_subwindow_of(full)


def test_slices_and_collapse():
    full = calculate_max_window((2, 3, 4, 8))
    planes = list(full.slices_2d())
    corners = [(plane.z.start, plane[0].start) for plane in planes]
    assert corners == [(0, 0), (1, 0), (2, 0), (0, 1), (1, 1), (2, 1)]
    assert {(plane.x, plane.y, plane.iterations) for plane in planes} == {(full.x, full.y, 32)}
    assert len(list(full.slices_3d())) == 2
    collapsed = full.collapse_if_possible(full, "z")
    assert collapsed.dimensions == ((0, 1, 1), (0, 6, 1), (0, 4, 1), (0, 8, 1))
    assert list(collapsed.slices_3d()) == [collapsed]


def test_subtensor():
    parent = TensorInfo((3, 17, 23), np.float32)
    view = parent.subtensor((2, 3, 4), (1, 2, 5))
    assert (view.strides, view.offset_first_element) == ((1564, 92, 4), 1768)
    with pytest.raises(ValueError, match="inside its parent"):
        parent.subtensor((3, 17, 13), (0, 0, 15))
