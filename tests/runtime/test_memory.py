"""The pool, and what happens when memory runs out."""

import gc
import tracemalloc

import numpy as np
import pytest

import gc_backend as gcb
from tests.support import random_array

MIB = 2**20


def reserved(device):
    return device.statistics()["reserved_bytes"]


def test_memory_is_reused_and_given_back(fresh):
    kept = gcb.asarray(np.arange(100, dtype=np.int32), device=fresh)
    small = reserved(fresh)
    for size in range(4 * MIB - 100, 4 * MIB):
        gcb.empty(size, np.uint8, device=fresh)
    assert reserved(fresh) == small + 4 * MIB
    assert fresh.statistics()["used_bytes"] == 512
    fresh.trim()
    assert reserved(fresh) == small
    assert kept.tolist() == list(range(100))
    del kept
    fresh.trim()
    assert reserved(fresh) == 0


def test_a_view_keeps_its_memory(fresh):
    view = gcb.asarray(np.arange(64, dtype=np.int32), device=fresh)[32:]
    gcb.asarray(np.zeros(64, np.int32), device=fresh)
    fresh.trim()
    assert view.tolist() == list(range(32, 64))


def test_idle_memory_is_bounded(device):
    small = device.with_limits(memory_bytes=64 * MIB)
    for size in range(2, 16):
        gcb.empty(size * MIB, np.uint8, device=small)
        assert reserved(small) <= (16 + size) * MIB


def test_a_device_that_nothing_uses_is_closed(device):
    gc.collect()
    before = device.statistics()
    other = device.with_limits()
    other.trim()
    assert device.statistics()["memories"] > before["memories"]
    del other
    assert device.statistics()["memories"] == before["memories"]


def test_a_shared_info_stays_fixed_while_any_of_its_tensors_has_memory(device):
    first = gcb.zeros((3, 5))
    second = gcb.Tensor(first.info)
    second.allocate()
    for _ in range(2):
        second.free()
        assert not first.info.is_resizable
    first.free()
    assert first.info.is_resizable


def test_old_contents_never_show(fresh):
    def soil():
        for size in (256, 512):
            dirty = [gcb.asarray(np.full(size, 0xFF, np.uint8), device=fresh) for _ in range(4)]
            del dirty

    soil()
    assert not gcb.zeros(63, device=fresh).numpy().any()
    soil()
    bordered = gcb.pad(gcb.zeros((5, 6), device=fresh), (1, 1, 1, 1))
    assert not bordered.numpy().any()
    soil()
    padded = gcb.Tensor(gcb.TensorInfo((5, 6), np.float32), device=fresh)
    padded.info.extend_padding(gcb.Padding(1, 1, 1, 1))
    padded.allocate()
    assert not padded.whole_storage().numpy().any()


class Scarce:
    """Stands in for the driver, and has `capacity` bytes for the pool."""

    def __init__(self, pool, capacity):
        self._pool, self._real, self._capacity = pool, pool._device, capacity
        pool._device = self

    def allocate(self, nbytes, on_host):
        if self._pool.reserved_bytes + nbytes > self._capacity:
            raise MemoryError
        return self._real.allocate(nbytes, on_host)


def test_exhausted_memory_frees_the_pool_and_then_raises(fresh, rng):
    Scarce(fresh.connection.pool, 14 * MIB)
    values = random_array(rng, 4 * MIB, "uint8")
    kept = gcb.asarray(values, device=fresh)
    cycle = [gcb.empty(3 * MIB, np.uint8, device=fresh)]
    cycle.append(cycle)
    gcb.empty(5 * MIB, np.uint8, device=fresh)
    del cycle
    large = gcb.empty(9 * MIB, np.uint8, device=fresh)
    with pytest.raises(MemoryError, match=f"allocate {4 * MIB:,} bytes.* holds {13 * MIB:,}"):
        kept + kept
    del large
    assert np.array_equal(kept.numpy(), values)
    assert np.array_equal((kept + kept).numpy(), values + values)


OVERSIZED = {
    "empty": lambda x: gcb.empty(2**30, device=x.device),
    "zeros": lambda x: gcb.zeros((2**20, 2**20), device=x.device),
    "allocate": lambda x: gcb.Tensor(gcb.TensorInfo(2**40, "f4"), device=x.device).allocate(),
    "broadcast": lambda x: x + x.reshape(-1, 1),
    "array": lambda x: x + np.broadcast_to(np.float32(1), (2**22, 2**16)),
    "converted array": lambda x: gcb.asarray(np.broadcast_to(1.0, 2**40), np.int32),
    "list": lambda x: gcb.asarray([[0.0] * 2**15] * 2**15),
    "range": lambda x: gcb.asarray(range(2**40)),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_an_oversized_request_allocates_nothing(fresh, name):
    x = gcb.empty(2**16, device=fresh)
    before = reserved(fresh)
    tracemalloc.start()
    try:
        with pytest.raises(MemoryError, match=r"smaller than 4 GiB.* got .*bytes"):
            OVERSIZED[name](x)
        assert tracemalloc.get_traced_memory()[1] < 16 * MIB
    finally:
        tracemalloc.stop()
    assert reserved(fresh) == before


def test_the_largest_allocation_is_a_limit_too(device):
    small = device.with_limits(allocation_bytes=1100)
    assert gcb.asarray(np.ones(1024, np.uint8), device=small).numpy().all()
    with pytest.raises(MemoryError, match="at most 1,024 bytes at once; got 1,025"):
        gcb.empty(1025, np.uint8, device=small)
