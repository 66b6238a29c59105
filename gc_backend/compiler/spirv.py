"""Gets a shader's SPIR-V from the wheel, else the user's cache, else the compiler."""

import functools
import logging
import re
import time

from gc_backend.compiler import cache, toolchain
from gc_backend.compiler.options import check_identifier
from gc_backend.compiler.shader import Shader
from gc_backend.core.errors import CompileError

_LOG_PLACE = re.compile(rf"{toolchain.INPUT_NAME}:(?:(\d+):)?")
_MAX_LOG_LINES = 20

_log = logging.getLogger("gc_backend.compiler")


def compile_shader(shader: Shader) -> bytes:
    """Return the shader's SPIR-V, or raise CompileError. Safe to call from several threads."""
    if not isinstance(shader, Shader):
        raise TypeError(f"compile_shader: expected a Shader, got {type(shader).__name__}")
    return _stored(shader) or _compile(shader)


def supports_extension(name: str) -> bool:
    """Tell whether the compiler knows a GLSL extension, such as "GL_KHR_cooperative_matrix"."""
    check_identifier("supports_extension: the name", name)
    return _probe_compiles(name)


def extension_probe(name: str) -> Shader:
    """Return a shader that compiles only if the compiler knows the extension."""
    text = f"#version 450\n#extension {name} : require\nvoid main() {{}}"
    return Shader.from_text(text, name, vulkan=(1, 3))


def spirv_file_name(shader: Shader) -> str:
    """Return the name under which the build step writes, and the wheel ships, this SPIR-V."""
    label = re.sub(r"\W", "_", shader.name[:64], flags=re.ASCII)
    return f"{label}-{shader.key}.spv"


@functools.lru_cache(maxsize=256)
def _probe_compiles(name: str) -> bool:
    probe = extension_probe(name)
    stored = _stored(probe)
    if stored is not None:
        return bool(stored)
    try:
        _compile(probe)
    except CompileError:
        cache.store(probe.key, b"")  # Spares the next process from starting the compiler to ask.
        return False
    return True


def _stored(shader: Shader) -> bytes | None:
    try:
        return (toolchain.native_folder() / "spirv" / spirv_file_name(shader)).read_bytes()
    except OSError:
        return cache.load(shader.key)


def _compile(shader: Shader) -> bytes:
    started = time.perf_counter()
    try:
        spirv = toolchain.compile_glsl(shader.text, shader.vulkan)
    except CompileError as log:
        raise CompileError(_explain(shader, str(log))) from None
    _log.debug("compiled %r in %.0f ms", shader, 1e3 * (time.perf_counter() - started))
    cache.store(shader.key, spirv)
    return spirv


def _explain(shader: Shader, log: str) -> str:
    """Rewrite the compiler's log in terms of the original files, quoting the lines it names."""
    lines = shader.lines
    report = [f"shader {shader.name!r} does not compile with options {dict(shader.options)}:"]
    entries = log.strip().splitlines()
    for entry in entries[:_MAX_LOG_LINES]:
        place = _LOG_PLACE.match(entry)
        if not place:
            report.append(entry)
        elif place[1] is None:
            report.append(f"{shader.name}:{entry[place.end() :]}")
        else:
            # An unexpected end of the text is reported one line past it.
            line = lines[min(int(place[1]), len(lines)) - 1]
            report.append(f"{line.place}:{entry[place.end() :]}")
            report.append(f"{line.number:6} | {line.text}")
    if len(entries) > _MAX_LOG_LINES:
        report.append(f"... and {len(entries) - _MAX_LOG_LINES} more")
    return "\n".join(report)
