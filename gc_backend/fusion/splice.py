"""Makes one job of several components, by writing functions for the hooks of their root.

The root is the one component, if any, that is not elementwise. Softmax and the reductions take
their producers into the prologue; every root takes its consumers into the epilogue.
"""

import itertools
import re
from collections.abc import Sequence

from gc_backend.compiler import glsl
from gc_backend.core import Layout, Shape
from gc_backend.core.limits import Limits
from gc_backend.fusion.dataflow import Node, Read
from gc_backend.fusion.indices import compose, identity, inverse
from gc_backend.fusion.sketch import Value
from gc_backend.fusion.template import word_tags
from gc_backend.kernels.job import F32, Axes, Hook, Job, Operand, plain_axes
from gc_backend.kernels.reduce import Reduce
from gc_backend.kernels.softmax import Softmax
from gc_backend.writer import KernelWriter, Tile

_MAX_STEPS = 64
#: A root's shader unrolls its hooks dozens of times, so long ones are slow to compile.
_MAX_STEPS_AROUND_ROOT = 16
#: A broadcast value is computed again for every element that uses it, so few steps may be.
_MAX_REPEATED_STEPS = 8
_MAX_OPERANDS = 24
_MAX_WORDS = 24
_ZERO = bytes(4)


class UnfusableError(Exception):
    """The components cannot be one kernel."""


def _require(condition: object) -> None:
    if not condition:
        raise UnfusableError


def _composed(index: Layout, target: Layout) -> Layout:
    if (layout := compose(index, target)) is None:
        raise UnfusableError
    return layout


def root_of(nodes: Sequence[Node]) -> Node:
    """The node whose operation schedules the kernel, and whose window it has."""
    return next((node for node in nodes if not node.is_elementwise), nodes[-1])


def stored_nodes(nodes: Sequence[Node]) -> list[Node]:
    """Those of a kernel's nodes whose results leave it."""
    members = set(nodes)
    return [node for node in nodes if node.is_result or not node.readers <= members]


def splice(nodes: Sequence[Node], limits: Limits) -> Job:
    """The job of several nodes, given in program order. Its slots are buffers."""
    roots = [node for node in nodes if not node.is_elementwise]
    _require(len(roots) <= 1)
    _require(len(nodes) - len(roots) <= (_MAX_STEPS_AROUND_ROOT if roots else _MAX_STEPS))
    if roots:
        job = _Kernel(nodes, roots[0]).around_root()
    else:
        last, first = nodes[-1].output.layout.shape, nodes[0].output.layout.shape
        try:
            job = _Kernel(nodes, None).elementwise(last)
        except UnfusableError:
            _require(first != last)
            job = _Kernel(nodes, None).elementwise(first)

    # Scheduling may bind a geometry buffer, and a root's partial results.
    _require(len(job.operands) <= min(limits.bindings - 1 - len(roots), _MAX_OPERANDS))
    _require(len(job.scalars) <= _MAX_WORDS)
    in_place = job.prologue.inputs if root_of(nodes).operation.in_place else ()
    for output, other in itertools.product(job.outputs, job.operands):
        if other.slot == output.slot and other is not output:
            (low, high), (start, end) = output.span(job.shape), other.span(job.shape)
            same_element = other[2:] == output[2:] and other in in_place + job.epilogue.inputs
            _require(same_element or high <= start or end <= low)
    features = glsl.feature_options({node.output.layout.dtype for node in nodes}, limits)
    return job._replace(options={**job.options, **features})


