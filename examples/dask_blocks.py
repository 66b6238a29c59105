"""Runs an array through Dask's distributed scheduler a block at a time, with a device per worker.

The same code serves a cluster of machines: connect the Client to its scheduler instead.
"""

import os
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from numpy.typing import NDArray

import gc_backend as gcb

WORKERS = 2


def use_device(index: int) -> str:
    """Make a device this worker's default. It must run before the worker's first tensor."""
    os.environ["GC_BACKEND_DEVICE"] = str(index)
    return repr(gcb.default_device())


def classify(block: NDArray[Any], weight: NDArray[Any]) -> NDArray[Any]:
    """One block of rows: up to this worker's device, through two kernels, and back."""
    return gcb.softmax(gcb.linear(block, weight)).numpy()


def main() -> None:
    # Workers share a device if the machine has too few GPUs.
    chosen = [each for each in gcb.devices() if not each.is_cpu] or [gcb.default_device()]
    weight = np.random.default_rng(0).standard_normal((16, 64), np.float32) / 8
    rows = da.random.default_rng(0).standard_normal((8192, 64), chunks=(1024, 64), dtype=np.float32)
    # Given `meta`, Dask does not try the function out in this process.
    blocks = rows.map_blocks(classify, weight, chunks=(1024, 16), meta=np.empty((0, 0), np.float32))
    terms = da.exp(rows.astype(np.float64) @ weight.T)
    error = abs(blocks - terms / terms.sum(axis=1, keepdims=True)).max()

    with (
        LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            host="127.0.0.1",
            # Even without a dashboard the scheduler serves HTTP, by default on a fixed port.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        for number, worker in enumerate(client.nthreads()):
            index = chosen[number % len(chosen)].index
            print(f"Worker {number}: {client.run(use_device, index, workers=[worker])[worker]}")
        np.testing.assert_array_less(error.compute(), 1e-5)
    print(f"{blocks.npartitions} blocks match NumPy.")


if __name__ == "__main__":
    main()
