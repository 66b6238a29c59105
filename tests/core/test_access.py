import itertools
import math
import random

import numpy as np
import pytest

from gc_backend.core import (
    AccessWindowHorizontal,
    AccessWindowRectangle,
    AccessWindowStatic,
    AccessWindowTranspose,
    AccessWindowVertical,
    Padding,
    Steps,
    TensorInfo,
    ValidRegion,
    Window,
    calculate_max_window,
    update_window_and_padding,
)


def f32(*shape):
    return TensorInfo(shape, np.float32)


def fit(access, steps):
    return update_window_and_padding(calculate_max_window(access.info, steps), access)


def iterations(window):
    return list(itertools.product(range(*window.x), range(*window.y)))


def overhang(info, kind, block, point):
    """How far the block of one iteration sticks out of each side of the plane."""
    x, y, w, h, sx, sy = block
    i, j = point[::-1] if kind is AccessWindowTranspose else point
    left, top = math.floor(i * sx) + x, math.floor(j * sy) + y
    height, width = (1, 1, *info.shape)[-2:]
    return np.array([-top, left + w - width, top + h - height, -left])


@pytest.mark.parametrize("kind", [AccessWindowRectangle, AccessWindowTranspose])
@pytest.mark.parametrize("resizable", [True, False])
def test_padding_and_shrinking_match_a_walk_over_every_iteration(kind, resizable):
    rng = random.Random(0)
    for _ in range(400):
        info = f32(*(rng.randint(1, 12) for _ in range(rng.randint(0, 3))))
        before = Padding(*rng.choices(range(4), k=4))
        info.extend_padding(before)
        info.is_resizable = resizable
        offsets, sizes = rng.choices(range(-3, 3), k=2), rng.choices(range(1, 6), k=2)
        block = (*offsets, *sizes, *rng.choices([1, 1, 2, 0.5, 0.75], k=2))
        border = Padding(*rng.choices([0, 0, 0, 1], k=4))
        full = calculate_max_window(info, Steps(*rng.choices(range(1, 5), k=2)), True, border)

        window, changed = update_window_and_padding(full, kind(info, *block))

        needs = {point: overhang(info, kind, block, point) for point in iterations(full)}
        padding = np.max([before, *needs.values()], axis=0) if resizable else before
        fitting = [point for point, need in needs.items() if (need <= padding).all()]
        assert info.padding == tuple(padding)
        assert iterations(window) == fitting
        assert changed == (len(fitting) < len(needs))
        window.check_subwindow(full)


def test_others_are_padded_for_the_shrunken_window_only():
    free, allocated = f32(4, 10), f32(4, 10)
    allocated.is_resizable = False
    window, changed = update_window_and_padding(
        calculate_max_window(free, Steps(4)),
        AccessWindowHorizontal(free, 0, 7),
        AccessWindowHorizontal(allocated, 0, 4),
    )
    assert (window.x, changed, free.padding) == ((0, 8, 4), True, Padding(right=1))


def test_left_padding_is_not_counted_as_right_padding():
    info = f32(4, 10)
    info.extend_padding(Padding(left=8))
    info.is_resizable = False
    assert fit(AccessWindowHorizontal(info, 0, 4), Steps(4))[0].x == (0, 8, 4)


def test_a_scale_of_one_third_is_exact():
    info = f32(1)
    update_window_and_padding(Window([(0, 6, 3)]), AccessWindowHorizontal(info, 0, 1, 1 / 3))
    assert info.padding == Padding(right=1)


@pytest.mark.parametrize("shape", [(), (1,)])
@pytest.mark.parametrize(
    ("kind", "arguments", "padding"),
    [
        (AccessWindowHorizontal, (0, 4), (0, 3, 0, 0)),
        (AccessWindowVertical, (-1, 3), (1, 0, 1, 0)),
        (AccessWindowRectangle, (-1, 0, 3, 2), (0, 1, 1, 1)),
        (AccessWindowTranspose, (0, 0, 2, 4), (0, 1, 3, 0)),
        (AccessWindowStatic, (-2, -1, 2, 1), (1, 1, 0, 2)),
    ],
)
def test_ranks_below_two(shape, kind, arguments, padding):
    info, allocated = f32(*shape), f32(*shape)
    access = kind(info, *arguments)
    window, changed = fit(access, Steps(4))
    access.set_valid_region(window, info.valid_region)
    assert (window.ndim, changed, info.padding) == (len(shape), False, padding)
    assert info.valid_region.shape == shape

    allocated.is_resizable = False
    window, changed = fit(kind(allocated, *arguments), Steps(4))
    assert (window.is_empty, changed) == (True, True)