class _Kernel:
    """What the two hooks of a kernel share."""

    def __init__(self, nodes: Sequence[Node], root: Node | None) -> None:
        self.nodes, self.root, self.members = nodes, root, set(nodes)
        self.stored = stored_nodes(nodes)
        self.words = list(root.job.scalars) if root else []
        self.tags = {}
        # One template's definitions could change the meaning of another's code.
        _require(len({node.template.preamble for node in nodes} - {()}) <= 1)
        for node in nodes:
            if node is not root:
                self.tags[node] = word_tags(len(self.words), len(node.job.scalars))
                self.words += node.job.scalars

    def sealed(self, code: str) -> str:
        """A float32 step that no compiler can contract or regroup with the next one.

        `precise` is not enough: the SPIR-V optimizer drops it from the iterations that it unrolls.
        So the value's bits pass through a zero that is known only at run time.
        """
        if _ZERO not in self.words:
            self.words.append(_ZERO)
        return f"uintBitsToFloat(bits_of({code}) ^ uint_scalar({self.words.index(_ZERO)}))"

    def elementwise(self, space: Shape) -> Job:
        """The job of a kernel without a root."""
        hook = _HookWriter(self, "chain", space, plain_axes(range(len(space))))
        result = hook.store(space)
        if len(hook.outputs) == 1:
            prologue = Hook(hook.call(), tuple(hook.inputs))
            epilogue, dtype = Hook(outputs=tuple(hook.outputs)), result.dtype
        else:
            # Only the epilogue can store. The prologue loads the input that may need turning.
            _require(hook.inputs)
            first = max(hook.inputs, key=lambda operand: [abs(s) for s in operand.strides[-1:]])
            others = tuple(operand for operand in hook.inputs if operand is not first)
            prologue, dtype = Hook(first.name, (first,)), first.dtype
            code = _substitute(hook.call(), first.name, "value")
            epilogue = Hook(code, others, tuple(hook.outputs))
        job = Job(space, prologue, epilogue, hook.axes, value_dtype=dtype)
        return self._finished(job, [hook.function(result)])

    def around_root(self) -> Job:
        """The root's job, with the other nodes in its hooks."""
        root = self.root
        assert root is not None  # noqa: S101 (the caller found it)
        job, functions = root.job, []
        if any(not self.members.isdisjoint(read.writers) for read in root.reads):
            _require(isinstance(root.operation, Softmax | Reduce))
            hook = _HookWriter(self, "before", job.shape, plain_axes(range(len(job.shape))))
            (read,), (source,) = root.prologue_reads, job.prologue.inputs
            functions.append(hook.function(hook.read(read, identity(job.shape))))
            _require(hook.inputs)
            code = _substitute(job.prologue.code, source.name, hook.call())
            job = job._replace(prologue=Hook(code, tuple(hook.inputs)))
        if any(node is not root for node in self.stored):
            # A job that moves raw bits has no values to go on computing with.
            layout = root.output.layout
            _require(job.epilogue.outputs and job.epilogue.outputs[0].dtype == layout.dtype)
            hook = _HookWriter(self, "after", job.shape, job.axes)
            hook.receive(root, job.epilogue.code)
            functions.append(hook.function(hook.store(layout.shape)))
            inputs = (*job.epilogue.inputs, *hook.inputs)
            outputs = (*hook.outputs, *job.epilogue.outputs[1:])
            job = job._replace(epilogue=Hook(hook.call(), inputs, outputs))
        return self._finished(job, functions)

    def _finished(self, job: Job, functions: Sequence[str]) -> Job:
        pieces = dict.fromkeys(piece for node in self.nodes for piece in node.template.preamble)
        return job._replace(scalars=tuple(self.words), functions="\n".join([*pieces, *functions]))


