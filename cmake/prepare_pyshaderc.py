"""Makes a private copy of pyshaderc from its source release: a Python module and its C source."""

import argparse
import runpy
import sys
from pathlib import Path

# The reason for each edit, the text as released, and what replaces it.
EDITS = [
    (
        "the copy lives under a private name",
        "from pyshaderc._pyshaderc import",
        "from ._pyshaderc import",
    ),
    (
        "its header is older than shaderc_optimization_level_performance, which is 2",
        "opt_mapping = {\n",
        "opt_mapping = {\n    'performance': 2,\n",
    ),
    (
        "subgroup operations need a target later than Vulkan 1.0, so the caller names one",
        'warnings_as_errors=False):\n    """Compile shader code',
        'warnings_as_errors=False, target_version=0):\n    """Compile shader code',
    ),
    (
        "that target has to reach shaderc",
        "lib.shaderc_target_env_vulkan, 0)",
        "lib.shaderc_target_env_vulkan, target_version)",
    ),
    (
        "its include callback returns freed memory",
        (
            "    lib.shaderc_compile_options_set_include_callbacks(\n"
            "        options, lib.resolve_callback, lib.release_callback, ffi.NULL)\n"
        ),
        "",
    ),
    (
        "its report loses the optimiser's messages, and fails on status codes newer than itself",
        "msg = _get_log(result)",
        "msg = ffi.string(lib.shaderc_result_get_error_message(result)).decode(errors='replace')",
    ),
]


def main() -> None:
    """Write __init__.py and _pyshaderc.c, or stop at the first edit that no longer applies."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="the unpacked source release")
    parser.add_argument("out", type=Path, help="the folder to write into")
    arguments = parser.parse_args()

    module = (arguments.release / "pyshaderc" / "__init__.py").read_text(encoding="utf-8")
    for reason, released, edited in EDITS:
        if module.count(released) != 1:
            sys.exit(f"an edit to pyshaderc no longer applies: {reason}")
        module = module.replace(released, edited)
    notice = "".join(f"# Changed for gc_backend: {reason}.\n" for reason, _, _ in EDITS)

    arguments.out.mkdir(parents=True, exist_ok=True)
    (arguments.out / "__init__.py").write_text(notice + module, encoding="utf-8")
    recipe = runpy.run_path(str(arguments.release / "_cffi_build" / "pyshaderc_build.py"))
    recipe["ffi"].emit_c_code(str(arguments.out / "_pyshaderc.c"))


if __name__ == "__main__":
    main()
