"""A user's shader as an operation: one dispatch, checked against the shader and the device."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gc_backend.compiler import Shader
from gc_backend.compiler.interface import Interface
from gc_backend.core import DeviceError, Layout, round_up
from gc_backend.core.limits import BINDING_ALIGNMENT, Limits
from gc_backend.kernels.job import Hook, Job, Operand, Scalars
from gc_backend.kernels.operation import Layouts, Operation
from gc_backend.kernels.plan import Plan
from gc_backend.runtime import Binding, Dispatch
from gc_backend.writer.memory import DIMENSIONS

#: The SPIR-V capabilities that every device has: matrices, shaders and basic subgroup operations.
_CORE_CAPABILITIES = {0, 1, 61}
#: Those that a device has if its `Limits` say so. Drivers may crash on one that they lack.
_CAPABILITIES = {
    "float16": {9},
    "exact_float16": {4464, 4466, 4467},
    "narrow_storage": {22, 39, 4433, 4434, 4448, 4449},
    "subgroup_shuffle": set(range(62, 69)),
    "subgroup_matrices": {5345, 6022},
    "workgroup_matrices": {*range(5430, 5435), 5439},
}
_WIDE_CAPABILITIES = {10: "64-bit floats", 11: "64-bit integers"}


class Call(NamedTuple):
    """What stays the same when a user's shader runs again on tensors of the same layouts."""

    shader: Shader
    #: For each tensor, whether the shader may write it.
    writes: tuple[bool, ...]
    groups: tuple[int, ...]
    #: The push constants: for each, its index among the run-time words, or its four bytes.
    constants: tuple[int | bytes, ...]
    #: For each tensor, the numbers about it that follow the push constants. They index its layout
    #: as (batch, z, y, x), and go into one more buffer if `has_table`.
    components: tuple[tuple[str, ...], ...] = ()
    has_table: bool = False


@dataclass(frozen=True)
class UserShader(Operation):
    """Its inputs are all its tensors, and its outputs are those among them that it writes."""

    call: Call

    @property
    def name(self) -> str:
        return self.call.shader.name

    def infer(self, *inputs: Layout) -> tuple[Layout, ...]:
        pairs = zip(inputs, self.call.writes, strict=True)
        return tuple([layout for layout, writes in pairs if writes and layout.size])

    def job(self, inputs: Layouts, outputs: Layouts, scalars: Scalars) -> Job:
        operands = []
        for slot, layout in enumerate(inputs):
            low, high = layout.bounds
            reach = max(high - low, 1) - 1
            operands.append(Operand(f"t{slot}", slot, layout.dtype, low, (), reach=reach))
        scalars.words += [
            word if isinstance(word, bytes) else scalars.first + word
            for word in self.call.constants
        ]
        for layout, components in zip(inputs, self.call.components, strict=False):
            numbers = [_component(layout, name) for name in components]
            scalars.words += [(number % 2**32).to_bytes(4, sys.byteorder) for number in numbers]
        return Job((), Hook(), Hook(), (), body=Hook(inputs=tuple(operands)))

    def schedule(self, job: Job, plan: Plan) -> None:
        call, bindings = self.call, []
        for operand, writes in zip(job.operands, call.writes, strict=True):
            start, size = _bound_range(*operand.span(()), operand.dtype.itemsize)
            bindings.append(Binding(operand.slot, start, size, writes))
        words = [0 if isinstance(w, int) else int.from_bytes(w, sys.byteorder) for w in job.scalars]
        scalars = tuple([(at, w) for at, w in enumerate(job.scalars) if isinstance(w, int)])
        pushed = len(call.constants) if call.has_table else len(words)
        x, y, z = call.groups
        constants, table = tuple(words[:pushed]), tuple(words[pushed:])
        plan.dispatches.append(
            Dispatch(self.name, call.shader, tuple(bindings), (x, y, z), constants, scalars, table)
        )


def _bound_range(low: int, high: int, itemsize: int) -> tuple[int, int]:
    """Whole words, and no more, so that `length()` in a shader is the tensor's."""
    start = low * itemsize // BINDING_ALIGNMENT * BINDING_ALIGNMENT
    return start, round_up(high * itemsize, 4) - start


def _component(layout: Layout, name: str) -> int:
    if name == "offset":
        start, _ = _bound_range(*layout.bounds, layout.dtype.itemsize)
        return layout.offset - start // layout.dtype.itemsize
    kind, dimension = name.split("_")
    return (layout.shape if kind == "dim" else layout.strides)[DIMENSIONS.index(dimension)]


def check_limit(name: str, what: str, needed: int, most: int) -> None:
    """Raise if a user's kernel needs more of something than the device allows."""
    if needed > most:
        raise DeviceError(
            f"{name}: the device allows {most:,} {what}, got {needed:,}; a kernel of your own is "
            "not split to fit"
        )


def check_limits(
    call: Call, interface: Interface, layouts: Sequence[Layout], limits: Limits
) -> None:
    """Raise unless the device can run the call. A user's kernel cannot be split to fit."""
    pushed = max((offset + 4 for offset, _ in interface.constants), default=0)
    needs = [
        ("buffers", len(layouts) + call.has_table, limits.bindings),
        ("bytes of push constants", pushed, limits.push_constant_bytes),
        ("bytes of shared memory", interface.shared_bytes, limits.shared_bytes),
        ("invocations in a workgroup", math.prod(interface.local_size), limits.invocations),
    ]
    for at, axis in enumerate("xyz"):
        along = f"invocations along {axis} in a workgroup"
        needs.append((along, interface.local_size[at], limits.local_size[at]))
        needs.append((f"workgroups along {axis}", call.groups[at], limits.group_count[at]))
    for at, layout in enumerate(layouts):
        _, size = _bound_range(*layout.bounds, layout.dtype.itemsize)
        needs.append((f"bytes in the buffer of tensor {at}", size, limits.buffer_range))
        if call.components:
            needs.append((f"elements along an axis of tensor {at}", max(layout.shape), 2**31 - 1))
    for what, needed, most in needs:
        check_limit(call.shader.name, what, needed, most)
    for capability in sorted(interface.capabilities - _CORE_CAPABILITIES):
        feature = next((name for name, each in _CAPABILITIES.items() if capability in each), None)
        if feature is None or not getattr(limits, feature):
            what = feature or _WIDE_CAPABILITIES.get(capability, f"SPIR-V capability {capability}")
            raise DeviceError(f"{call.shader.name}: needs {what}, which is not available")
