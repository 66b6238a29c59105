"""The writer's foundation: lines of GLSL, their blocks, and the tiles declared in them."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gc_backend.core import as_bool, check_instance, describe, nested_size
from gc_backend.writer.loops import Loop, Outline
from gc_backend.writer.tiles import MAX_ELEMENTS, DType, Source, Tile, TileInfo, literal, type_text

# GLSL reserves names with two underscores in a row, and prefixes and suffixes bring their own.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*")
_MAX_NAME_LENGTH = 128
#: Larger tiles fit no registers, and take drivers very long to compile unrolled.
_MAX_UNROLLED = 64
# A backslash would join the next line to the comment.
_UNSAFE_IN_COMMENT = re.compile(r"[^ -~]|\\")


def check_name(what: str, name: str) -> None:
    """Raise unless a name can be nothing but a name in GLSL."""
    check_instance(f"{what}: name", name, str)
    if len(name) > _MAX_NAME_LENGTH or not _NAME.fullmatch(name):
        raise ValueError(
            f"{what}: a name is a letter, then letters and digits with single underscores between "
            f"them, {_MAX_NAME_LENGTH} characters at most; got {describe(name)}"
        )


@dataclass(eq=False)
class _Scope:
    number: int
    names: set[str] = field(default_factory=set)
    outline: Outline = field(default_factory=Outline)


class CodeWriter:
    """Declarations, comments and raw code. Fusion writes its functions with these alone."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._scopes = [_Scope(0)]
        self._serial = 0
        self._parameters: list[str] = []
        #: The line after which an `else` may follow.
        self._branch_end = -1

    def declare_tile(self, name: str, info: TileInfo) -> Tile:
        """A tile of zeros, which exists until the end of the current block."""
        check_instance("declare_tile: info", info, TileInfo)
        return self._declare(self._variable("declare_tile", name), info)

    def declare_constant_tile(self, rows: ArrayLike, dtype: DTypeLike) -> Tile:
        """A read-only tile of a number, a row or a list of rows."""
        what = "declare_constant_tile"
        if nested_size(rows) > MAX_ELEMENTS:
            raise ValueError(
                f"{what}: a tile has at most {MAX_ELEMENTS} elements, got {describe(rows)}"
            )
        values = np.atleast_2d(np.array(rows, object))
        if values.ndim > 2 or any(np.ndim(value) for value in values.flat):
            raise ValueError(f"{what}: needs rows of numbers of one length, got {describe(rows)}")
        info = TileInfo(dtype, *values.shape)
        texts = [[literal(f"{what}: a value", v, info.dtype) for v in row] for row in values]
        if values.size == 1:
            return Tile(texts[0][0], info.dtype)
        variable = self._unique("constant")
        braces = ", ".join(f"{{{', '.join(row)}}}" for row in texts)
        size = f"[{info.height}][{info.width}]"
        self._line(f"{type_text(info.dtype)} {variable}{size} = {{{braces}}};")
        return Tile(variable, info.dtype, info.height, info.width, self._scopes[-1], False, (0, 0))

    def declare_raw_scalar(self, name: str, dtype: DTypeLike, expression: str) -> Tile:
        """A scalar tile that starts as a GLSL expression, which is inserted verbatim."""
        check_instance("declare_raw_scalar: expression", expression, str)
        info = TileInfo(dtype)
        return self._declare(self._variable("declare_raw_scalar", name), info, expression)

    def declare_parameter(self, name: str, dtype: DTypeLike, *, out: bool = False) -> Tile:
        """The next scalar parameter of the function that `emit_function` gives."""
        dtype, out = TileInfo(dtype).dtype, as_bool("declare_parameter: out", out)
        variable = self._variable("declare_parameter", name, self._scopes[0])
        self._parameters.append(f"{'out ' * out}{type_text(dtype)} {variable}")
        return Tile(variable, dtype, scope=self._scopes[0], writable=out)

    def op_comment(self, text: str) -> None:
        """A comment. Whatever the text holds, it stays one."""
        for line in check_instance("op_comment: text", text, str).splitlines():
            self._line(f"// {_UNSAFE_IN_COMMENT.sub('?', line)}")

    def op_write_raw_code(self, text: str) -> None:
        """GLSL statements, inserted verbatim."""
        for line in check_instance("op_write_raw_code: text", text, str).split("\n"):
            self._line(line)
        self._outline.note_raw_code(text)

    def emit_function(self, name: str, result: Tile) -> str:
        """The code so far as a GLSL function of the declared parameters that returns a scalar."""
        self._check_finished("emit_function", name)
        check_instance("emit_function: result", result, Tile)
        result = self._scalar("emit_function: result", result, result.dtype)
        head = f"{type_text(result.dtype)} {name}({', '.join(self._parameters)}) {{"
        return "\n".join([head, *self._lines, f"    return {result};", "}", ""])

    @property
    def _outline(self) -> Outline:
        return self._scopes[-1].outline

    def _check_finished(self, what: str, name: str) -> None:
        check_name(what, name)
        if len(self._scopes) > 1:
            raise ValueError(f"{what}: a branch or loop is still open; each needs a `with` block")

    def _line(self, text: str) -> None:
        self._lines.append("    " * len(self._scopes) + text)

    def _block(
        self, head: str, *, is_branch: bool = False, loop: Loop | None = None
    ) -> AbstractContextManager[None]:
        """Open a block at once, and return what closes it."""
        self._line(f"{head} {{".lstrip())
        self._serial += 1
        outline = Outline(loop)
        self._outline.steps.append(outline)
        self._scopes.append(_Scope(self._serial, outline=outline))
        return self._closing(is_branch)

    @contextlib.contextmanager
    def _closing(self, is_branch: bool) -> Iterator[None]:
        try:
            yield
        finally:
            closed = self._scopes.pop()
            self._outline.exits |= closed.outline.exits
            self._line("}")
            self._branch_end = len(self._lines) if is_branch else -1

    def _for_each(self, tile: Tile, *statements: str) -> None:
        """Statements for each row `r` and column `c` of a tile."""
        hint = "[[unroll]] " if tile.height * tile.width <= _MAX_UNROLLED else ""
        if not hint:
            self._outline.note_tile_loops(*tile.shape)
        head = " ".join(
            f"{hint}for (int {index} = 0; {index} < {extent}; ++{index})"
            for index, extent in zip("rc", tile.shape, strict=True)
            if extent > 1
        )
        if len(statements) > 1:
            with self._block(head):
                for statement in statements:
                    self._line(statement)
        elif head:
            self._line(head)
            self._line(f"    {statements[0]}")
        else:
            self._line(statements[0])

    def _variable(self, what: str, name: str, scope: _Scope | None = None) -> str:
        check_name(what, name)
        scope = scope or self._scopes[-1]
        if name in scope.names:
            raise ValueError(f"{what}: a name must be new in its block, got {name!r} again")
        scope.names.add(name)
        return f"g{scope.number}_{name}"

    def _unique(self, stem: str) -> str:
        self._serial += 1
        return f"{stem}{self._serial}"

    def _declare(self, variable: str, info: TileInfo, first: str | None = None) -> Tile:
        kind, is_scalar = type_text(info.dtype), info.height * info.width == 1
        first = first or literal("zero", False, info.dtype)
        origin = None if is_scalar else (0, 0)
        tile = Tile(variable, info.dtype, info.height, info.width, self._scopes[-1], True, origin)
        if is_scalar:
            self._line(f"{kind} {variable} = {first};")
            self._outline.steps.append((variable, first))
        else:
            self._line(f"{kind} {variable}[{info.height}][{info.width}];")
            self._for_each(tile, f"{tile.at()} = {first};")
        return tile

    def _visible(self, what: str, tile: Tile) -> Tile:
        check_instance(what, tile, Tile)
        if tile.scope is not None and tile.scope not in self._scopes:
            raise ValueError(
                f"{what} must come from this writer and a block still open, got {tile}"
            )
        return tile

    def _writable(self, what: str, tile: Tile) -> Tile:
        if not self._visible(what, tile).writable:
            raise ValueError(f"{what} must be a declared tile, got the read-only {tile}")
        return tile

    def _target(self, what: str, tile: Tile) -> Tile:
        """A tile that is about to be written."""
        if self._writable(what, tile).origin is None:
            self._outline.steps.append((tile.variable, ""))
        return tile

    def _source(self, what: str, source: Source, dtype: DType, shape: tuple[int, int]) -> Tile:
        """A tile or number of the type that broadcasts to the shape."""
        if not isinstance(source, Tile):
            return Tile(literal(what, source, dtype), dtype)
        if self._visible(what, source).dtype != dtype:
            raise TypeError(f"{what} must be {dtype}, got {source.dtype}; op_cast converts")
        if any(given not in (1, wanted) for given, wanted in zip(source.shape, shape, strict=True)):
            raise ValueError(f"{what} must broadcast to {shape}, got {source.shape}")
        return source

    def _scalar(self, what: str, source: Source, dtype: DType) -> Tile:
        return self._source(what, source, dtype, (1, 1))

    def _apart(self, dst: Tile, sources: Sequence[Tile], *, in_step: bool = True) -> list[Tile]:
        """The sources, with copies of those that writing `dst` element by element would spoil."""
        return [
            self._declare(self._unique("copy"), source.info, source.at())
            if source.variable == dst.variable and not (in_step and source == dst)
            else source
            for source in sources
        ]
