"""Threads, Ctrl-C, fork and exit."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gc_backend as gcb
from tests.runtime.children import python, script
from tests.support import assert_softmax_close


@pytest.fixture
def restless_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def test_eight_threads_share_a_device(fresh, restless_threads):
    fused = gcb.fuse(lambda a, b: a + b + b)

    def work(seed):
        rng = np.random.default_rng(seed)
        for step in range(40):
            a, b = rng.integers(-8, 8, (2, 4, 16)).astype(np.float32)
            x, y = gcb.asarray(a, device=fresh), gcb.asarray(b, device=fresh)
            for _ in range(10):
                x = x + y
            assert np.array_equal(fused(x, y).numpy(), a + 12 * b)
            assert_softmax_close(gcb.softmax(y).numpy(), b)
            if step % 8 == seed:
                fresh.trim()

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))
    assert fresh.statistics()["used_bytes"] == 0


@pytest.mark.parametrize("wait", ["x.device.synchronize()", "x[:1].numpy()"])
def test_a_wait_releases_the_gil_and_ends_with_ctrl_c(wait):
    """The other thread can run only while the main one waits. The work grows until it is caught."""
    script(f"""
        import signal, sys, threading, time

        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.setswitchinterval(1000)
        size = 2**20 if gcb.default_device().is_cpu else 2**26
        one, x = (gcb.asarray(np.ones(size, np.float32)) for _ in range(2))
        waiting, sums, repeats = False, 1, 16

        def press():
            global waiting
            while True:
                time.sleep(1e-4)
                if waiting:
                    waiting = False
                    signal.pthread_kill(threading.get_ident(), signal.SIGINT)

        threading.Thread(target=press, daemon=True).start()
        while True:
            for _ in range(repeats):
                x += one
            sums += repeats
            try:
                waiting = True
                {wait}
                waiting = False
            except KeyboardInterrupt:
                if x.device.statistics()["in_flight"]:
                    break
            repeats = min(2 * repeats, 1024)
        assert ((x + one).numpy() == sums + 1).all()
        assert not x.device.validation_messages()
    """)


def test_interrupts_at_any_moment_leave_the_device_usable():
    script("""
        import signal, sys

        armed, interrupts = False, 0
        sys.unraisablehook = lambda _: None  # Python drops an interrupt that lands in __del__.

        def interrupt(*_):
            if armed:
                raise KeyboardInterrupt

        values = np.arange(2**16, dtype=np.float32)
        kept = gcb.asarray(values)
        (kept + kept).numpy()
        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, 1e-4, 3.7e-4)
        while interrupts < 500:
            try:
                armed = True
                right = np.array_equal((kept + values).numpy(), 2 * values)
                armed = False
                assert right
            except KeyboardInterrupt:
                armed = False
                interrupts += 1
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert np.array_equal((kept + values).numpy(), 2 * values)
        assert not kept.device.validation_messages()
    """)


def test_a_child_forked_before_first_use_works_and_a_later_one_is_told():
    output = script("""
        import os, sys, threading, warnings

        warnings.simplefilter("ignore", DeprecationWarning)
        values = np.ones(16, np.float32)

        def in_child(*actions):
            if child := os.fork():
                assert os.waitpid(child, 0)[1] == 0
                return
            for action in actions:
                try:
                    action()
                    print("works")
                except gcb.DeviceError as error:
                    print("told" if "'spawn'" in str(error) else error)
            sys.exit()

        in_child(lambda: gcb.add(values, values).numpy())
        x, large = gcb.asarray(values), gcb.empty(2**23)
        done = threading.Event()

        def work():
            while not done.is_set():
                (x + values).numpy()

        (x + x).numpy()
        thread = threading.Thread(target=work)
        thread.start()
        in_child(
            x.numpy, large.numpy, lambda: x + x, lambda: gcb.exp(x), lambda: gcb.asarray(values),
            lambda: gcb.empty(12345), gcb.synchronize, x.device.trim, x.device.with_limits().trim,
        )
        done.set()
        thread.join()
        assert (x + x).tolist() == [2] * 16
    """)
    assert output.split() == ["works"] + ["told"] * 9


def test_a_forked_child_skips_the_exit_handlers_that_it_inherits():
    """NVIDIA's handler hangs or crashes in the child, and can lose the parent's device."""
    output = script("""
        import atexit, ctypes, os, sys, warnings

        warnings.simplefilter("ignore", DeprecationWarning)
        libc = ctypes.CDLL(None)
        libc.strdup.restype = ctypes.c_void_p
        libc.__cxa_atexit(libc.puts, ctypes.c_void_p(libc.strdup(b"handler")), None)
        x = gcb.zeros(4) + 1
        if not (child := os.fork()):
            atexit.register(libc.puts, b"child")
            sys.exit(3)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), x.numpy().sum(), flush=True)
    """)
    assert output.split() == ["child", "3", "4.0", "handler"]


QUEUED = "x = gcb.asarray(np.ones(2**16, np.float32)); ys = [x + x for _ in range(200)]\n"

BUSY_DAEMONS = """
import threading
from gc_backend.compiler import Shader, toolchain

