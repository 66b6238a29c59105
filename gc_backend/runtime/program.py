"""Dispatches, prepared once and then queued any number of times on any blocks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gc_backend.compiler import Shader
from gc_backend.runtime.device import Device
from gc_backend.runtime.native import Handle, kompute
from gc_backend.runtime.pool import Storage


class Binding(NamedTuple):
    """A byte range of the block in `slot`."""

    slot: int
    offset: int
    size: int
    writes: bool


class Dispatch(NamedTuple):
    """One run of a shader.

    Each of `scalars` is a position in the push `constants`, and the index of the run-time word
    that goes there. A `table` goes into a buffer that is bound after `bindings`.
    """

    name: str
    shader: Shader
    bindings: tuple[Binding, ...]
    groups: tuple[int, int, int]
    constants: tuple[int, ...] = ()
    scalars: tuple[tuple[int, int], ...] = ()
    table: tuple[int, ...] = ()


class Program:
    """Dispatches with their pipelines built.

    The caller fills the first `slots` slots. The next ones are scratch blocks of the given sizes.
    """

    def __init__(
        self,
        device: Device,
        dispatches: Sequence[Dispatch],
        slots: int,
        scratch_sizes: Sequence[int] = (),
    ) -> None:
        connection = device.connection
        self._queue = connection.stream.run
        self.dispatches = tuple(dispatches)
        self._scratch = [connection.pool.size_class(size) for size in scratch_sizes]
        self._tables: list[Storage] = []
        self._native = kompute().Program()
        for dispatch in dispatches:
            bindings = list(dispatch.bindings)
            if dispatch.table:
                table = np.array(dispatch.table, np.uint32)
                storage = connection.pool.size_class(table.nbytes).take()
                connection.transfers.upload(storage.block, 0, table)
                slot = slots + len(scratch_sizes) + len(self._tables)
                bindings.append(Binding(slot, 0, table.nbytes, False))
                self._tables.append(storage)
            pipeline = connection.pipeline(dispatch.shader, len(bindings), len(dispatch.constants))
            label = dispatch.name, sum(binding.size for binding in dispatch.bindings)
            self._native.append(
                pipeline, bindings, dispatch.scalars, dispatch.constants, dispatch.groups, label
            )

    def run(self, blocks: list[Handle], scalars: bytes) -> None:
        """Queue the dispatches."""
        if self._scratch or self._tables:
            held = [size_class.take() for size_class in self._scratch] + self._tables
            blocks = blocks + [storage.block for storage in held]
        self._queue(self._native, blocks, scalars)
