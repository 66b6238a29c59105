from .base import Kernel
from .convolution import ConvolutionKernel
from .elementwise import AddKernel, MultiplyKernel, SubtractKernel
from .gemm import GEMMMatrixMultiplyKernel
from .layers.activation import AbsoluteDifferenceKernel, ActivationKernel, MultiplyScaledKernel
from .layers.dropout import DropoutKernel
from .layers.movement import CopyKernel, FillBorderKernel, TransposeKernel
from .layers.normalization import (
    BatchNormalizationKernel,
    LocalResponseNormKernel,
    NormalizeChannelsKernel,
)
from .layers.pooling import PoolingKernel
from .layers.resize import ResizeKernel
from .matrix_addition import GEMMMatrixAdditionKernel
from .softmax import Logits1DMaxShiftExpSumKernel, Logits1DNormKernel, SoftmaxKernel

__all__ = [
    "AbsoluteDifferenceKernel",
    "ActivationKernel",
    "AddKernel",
    "BatchNormalizationKernel",
    "ConvolutionKernel",
    "CopyKernel",
    "DropoutKernel",
    "FillBorderKernel",
    "GEMMMatrixAdditionKernel",
    "GEMMMatrixMultiplyKernel",
    "Kernel",
    "LocalResponseNormKernel",
    "Logits1DMaxShiftExpSumKernel",
    "Logits1DNormKernel",
    "MultiplyKernel",
    "MultiplyScaledKernel",
    "NormalizeChannelsKernel",
    "PoolingKernel",
    "ResizeKernel",
    "SoftmaxKernel",
    "SubtractKernel",
    "TransposeKernel",
]
