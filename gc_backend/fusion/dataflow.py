"""Works out which components feed which, what must run in order, and what nobody needs."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gc_backend.core import Layout
from gc_backend.fusion.indices import identity, index_map
from gc_backend.fusion.sketch import Component, Graph, Value
from gc_backend.fusion.template import Template
from gc_backend.kernels.job import Job, Scalars
from gc_backend.kernels.pointwise import Pointwise


class Read(NamedTuple):
    """An input of a component, and the components whose results it holds."""

    value: Value
    writers: tuple["Node", ...]
    #: If it all lies in the first output of one writer: the index map into that output.
    picks: Layout | None


class Node:
    """A component in its graph."""

    def __init__(self, position: int, component: Component) -> None:
        self.position = position
        self.component = component
        self.operation = component.operation
        self.output = component.outputs[0]
        self.reads: list[Read] = []
        self.readers: set[Node] = set()
        #: The nodes that must run first: its writers, and earlier users of what it overwrites.
        self.needs: set[Node] = set()
        #: Whether the caller sees what it writes.
        self.is_result = False

    @functools.cached_property
    def job(self) -> Job:
        """Its job when it runs alone, with buffers for slots."""
        values = (*self.component.inputs, *self.component.outputs)
        job = self._job([value.layout for value in self.component.inputs])
        return job.map_operands(lambda operand: operand._replace(slot=values[operand.slot].buffer))

    @functools.cached_property
    def template(self) -> Template:
        inputs, outputs = ([value.layout for value in values] for values in self.component[1:3])
        return Template.of(self.operation, self.job, inputs, outputs)

    @functools.cached_property
    def is_elementwise(self) -> bool:
        """Whether its result is just an expression, which any kernel can evaluate."""
        if not isinstance(self.operation, Pointwise):
            return False
        job = self.job
        return job.epilogue.code == "value" and len(job.operands) == len(job.prologue.inputs) + 1

    @functools.cached_property
    def prologue_reads(self) -> list[Read]:
        """The inputs of its prologue, with their layouts and index maps spread over its space."""
        indexed = self._job(
            [
                read.value.layout if read.picks is None else _placed(read.value.layout, read.picks)
                for read in self.reads
            ]
        )
        reads, space = [], self.job.shape
        for stored, computed in zip(self.job.prologue.inputs, indexed.prologue.inputs, strict=True):
            value, writers, index = self.reads[computed.slot]
            layout = _placed(value.layout, index_map(space, stored.strides, stored.offset))
            index = index and index_map(space, computed.strides, computed.offset)
            reads.append(Read(Value(value.buffer, layout), writers, index))
        return reads

    def _job(self, inputs: Sequence[Layout]) -> Job:
        scalars = Scalars()
        scalars.first = self.component.first_word
        outputs = [value.layout for value in self.component.outputs]
        return self.operation.job(inputs, outputs, scalars)._replace(scalars=tuple(scalars.words))


def live_nodes(graph: Graph) -> list[Node]:
    """The components that the caller's tensors depend on, in program order."""
    kept = {*graph.inputs, *graph.outputs}
    live: set[Node] = set()
    nodes = _connect([each for each in graph.components if each.outputs[0].layout.size], kept)
    for node in reversed(nodes):
        if node.is_result or not live.isdisjoint(node.readers):
            live.add(node)
    return _connect([node.component for node in nodes if node in live], kept)


def _connect(components: Sequence[Component], kept: set[int]) -> list[Node]:
    nodes = [Node(*pair) for pair in enumerate(components)]
    # For each buffer, the accesses that nothing has overwritten yet.
    writes: dict[int, list[tuple[Node, Value]]] = defaultdict(list)
    reads: dict[int, list[tuple[Node, Value]]] = defaultdict(list)
    for node in nodes:
        for value in node.component.inputs:
            read = _read(value, [pair for pair in writes[value.buffer] if pair[1].overlaps(value)])
            node.reads.append(read)
            node.needs.update(read.writers)
            for writer in read.writers:
                writer.readers.add(node)
            reads[value.buffer].append((node, value))
        for value in node.component.outputs:
            for accesses in (writes[value.buffer], reads[value.buffer]):
                node.needs.update(other for other, used in accesses if used.overlaps(value))
                accesses[:] = [pair for pair in accesses if not _covers(value, pair[1])]
            writes[value.buffer].append((node, value))
        node.needs.discard(node)
    for buffer in kept:
        for node, _ in writes[buffer]:
            node.is_result = True
    return nodes


def _read(value: Value, writes: Sequence[tuple[Node, Value]]) -> Read:
    if not writes or not _covers(writes[-1][1], value):
        return Read(value, tuple(node for node, _ in writes), None)
    writer, written = writes[-1]
    shape, strides, offset = value.layout[:3]
    if written != writer.output:
        return Read(value, (writer,), None)
    if written.coincides(value):
        return Read(value, (writer,), identity(shape))
    return Read(value, (writer,), index_map(shape, strides, offset - written.layout.offset))


def _covers(outer: Value, inner: Value) -> bool:
    (low, high), (inner_low, inner_high) = outer.layout.bounds, inner.layout.bounds
    is_within = low <= inner_low and inner_high <= high
    return is_within and (outer.layout.is_dense or outer.coincides(inner))


def _placed(layout: Layout, index: Layout) -> Layout:
    return index._replace(dtype=layout.dtype, quantization=layout.quantization)
