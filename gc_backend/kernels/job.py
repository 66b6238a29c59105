"""A job: an iteration space, the operands that lie in it, and the hooks that read and write them.

Every operation describes itself as a job. Windows narrow it, fusion splices into its hooks, the
splitter cuts it to a device's limits, and a shader body runs it.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from gc_backend.compiler import OptionValue, glsl
from gc_backend.core import Layout, Shape

F32 = np.dtype(np.float32)
F16 = np.dtype(np.float16)
S32 = np.dtype(np.int32)

#: For each axis of a tensor, the dimensions of the space that it runs along, outermost first.
Axes = tuple[tuple[int, ...], ...]

#: For each axis of a tensor, a start and a stop.
Box = tuple[tuple[int, int], ...]


def plain_axes(dims: Iterable[int]) -> Axes:
    """Axes that run along one dimension each."""
    return tuple((dim,) for dim in dims)


class Operand(NamedTuple):
    """A tensor as a shader sees it. Offsets and strides count elements."""

    #: Its name in GLSL.
    name: str
    #: Its place among the blocks that the program runs on.
    slot: int
    dtype: np.dtype[Any]
    offset: int
    #: One for each dimension of the space.
    strides: tuple[int, ...]
    #: The elements that exist, where the space overhangs the tensor and the body masks the rest.
    bounds: tuple[int, int] | None = None
    #: How far the body reaches beyond what the space covers.
    reach: int = 0

    @classmethod
    def of(
        cls, name: str, slot: int, layout: Layout, space: Shape, axes: Axes | None = None
    ) -> "Operand":
        """A tensor in a space, broadcast as in NumPy against `axes`, or else the space's own."""
        strides = [0] * len(space)
        if axes is None:
            axes = plain_axes(range(len(space)))
        for extent, stride, dims in zip(
            layout.shape[::-1], layout.strides[::-1], axes[::-1], strict=False
        ):
            step = stride if extent > 1 else 0
            for dim in reversed(dims):
                strides[dim] = step
                step *= space[dim]
        return cls(name, slot, layout.dtype, layout.offset, tuple(strides))

    def span(self, space: Shape) -> tuple[int, int]:
        """The lowest element that the space touches, and one past the highest."""
        low, high = Layout(space, self.strides, self.offset, self.dtype, None).bounds
        if self.bounds is not None:
            first, end = self.bounds
            low = min(max(low, first), end - 1)
            high = max(min(high, end), low + 1)
        return low, high + self.reach


class Hook(NamedTuple):
    """A GLSL expression on single elements, with the operands that it reads and writes."""

    code: str = "value"
    inputs: tuple[Operand, ...] = ()
    outputs: tuple[Operand, ...] = ()


class Scalars:
    """Numbers the words that a job's hooks take as push constants."""

    def __init__(self) -> None:
        #: For each word, its index among the run-time words, or its four bytes.
        self.words: list[int | bytes] = []
        #: Where the run-time words of the operation being described begin.
        self.first = 0

    def runtime(self, index: int, dtype: np.dtype[Any] = F32) -> str:
        """GLSL for the operation's run-time word `index`."""
        return self._add(self.first + index, dtype)

    def constant(self, value: float, dtype: np.dtype[Any] = F32) -> str:
        """GLSL for a 32-bit number that is fixed in a plan, but not in its shaders."""
        return self._add(dtype.type(value).tobytes(), dtype)

    def _add(self, word: int | bytes, dtype: np.dtype[Any]) -> str:
        self.words.append(word)
        return glsl.scalar(len(self.words) - 1, dtype)


