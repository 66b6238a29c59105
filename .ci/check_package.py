"""Checks that the installed package is complete. Run it with an empty shader cache."""

import sys
from pathlib import Path

from gc_backend.compiler import cache, compile_shader, compiler_version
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
    if cache.load(shader.key) is not None:
        sys.exit(f"{name} is not shipped as SPIR-V: it had to be compiled")

other = next(iter(variants.values())).with_options({"NOT_SHIPPED": 1})
if compile_shader(other) != cache.load(other.key):
    sys.exit("a compiled shader is not in the cache, so the check above shows nothing")
print(f"{len(variants)} variants are shipped, and {compiler_version()} compiles others")
