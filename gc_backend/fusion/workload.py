"""A sketch's kernels, compiled into one program, and the account of them that `explain` gives."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gc_backend.core import Layout, Window, check_instance
from gc_backend.core.limits import Limits
from gc_backend.fusion.dataflow import live_nodes
from gc_backend.fusion.grouping import Group, group
from gc_backend.fusion.sketch import DRAWN_BYTES, Graph, Sketch, Value, Words
from gc_backend.fusion.splice import stored_nodes
from gc_backend.fusion.template import Template
from gc_backend.kernels.plan import Plan
from gc_backend.runtime import Device, DeviceLike, Dispatch, Program, Tensor, find_device
from gc_backend.runtime.tensor import refuse_while_tracing

_MAX_PLANS = 128


@dataclass(frozen=True)
class FusedKernel:
    """A group of components that runs as one kernel."""

    templates: tuple[Template, ...]
    window: Window | None
    #: One, unless the variant takes several passes or a device limit splits the work.
    dispatches: tuple[Dispatch, ...]
    #: What it reads and writes, and what its components would one at a time. Each tensor that a
    #: kernel uses counts once.
    bytes_moved: int
    unfused_bytes: int

    @property
    def operations(self) -> tuple[str, ...]:
        return tuple(template.name for template in self.templates)

    @property
    def name(self) -> str:
        return "___".join(self.operations)

    @property
    def config_id(self) -> str:
        return self.name + "".join(f"--{template.config_id}--" for template in self.templates)

    @property
    def source(self) -> str:
        """The complete GLSL of each of its shaders."""
        return "\n".join(shader.text for shader in dict.fromkeys(d.shader for d in self.dispatches))


@dataclass(frozen=True)
class Explanation:
    """The kernels of a workload in the order in which they run. Print it for a summary."""

    kernels: tuple[FusedKernel, ...]

    @property
    def bytes_saved(self) -> int:
        """The memory traffic that fusion removes from each run."""
        return sum(kernel.unfused_bytes - kernel.bytes_moved for kernel in self.kernels)

    def __str__(self) -> str:
        lines = [
            f"{number}. {', '.join(kernel.operations)}: moves {kernel.bytes_moved:,} bytes"
            for number, kernel in enumerate(self.kernels, 1)
        ]
        return "\n".join([*lines, f"Fusion saves {self.bytes_saved:,} bytes."])


class _Compiled:
    """A graph's plan. Sketches that differ only in their scalars share it."""

    def __init__(self, graph: Graph, device: Device) -> None:
        self._device = device
        self._plan, self.explanation = plan_graph(graph, device.limits)

    @functools.cached_property
    def program(self) -> Program:
        return self._plan.program(self._device)


_compiled = functools.lru_cache(_MAX_PLANS)(_Compiled)


def plan_graph(graph: Graph, limits: Limits) -> tuple[Plan, Explanation]:
    """The dispatches of a graph. Its inputs take the first slots, and its outputs the next."""
    slots = {buffer: slot for slot, buffer in enumerate(graph.inputs + graph.outputs)}
    plan = Plan(limits, len(slots))
    kernels = []
    for each in group(live_nodes(graph), limits):
        for operand in each.job.operands:
            if operand.slot not in slots:
                slots[operand.slot] = plan.add_scratch(graph.buffers[operand.slot])
        templates = tuple(node.template for node in each.nodes)
        plan.label = "___".join(template.name for template in templates)
        plan.variants.clear()
        first = len(plan.dispatches)
        job = each.job.map_operands(lambda operand: operand._replace(slot=slots[operand.slot]))
        each.root.operation.schedule(job, plan)
        dispatches = tuple(plan.dispatches[first:])
        kernels.append(
            FusedKernel(templates, each.root.template.window, dispatches, *_traffic(each))
        )
    return plan, Explanation(tuple(kernels))


