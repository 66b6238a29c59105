"""Checks that the installed package is complete. Run it with an empty shader cache."""

import sys
from pathlib import Path

from gc_backend.compiler import compile_shader, compiler_version
from gc_backend.compiler.source import SHADER_DIR
from gc_backend.compiler.toolchain import native_folder
from gc_backend.kernels import catalog

for folder in (SHADER_DIR, native_folder()):
    if not folder.resolve().is_relative_to(Path(sys.prefix).resolve()):
        sys.exit(f"{folder} is not part of the environment {sys.prefix}")

for project in ("kompute", "pyshaderc"):
    if not (native_folder() / "licenses" / project / "LICENSE").is_file():
        sys.exit(f"the licence of {project} is missing")

variants = catalog.shaders()
for name, shader in variants.items():
    compile_shader(shader)
    if "_gc_backend_native.pyshaderc" in sys.modules:
        sys.exit(f"{name} is not shipped as SPIR-V: it started the compiler")

compile_shader(next(iter(variants.values())).with_options({"NOT_SHIPPED": 1}))
print(f"{len(variants)} variants are shipped, and {compiler_version()} compiles others")
