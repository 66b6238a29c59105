"""Views and rearrangements."""

from gc_backend.core import ShapeLike, resolve_reshape
from gc_backend.ops.apply import TensorLike, tensors
from gc_backend.ops.creation import copy
from gc_backend.runtime import Tensor


def reshape(x: TensorLike, shape: ShapeLike) -> Tensor:
    """A view with another shape where NumPy gives one, else a copy. One extent may be -1."""
    (tensor,) = tensors(x)
    shape = resolve_reshape(tensor.shape, shape)
    layout = tensor.layout.reshape(shape)
    return reshape(copy(tensor), shape) if layout is None else tensor.view(layout)


def transpose(x: TensorLike, axes: ShapeLike | None = None) -> Tensor:
    """A view with the axes permuted; reversed by default. Its `copy()` moves the elements."""
    (tensor,) = tensors(x)
    return tensor.view(tensor.layout.transpose(axes))
