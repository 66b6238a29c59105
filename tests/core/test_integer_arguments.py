"""Wherever an integer is expected, NumPy's are taken and floats, bools and None are not."""

import numpy as np
import pytest

from gc_backend import core

LAYOUT = core.Layout.dense((1, 4), np.dtype(np.float32))
WINDOW = core.calculate_max_window((4, 4))


def info():
    return core.TensorInfo((4, 4), np.float32)


def after(change):
    changed = info()
    change(changed)
    return changed


def padded_by(access):
    core.update_window_and_padding(WINDOW, access)
    return access.info


CALLS = {
    "offset": lambda one: core.Quantization(1.0, one),
    "shape": core.as_shape,
    "extent": lambda one: core.TensorInfo((one, 2), np.uint8),
    "broadcast_shapes": lambda one: core.broadcast_shapes("add", (one,), (1,)),
    "axis": lambda one: core.normalize_axis("sum", one, 2),
    "ceil_div": lambda one: core.ceil_div(one, one),
    "round_up": lambda one: core.round_up(one, one),
    "transpose": lambda one: LAYOUT.transpose((one, 0)),
    "reshape": lambda one: LAYOUT.reshape((4, one)),
    "broadcast_to": lambda one: LAYOUT.broadcast_to((one, 1, 4)),
    "coords": lambda one: info().subtensor((2, 2), (one, 0)),
    "padding": lambda one: after(lambda x: x.extend_padding(core.Padding(one))).layout,
    "region": lambda one: after(lambda x: setattr(x, "valid_region", ((one, 0), (1, 1)))),
    "steps": core.Steps,
    "dimension": lambda one: core.Window([(0, 4, one)]),
    "window axis": lambda one: WINDOW[one],
    "split index": lambda one: WINDOW.split("x", one, 2),
    "split total": lambda one: WINDOW.split("x", 0, one),
    "slices": lambda one: list(WINDOW.slices(one)),
    "border": lambda one: core.calculate_max_window((4, 4), core.Steps(), True, core.Padding(one)),
    "rectangle": lambda one: padded_by(core.AccessWindowRectangle(info(), one, 0, 2, 2)),
    "static": lambda one: padded_by(core.AccessWindowStatic(info(), -1, 0, one, 2)),
}


@pytest.mark.parametrize("name", CALLS)
def test_only_integers_are_taken(name):
    call = CALLS[name]
    for one in np.uint8(1), np.int64(1):
        assert repr(call(one)) == repr(call(1))
    for other in 1.0, np.float32(1), True, np.True_, None:
        with pytest.raises(TypeError, match="must be an integer"):
            call(other)
