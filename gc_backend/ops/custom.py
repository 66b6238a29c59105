"""Runs users' own kernels on tensors: what the kernel writer emits, and GLSL files."""

import functools
import itertools
import os
import struct
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gc_backend.compiler import OptionValue, Shader, compile_shader, glsl
from gc_backend.compiler.interface import Interface, read_interface
from gc_backend.core import DeviceError, Layout, ShapeLike, as_ints, ceil_div, describe
from gc_backend.core.limits import BINDING_ALIGNMENT, Limits
from gc_backend.kernels.custom import Call, UserShader, check_limit, check_limits
from gc_backend.kernels.launch import check_tensors, configured
from gc_backend.kernels.words import element_word
from gc_backend.ops.apply import tensors
from gc_backend.ops.creation import assign, copy
from gc_backend.runtime import Tensor
from gc_backend.runtime.tensor import current_trace
from gc_backend.writer import EmittedKernel
from gc_backend.writer.memory import folded

_WORD_TYPES = {np.dtype(np.uint32), np.dtype(np.int32)}
_WORD_FORMATS = {"f": "f", "i": "i", "u": "I"}


@functools.lru_cache(256)
def _interface(shader: Shader) -> Interface:
    return read_interface(shader.name, compile_shader(shader))


@functools.lru_cache(1024)
def _checked(call: Call, layouts: tuple[Layout, ...], limits: Limits) -> UserShader:
    check_limits(call, _interface(call.shader), layouts, limits)
    return UserShader(call)


def _share_an_element(a: Tensor, b: Tensor) -> bool:
    """Unlike `overlaps`, this tells interleaved views apart, such as two columns."""
    if not a.overlaps(b):
        return False
    origin, views = np.empty(1, np.uint8), []  # The views are addresses only, and are never read.
    for layout in (a.layout_in_storage(), b.layout_in_storage()):
        first = as_strided(origin, (2,), (layout.offset,))[1:]
        views.append(as_strided(first, layout.shape, layout.strides))
    return bool(np.shares_memory(views[0], views[1]))


