"""Batches, barriers, the bound on the queue, and the profiler."""

import dataclasses
import itertools
import json
import threading

import numpy as np
import pytest

import gc_backend as gcb

MAX_IN_FLIGHT = 8
BATCH = 128


def ones(device, count):
    return [gcb.asarray(np.ones(16, np.float32), device=device) for _ in range(count)]


def test_work_is_submitted_in_batches(fresh):
    (x,) = ones(fresh, 1)
    total = x + x
    assert fresh.statistics()["submissions"] == 0
    for _ in range(2 * BATCH):
        total += x
    assert fresh.statistics()["submissions"] == 2
    assert total.tolist() == [2 + 2 * BATCH] * 16
    statistics = fresh.statistics()
    assert [statistics[name] for name in ("submissions", "in_flight")] == [3, 0]
    assert statistics["dispatches"] == 1 + 2 * BATCH


@pytest.mark.parametrize(
    ("second", "barriers"),
    [("a+b>d", 0), ("d+d>e", 0), ("c+a>d", 1), ("d+d>c", 1), ("d+d>a", 1)],
    ids=["shared reads", "apart", "read after write", "write after write", "write after read"],
)
def test_a_barrier_stands_only_between_conflicting_uses(fresh, second, barriers):
    tensors = dict(zip("abcde", ones(fresh, 5), strict=True))
    for step in ("a+b>c", second):
        left, right, out = (tensors[name] for name in step[::2])
        gcb.add(left, right, out=out)
    assert fresh.statistics()["barriers"] == barriers
    fresh.synchronize()


def test_one_barrier_serves_all_earlier_work(fresh):
    (x,) = ones(fresh, 1)
    firsts = [x + x for _ in range(10)]
    seconds = [each + x for each in firsts]
    assert fresh.statistics()["barriers"] == 1
    assert [each.tolist() for each in seconds] == [[3] * 16] * 10


def test_a_loop_that_never_reads_has_a_bounded_queue(fresh):
    x, total = (gcb.asarray(np.ones(2**14, np.float32), device=fresh) for _ in range(2))
    for _ in range(4 * MAX_IN_FLIGHT):
        for _ in range(BATCH):
            total += x
        assert fresh.statistics()["in_flight"] <= MAX_IN_FLIGHT
    assert (total.numpy() == 1 + 4 * MAX_IN_FLIGHT * BATCH).all()


def test_synchronize_waits_for_the_listed_devices(device):
    (x,) = ones(device, 1)
    x += x
    before = device.statistics()["submissions"]
    gcb.synchronize()
    assert device.statistics()["submissions"] == before + 1
    assert device.statistics()["in_flight"] == 0


def test_a_profile_has_each_dispatch_in_its_block(fresh):
    x = gcb.asarray(np.ones(2**16, np.float32), device=fresh)
    x += x
    with gcb.profile(fresh) as profile:
        for _ in range(BATCH):
            y = gcb.exp(x + x)
    x += x
    events = profile.events
    assert [event.name.split("/")[0] for event in events] == ["add", "exp"] * BATCH
    assert [event.nbytes for event in events[:2]] == [3 * x.nbytes, 2 * x.nbytes]
    assert events[0].start == 0
    assert all(a.start <= b.start for a, b in itertools.pairwise(events))
    longest = max(events, key=lambda event: event.duration)
    assert longest.bandwidth == longest.nbytes / longest.duration
    np.testing.assert_allclose(y.numpy(), np.exp(4), rtol=2e-5)


def test_a_profile_as_a_table_and_a_trace(fresh, tmp_path):
    (x,) = ones(fresh, 1)
    with gcb.profile(fresh) as profile:
        gcb.exp(x + x + x)
    header, *rows = [line.split() for line in profile.table().splitlines()]
    assert header[:2] == ["kernel", "calls"]
    assert {row[0].split("/")[0]: row[1] for row in rows} == {"add": "2", "exp": "1"}
    profile.save_chrome_trace(tmp_path / "trace.json")
    trace = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [(each["name"], each["ph"], each["dur"]) for each in trace] == [
        (event.name, "X", event.duration * 1e6) for event in profile.events
    ]


def test_a_profile_ends_with_its_block(fresh):
    (x,) = ones(fresh, 1)
    with pytest.raises(ValueError, match="cannot nest"), gcb.profile(fresh), gcb.profile(fresh):
        pass
    x += x
    with gcb.profile(fresh) as empty:
        pass
    assert empty.events == []
    assert empty.table().startswith("kernel")


def test_profiles_begin_and_end_while_another_thread_works(fresh):
    x, y = ones(fresh, 2)
    done = threading.Event()

    def work():
        while not done.is_set():
            gcb.exp(y)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        for _ in range(10):
            with gcb.profile(fresh) as profile:
                (x + x).numpy()
            assert sum(event.name.startswith("add") for event in profile.events) == 1
    finally:
        done.set()
        thread.join()
    fresh.synchronize()


def test_a_profile_needs_timestamps(device):
    timeless = dataclasses.replace(
        device, limits=dataclasses.replace(device.limits, timestamp_ns=0)
    )
    with pytest.raises(gcb.DeviceError, match="timestamps"), gcb.profile(timeless):
        pass
