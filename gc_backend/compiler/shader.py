"""A shader: flattened GLSL, build options and the Vulkan version to compile for."""

import functools
import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Self

from gc_backend.compiler import source, toolchain
from gc_backend.compiler.options import OptionValue, define_lines
from gc_backend.compiler.source import Generated, Line, Source
from gc_backend.core import as_ints, describe

VULKAN_VERSIONS = ((1, 0), (1, 1), (1, 2), (1, 3))


class Shader:
    """Everything that decides a SPIR-V module. Immutable; equal when the GLSL and target are."""

    def __init__(
        self,
        name: str,
        flattened: Source,
        options: Mapping[str, OptionValue] | None,
        vulkan: tuple[int, int],
    ) -> None:
        """Use `from_file` or `from_text`."""
        if (
            not isinstance(vulkan, tuple)
            or as_ints("Shader: vulkan", vulkan) not in VULKAN_VERSIONS
        ):
            raise ValueError(
                f"Shader: vulkan must be one of {VULKAN_VERSIONS}, got {describe(vulkan)}"
            )
        self._name = name
        self._source = flattened
        self._options = _as_options(options)
        self._defines = define_lines(self._options)
        if "EXACT_FLOAT16" in self._options:  # See shaders/include/types.glsl.
            vulkan = max(vulkan, (1, 2))
        self._vulkan = VULKAN_VERSIONS[VULKAN_VERSIONS.index(vulkan)]
        self._content = (flattened.digest, self._defines, self._vulkan)

    @classmethod
    def from_file(
        cls,
        path_or_name: str | os.PathLike[str],
        options: Mapping[str, OptionValue] | None = None,
        *,
        includes: Mapping[str, str] | None = None,
        vulkan: tuple[int, int] = (1, 1),
    ) -> Self:
        """Read a GLSL file. A bare name such as "softmax" is the library's shaders/softmax.comp.

        `includes` maps an include name to text that takes the place of the file of that name.
        """
        generated = _generated(includes)
        if isinstance(path_or_name, str) and path_or_name.isidentifier():
            return cls(path_or_name, source.flatten_named(path_or_name, generated), options, vulkan)
        path = Path(path_or_name)
        return cls(path.stem, source.flatten_file(path, generated), options, vulkan)

    @classmethod
    def from_text(
        cls,
        text: str,
        name: str,
        options: Mapping[str, OptionValue] | None = None,
        *,
        includes: Mapping[str, str] | None = None,
        vulkan: tuple[int, int] = (1, 1),
    ) -> Self:
        """Take GLSL from a string, which may include the library's files. Errors call it `name`."""
        if not (isinstance(text, str) and isinstance(name, str)):
            received = f"{type(text).__name__} and {type(name).__name__}"
            raise TypeError(f"Shader.from_text: text and name must be str, got {received}")
        return cls(name, source.flatten_text(text, name, _generated(includes)), options, vulkan)

    def with_options(self, options: Mapping[str, OptionValue]) -> Self:
        """Return this shader with some options added or replaced."""
        return type(self)(
            self._name, self._source, self._options | _as_options(options), self._vulkan
        )

    @property
    def name(self) -> str:
        """The file's stem, or the name given with the text."""
        return self._name

    @property
    def options(self) -> Mapping[str, OptionValue]:
        """The build options, read-only."""
        return MappingProxyType(self._options)

    @property
    def vulkan(self) -> tuple[int, int]:
        """The Vulkan version that the SPIR-V targets."""
        return self._vulkan

    @property
    def lines(self) -> tuple[Line, ...]:
        """The lines of `text`, each with the file and line that it came from."""
        lines, start = self._source.lines, self._source.body_start
        defines = (Line("<options>", number, text) for number, text in enumerate(self._defines, 1))
        return (*lines[:start], *defines, *lines[start:])

    @property
    def text(self) -> str:
        """The flattened GLSL, with the options as #define lines after #version."""
        return "".join(f"{line.text}\n" for line in self.lines)

    @property
    def key(self) -> str:
        """A digest of the text, the target and the compiler, under which SPIR-V is stored."""
        return self._key

    @functools.cached_property
    def _key(self) -> str:
        identity = (self._content, toolchain.compiler_version(), toolchain.OPTIMIZATION)
        return hashlib.sha256(repr(identity).encode()).hexdigest()[:32]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shader) and self._content == other._content

    def __hash__(self) -> int:
        return hash(self._content)

    def __repr__(self) -> str:
        return f"Shader({self._name!r}, {self._options})"


def _as_options(options: Mapping[str, OptionValue] | None) -> dict[str, OptionValue]:
    if not isinstance(options, Mapping | None):
        raise TypeError(f"Shader: options must be a mapping, got {type(options).__name__}")
    return dict(options or {})


def _generated(includes: Mapping[str, str] | None) -> Generated:
    if includes is None:
        return ()
    if isinstance(includes, Mapping):
        pairs = tuple(includes.items())
        if all(isinstance(name, str) and isinstance(text, str) for name, text in pairs):
            return pairs
    raise TypeError(f"Shader: includes must map names to text, got {describe(includes)}")
