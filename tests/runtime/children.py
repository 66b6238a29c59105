"""Runs Python in another process, for what would disturb or outlast this one."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

#: Only a hang takes this long.
HANG_SECONDS = 600


def python(*arguments, cwd=ROOT, timeout=HANG_SECONDS, **environment):
    """The finished process. It imports the gc_backend that the tests do."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return subprocess.run(
        [sys.executable, "-X", "faulthandler", *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": path, **environment},
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )


def succeeded(process):
    """The output of a process, which must have ended well."""
    assert process.returncode == 0, f"{process.returncode}: {process.stdout}\n{process.stderr}"
    return process.stdout


def script(code, **environment):
    """The output of some code, which must end well and without a traceback from any thread."""
    source = f"import numpy as np, gc_backend as gcb\n{textwrap.dedent(code)}"
    process = python("-c", source, **environment)
    assert "Traceback" not in process.stderr, process.stderr
    return succeeded(process)
