"""Collects the dispatches and scratch memory that some jobs need. Touches no device."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from gc_backend.compiler import OptionValue, Shader, glsl
from gc_backend.core import DeviceError, Layout
from gc_backend.core.limits import Limits
from gc_backend.kernels.access import Packing
from gc_backend.kernels.job import Job, Operand
from gc_backend.kernels.splitter import bound_range
from gc_backend.runtime import Binding, Device, Dispatch, Program

Problem = TypeVar("Problem")
Schedule = TypeVar("Schedule")


def always(_: object) -> bool:
    return True


@dataclass(frozen=True)
class Variant(Generic[Problem, Schedule]):
    """A row of a kernel's table. The first whose `requires` and `predicate` both hold is used."""

    name: str
    #: Whether it is the best choice.
    predicate: Callable[[Problem], bool]
    schedule: Callable[[Problem], Schedule]
    #: Whether it can run at all.
    requires: Callable[[Problem], bool] = always

    def __repr__(self) -> str:
        return f"Variant({self.name!r})"


def reciprocal(divisor: int) -> int:
    """The multiplier that `divide` in indexing.glsl needs."""
    return (2**32 * ((1 << (divisor - 1).bit_length()) - divisor)) // divisor + 1


class Plan:
    """Dispatches in order. The caller's tensors take the first `slots` slots, scratch the rest."""

    def __init__(self, limits: Limits, slots: int, variant: str | None = None) -> None:
        self.limits = limits
        self.slots = slots
        self.dispatches: list[Dispatch] = []
        self.scratch: list[Layout] = []
        #: What the dispatches being added are called in profiles.
        self.label = ""
        #: The names of the variants chosen so far.
        self.variants: list[str] = []
        self._wanted = variant

    def choose(self, table: Sequence[Variant[Problem, Schedule]], problem: Problem) -> Schedule:
        """The schedule of the variant asked for if that can run, else of the first that fits."""
        possible = [variant for variant in table if variant.requires(problem)]
        wanted = [variant for variant in possible if variant.name == self._wanted]
        chosen = wanted[0] if wanted else next(v for v in possible if v.predicate(problem))
        self.variants.append(chosen.name)
        return chosen.schedule(problem)

    def add_scratch(self, layout: Layout) -> int:
        """The slot of a new dense tensor that exists only while the dispatches run."""
        self.scratch.append(layout)
        return self.slots + len(self.scratch) - 1

    def add(
        self,
        shader: str,
        job: Job,
        packing: Packing,
        groups: tuple[int, int, int],
        options: Mapping[str, OptionValue],
        arguments: Sequence[int] = (),
        vulkan: tuple[int, int] = (1, 1),
    ) -> None:
        """Append a dispatch of a shader that includes hooks.glsl, on a job within the limits."""
        bindings = []
        geometry = [*arguments, *job.shape, *map(reciprocal, job.shape)]
        for index, operand in enumerate(job.operands):
            start, size = bound_range(operand, job.shape)
            bindings.append(Binding(operand.slot, start, size, index >= len(job.inputs)))
            geometry += [operand.offset - start // operand.dtype.itemsize, *operand.strides]
        table = tuple([word & 0xFFFFFFFF for word in geometry])
        constants = tuple(
            [0 if isinstance(w, int) else int.from_bytes(w, sys.byteorder) for w in job.scalars]
        )
        scalars = tuple([pair for pair in enumerate(job.scalars) if isinstance(pair[1], int)])

        all_options = {
            **_hook_options(job, packing, self.limits),
            "ARGUMENT_COUNT": len(arguments),
            **job.options,
            **options,
        }
        room = self.limits.push_constant_bytes // 4 - len(constants)
        constants += table[:room]
        if len(table) <= room:
            table = ()
        else:
            all_options["GEOMETRY_PUSHED"] = room
        if (needed := len(bindings) + bool(table)) > self.limits.bindings:
            raise DeviceError(
                f"{self.label or shader}: this needs {needed} storage buffers, and the device "
                f"binds at most {self.limits.bindings}"
            )
        includes = {"fused.glsl": job.functions} if job.functions else None
        source = Shader.from_file(shader, all_options, includes=includes, vulkan=vulkan)
        name = "/".join([self.label or shader, *self.variants[-1:]])
        self.dispatches.append(
            Dispatch(name, source, tuple(bindings), groups, constants, scalars, table)  # type: ignore[arg-type]
        )

    def program(self, device: Device) -> Program:
        """Compile the dispatches. Scratch tensors that are never needed together share memory."""
        last_use = {
            binding.slot: index
            for index, dispatch in enumerate(self.dispatches)
            for binding in dispatch.bindings
        }
        sizes: list[int] = []
        busy_until: list[int] = []
        shared = {slot: slot for slot in range(self.slots)}
        dispatches = []
        for index, dispatch in enumerate(self.dispatches):
            for slot in [b.slot for b in dispatch.bindings]:
                if slot in shared:
                    continue
                nbytes = self.scratch[slot - self.slots].nbytes
                free = [block for block, until in enumerate(busy_until) if until < index]
                block = min(free, key=lambda each: abs(sizes[each] - nbytes), default=len(sizes))
                if not free:
                    sizes.append(0)
                    busy_until.append(0)
                sizes[block], busy_until[block] = max(sizes[block], nbytes), last_use[slot]
                shared[slot] = self.slots + block
            bindings = tuple([b._replace(slot=shared[b.slot]) for b in dispatch.bindings])
            dispatches.append(dispatch._replace(bindings=bindings))
        return Program(device, dispatches, self.slots, sizes)


def _hook_options(job: Job, packing: Packing, limits: Limits) -> dict[str, OptionValue]:
    """The build options of hooks.glsl and the headers under it."""
    operands = job.operands
    main_type = operands[0].dtype

    def declare(listed: Sequence[Operand]) -> str:
        return " ".join(
            f"OPERAND({operand.name}, {operands.index(operand)}, "
            f"{'DATA_TYPE' if operand.dtype == main_type else glsl.storage_type(operand.dtype)}, "
            f"{packing.access(operand, job.shape)})"
            for operand in listed
        )

    options: dict[str, OptionValue] = {
        f"DATA_TYPE_{glsl.storage_type(main_type)}": 1,
        "VALUE_TYPE": f"{glsl.storage_type(job.value_dtype).rstrip('0123456789')}32",
        "RANK": len(job.shape),
        "INNER_RANK": packing.inner_rank,
        "WIDTH": packing.width,
        "RAGGED": int(packing.is_ragged(job)),
        "OPERAND_COUNT": len(operands),
        "SCALAR_COUNT": len(job.scalars),
        "PROLOGUE": job.prologue.code,
        "PROLOGUE_INPUTS": declare(job.prologue.inputs),
        "EPILOGUE": job.epilogue.code,
        "RESULT": declare(job.epilogue.outputs[:1]),
        **glsl.feature_options({operand.dtype for operand in operands}, limits),
    }
    for name, listed in (
        ("EPILOGUE_INPUTS", job.epilogue.inputs),
        ("EXTRA_OUTPUTS", job.epilogue.outputs[1:]),
        ("BODY_INPUTS", job.body.inputs),
        ("BODY_OUTPUTS", job.body.outputs),
    ):
        if listed:
            options[name] = declare(listed)
    if limits.is_cpu and limits.wide_words:  # Not a feature option: users' kernels get those too.
        options["WIDE_WORDS"] = 1
    if packing.anchor is not None:
        options["SHIFTED"] = operands.index(packing.anchor)
    return options
