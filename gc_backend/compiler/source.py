"""Finds GLSL files and flattens their #include lines, remembering where each line came from."""

import functools
import hashlib
import re
from pathlib import Path
from typing import NamedTuple

from gc_backend.core.errors import CompileError

_PACKAGE = Path(__file__).resolve().parents[1]
# An installed package carries its GLSL inside; a checkout keeps it beside the package.
SHADER_DIR = (_PACKAGE if (_PACKAGE / "shaders").is_dir() else _PACKAGE.parent) / "shaders"

MAX_DEPTH = 32
MAX_SIZE = 4 << 20

_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_DIRECTIVE = re.compile(r"\s*#\s*(include|version)\b(.*)")
_QUOTED = re.compile(r'"([^"]+)"')
_JUNK = re.compile(r"[\x00-\x08\x0e-\x1f\x7f\ud800-\udfff]")

# Include names, each with the text that takes the place of the file of that name.
Generated = tuple[tuple[str, str], ...]


class Line(NamedTuple):
    """A line of GLSL and its origin. `directive` is "include", "version" or empty."""

    file: str
    number: int
    text: str
    directive: str = ""
    argument: str = ""

    @property
    def place(self) -> str:
        """The line's origin as file:line."""
        return f"{self.file}:{self.number}"


class Source(NamedTuple):
    """Flattened GLSL. Build options belong before `lines[body_start]`, right after #version."""

    lines: tuple[Line, ...]
    body_start: int
    digest: str


class _Unit(NamedTuple):
    """One file or generated text. Its own includes are looked for in `folder` first."""

    name: str
    folder: Path
    lines: tuple[Line, ...]
    size: int


def flatten_file(path: Path, generated: Generated) -> Source:
    """Flatten a file as it is on disk now."""
    return _Flattener(generated).flatten(_load(path))


@functools.lru_cache(maxsize=256)
def flatten_named(name: str, generated: Generated) -> Source:
    """Flatten the library's shader `name`."""
    names = sorted(file.stem for file in SHADER_DIR.glob("*.comp"))
    if name not in names:
        known = ", ".join(names)
        raise CompileError(f"there is no shader named {name!r} in {SHADER_DIR}; it has: {known}")
    return flatten_file(SHADER_DIR / f"{name}.comp", generated)


def flatten_text(text: str, name: str, generated: Generated) -> Source:
    """Flatten GLSL that has no file."""
    return _Flattener(generated).flatten(_parse(text, name, SHADER_DIR))


def _parse(text: str, name: str, folder: Path) -> _Unit:
    if len(text) > MAX_SIZE:
        raise CompileError(f"{name}: GLSL source is limited to {MAX_SIZE} characters")
    text = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n")
    if junk := _JUNK.search(text):
        number = text.count("\n", 0, junk.start()) + 1
        raise CompileError(f"{name}:{number}: not GLSL text: it holds the character {junk[0]!r}")
    code = _COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), text)
    lines = []
    for number, (whole, bare) in enumerate(zip(text.split("\n"), code.split("\n"), strict=True), 1):
        match = _DIRECTIVE.match(bare)
        directive, argument = match.groups() if match else ("", "")
        lines.append(Line(name, number, whole, directive, argument.strip()))
    return _Unit(name, folder, tuple(lines), len(text))


def _read(path: Path) -> _Unit:
    try:
        if not path.is_file():
            raise CompileError(f"{path}: no such file")
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_SIZE + 1)
    except (OSError, UnicodeDecodeError) as error:
        raise CompileError(f"{path}: cannot be read as UTF-8 text: {error}") from None
    path = path.resolve()
    return _parse(text, str(path), path.parent)


_read_once = functools.lru_cache(maxsize=256)(_read)


def _load(path: Path) -> _Unit:
    """The library's own files are read once in a process, a user's every time."""
    return _read_once(path) if path.is_relative_to(SHADER_DIR) else _read(path)


class _Flattener:
    """Replaces the first #include of each file by its text, and drops later ones."""

    def __init__(self, generated: Generated) -> None:
        self._generated = dict(generated)
        self._found: dict[tuple[Path, str], _Unit] = {}
        self._included: set[str] = set()
        self._lines: list[Line] = []
        self._size = 0

    def flatten(self, root: _Unit) -> Source:
        self._expand(root, (root.name,))
        version = next((line for line in self._lines if line.directive == "version"), None)
        if version is None:
            raise CompileError(f"{root.name}:1: a shader must begin with a #version line")
        digest = hashlib.sha256("\n".join(line.text for line in self._lines).encode()).hexdigest()
        return Source(tuple(self._lines), self._lines.index(version) + 1, digest)

    def _expand(self, unit: _Unit, chain: tuple[str, ...]) -> None:
        self._included.add(unit.name)
        self._size += unit.size
        if self._size > MAX_SIZE:
            raise CompileError(f"{chain[0]}: includes take the source over {MAX_SIZE} characters")
        for line in unit.lines:
            if line.directive and ("/*" in line.text or "*/" in line.text):
                raise CompileError(f"{line.place}: use a // comment on a #{line.directive} line")
            if line.directive != "include":
                self._lines.append(line)
                continue
            child = self._child(line, unit.folder)
            if child.name in chain:
                cycle = " -> ".join((*chain, child.name))
                raise CompileError(f"{line.place}: the includes form a cycle: {cycle}")
            if len(chain) > MAX_DEPTH:
                raise CompileError(f"{line.place}: includes nest more than {MAX_DEPTH} deep")
            if child.name not in self._included:
                self._expand(child, (*chain, child.name))

    def _child(self, line: Line, folder: Path) -> _Unit:
        quoted = _QUOTED.fullmatch(line.argument)
        if not quoted:
            raise CompileError(f'{line.place}: expected #include "file", got {line.text.strip()}')
        request = (folder, quoted[1])
        if request not in self._found:
            self._found[request] = self._find(line, *request)
        return self._found[request]

    def _find(self, line: Line, folder: Path, name: str) -> _Unit:
        if name in self._generated:
            return _parse(self._generated[name], f"<generated {name}>", folder)
        folders = dict.fromkeys((folder, SHADER_DIR / "include"))
        try:
            path = next((place / name for place in folders if (place / name).is_file()), None)
        except OSError as error:
            raise CompileError(f'{line.place}: cannot include "{name}": {error.strerror}') from None
        if path is None:
            searched = " or ".join(map(str, folders))
            raise CompileError(f'{line.place}: cannot find "{name}" in {searched}')
        return _load(path)
