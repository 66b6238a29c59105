"""Nothing grows without limit."""

import functools
import gc
import importlib
import inspect
import json
import pkgutil

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend.kernels import launch
from gc_backend.ops.fuse import MAX_RECORDINGS
from tests.runtime.children import python, succeeded

MIB = 2**20

#: Makes every cache small, so that a short run fills it.
SMALL_CACHES = """
import functools, importlib
real = functools.lru_cache
functools.lru_cache = lambda maxsize=128, typed=False: real(
    min(maxsize, 48) if type(maxsize) is int else maxsize, typed
)
from tests.runtime import endurance
importlib.import_module("gc_backend.ops.fuse").MAX_RECORDINGS = 8
endurance.main(20_000)
"""


def assert_flat(output):
    """The first half of the run fills the caches. A rare size class may still come late."""
    _, half, _, end = map(json.loads, output.splitlines())
    assert end["dispatches"] > 1.9 * half["dispatches"]
    assert end["host_bytes"] - half["host_bytes"] < 8 * MIB
    assert end["python_blocks"] < 1.02 * half["python_blocks"]
    assert end["reserved_bytes"] - half["reserved_bytes"] <= 4 * MIB
    assert end["used_bytes"] < MIB
    assert all(end[name] - half[name] <= 2 for name in ("memories", "pipelines"))
    assert end["batches"] <= 10


def test_mixed_calls_leave_memory_and_objects_flat():
    assert_flat(succeeded(python("-c", SMALL_CACHES, GC_BACKEND_VALIDATE="0")))


@pytest.mark.slow
def test_a_million_mixed_calls_leave_memory_and_objects_flat():
    module = "tests.runtime.endurance"
    assert_flat(succeeded(python("-m", module, 10**6, timeout=7200, GC_BACKEND_VALIDATE="0")))


def test_every_cache_of_results_has_a_bound(device):
    for module in pkgutil.walk_packages(gcb.__path__, "gc_backend."):
        importlib.import_module(module.name)
    kind = type(functools.cache(int))
    caches = [
        each
        for each in gc.get_objects()
        if type(each) is kind and str(getattr(each, "__module__", "")).startswith("gc_backend")
    ]
    assert launch.configured in caches
    for cache in (*caches, device.connection.pipeline):
        assert cache.cache_parameters()["maxsize"] or not inspect.signature(cache).parameters, cache


def test_cached_programs_pin_no_tensors_and_no_scratch(fresh):
    fused = gcb.fuse(lambda x: gcb.sum(x + x))
    x = gcb.asarray(np.ones(MIB, np.float32), device=fresh)
    assert (gcb.sum(x).item(), fused(x).item()) == (MIB, 2 * MIB)
    del x
    fresh.trim()
    assert fresh.statistics()["reserved_bytes"] == 0


def test_a_fused_function_keeps_a_bounded_number_of_constants(fresh):
    fused = gcb.fuse(lambda x, value: x + np.full(64, value, np.float32))
    x = gcb.zeros(64, device=fresh)
    for value in range(2 * MAX_RECORDINGS):
        assert fused(x, value).tolist() == [value] * 64
    gc.collect()
    assert fresh.statistics()["used_bytes"] == (1 + MAX_RECORDINGS) * x.nbytes
    fused.cache_clear()
    gc.collect()
    assert fresh.statistics()["used_bytes"] == x.nbytes
