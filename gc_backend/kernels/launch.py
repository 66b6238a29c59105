"""The one path to the device: configure a kernel for some layouts, once, and run it on tensors."""

import functools
from collections.abc import Sequence

from gc_backend.core import Layout
from gc_backend.core.limits import MAX_TENSOR_BYTES, Limits
from gc_backend.kernels.convert import Copy
from gc_backend.kernels.job import Box, Scalars
from gc_backend.kernels.operation import Layouts, Operation
from gc_backend.kernels.plan import Plan
from gc_backend.runtime import Device, Tensor

_MAX_CONFIGURED = 2048
_COPY = Copy()


def plan_operation(
    operation: Operation,
    inputs: Layouts,
    outputs: Layouts,
    limits: Limits,
    box: Box | None = None,
    variant: str | None = None,
) -> Plan:
    """The dispatches that compute a box of checked outputs; by default, all of them."""
    for layout in (*inputs, *outputs):
        if layout.nbytes >= MAX_TENSOR_BYTES:
            raise MemoryError(
                f"{operation.name}: a tensor must be smaller than 4 GiB, got shape "
                f"{layout.shape} with {layout.nbytes:,} bytes"
            )
    plan = Plan(limits, len(inputs) + len(outputs), variant)
    plan.label = operation.name
    if outputs[0].size and all(start < stop for start, stop in box or ()):
        scalars = Scalars()
        job = operation.job(inputs, outputs, scalars)._replace(scalars=tuple(scalars.words))
        operation.schedule(job if box is None else job.within(box), plan)
    return plan


class ConfiguredKernel:
    """An operation, checked, planned and compiled for particular layouts on a device."""

    def __init__(
        self,
        operation: Operation,
        device: Device,
        inputs: tuple[Layout, ...],
        outputs: tuple[Layout, ...] | None = None,
        box: Box | None = None,
        variant: str | None = None,
    ) -> None:
        if outputs is None:
            outputs = operation.infer(*inputs)
        else:
            operation.check(inputs, outputs)
        self.output = outputs[0]
        pool = device.connection.pool
        self.output_class = pool.size_class(self.output.nbytes)
        self.plan = plan_operation(operation, inputs, outputs, device.limits, box, variant)
        self.run = self.plan.program(device).run


configured = functools.lru_cache(_MAX_CONFIGURED)(ConfiguredKernel)


def check_tensors(operation: Operation, tensors: Sequence[Tensor], device: Device) -> None:
    """Raise unless the tensors are allocated, and on the device."""
    for tensor in tensors:
        if tensor.device is not device:
            raise ValueError(
                f"{operation.name}: tensors must be on one device, got {device} and "
                f"{tensor.device}; move them with .to(device)"
            )
        tensor.require_memory(operation.name)


def launch(
    operation: Operation, inputs: Sequence[Tensor], device: Device, scalars: bytes = b""
) -> Tensor:
    """Queue an operation of one output, and return that as a new tensor."""
    layouts, blocks = [], []
    for tensor in inputs:
        if tensor.device is not device or tensor.block is None:
            check_tensors(operation, inputs, device)
        layouts.append(tensor.layout)
        blocks.append(tensor.block)
    kernel = configured(operation, device, tuple(layouts))
    result = Tensor.take(kernel.output_class, kernel.output, device)
    blocks.append(result.block)
    kernel.run(blocks, scalars)
    return result


def detach(
    operation: Operation, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> list[Tensor]:
    """The inputs, with copies in place of those that writing the outputs would disturb."""
    detached = list(inputs)
    for output in outputs:
        for index, tensor in enumerate(detached):
            if tensor.storage is not output.storage:
                continue
            if not (operation.in_place and tensor.coincides(output)) and tensor.overlaps(output):
                detached[index] = launch(_COPY, [tensor], tensor.device)
    return detached


def launch_into(
    operation: Operation, inputs: Sequence[Tensor], output: Tensor, scalars: bytes = b""
) -> Tensor:
    """Queue an operation of one output into an existing tensor, which may overlap the inputs."""
    check_tensors(operation, (output, *inputs), output.device)
    inputs = detach(operation, inputs, (output,))
    layouts = tuple([tensor.layout for tensor in inputs])
    kernel = configured(operation, output.device, layouts, (output.layout,))
    kernel.run([*[tensor.block for tensor in inputs], output.block], scalars)
    return output