class UserKernel(ABC):
    """A compiled kernel of your own. `load_kernel` makes one."""

    _count_advice = ""

    def __init__(
        self, shader: Shader, writes: Sequence[bool], scalars: Sequence[np.dtype[Any]]
    ) -> None:
        self.shader = shader
        self._writes = tuple(writes)
        self._scalars = [Layout.dense((), dtype) for dtype in scalars]
        self._local_size = _interface(shader).local_size

    def __call__(
        self, *arguments: Any, grid: ShapeLike | None = None, groups: ShapeLike | None = None
    ) -> None:
        """Queue the kernel on its tensors and its numbers, each in the order of their declaration.

        Give either the `grid` of invocations or the `groups` of them, along x, then y and z.
        """
        name = self.shader.name
        numbers = [each for each in arguments if isinstance(each, Number)]
        arrays = [each for each in arguments if not isinstance(each, Number)]
        if (len(arrays), len(numbers)) != (len(self._writes), len(self._scalars)):
            raise TypeError(
                f"{name}: uses {len(self._writes)} tensors and {len(self._scalars)} numbers, got "
                f"{len(arrays)} and {len(numbers)}{self._count_advice}"
            )
        for at, array in enumerate(arrays):
            if self._writes[at] and not isinstance(array, Tensor):
                raise TypeError(
                    f"{name}: tensor {at} may be written, so it must be a Tensor, got "
                    f"{describe(array)}"
                )
        words = b"".join(map(functools.partial(element_word, name), numbers, self._scalars))
        invocations = self._invocations(grid, groups)
        given = tensors(*arrays)
        for at, tensor in enumerate(given):
            self._check(at, tensor)
        written = [tensor for tensor, writes in zip(given, self._writes, strict=True) if writes]
        if 0 in invocations or not any(tensor.size for tensor in written):
            return

        self._check_loops(given, words)
        for a, b in itertools.permutations(written, 2):
            if not self._can_address(a, True) and not a.coincides(b) and _share_an_element(a, b):
                raise ValueError(
                    f"{name}: a written view that needs a copy must not partly overlap another "
                    f"written tensor, got views of shapes {a.shape} and {b.shape} that do; mark "
                    "inputs readonly"
                )

        bound: list[Tensor] = []
        staged: list[tuple[Tensor, Tensor]] = []
        for tensor, writes in zip(given, self._writes, strict=True):
            is_disturbed = not writes and any(map(tensor.overlaps, written))
            if self._can_address(tensor, writes) and not is_disturbed:
                direct = tensor
            elif not writes:
                direct = copy(tensor)
            elif twins := [dense for other, dense in staged if other.coincides(tensor)]:
                direct = twins[0]
            else:
                direct = copy(tensor)
                staged.append((tensor, direct))
            bound.append(self._as_addressed(direct))
        self._run(self._call(bound[0].device.limits, invocations), bound, words)
        for tensor, dense in staged:
            assign(tensor, dense)

    def _invocations(self, grid: ShapeLike | None, groups: ShapeLike | None) -> tuple[int, ...]:
        name, given = self.shader.name, groups if grid is None else grid
        if given is None or (grid is not None and groups is not None):
            raise TypeError(
                f"{name}: needs one of grid and groups, got {describe(grid)} and {describe(groups)}"
            )
        counts = as_ints(f"{name}: {'groups' if grid is None else 'grid'}", given, 0)
        if not 1 <= len(counts) <= 3:
            raise ValueError(f"{name}: a grid has 1 to 3 extents, got {counts}")
        units = self._local_size if grid is None else (1, 1, 1)
        return tuple([count * unit for count, unit in zip((*counts, 1, 1), units, strict=False)])

    def _groups(self, invocations: Sequence[int]) -> tuple[int, ...]:
        return tuple(map(ceil_div, invocations, self._local_size))

    def _run(self, call: Call, bound: Sequence[Tensor], words: bytes) -> None:
        device, layouts = bound[0].device, tuple([tensor.layout for tensor in bound])
        if self.shader.vulkan > device.vulkan:
            raise DeviceError(
                f"{self.shader.name}: needs Vulkan {self.shader.vulkan}, got {device.vulkan}"
            )
        outputs = [t for t, writes in zip(bound, call.writes, strict=True) if writes and t.size]
        if (trace := current_trace()) is not None:
            value = functools.partial(trace.value, self.shader.name)
            values = [*map(value, bound)], [*map(value, outputs)]
            trace.sketch.append(_checked(call, layouts, device.limits), *values, words)
        else:
            check_tensors(UserShader(call), bound, device)
            kernel = configured(_checked(call, layouts, device.limits), device, layouts)
            kernel.run([tensor.block for tensor in (*bound, *outputs)], words)

    @abstractmethod
    def _check(self, at: int, tensor: Tensor) -> None:
        """Raise unless the shader can take this tensor at this binding."""

    def _check_loops(self, given: Sequence[Tensor], words: bytes) -> None:
        """Raise if the driver is known to cut the shader's loops short. A file's are not known."""
        return

    @abstractmethod
    def _can_address(self, tensor: Tensor, writes: bool) -> bool:
        """Whether the shader can use the tensor where it lies. If not, it gets a dense copy."""

    def _as_addressed(self, tensor: Tensor) -> Tensor:
        return tensor

    @abstractmethod
    def _call(self, limits: Limits, invocations: Sequence[int]) -> Call:
        """The dispatch for a device and a grid."""