class Job(NamedTuple):
    """The work of one operation, or of several fused ones."""

    shape: Shape
    prologue: Hook
    #: Its first output takes the value of its expression; the expression assigns any others.
    epilogue: Hook
    #: Where the first output's axes lie in the space. Stale once dimensions are rearranged.
    axes: Axes
    #: The dimensions that the body reduces or scans along.
    reduced: tuple[int, ...] = ()
    #: The type of the values that pass from the prologue through the body to the epilogue.
    value_dtype: np.dtype[Any] = F32
    #: The operands that the body addresses itself.
    body: Hook = Hook()
    scalars: tuple[int | bytes, ...] = ()
    options: Mapping[str, OptionValue] = MappingProxyType({})
    #: GLSL functions that the hooks call, beyond the library's.
    functions: str = ""
    #: Sizes that the operation needs for scheduling, and that the space does not show.
    context: tuple[int, ...] = ()
    #: Where this job begins, in each dimension, within the one it was cut from; empty for zeros.
    origin: tuple[int, ...] = ()

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return self.prologue.inputs + self.body.inputs + self.epilogue.inputs

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return self.epilogue.outputs + self.body.outputs

    @property
    def operands(self) -> tuple[Operand, ...]:
        """In the order of their bindings."""
        return self.inputs + self.outputs

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def volume(self, dims: Iterable[int]) -> int:
        """The product of some dimensions' extents."""
        return math.prod([self.shape[dim] for dim in dims])

    def start(self, dim: int) -> int:
        """Where this job begins along a dimension, within the one it was cut from."""
        return self.origin[dim] if self.origin else 0

    def map_operands(self, change: Callable[[Operand], Operand], **fields: Any) -> "Job":
        """This job with every operand changed, and other fields replaced."""

        def changed(hook: Hook) -> Hook:
            return Hook(
                hook.code, tuple(map(change, hook.inputs)), tuple(map(change, hook.outputs))
            )

        return self._replace(
            prologue=changed(self.prologue),
            epilogue=changed(self.epilogue),
            body=changed(self.body),
            **fields,
        )

    def narrow(self, dim: int, start: int, stop: int) -> "Job":
        """The part from `start` to `stop` along a dimension."""
        origin = [self.start(each) for each in range(len(self.shape))]
        origin[dim] += start
        return self.map_operands(
            lambda operand: operand._replace(offset=operand.offset + start * operand.strides[dim]),
            shape=(*self.shape[:dim], stop - start, *self.shape[dim + 1 :]),
            origin=tuple(origin),
        )

    def within(self, box: Box) -> "Job":
        """The part that computes a box of the first output."""
        job = self
        for (start, stop), dims in zip(box, self.axes, strict=True):
            if dims and dims[0] not in self.reduced:
                unit = self.volume(dims[1:]) or 1
                job = job.narrow(dims[0], start // unit, stop // unit)
        return job

    def arrange(self, *groups: Sequence[int]) -> tuple["Job", list[int]]:
        """Put dimensions in the order of `groups`, and collapse each group as far as it goes.

        Returns the job and how many dimensions each group now has, which is at least one.
        """
        all_strides = [operand.strides for operand in self.operands]
        runs: list[list[int]] = []
        ranks = []
        for group in groups:
            before = len(runs)
            for dim in [dim for dim in group if self.shape[dim] != 1] or group[-1:]:
                if len(runs) > before and all(
                    strides[runs[-1][-1]] == strides[dim] * self.shape[dim]
                    for strides in all_strides
                ):
                    runs[-1].append(dim)
                else:
                    runs.append([dim])
            if len(runs) == before:
                runs.append([])
            ranks.append(len(runs) - before)

        def collapsed(operand: Operand) -> Operand:
            strides = [operand.strides[run[-1]] if self.volume(run) > 1 else 0 for run in runs]
            return operand._replace(strides=tuple(strides))

        job = self.map_operands(
            collapsed,
            shape=tuple([self.volume(run) for run in runs]),
            reduced=tuple([dim for dim, run in enumerate(runs) if run and run[0] in self.reduced]),
            origin=tuple([self.start(run[0]) if len(run) == 1 else 0 for run in runs]),
        )
        return job, ranks

    def in_memory_order(self, dims: Iterable[int], operand: Operand) -> list[int]:
        """Dimensions from the operand's largest stride to its smallest; its repeats first."""
        return sorted(dims, key=lambda dim: -abs(operand.strides[dim]) or -math.inf)
