"""The private build of pyshaderc, which is loaded only when something has to be compiled."""

import functools
from pathlib import Path
from typing import Any

from gc_backend.core.errors import CompileError

OPTIMIZATION = "performance"
# What the compiler's log calls the text that it was given.
INPUT_NAME = "flattened"


@functools.cache
def native_folder() -> Path:
    """Return the folder that holds the compiler and the shipped SPIR-V."""
    try:
        import _gc_backend_native
    except ModuleNotFoundError as error:
        raise CompileError(
            "gc_backend's native code is not installed: run `pip install .` in the checkout"
        ) from error
    return Path(_gc_backend_native.__path__[0])


@functools.cache
def compiler_version() -> str:
    """Return shaderc's version, with a digest of the libraries that it was built from."""
    return (native_folder() / "compiler_version.txt").read_text(encoding="utf-8").strip()


@functools.cache
def _pyshaderc() -> Any:
    from _gc_backend_native import pyshaderc

    # Never released: glslang keeps its tables of built-ins only while some compiler is alive, and
    # making them again takes far longer than compiling a shader.
    pyshaderc.lib.shaderc_compiler_initialize()
    return pyshaderc


def compile_glsl(text: str, vulkan: tuple[int, int]) -> bytes:
    """Compile flattened GLSL, or raise a CompileError that holds the compiler's log alone."""
    pyshaderc = _pyshaderc()
    major, minor = vulkan
    try:
        spirv: bytes = pyshaderc.compile_into_spirv(
            text.encode(),
            "comp",
            INPUT_NAME,
            optimization=OPTIMIZATION,
            warnings_as_errors=True,
            target_version=major << 22 | minor << 12,
        )
    except pyshaderc.CompilationError as error:
        raise CompileError(str(error)) from None
    return spirv
