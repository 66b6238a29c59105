"""Start-up probes, each for a fresh interpreter: `python -m benchmarks.probes FUNCTION`.

Nothing but NumPy is imported ahead of the clock, so gc_backend pays for all that it needs.
"""

import sys
import time

import numpy as np

VALUES = np.linspace(-2, 2, 1024, dtype=np.float32)


def import_time() -> float:
    start = time.perf_counter()
    import gc_backend  # noqa: F401

    return time.perf_counter() - start


def first_result() -> float:
    start = time.perf_counter()
    import gc_backend as gcb

    result = gcb.add(VALUES, VALUES).numpy()
    seconds = time.perf_counter() - start
    if not np.array_equal(result, VALUES + VALUES):
        sys.exit("the sum is wrong")
    return seconds


def first_fused_call() -> float:
    import gc_backend as gcb
    from benchmarks import check
    from benchmarks.cases.fusion import six_operations
    from benchmarks.libraries import numpy_ops

    x = gcb.asarray(VALUES)
    gcb.synchronize()
    start = time.perf_counter()
    result = gcb.fuse(lambda a, b: six_operations(gcb, a, b))(x, x).numpy()
    seconds = time.perf_counter() - start
    exact = VALUES.astype(np.float64)
    expected = six_operations(numpy_ops, exact, exact).astype(np.float32)
    check.Reference(VALUES.shape, expected).verify(result, check.UNARY)
    return seconds


if __name__ == "__main__":
    print(globals()[sys.argv[1]]())
