import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gc_backend.core import Padding, Steps, TensorInfo, ValidRegion, Window, calculate_max_window

seeded = settings(derandomize=True, deadline=None)
dimensions = st.builds(
    lambda start, count, step: (start, start + count * step, step),
    st.integers(0, 3),
    st.sampled_from([1, 2, 3, 5, 0]),
    st.integers(1, 3),
)
windows = st.lists(dimensions, max_size=4).map(Window)


def points(window):
    return list(itertools.product(*(range(*dimension) for dimension in window.dimensions)))


def test_dimensions_go_by_name_or_axis():
    window = Window([(0, 3, 1), (0, 8, 4)])
    assert window["x"] == window[1] == window[-1] == window.x == (0, 8, 4)
    assert window["y"] == window[0] == window.y == (0, 3, 1)
    assert window["z"] == window.z == (0, 1, 1)
    with pytest.raises(np.exceptions.AxisError):
        window[2]
    with pytest.raises(ValueError, match="'x', 'y', 'z'"):
        window["width"]


def test_window_is_an_immutable_value():
    window = Window([(0, 8, 4)])
    assert window.replace("x", (4, 8, 4)) == Window([(4, 8, 4)])
    assert len({window, Window([[0, 8, 4]]), pickle.loads(pickle.dumps(window))}) == 1
    with pytest.raises(AttributeError):
        window.dimensions = ()


def test_replacing_beyond_the_rank_adds_axes_only_if_it_must():
    window = Window([(0, 8, 4)])
    assert window.replace("z", (0, 1, 1)) == window
    assert window.replace("z", (0, 2, 1)).dimensions == ((0, 2, 1), (0, 1, 1), (0, 8, 4))


@seeded
@given(windows, st.sampled_from("xyz"), st.integers(1, 6))
def test_split_parts_cover_the_window_once(full, dim, total):
    parts = [full.split(dim, index, total) for index in range(total)]
    assert all(part.is_subwindow_of(full) for part in parts)
    assert sorted(point for part in parts for point in points(part)) == points(full)
    counts = [part[dim].iterations for part in parts]
    assert counts == [len(part) for part in np.array_split(range(*full[dim]), total)]


@seeded
@given(windows, st.integers(0, 5))
def test_slices_cover_the_window_in_order_and_respect_outer_steps(full, n):
    slices = list(full.slices(n))
    assert [point for part in slices for point in points(part)] == points(full)
    assert full.iterations == len(points(full))
    for part in slices:
        part.check_subwindow(full)
        assert not part.is_empty
        assert part.dimensions[::-1][:n] == full.dimensions[::-1][:n]
        assert all(outer.iterations == 1 for outer in part.dimensions[::-1][n:])


def test_huge_windows_cost_nothing():
    full = Window([(0, 10**30, 1)] * 3)
    assert next(full.slices_2d()).z == (0, 1, 1)
    assert full.split("x", 5, 10**30).x == (5, 6, 1)
    assert list(full.replace("x", (0, 0, 1)).slices_2d()) == []


@pytest.mark.parametrize(("index", "total"), [(2, 2), (-1, 2), (0, 0)])
def test_split_needs_an_existing_part(index, total):
    with pytest.raises(ValueError, match="split"):
        Window([(0, 4, 1)]).split("x", index, total)


@pytest.mark.parametrize(
    ("dimensions", "rule"),
    [
        ([(8, 4, 4)], "x must not end before"),
        ([(0, 6, 4)], "x must span a whole number of steps"),
        ([(28, 44, 4)], "x must lie inside"),
        ([(-4, 4, 4)], "x must lie inside"),
        ([(0, 40, 8)], "x must have the step"),
        ([(2, 18, 4)], "x must start on a step"),
        ([], "rank"),
        ([(0, 1, 1), (0, 40, 4)], "rank"),
    ],
)
def test_subwindow_errors_name_the_rule(dimensions, rule):
    with pytest.raises(ValueError, match=rule):
        Window(dimensions).check_subwindow(Window([(0, 40, 4)]))


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: Window([(0, 4)]), TypeError),
        (lambda: Window(None), TypeError),
        (lambda: Window([(4, 0, -1)]), ValueError),
        (lambda: Window(itertools.repeat((0, 1, 1))), ValueError),
        (lambda: Window([]).is_subwindow_of(None), TypeError),
        (lambda: Window([]).slices(-1), ValueError),
        (lambda: Steps(0), ValueError),
        (lambda: calculate_max_window((4,), 4), TypeError),
        (lambda: calculate_max_window((4,), Steps(), Padding(1)), TypeError),
    ],
)
def test_bad_arguments(make, error):
    with pytest.raises(error):
        make()


def test_collapse_stops_before_last():
    full = calculate_max_window((2, 3, 4, 8), Steps(4))
    assert full.collapse(full, "x", "z") == Window([(0, 2, 1), (0, 3, 1), (0, 1, 1), (0, 32, 4)])
    assert full.collapse(full, 2, 0) == Window([(0, 2, 1), (0, 1, 1), (0, 12, 1), (0, 8, 4)])
    assert full.collapse(full, 0) == full
    assert Window([]).collapse(Window([]), "z") == Window([])
    with pytest.raises(ValueError, match="outside first"):
        full.collapse(full, "z", "x")


@pytest.mark.parametrize("dim", ["y", "z", 0])
@pytest.mark.parametrize("index", [0, 1])
def test_partial_dimensions_do_not_collapse(dim, index):
    full = calculate_max_window((2, 3, 4, 8))
    part = full.split(dim, index, 2)
    assert part.collapse_if_possible(full, "y") == part
    with pytest.raises(ValueError, match="cover the full window"):
        part.collapse(full, "y")


def test_stepped_and_broadcast_dimensions_do_not_collapse():
    for full in Window([(0, 4, 2), (0, 8, 1)]), Window([(0, 0, 0), (0, 8, 1)]):
        assert full.collapse_if_possible(full, "x") == full


def test_broadcast_dimensions_survive_every_operation():
    full = calculate_max_window((2, 3, 8), Steps(4)).broadcast_if_dimension_le_one((3, 1))
    assert full.dimensions == ((0, 0, 0), (0, 3, 1), (0, 0, 0))
    assert full.iterations == 3
    for window in full.replace("y", (0, 1, 1)), full.split("y", 1, 2), *full.slices(1):
        assert (window.x.is_broadcast, window.z.is_broadcast) == (True, True)
    parts = [full.split("x", index, 2) for index in range(2)]
    assert [(part.iterations, part.is_subwindow_of(full)) for part in parts] == [
        (3, True),
        (0, True),
    ]


def test_max_window_follows_the_valid_region():
    info = TensorInfo((4, 6, 8, 10), np.float32)
    info.valid_region = ValidRegion((1, 2, 3, 4), (2, 3, 4, 5))
    window = calculate_max_window(info, Steps(4, 3, 2), border=Padding(1, 1, 1, 1))
    assert window.dimensions == ((1, 3, 1), (2, 5, 2), (3, 9, 3), (4, 12, 4))


@pytest.mark.parametrize("shape", [(), (1,), (5,), (0,), (0, 3), (3, 0), (0, 1, 1), (1,) * 6])
def test_max_window_keeps_the_rank(shape):
    window = calculate_max_window(shape, Steps(4, 4))
    window.validate()
    assert (window.ndim, window.is_empty) == (len(shape), 0 in shape)


@pytest.mark.parametrize("shape", [(), (9,), (2, 9)])
def test_a_border_can_leave_nothing(shape):
    assert calculate_max_window(shape, Steps(4), True, Padding(1, 1, 1, 1)).is_empty
