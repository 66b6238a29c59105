"""Reads from SPIR-V what a compute shader expects of its caller and of the device."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

# The numbers of the SPIR-V specification.
_EXECUTION_MODE, _CAPABILITY, _EXECUTION_MODE_ID = 16, 17, 331
_BOOL, _INT, _FLOAT, _VECTOR, _MATRIX = 20, 21, 22, 23, 24
_ARRAY, _RUNTIME_ARRAY, _STRUCT, _POINTER = 28, 29, 30, 32
_CONSTANT, _COMPOSITE, _SPEC_CONSTANT, _SPEC_COMPOSITE = 43, 44, 50, 51
_VARIABLE, _DECORATE, _MEMBER_DECORATE = 59, 71, 72
_BUFFER_BLOCK, _ARRAY_STRIDE, _MATRIX_STRIDE, _BUILT_IN = 3, 6, 7, 11
_NON_WRITABLE, _BINDING, _DESCRIPTOR_SET, _OFFSET = 24, 33, 34, 35
_WORKGROUP, _PUSH_CONSTANT, _STORAGE_BUFFER = 4, 9, 12
_LOCAL_SIZE, _LOCAL_SIZE_ID, _WORKGROUP_SIZE = 17, 38, 25
_HEADER_WORDS = 5


class Buffer(NamedTuple):
    """A storage buffer, with all the blocks that share its binding."""

    is_written: bool
    #: The types of the numbers in it.
    dtypes: frozenset[np.dtype[Any]]
    #: The bytes before any array of unstated length.
    fixed_bytes: int


class Interface(NamedTuple):
    """What a shader uses. The compiler has dropped whatever it only declares."""

    buffers: dict[int, Buffer]
    #: The byte offset and the type of each number among the push constants.
    constants: tuple[tuple[int, np.dtype[Any]], ...]
    local_size: tuple[int, ...]
    shared_bytes: int
    capabilities: frozenset[int]


def read_interface(name: str, spirv: bytes) -> Interface:
    """The interface of a shader. Raises if it needs more than storage buffers and constants."""
    module = _Module(name, spirv)
    buffers: dict[int, Buffer] = {}
    constants: tuple[tuple[int, np.dtype[Any]], ...] = ()
    shared_bytes = 0
    for pointer, variable, storage, *_ in module.instructions[_VARIABLE]:
        block, notes = module.types[pointer][2], module.notes[variable]
        if storage == _WORKGROUP:
            shared_bytes += module.size(block)
        elif storage == _PUSH_CONSTANT:
            constants = tuple(module.numbers(block, 0))
        elif _BINDING in notes:
            is_buffer = storage == _STORAGE_BUFFER or _BUFFER_BLOCK in module.notes[block]
            if not is_buffer or module.types[block][0] != _STRUCT or notes.get(_DESCRIPTOR_SET):
                raise ValueError(
                    f"{name}: each binding must be one `buffer` block in set 0, but binding "
                    f"{notes[_BINDING]} is not; pass uniforms as push constants"
                )
            members = [module.notes[block, at] for at in range(len(module.types[block]) - 1)]
            is_written = _NON_WRITABLE not in notes and any(_NON_WRITABLE not in m for m in members)
            other = buffers.get(notes[_BINDING], Buffer(False, frozenset(), 0))
            buffers[notes[_BINDING]] = Buffer(
                is_written or other.is_written,
                module.dtypes(block) | other.dtypes,
                max(module.size(block), other.fixed_bytes),
            )
    capabilities = frozenset(operands[0] for operands in module.instructions[_CAPABILITY])
    return Interface(buffers, constants, module.local_size(), shared_bytes, capabilities)


class _Module:
    def __init__(self, name: str, spirv: bytes) -> None:
        self._name = name
        self.instructions: dict[int, list[list[int]]] = defaultdict(list)
        #: Each type's opcode and operands.
        self.types: dict[int, list[int]] = defaultdict(lambda: [0])
        #: The decorations of ids, and of structs' members.
        self.notes: dict[int | tuple[int, int], dict[int, int]] = defaultdict(dict)
        self._values: dict[int, list[int]] = {}
        words, at = np.frombuffer(spirv, np.uint32).tolist(), _HEADER_WORDS
        while at < len(words):
            length, opcode = divmod(words[at], 1 << 16)
            operands = words[at + 1 : at + length]
            at += length
            self.instructions[opcode].append(operands)
            if _BOOL <= opcode <= _POINTER:
                self.types[operands[0]] = [opcode, *operands[1:]]
            elif opcode in (_CONSTANT, _COMPOSITE, _SPEC_CONSTANT, _SPEC_COMPOSITE):
                self._values[operands[1]] = operands[2:]
            elif opcode == _DECORATE:
                self.notes[operands[0]][operands[1]] = operands[-1]
            elif opcode == _MEMBER_DECORATE:
                self.notes[operands[0], operands[1]][operands[2]] = operands[-1]

    def local_size(self) -> tuple[int, ...]:
        for target, notes in self.notes.items():
            if notes.get(_BUILT_IN) == _WORKGROUP_SIZE and isinstance(target, int):
                return tuple(map(self._value, self._values[target]))
        modes = self.instructions[_EXECUTION_MODE] + self.instructions[_EXECUTION_MODE_ID]
        sizes = {mode: operands for _, mode, *operands in modes}
        return tuple(sizes.get(_LOCAL_SIZE) or map(self._value, sizes[_LOCAL_SIZE_ID]))

    def size(self, of: int, matrix_stride: int = 0) -> int:
        """A type's bytes. Without a stated layout, its parts are taken as packed."""
        opcode, *operands = self.types[of]
        if opcode in (_INT, _FLOAT):
            return operands[0] // 8
        if opcode in (_VECTOR, _MATRIX):
            return operands[1] * (matrix_stride or self.size(operands[0]))
        if opcode == _ARRAY:
            stride = self.notes[of].get(_ARRAY_STRIDE) or self.size(operands[0])
            return self._value(operands[1]) * stride
        if opcode == _STRUCT:
            end = 0
            for at, member in enumerate(operands):
                notes = self.notes[of, at]
                start = notes.get(_OFFSET, end)
                end = max(end, start + self.size(member, notes.get(_MATRIX_STRIDE, 0)))
            return end
        return 0 if opcode == _RUNTIME_ARRAY else 4

    def dtypes(self, of: int) -> frozenset[np.dtype[Any]]:
        """The types of the numbers in a type."""
        opcode, *operands = self.types[of]
        if opcode in (_INT, _FLOAT):
            kind = "f" if opcode == _FLOAT else "ui"[operands[1]]
            return frozenset([np.dtype(f"{kind}{operands[0] // 8}")])
        return frozenset().union(*map(self.dtypes, operands if opcode == _STRUCT else operands[:1]))

    def numbers(self, of: int, offset: int) -> Iterator[tuple[int, np.dtype[Any]]]:
        """The place and type of each number in a block of push constants."""
        opcode, *operands = self.types[of]
        if opcode == _STRUCT:
            for at, member in enumerate(operands):
                yield from self.numbers(member, offset + self.notes[of, at][_OFFSET])
        elif opcode in (_VECTOR, _ARRAY):
            count = operands[1] if opcode == _VECTOR else self._value(operands[1])
            for at in range(count):
                yield from self.numbers(operands[0], offset + at * self.size(of) // count)
        elif opcode in (_INT, _FLOAT) and self.size(of) == 4:
            yield from ((offset, dtype) for dtype in self.dtypes(of))
        else:
            raise ValueError(
                f"{self._name}: push constants must be 32-bit numbers, or vectors, arrays and "
                f"structs of those; the one at byte {offset} is not"
            )

    def _value(self, constant: int) -> int:
        if constant not in self._values:
            raise ValueError(
                f"{self._name}: a size must not be computed from specialization constants; "
                "use a #define option"
            )
        return self._values[constant][0]
