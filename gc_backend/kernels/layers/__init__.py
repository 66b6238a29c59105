"""The kernels of the neural-network layers."""

from gc_backend.kernels.layers.activation import (
    AbsoluteDifferenceKernel,
    ActivationKernel,
    MultiplyScaledKernel,
)
from gc_backend.kernels.layers.dropout import DropoutKernel
from gc_backend.kernels.layers.movement import CopyKernel, FillBorderKernel, TransposeKernel
from gc_backend.kernels.layers.normalization import (
    BatchNormalizationKernel,
    LocalResponseNormKernel,
    NormalizeChannelsKernel,
)
from gc_backend.kernels.layers.pooling import PoolingKernel
from gc_backend.kernels.layers.resize import ResizeKernel

__all__ = [
    "AbsoluteDifferenceKernel",
    "ActivationKernel",
    "BatchNormalizationKernel",
    "CopyKernel",
    "DropoutKernel",
    "FillBorderKernel",
    "LocalResponseNormKernel",
    "MultiplyScaledKernel",
    "NormalizeChannelsKernel",
    "PoolingKernel",
    "ResizeKernel",
    "TransposeKernel",
]