def test_an_empty_window_needs_nothing():
    info = f32(0, 5)
    for access in AccessWindowHorizontal(info, -1, 8), AccessWindowStatic(info, -1, -1, 8, 8):
        assert not fit(access, Steps(4))[1]
    assert info.padding == Padding()


def test_a_broadcast_dimension_touches_one_block():
    info = f32(3, 1)
    window = calculate_max_window((3, 16), Steps(4)).broadcast_if_dimension_le_one(info)
    update_window_and_padding(window, AccessWindowHorizontal(info, 0, 4))
    assert info.padding == Padding(right=3)


@pytest.mark.parametrize("extend_parent", [False, True])
def test_a_view_beside_neighbours_shrinks_the_window(extend_parent):
    parent = f32(4, 12)
    parent.extend_padding(Padding(right=4))
    view = parent.subtensor((4, 6), (0, 0), extend_parent=extend_parent)
    window, changed = fit(AccessWindowHorizontal(view, 0, 4), Steps(4))
    assert (window.x, changed, parent.padding) == ((0, 4, 4), True, Padding(right=4))


def test_a_view_of_whole_rows_pads_x_and_shrinks_y():
    parent = f32(8, 6)
    view = parent.subtensor((3, 6), (1, 0))
    window, _ = fit(AccessWindowRectangle(view, 0, 0, 4, 2), Steps(4, 2))
    assert (window.x, window.y, parent.padding) == ((0, 8, 4), (0, 2, 2), Padding(right=2))


def test_views_of_views_and_strided_views_shrink_the_window():
    parent = f32(4, 12)
    nested = parent.subtensor((4, 6), (0, 0)).subtensor((2, 6), (0, 0))
    for view in nested, TensorInfo.from_layout(parent.layout.select(np.s_[:, ::2])):
        assert fit(AccessWindowHorizontal(view, 0, 4), Steps(4))[0].x == (0, 4, 4)
    assert parent.padding == Padding()


@pytest.mark.parametrize(
    ("kind", "arguments", "region"),
    [
        (AccessWindowHorizontal, (0, 4), ((3, 2, 1), (2, 4, 7))),
        (AccessWindowTranspose, (0, 0, 1, 4), ((3, 1, 2), (2, 7, 4))),
        (AccessWindowStatic, (2, 3, 5, 20), ((3, 3, 2), (2, 7, 3))),
    ],
)
def test_valid_regions_with_anchors_away_from_zero(kind, arguments, region):
    info = f32(8, 10, 10)
    window = Window([(3, 7, 1), (0, 10, 1), (0, 8, 4)])
    kind(info, *arguments).set_valid_region(window, ValidRegion((2, 2, 1), (3, 4, 9)))
    assert info.valid_region == region


def test_the_border_counts_only_if_undefined():
    info, border = f32(6, 8), Padding(1, 2, 0, 3)
    access, window = AccessWindowHorizontal(info, 0, 1), calculate_max_window(info)
    access.set_valid_region(window, info.valid_region, False, border)
    assert info.valid_region == ((0, 0), (6, 8))
    access.set_valid_region(window, info.valid_region, True, border)
    assert info.valid_region == ((1, 3), (5, 3))


def test_an_empty_window_leaves_nothing_valid():
    info = f32(6, 8)
    access = AccessWindowStatic(info, 0, 0, 8, 6)
    access.set_valid_region(Window([(0, 6, 1), (0, 0, 1)]), info.valid_region)
    assert info.valid_region.shape == (0, 0)


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: AccessWindowHorizontal(None, 0, 4), TypeError),
        (lambda: AccessWindowHorizontal(f32(4), 0, -4), ValueError),
        (lambda: AccessWindowHorizontal(f32(4), 0, 4, "2"), TypeError),
        (lambda: AccessWindowHorizontal(f32(4), 0, 4, 0), ValueError),
        (lambda: AccessWindowVertical(f32(4), 0, 4, np.nan), ValueError),
        (lambda: AccessWindowStatic(f32(4), 2, 0, 1, 1), ValueError),
        (lambda: update_window_and_padding(Window([(0, 6, 4)])), ValueError),
    ],
)
def test_bad_arguments(make, error):
    with pytest.raises(error):
        make()


def test_a_refused_update_pads_nothing():
    info = f32(5)
    with pytest.raises(TypeError, match="access windows"):
        update_window_and_padding(Window([(0, 8, 4)]), AccessWindowHorizontal(info, 0, 4), info)
    assert info.padding == Padding()