def compile_afresh():
    toolchain.compile_glsl(Shader.from_text("#version 450\\nvoid main() {}", "x").text, (1, 1))

def repeat(action):
    action()
    started.wait()
    while True:
        action()

actions = (
    lambda: x + x,
    lambda: (x + x).numpy(),
    lambda: gcb.asarray(np.ones(2**22, np.float32)),
    lambda: gcb.zeros(16, device=x.device.with_limits()).numpy(),
    compile_afresh,
)
started = threading.Barrier(1 + len(actions))
for action in actions:
    threading.Thread(target=repeat, args=(action,), daemon=True).start()
started.wait()
x.numpy()
"""

LATE_USERS = """
import atexit, threading

def late():
    for _ in range(3):
        assert gcb.asarray(np.ones(2**22, np.float32)).numpy().all()
    print((x + x).numpy()[0])

atexit.register(late)
threading.Thread(target=late).start()
"""


def test_exit_with_live_tensors_and_queued_work():
    process = python("-c", f"import numpy as np, gc_backend as gcb\n{QUEUED}raise SystemExit(3)")
    assert process.returncode == 3, process.stderr


@pytest.mark.parametrize("runs", [1, pytest.param(20, marks=pytest.mark.slow)])
def test_exit_while_daemon_threads_are_busy(runs):
    for _ in range(runs):
        script(QUEUED + BUSY_DAEMONS)


def test_a_destructor_reads_what_a_daemon_thread_was_writing_at_exit():
    code = """
        import collections, itertools, threading, time

        class Saver:
            def __del__(self):
                print(self.tensor.numpy()[0])

        saver, ones = Saver(), np.ones(2**20, np.float32)
        saver.tensor = gcb.asarray(ones)
        saver.tensor.numpy()
        writes = map(saver.tensor.write, itertools.repeat(ones))  # These keep no global alive.
        threading.Thread(target=collections.deque, args=(writes, 0), daemon=True).start()
        time.sleep(0.1)
    """
    assert script(code) == "1.0\n"


def test_the_device_serves_threads_and_handlers_that_outlast_the_main_one():
    assert script(QUEUED + LATE_USERS).split() == ["2.0"] * 2


def test_a_damaged_shader_cache_changes_no_result(tmp_path):
    code = "print(gcb.fuse(lambda x: x * x + x)(gcb.asarray([3.0] * 16)).tolist()[0])"

    def run(_=None):
        return script(code, GC_BACKEND_CACHE=str(tmp_path))

    with ThreadPoolExecutor(2) as together:
        assert list(together.map(run, range(2))) == ["12.0\n"] * 2
    entries = {path: path.read_bytes() for path in tmp_path.rglob("*.gcb-spirv")}
    assert entries
    for path, intact in entries.items():
        path.write_bytes(intact[: len(intact) // 2])
    assert run() == "12.0\n"
    assert {path: path.read_bytes() for path in entries} == entries
