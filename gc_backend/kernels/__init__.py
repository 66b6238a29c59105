"""Kernels: validate, configure, run. Each has a table of variants and picks one per device."""

from gc_backend.kernels.base import Kernel
from gc_backend.kernels.convolution import ConvolutionKernel
from gc_backend.kernels.elementwise import AddKernel, MultiplyKernel, SubtractKernel
from gc_backend.kernels.gemm import GEMMMatrixMultiplyKernel
from gc_backend.kernels.layers import *  # noqa: F403
from gc_backend.kernels.matrix_addition import GEMMMatrixAdditionKernel
from gc_backend.kernels.softmax import (
    Logits1DMaxShiftExpSumKernel,
    Logits1DNormKernel,
    SoftmaxKernel,
)

__all__ = [
    "AddKernel",
    "ConvolutionKernel",
    "GEMMMatrixAdditionKernel",
    "GEMMMatrixMultiplyKernel",
    "Kernel",
    "Logits1DMaxShiftExpSumKernel",
    "Logits1DNormKernel",
    "MultiplyKernel",
    "SoftmaxKernel",
    "SubtractKernel",
]
