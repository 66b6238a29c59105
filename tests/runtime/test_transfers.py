"""Arrays to the device and back: in place where the host can map its memory, else staged."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend.runtime.transfers import MAX_SEGMENTS, SEGMENT_BYTES, STEP_BYTES, UNCACHED_BYTES
from tests.support import random_array

MIB = 2**20
SIZES = [0, 1, 65, UNCACHED_BYTES, UNCACHED_BYTES + 1, 2**16 + 1, MIB - 1]
SIZES += [SEGMENT_BYTES, SEGMENT_BYTES + 1, STEP_BYTES + 9 * MIB + 3]


@pytest.fixture
def staged(device):
    return device.with_limits(mapped_memory=False)


@pytest.fixture(params=["fresh", "staged"])
def either_way(request):
    return request.getfixturevalue(request.param)


def segments(device):
    return device.connection.transfers._spare


@pytest.mark.parametrize("nbytes", SIZES)
def test_a_transfer_is_a_snapshot(either_way, rng, nbytes):
    values = random_array(rng, nbytes, "uint8")
    given = values.copy()
    tensor = gcb.asarray(given, device=either_way)
    given += 1
    first = tensor.numpy()
    tensor.write(given)
    given[...] = 0
    assert np.array_equal(first, values)
    assert np.array_equal(tensor.numpy(), values + 1)


def test_an_empty_view_may_start_beyond_its_memory(either_way):
    view = gcb.zeros((0, 1000), device=either_way)[:, 900:]
    view.write(np.zeros((0, 100), np.float32))
    assert view.numpy().shape == (0, 100)


def test_operands_are_read_at_the_call(device):
    array = np.ones(16, np.float32)
    results = []
    for _ in range(3):
        results.append(gcb.add(array, array))
        array += 1
    del array
    assert [each.tolist() for each in results] == [[2] * 16, [4] * 16, [6] * 16]


@pytest.mark.parametrize("size", [4, MIB // 2, SEGMENT_BYTES // 2 + 1])
def test_a_write_takes_its_turn_among_the_work(either_way, size):
    tensor = gcb.zeros(size, np.int32, device=either_way)
    results = []
    for step in range(1, 7):
        tensor.write(np.full(size, step, np.int32))
        results.append(tensor + 10)
        tensor += 100
        if step % 3 == 0:
            either_way.synchronize()
    assert [set(np.unique(each.numpy())) for each in results] == [{n} for n in range(11, 17)]


def test_kernels_see_each_write_while_other_work_runs(fresh):
    other, tensor = gcb.zeros(MIB, device=fresh), gcb.zeros(8, np.int32, device=fresh)
    for step in range(50):
        for _ in range(3):
            other += 1
        tensor.write(np.full(8, step, np.int32))
        assert (tensor + 1).tolist() == [step + 1] * 8


def test_an_idle_tensor_in_mapped_memory_needs_no_queue(fresh):
    assert gcb.asarray([1, 2, 3], device=fresh).tolist() == [1, 2, 3]
    assert (fresh.statistics()["submissions"] == 0) == fresh.limits.mapped_memory


def test_a_large_write_into_a_view_touches_nothing_else(either_way, rng):
    values = random_array(rng, 4 * SEGMENT_BYTES + 10, "uint8")
    tensor = gcb.asarray(values, device=either_way)
    values[3:-2] += 1
    tensor[3:-2].write(values[3:-2])
    assert np.array_equal(tensor.numpy(), values)
    assert np.array_equal(tensor[5:].numpy(), values[5:])


def test_queued_uploads_of_every_size_stay_apart(staged, rng):
    sizes = (2 ** rng.uniform(0, 22, 150)).astype(int).tolist() + [300_000] * 100
    tensors = [gcb.asarray(np.full(n, at, np.uint8), device=staged) for at, n in enumerate(sizes)]
    assert len(segments(staged)) <= 4
    assert all((tensor.numpy() == at).all() for at, tensor in enumerate(tensors))


def test_an_idle_segment_is_used_again(staged):
    for _ in range(20):
        gcb.asarray(np.zeros(MIB, np.uint8), device=staged)
        staged.synchronize()
    assert [segment.used for segment in segments(staged)] == [MIB]


def test_threads_transfer_side_by_side(either_way):
    def round_trips(number):
        for size in (7, MIB, SEGMENT_BYTES + 5, 4 * SEGMENT_BYTES):
            values = np.arange(number, number + size // 4, dtype=np.int32)
            assert np.array_equal(gcb.asarray(values, device=either_way).numpy(), values)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(round_trips, range(4)))
    assert len(segments(either_way)) <= MAX_SEGMENTS


def test_a_kernel_never_sees_half_of_another_thread_s_write(fresh):
    size = (STEP_BYTES if fresh.limits.mapped_memory else SEGMENT_BYTES) // 4
    tensor, ones = gcb.zeros(size, np.int32, device=fresh), np.ones(size, np.int32)
    assert not tensor[::4096].numpy().any()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(tensor.write, ones)
        time.sleep(0.001)
        assert np.ptp(tensor[::4096].numpy()) == 0
    assert tensor[::4096].numpy().all()


def test_a_thread_that_keeps_writing_lets_others_use_the_tensor(fresh):
    tensor, ones = gcb.zeros(MIB, device=fresh), np.ones(MIB, np.float32)

    def largest():
        time.sleep(0.01)
        return gcb.max(tensor).item()

    tensor.write(ones)
    with ThreadPoolExecutor(1) as thread:
        result, deadline = thread.submit(largest), time.monotonic() + 60
        while not result.done() and time.monotonic() < deadline:
            tensor.write(ones)
            fresh.synchronize()
        assert result.result(timeout=0) == 1
