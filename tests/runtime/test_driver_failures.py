"""Vulkan's own result codes, from a mock in front of the loader."""

import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest

from tests.runtime.children import script

PRELUDE = """
import os
OUT_OF_MEMORY, LOST, MAP_FAILED = "-2", "-4", "-5"

def failure(action):
    try:
        action()
    except (MemoryError, gcb.DeviceError) as error:
        return f"{type(error).__name__}: {error}"

values = np.arange(16, dtype=np.float32)
"""


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("the mock driver needs a C compiler")
    library = tmp_path_factory.mktemp("driver") / "faulty.so"
    source = Path(__file__).with_name("faulty_driver.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)

    def run(code):
        source = PRELUDE + textwrap.dedent(code)
        return script(source, LD_PRELOAD=str(library)).splitlines()

    return run


def test_a_driver_without_memory_spoils_nothing(faulty):
    failures = faulty("""
        x = gcb.asarray(values)
        for call, action in [
            ("vkAllocateMemory", lambda: gcb.empty(2**20)),
            ("vkCreateComputePipelines", lambda: x + x),
            ("vkAllocateDescriptorSets", lambda: x + x),
            ("vkCreateCommandPool", lambda: gcb.zeros(4, device=x.device.with_limits())),
        ]:
            os.environ[call] = OUT_OF_MEMORY
            print(failure(action))
            del os.environ[call]
            assert (x.numpy() == values).all()
        assert ((x + x).numpy() == 2 * values).all()
        assert not x.device.validation_messages()
    """)
    assert [line.split(":")[0] for line in failures] == ["MemoryError"] * 4
    assert "cannot allocate 4,194,304 bytes" in failures[0]


def test_memory_that_cannot_be_mapped_is_staged(faulty):
    (failure,) = faulty("""
        x = gcb.zeros(16)
        os.environ["vkMapMemory"] = MAP_FAILED
        print(failure(lambda: x.write(values)))
        del os.environ["vkMapMemory"]
        x.write(values)
        os.environ["vkMapMemory"] = MAP_FAILED
        assert (gcb.asarray(np.tile(values, 2**10)).numpy()[-16:] == values).all()
        assert (x.numpy() == values).all()
    """)
    assert failure == "DeviceError: the driver cannot map memory for a transfer"


@pytest.mark.parametrize(
    ("call", "code"),
    [("vkQueueSubmit", "LOST"), ("vkQueueSubmit", "OUT_OF_MEMORY"), ("vkGetFenceStatus", "LOST")],
)
def test_lost_work_is_a_device_error_from_then_on(faulty, call, code):
    failures = faulty(f"""
        x = gcb.asarray(values)
        y = x + x
        os.environ["{call}"] = {code}
        print(failure(y.numpy))
        del os.environ["{call}"]
        for action in (y.numpy, lambda: x + x, lambda: gcb.asarray(values), gcb.synchronize):
            print(failure(action))
    """)
    assert [line.split(":")[0] for line in failures] == ["DeviceError"] * 5