class _WrittenKernel(UserKernel):
    """From the kernel writer. It follows strides and offsets."""

    def __init__(self, emitted: EmittedKernel, options: Mapping[str, OptionValue] | None) -> None:
        super().__init__(
            Shader.from_text(emitted.source, emitted.name, options),
            [parameter.is_written for parameter in emitted.tensors],
            [dtype for _, dtype in emitted.scalars],
        )
        self._emitted = emitted
        self._shader_for = functools.lru_cache(8)(self._with_features)
        self._iterations = functools.lru_cache(64)(emitted.loop_iterations)
        self._word_format = "".join(_WORD_FORMATS[dtype.kind] for _, dtype in emitted.scalars)

    def _with_features(self, limits: Limits) -> Shader:
        dtypes = {parameter.dtype for parameter in self._emitted.tensors}
        return self.shader.with_options(glsl.feature_options(dtypes, limits))

    def _check(self, at: int, tensor: Tensor) -> None:
        wanted = self._emitted.tensors[at]
        what = f"{self.shader.name}: {wanted.name}"
        if tensor.dtype != wanted.dtype:
            raise TypeError(f"{what} must be {wanted.dtype}, got {tensor.dtype}; cast converts")
        if wanted.shape not in (None, tensor.shape):
            raise ValueError(f"{what} must have shape {wanted.shape}, got {tensor.shape}")

    def _check_loops(self, given: Sequence[Tensor], words: bytes) -> None:
        if (most := given[0].device.limits.loop_iterations) is not None:
            shapes = tuple([tensor.shape for tensor in given])
            needed = self._iterations(shapes, struct.unpack(self._word_format, words))
            check_limit(self.shader.name, "loop iterations in an invocation", needed, most)

    def _can_address(self, tensor: Tensor, writes: bool) -> bool:
        return tensor.ndim <= 4 or tensor.layout.reshape(folded(tensor.shape)) is not None

    def _as_addressed(self, tensor: Tensor) -> Tensor:
        return tensor.reshape(folded(tensor.shape))

    def _call(self, limits: Limits, invocations: Sequence[int]) -> Call:
        grid = [min(count, 2**32 - 1).to_bytes(4, sys.byteorder) for count in invocations]
        return Call(
            self._shader_for(limits),
            self._writes,
            self._groups(invocations),
            (*range(len(self._scalars)), *grid),
            tuple([parameter.components for parameter in self._emitted.tensors]),
            self._emitted.has_table,
        )


class _FileKernel(UserKernel):
    """From GLSL. It sees each tensor's elements in C order, from the start of its buffer."""

    _count_advice = (
        "; bindings after the last one used, and a push constant block that is never used, do "
        "not count, even if only an option leaves them unused"
    )

    def __init__(self, shader: Shader) -> None:
        interface = _interface(shader)
        self._buffers = interface.buffers
        bindings = range(max(self._buffers, default=-1) + 1)
        writes = [at in self._buffers and self._buffers[at].is_written for at in bindings]
        super().__init__(shader, writes, [dtype for _, dtype in interface.constants])
        indices = {offset // 4: index for index, (offset, _) in enumerate(interface.constants)}
        words = range(max(indices, default=-1) + 1)
        self._constants = tuple([indices.get(word, bytes(4)) for word in words])

    def _check(self, at: int, tensor: Tensor) -> None:
        if (buffer := self._buffers.get(at)) is None:
            return
        what = f"{self.shader.name}: binding {at}"
        # A shader may take anything apart from unsigned words, and narrow types from any words.
        words = _WORD_TYPES if tensor.dtype.itemsize < 4 else {np.dtype(np.uint32)}
        if tensor.dtype not in buffer.dtypes and words.isdisjoint(buffer.dtypes):
            held = " and ".join(sorted(map(str, buffer.dtypes)))
            raise TypeError(f"{what} holds {held}, got a tensor of {tensor.dtype}")
        if tensor.nbytes < buffer.fixed_bytes:
            raise ValueError(f"{what} needs {buffer.fixed_bytes:,} bytes, got {tensor.nbytes:,}")

    def _can_address(self, tensor: Tensor, writes: bool) -> bool:
        layout = tensor.layout
        is_aligned = layout.offset * layout.dtype.itemsize % BINDING_ALIGNMENT == 0
        shares_a_word = tensor.nbytes % 4 or not tensor.size
        return layout.is_dense and is_aligned and not (writes and shares_a_word)

    def _call(self, limits: Limits, invocations: Sequence[int]) -> Call:
        return Call(self.shader, self._writes, self._groups(invocations), self._constants)


def load_kernel(
    source: EmittedKernel | Shader | str | os.PathLike[str],
    options: Mapping[str, OptionValue] | None = None,
) -> UserKernel:
    """Compile an emitted kernel, a Shader, or the GLSL file at a path, with #define options."""
    if isinstance(source, EmittedKernel):
        return _WrittenKernel(source, options)
    if isinstance(source, Shader):
        return _FileKernel(source if options is None else source.with_options(options))
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f"load_kernel: needs an emitted kernel, a Shader or a path, got {describe(source)}"
        )
    return _FileKernel(Shader.from_file(Path(source), options))
