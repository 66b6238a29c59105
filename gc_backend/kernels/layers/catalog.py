"""Typical uses of the layers' shaders, for the build step to compile."""

from collections.abc import Iterator

from gc_backend.core import Layout
from gc_backend.kernels.job import F32
from gc_backend.kernels.layers.dropout import Dropout
from gc_backend.kernels.layers.normalization import LocalResponseNorm
from gc_backend.kernels.layers.pooling import pooling
from gc_backend.kernels.layers.resize import Resize
from gc_backend.kernels.operation import Operation


def cases() -> Iterator[tuple[Operation, tuple[Layout, ...]]]:
    """Operations, each with its inputs."""
    maps = (Layout.dense((1, 64, 112, 112), F32),)
    yield pooling("max", 3, 2, 1), maps
    yield pooling("avg", 2), maps
    yield LocalResponseNorm(5, "channels"), maps
    yield Resize("nearest", (224, 224)), maps
    yield Resize("bilinear", (224, 224)), maps
    yield Dropout(), maps
