"""Compile the kernels' shader variants, or one shader, to SPIR-V files with a manifest."""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from gc_backend.compiler import (
    CompileError,
    Shader,
    compile_shader,
    compiler_version,
    supports_extension,
)
from gc_backend.compiler.spirv import extension_probe, spirv_file_name

COOPERATIVE_EXTENSIONS = ("GL_KHR_cooperative_matrix", "GL_NV_cooperative_matrix2")
MANIFEST = "manifest.json"

# What the manifest records of one variant.
Entry = dict[str, Any]


def parse_arguments() -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "shader",
        nargs="?",
        help="a listed variant, a name such as softmax, or a .comp file (default: all variants)",
    )
    parser.add_argument(
        "-D",
        dest="options",
        action="append",
        default=[],
        type=parse_option,
        metavar="NAME[=VALUE]",
        help="a build option for that shader, as GLSL text (default value: 1)",
    )
    parser.add_argument("--list", action="store_true", help="list the variants and build nothing")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path(__file__).parent / "build" / "spirv",
        metavar="DIR",
        help="where to write (default: build/spirv)",
    )
    parser.add_argument("--validate", action="store_true", help="run spirv-val on every module")
    arguments = parser.parse_args()
    if arguments.options and not arguments.shader:
        parser.error("-D needs a shader to apply to")
    if arguments.validate and not shutil.which("spirv-val"):
        parser.error("--validate needs spirv-val, from the package spirv-tools")
    return arguments


def parse_option(text: str) -> tuple[str, str]:
    """Split NAME=VALUE."""
    name, equals, value = text.partition("=")
    return name, value if equals else "1"


def listed_variants() -> dict[str, Shader]:
    """Return the variants in the kernels' tables."""
    from gc_backend.kernels import catalog  # A user's own file builds without the kernels.

    return catalog.shaders()


def all_variants() -> dict[str, Shader]:
    """Return what the wheel ships, and say what this compiler leaves out."""
    variants = dict(listed_variants())
    for extension in COOPERATIVE_EXTENSIONS:
        if supports_extension(extension):
            # Shipping the probe lets an installed package ask without starting the compiler.
            variants[extension] = extension_probe(extension)
        else:
            message = f"{compiler_version()} lacks {extension}: variants that use it are left out"
            print(message, file=sys.stderr)
    return variants


def one_variant(wanted: str, options: dict[str, str]) -> dict[str, Shader]:
    """Return the shader asked for. A name stands for its first listed variant, if it has one."""
    if Path(wanted).suffix == ".comp":
        shader = Shader.from_file(wanted)
    else:
        listed = listed_variants()
        family = (shader for shader in listed.values() if shader.name == wanted)
        shader = listed.get(wanted) or next(family, None) or Shader.from_file(wanted)
    label = " ".join([wanted, *(f"-D {name}={value}" for name, value in options.items())])
    return {label: shader.with_options(options)}


def read_manifest(folder: Path) -> dict[str, Entry]:
    """Return the entries of the last build; none if its manifest is absent or damaged."""
    try:
        entries = json.loads((folder / MANIFEST).read_bytes())["variants"]
        return {name: entry for name, entry in entries.items() if entry["file"] and entry["sha256"]}
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
        return {}


def file_digest(path: Path) -> str:
    """Return a file's SHA-256."""
    return hashlib.sha256(path.read_bytes()).hexdigest()


def validate(path: Path, target: str) -> None:
    """Raise CompileError unless spirv-val accepts the module."""
    command = ["spirv-val", "--target-env", target, str(path.resolve())]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise CompileError(f"spirv-val rejects {path}:\n{result.stdout}{result.stderr}")


def build(variants: dict[str, Shader], folder: Path, *, check: bool, keep_others: bool) -> bool:
    """Bring `folder` up to date, report each failure, and return whether there was none."""
    folder.mkdir(parents=True, exist_ok=True)
    previous = read_manifest(folder)
    digests = {entry["file"]: entry["sha256"] for entry in previous.values()}

    def build_file(shader: Shader) -> bool:
        path = folder / spirv_file_name(shader)
        stale = not path.exists() or file_digest(path) != digests.get(path.name)
        if stale:
            path.write_bytes(compile_shader(shader))
        if check:
            validate(path, target_name(shader))
        return stale

    entries = dict(previous) if keep_others else {}
    built = failed = 0
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        files = {spirv_file_name(shader): shader for shader in variants.values()}
        jobs = {file: pool.submit(build_file, shader) for file, shader in files.items()}
        for number, (name, shader) in enumerate(variants.items(), 1):
            file = spirv_file_name(shader)
            progress = f"[{number}/{len(variants)}] {name}"
            try:
                if jobs[file].result():
                    built += 1
                    print(f"{progress} -> {file}", flush=True)
                entries[name] = describe(shader, folder / file)
            except CompileError as error:
                failed += 1
                entries.pop(name, None)
                print(f"{progress} failed: {error}", file=sys.stderr)
    finally:
        pool.shutdown(cancel_futures=True)

    obsolete = digests.keys() - {entry["file"] for entry in entries.values()}
    for path in folder.glob("*.spv"):
        if path.name in obsolete:
            path.unlink()
    manifest = {"compiler": compiler_version(), "variants": entries}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
    print(f"{built} built, {len(variants) - built - failed} up to date, {failed} failed: {folder}")
    return not failed


def target_name(shader: Shader) -> str:
    """Return the shader's target as SPIR-V tools spell it."""
    major, minor = shader.vulkan
    return f"vulkan{major}.{minor}"


def describe(shader: Shader, path: Path) -> Entry:
    """Return the manifest's entry for a built shader."""
    return {
        "shader": shader.name,
        "options": {name: str(value) for name, value in shader.options.items()},
        "target": target_name(shader),
        "file": path.name,
        "sha256": file_digest(path),
    }


def main() -> int:
    """Run the command and return its exit status."""
    arguments = parse_arguments()
    single = arguments.shader is not None
    try:
        if single:
            variants = one_variant(arguments.shader, dict(arguments.options))
        else:
            variants = listed_variants() if arguments.list else all_variants()
        if arguments.list:
            for name, shader in variants.items():
                print(f"{name}\t{shader!r}")
            return 0
        succeeded = build(variants, arguments.out, check=arguments.validate, keep_others=single)
    except (CompileError, ValueError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0 if succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
