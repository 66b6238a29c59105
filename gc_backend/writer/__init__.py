"""Writes GLSL kernels from Python, a tile operation at a time. Emits text and needs no device."""

from gc_backend.writer.emitted import EmittedKernel
from gc_backend.writer.kernel_writer import KernelWriter
from gc_backend.writer.memory import AddressMode, SamplerFormat, TensorArgument, TensorSampler
from gc_backend.writer.operators import AssignmentOp, BinaryOp, ConvertPolicy, TernaryOp, UnaryOp
from gc_backend.writer.tiles import Tile, TileInfo

__all__ = [
    "AddressMode",
    "AssignmentOp",
    "BinaryOp",
    "ConvertPolicy",
    "EmittedKernel",
    "KernelWriter",
    "SamplerFormat",
    "TensorArgument",
    "TensorSampler",
    "TernaryOp",
    "Tile",
    "TileInfo",
    "UnaryOp",
]
