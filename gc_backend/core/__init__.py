"""Tensor metadata, windows and padding. Pure Python: nothing here needs a device."""

from gc_backend.core.access import (
    AccessWindow,
    AccessWindowHorizontal,
    AccessWindowRectangle,
    AccessWindowStatic,
    AccessWindowTranspose,
    AccessWindowVertical,
    update_window_and_padding,
)
from gc_backend.core.errors import CompileError, DeviceError
from gc_backend.core.layout import Layout, dense_strides, resolve_reshape
from gc_backend.core.regions import Padding, ValidRegion, intersect_valid_regions
from gc_backend.core.shapes import (
    MAX_RANK,
    Shape,
    ShapeLike,
    as_bool,
    as_int,
    as_ints,
    as_shape,
    broadcast_shapes,
    ceil_div,
    check_instance,
    describe,
    nested_size,
    normalize_axis,
    round_up,
)
from gc_backend.core.tensor_info import TensorInfo
from gc_backend.core.types import DTYPES, Quantization, as_dtype, check_quantization, type_name
from gc_backend.core.window import Dimension, Steps, Window, calculate_max_window

__all__ = [
    "DTYPES",
    "MAX_RANK",
    "AccessWindow",
    "AccessWindowHorizontal",
    "AccessWindowRectangle",
    "AccessWindowStatic",
    "AccessWindowTranspose",
    "AccessWindowVertical",
    "CompileError",
    "DeviceError",
    "Dimension",
    "Layout",
    "Padding",
    "Quantization",
    "Shape",
    "ShapeLike",
    "Steps",
    "TensorInfo",
    "ValidRegion",
    "Window",
    "as_bool",
    "as_dtype",
    "as_int",
    "as_ints",
    "as_shape",
    "broadcast_shapes",
    "calculate_max_window",
    "ceil_div",
    "check_instance",
    "check_quantization",
    "dense_strides",
    "describe",
    "intersect_valid_regions",
    "nested_size",
    "normalize_axis",
    "resolve_reshape",
    "round_up",
    "type_name",
    "update_window_and_padding",
]
