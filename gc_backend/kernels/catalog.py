"""The shaders that the build step compiles: each variant table, on typical tensors and devices.

Other combinations of options compile on first use.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np

from gc_backend.compiler import Shader, glsl
from gc_backend.core import Layout, Quantization, Shape
from gc_backend.core.limits import Limits
from gc_backend.kernels import elementwise
from gc_backend.kernels.convert import Copy
from gc_backend.kernels.convolution import convolution
from gc_backend.kernels.elementwise import Elementwise
from gc_backend.kernels.gemm import Gemm
from gc_backend.kernels.job import F16, F32
from gc_backend.kernels.launch import plan_operation
from gc_backend.kernels.layers.catalog import cases as layer_cases
from gc_backend.kernels.matrix_addition import MatrixAddition
from gc_backend.kernels.operation import Operation
from gc_backend.kernels.reduce import Reduce
from gc_backend.kernels.softmax import Softmax

_CPU = Limits(
    is_cpu=True,
    bindings=30,
    shared_bytes=32768,
    invocations=1024,
    local_size=(1024, 1024, 64),
    subgroup_size=8,
    subgroup_shuffle=True,
    narrow_storage=True,
    wide_words=True,
    float16=True,
)
_GPU = dataclasses.replace(
    _CPU,
    is_cpu=False,
    push_constant_bytes=256,
    shared_bytes=49152,
    subgroup_size=32,
    exact_float16=True,
    compute_units=132,
    buffer_range=2**32 - 1,
    subgroup_matrices=((16, 16, 16, 0),),
    workgroup_matrices=((32, 16, 16, 128), (32, 32, 16, 256)),
)
DEVICES = {"gpu": _GPU, "cpu": _CPU}

_Case = tuple[Operation, tuple[Layout, ...]]


def _cases() -> Iterator[_Case]:
    add = Elementwise(elementwise.ADD)
    for dtype in (F32, F16):

        def dense(*shapes: Shape, dtype: np.dtype[np.generic] = dtype) -> tuple[Layout, ...]:
            return tuple(Layout.dense(shape, dtype) for shape in shapes)

        for shapes in (((1024,),) * 2, ((2**22,),) * 2, ((2048, 1024), (1024,))):
            yield add, dense(*shapes)
        # The first is what a BETA on the command line applies to.
        for beta in (F32.type(1).tobytes(), None):
            yield MatrixAddition(beta), dense((2048, 1024), (2048, 1024))
        yield Copy(), (dense((2048, 2048))[0].transpose(),)
        yield Softmax(), dense((4096, 128))
        yield Softmax(), dense((1024, 4096))

    for shape, axis in (
        ((128, 2**17), 1),
        ((1, 2**17), 1),
        ((16, 2**16), 0),
        ((8192, 64), 0),
        ((2048, 8192), 0),
    ):
        yield Softmax(axis), (Layout.dense(shape, F32),)
    yield Reduce("sum", (1,)), (Layout.dense((1024, 4096), F32),)
    quantized = Layout.dense((2**22,), np.dtype(np.uint8), Quantization(1.0))
    yield add, (quantized, quantized)
    yield Gemm(), (Layout.dense((2048, 2048), F32),) * 2
    yield Gemm(), (Layout.dense((2048, 2048), F16),) * 2
    images, filters = (Layout.dense(shape, F32) for shape in ((8, 64, 56, 56), (64, 64, 3, 3)))
    yield convolution(1, 1, 1, 1, None), (images, filters)
    yield from layer_cases()


def shaders() -> dict[str, Shader]:
    """Each distinct shader, named by device class, operation, type and variant."""
    found: dict[Shader, str] = {}

    def add(
        device: str, operation: Operation, inputs: tuple[Layout, ...], wanted: str | None
    ) -> set[str]:
        plan = plan_operation(
            operation, inputs, operation.infer(*inputs), DEVICES[device], None, wanted
        )
        if wanted not in (None, plan.variants[0]):
            return set()
        for dispatch in plan.dispatches:
            parts = (device, *dispatch.name.split("/"), glsl.storage_type(inputs[0].dtype).lower())
            stem = "-".join(parts)
            taken = sum(name.rpartition("-")[0] == stem for name in found.values())
            found.setdefault(dispatch.shader, f"{stem}-{taken}")
        return {plan.variants[0]}

    # Tables share rows, as those of GEMM and convolution do.
    chosen: set[int] = set()
    for operation, inputs in _cases():
        for device in DEVICES:
            used = add(device, operation, inputs, None)
            chosen.update(id(row) for row in operation.variants if row.name in used)
    # Rows that no typical case chooses are built for the first case that they can run.
    for operation, inputs in _cases():
        for row in operation.variants:
            if id(row) not in chosen and add("gpu", operation, inputs, row.name):
                chosen.add(id(row))
    return {name: shader for shader, name in found.items()}