def _traffic(kernel: Group) -> tuple[int, int]:
    """The bytes that a kernel moves, and those that its nodes would on their own."""
    members = set(kernel.nodes)
    reads = [read for node in members for read in node.reads if members.isdisjoint(read.writers)]
    stored = [value for node in stored_nodes(kernel.nodes) for value in node.component.outputs]
    alone = [_bytes(node.component.inputs) + _bytes(node.component.outputs) for node in members]
    return _bytes(read.value for read in reads) + _bytes(stored), sum(alone)


def _bytes(values: Iterable[Value]) -> int:
    return sum(layout.nbytes for _, layout in set(values))


class Workload:
    """A sketch, split into kernels for a device. It allocates its own auxiliary tensors."""

    def __init__(self, sketch: Sketch, *, device: DeviceLike = None) -> None:
        graph = check_instance("Workload: sketch", sketch, Sketch).graph
        self.device = find_device(device)
        self._compiled = _compiled(graph, self.device)
        self._inputs = [graph.buffers[buffer] for buffer in graph.inputs]
        pool = self.device.connection.pool
        self._outputs = [
            (pool.size_class(layout.nbytes), layout)
            for layout in map(graph.buffers.__getitem__, graph.outputs)
        ]
        self._results = [_locate(value, graph) for value in sketch.results]
        self._drawn = list(sketch.words) if any(map(callable, sketch.words)) else None
        self._words = b"".join(words for words in sketch.words if isinstance(words, bytes))
        #: The positions of the inputs that it writes.
        self.written = [at for at, buffer in enumerate(graph.inputs) if sketch.is_written(buffer)]

    def explain(self) -> Explanation:
        """Its kernels, their GLSL and the bytes saved. Compiles nothing."""
        return self._compiled.explanation

    def run(self, *inputs: Tensor) -> list[Tensor]:
        """Queue the kernels on tensors like the sketch's inputs, and return its results."""
        refuse_while_tracing("Workload.run")
        if len(inputs) != len(self._inputs):
            raise ValueError(f"Workload: needs {len(self._inputs)} tensors, got {len(inputs)}")
        for tensor, layout in zip(inputs, self._inputs, strict=True):
            check_instance("Workload: each input", tensor, Tensor).require_memory("Workload")
            if tensor.layout != layout or tensor.device is not self.device:
                raise (TypeError if tensor.layout[3:] != layout[3:] else ValueError)(
                    f"Workload: needs {layout} on {self.device}, got {tensor.layout} on "
                    f"{tensor.device}"
                )
        if self.is_aliased(inputs):
            raise ValueError("Workload: an input that is written must not overlap another")
        return self.replay(list(inputs))

    def is_aliased(self, inputs: Sequence[Tensor]) -> bool:
        """Whether an input that it writes overlaps another one."""
        for at in self.written:
            written = inputs[at]
            sharing = [each for each in inputs if each.storage is written.storage]
            if len(sharing) > 1 and sum(map(written.overlaps, sharing)) > 1:
                return True
        return False

    def replay(self, tensors: list[Tensor]) -> list[Tensor]:
        """`run` without its checks. The list is used up."""
        for size_class, layout in self._outputs:
            tensors.append(Tensor.take(size_class, layout, self.device))
        words = self._words if self._drawn is None else b"".join(_draw(self._drawn))
        self._compiled.program.run([tensor.block for tensor in tensors], words)
        return [
            tensors[slot] if layout is None else tensors[slot].view(layout)
            for slot, layout in self._results
        ]


def _locate(value: Value, graph: Graph) -> tuple[int, Layout | None]:
    """A result's slot, and its layout if it is a view of the tensor there."""
    is_whole = value.layout == graph.buffers[value.buffer]
    return (graph.inputs + graph.outputs).index(value.buffer), None if is_whole else value.layout


def _draw(sources: Iterable[Words]) -> Iterable[bytes]:
    for words in sources:
        yield words().ljust(DRAWN_BYTES, b"\0") if callable(words) else words
