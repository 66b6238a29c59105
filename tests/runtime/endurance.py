"""Makes mixed calls on ever new shapes, and prints what the process holds at four checkpoints.

Usage: python -m tests.runtime.endurance CALLS
"""

import gc
import json
import resource
import sys
from pathlib import Path

import numpy as np

import gc_backend as gcb
from gc_backend.kernels import AddKernel

CALLS_A_ROUND = 50


@gcb.fuse
def blend(a, b):
    return a * b + a


def one_round(rng):
    """Fifty calls. The extents change, but stay in a few size classes so that little compiles."""
    rows, width = int(rng.integers(33, 64)), 4 * int(rng.integers(33, 64))
    values = rng.integers(0, 4, (rows, width)).astype(np.float32)
    x = gcb.asarray(values)
    y = gcb.zeros(x.shape)
    for scale in rng.random(8).tolist():
        z = x * scale
        gcb.matrix_addition(z[1:], z[:-1], scale)
        y += x
    gcb.softmax(z)
    gcb.sum(z, axis=-1)
    kernel = AddKernel()
    kernel.configure(x.info, y.info, z.info)
    kernel.run(x, y, z)
    quantization = gcb.Quantization(rng.uniform(0.5, 1), 3)
    gcb.dequantize(gcb.quantize(z, np.uint8, quantization))
    np.testing.assert_array_equal(blend(x, z).numpy(), 9 * values**2 + values)


def holdings():
    gcb.synchronize()
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return {
        "host_bytes": pages * resource.getpagesize(),
        "python_blocks": sys.getallocatedblocks(),
        **gcb.default_device().statistics(),
    }


def main(calls):
    rng = np.random.default_rng(0)
    for _ in range(4):
        for _ in range(calls // CALLS_A_ROUND // 4):
            one_round(rng)
        print(json.dumps(holdings()), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