class _HookWriter:
    """Writes the GLSL function behind one hook, computing each value when it is first needed."""

    def __init__(self, kernel: _Kernel, name: str, space: Shape, axes: Axes) -> None:
        self.kernel, self.name, self.space, self.axes = kernel, name, space, axes
        self.inputs: list[Operand] = []
        self.outputs: list[Operand] = []
        self._writer = KernelWriter()
        self._arguments: list[str] = []
        self._loads: dict[Value, Tile] = {}
        self._steps: dict[tuple[Node, Layout], Tile] = {}
        self._repeated = 0

    def call(self) -> str:
        return f"fused_{self.name}({', '.join(self._arguments)})"

    def function(self, result: Tile) -> str:
        return self._writer.emit_function(f"fused_{self.name}", result)

    def receive(self, root: Node, code: str) -> None:
        """Take the root's result as a parameter."""
        layout = root.output.layout
        self._arguments.append(f"{glsl.arithmetic_type(layout.dtype)}({code})")
        tile = self._writer.declare_parameter("root", layout.dtype)
        self._step(root, identity(layout.shape), str(tile))

    def read(self, read: Read, index: Layout) -> Tile:
        """A node's input, at the points of its space that `index` picks."""
        if self.kernel.members.isdisjoint(read.writers):
            value = Value(read.value.buffer, _composed(index, read.value.layout))
            if value not in self._loads:
                self.inputs.append(self._operand(f"in{len(self.inputs)}", value))
                self._loads[value] = self._parameter(self.inputs[-1])
            return self._loads[value]
        if read.picks is None:
            raise UnfusableError
        return self._compute(read.writers[0], _composed(index, read.picks))

    def store(self, shape: Shape) -> Tile:
        """Compute what leaves the kernel, an element of each per point of `shape`.

        Returns the last of those values. The others are assigned to parameters.
        """
        indices = self._alignment(shape)
        tiles = []
        for node in reversed(self.kernel.stored):
            _require(node in indices)
            tiles.append(self._compute(node, indices[node]))
            value = Value(node.output.buffer, _composed(indices[node], node.output.layout))
            self.outputs.append(self._operand(f"out{len(self.outputs)}", value))
        for operand, tile in zip(self.outputs[1:], tiles[1:], strict=True):
            self._writer.op_assign(self._parameter(operand, out=True), tile)
        return tiles[0]

    def _alignment(self, shape: Shape) -> dict[Node, Layout]:
        """Pairs the points of `shape` with the elements of each node that has as many."""
        indices: dict[Node, Layout] = {}
        own = identity(shape)
        for node in self.kernel.nodes:
            if node.output.layout.size != own.size:
                continue
            indices[node] = own
            for read in node.prologue_reads if node.is_elementwise else ():
                if read.picks and read.writers[0] in indices and (back := inverse(read.picks)):
                    indices[node] = compose(indices[read.writers[0]], back) or own
                    if indices[node] != own:
                        break
        return indices

    def _compute(self, node: Node, index: Layout) -> Tile:
        if (node, index) not in self._steps:
            self._repeated += index.repeats
            _require(node.is_elementwise and self._repeated <= _MAX_REPEATED_STEPS)
            inputs = [str(self.read(read, index)) for read in node.prologue_reads]
            self._step(node, index, node.template.render(inputs, self.kernel.tags[node]))
        return self._steps[node, index]

    def _step(self, node: Node, index: Layout, code: str) -> None:
        _require(len(self._steps) < _MAX_STEPS)
        dtype = node.output.layout.dtype
        if not self.kernel.members.isdisjoint(node.readers):
            code = self.kernel.sealed(code) if dtype == F32 else glsl.as_stored(code, dtype)
        words = re.findall("[A-Za-z][A-Za-z0-9]*", node.template.name[:64])
        name = "_".join([*(words or ["step"]), str(len(self._steps))])
        self._steps[node, index] = self._writer.declare_raw_scalar(name, dtype, code)

    def _operand(self, name: str, value: Value) -> Operand:
        return Operand.of(f"{self.name}_{name}", value.buffer, value.layout, self.space, self.axes)

    def _parameter(self, operand: Operand, *, out: bool = False) -> Tile:
        self._arguments.append(operand.name)
        return self._writer.declare_parameter(operand.name, operand.dtype, out=out)


def _substitute(code: str, name: str, replacement: str) -> str:
    return re.sub(rf"\b{name}\b", replacement, code)
