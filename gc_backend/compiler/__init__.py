"""GLSL with #define build options in, SPIR-V out. Needs no device."""

from gc_backend.compiler.options import OptionValue, float_literal
from gc_backend.compiler.shader import Shader
from gc_backend.compiler.spirv import compile_shader, supports_extension
from gc_backend.compiler.toolchain import compiler_version
from gc_backend.core.errors import CompileError

__all__ = [
    "CompileError",
    "OptionValue",
    "Shader",
    "compile_shader",
    "compiler_version",
    "float_literal",
    "supports_extension",
]
