"""Neural-network layers, named as in torch.nn.functional."""

from gc_backend.ops.layers.activations import (
    absolute_difference,
    affine,
    elu,
    gelu,
    hardsigmoid,
    hardswish,
    hardtanh,
    leaky_relu,
    multiply_scaled,
    relu6,
    scaled_tanh,
    silu,
    softplus,
)
from gc_backend.ops.layers.geometry import concatenate, fill_border, interpolate, pad
from gc_backend.ops.layers.masking import dropout, dropout_mask
from gc_backend.ops.layers.normalization import batch_norm, local_response_norm, normalize_channels
from gc_backend.ops.layers.pooling import (
    adaptive_avg_pool2d,
    adaptive_max_pool2d,
    avg_pool2d,
    l2_pool2d,
    max_pool2d,
)

__all__ = [
    "absolute_difference",
    "adaptive_avg_pool2d",
    "adaptive_max_pool2d",
    "affine",
    "avg_pool2d",
    "batch_norm",
    "concatenate",
    "dropout",
    "dropout_mask",
    "elu",
    "fill_border",
    "gelu",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "interpolate",
    "l2_pool2d",
    "leaky_relu",
    "local_response_norm",
    "max_pool2d",
    "multiply_scaled",
    "normalize_channels",
    "pad",
    "relu6",
    "scaled_tanh",
    "silu",
    "softplus",
]
