"""Calls the public API with awkward arguments, and prints each call that is answered badly.

Usage: python -m tests.runtime.fuzz [--thorough] GROUP...

Each argument in turn takes each awkward value. Calls that are accepted are planned and queued, but
with an empty shader. With --thorough they run the real ones, and pairs of arguments are tried too.
"""

import argparse
import decimal
import fractions
import itertools
import math
import random
import re
import resource
import signal
import traceback
import warnings
from pathlib import Path

import numpy as np

import gc_backend as gcb
from gc_backend.compiler import Shader
from gc_backend.runtime import device as device_module
from tests.runtime.fuzz_targets import GROUPS, IMAGE, QUANTIZATION, ones

MEMORY_CAP = 2**31
CPU_SECONDS_A_CALL = 20
PAIRS_A_TARGET = 300

DOCUMENTED = (ValueError, TypeError, MemoryError, gcb.DeviceError, gcb.CompileError)
#: Python's or NumPy's words, where the library should have had its own.
ACCIDENTS = re.compile(
    r"^$|unhashable|truth value|not supported between|unsupported operand|Unable to allocate|"
    r"incompatible function|object is not|not compared on the device|one element, got|bad_alloc|"
    r"4300 digits|too large to convert|values to unpack"
)
#: Equal as cache keys, but not equally valid.
LOOKALIKES = [True, 1.0, False, 0.0, -1.0, 2.0, (1.0, 1.0), (True, True)]


class Hang(BaseException):
    pass


def awkward_values():
    """Values that no argument expects, and near misses for those that they do."""
    cycle = []
    cycle += [cycle, cycle]
    freed = ones()
    freed.free()
    integers = [0, 1, 2, -1, (1, 1), -7, 2**24 - 1, 2**31, 2**32, 2**63, -(2**63) - 1, 10**5000]
    numbers = [0.5, math.nan, math.inf, -1e308, 1j, np.float64(2), np.uint64(2**63), np.bool_(1)]
    exotic = [fractions.Fraction(10**400, 3), decimal.Decimal(1), np.timedelta64(1), np.array(1)]
    texts = ["", "x", "same", "\0", "\ud800", "a" * 5000, b"f4", "f8", np.int8, float]
    others = [None, ..., object(), slice(None), {}, {1: 2}, {1}, len, QUANTIZATION]
    sequences = [(), [], [1], [1, [2]], [[1], []], [None], (1,) * 7, (2**40, 2**40), (0, 2**40)]
    endless = [cycle, range(2**62), range(10**30), [[0.0] * 2**17] * 2**17]
    arrays = [
        np.ones(IMAGE),
        np.ones(IMAGE, ">f4"),
        np.ones(IMAGE, bool),
        np.ones((1,) * 7, np.float32),
        np.ones(2, "f4,f4"),
        np.array([1, 2]),
        np.array([[], None], object),
        np.ma.ones(IMAGE, np.float32),
        np.broadcast_to(np.float32(1), (2**20, 2**20)),
        np.broadcast_to(1, 2**40),
    ]
    tensors = [
        ones(()),
        ones((2, 2, 0, 4)),
        ones((0, 2, 4, 4)),
        ones((1,) * 6),
        ones(dtype=np.int8),
        ones(dtype=np.uint8, quantization=QUANTIZATION),
        ones()[:, ::-1].mT,
        ones(device=gcb.default_device().with_limits()),
        gcb.Tensor(gcb.TensorInfo(IMAGE, np.float32)),
        freed,
    ]
    infos = [each.info for each in tensors[:7]] + [gcb.TensorInfo((2**15,) * 4, np.float32)]
    windows = [gcb.Window([(0, 2**40, 1)] * 4), gcb.Window([]), gcb.Padding(-1, 0.5, 2**40, None)]
    plain = [*integers, *numbers, *exotic, *texts, *others, *sequences, *endless]
    return [*plain, *arrays, *tensors, *infos, *windows]


def outcome(name, function, arguments):
    """How a call ends, and what is wrong with that, if anything."""
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_A_CALL)
    try:
        function(**arguments)
    except (Exception, Hang) as error:
        allowed = (*DOCUMENTED, IndexError) if name.endswith("item__") else DOCUMENTED
        if isinstance(error, allowed) and not ACCIDENTS.search(str(error)):
            return type(error), None
        place = traceback.extract_tb(error.__traceback__)[-2 if isinstance(error, Hang) else -1]
        return type(error), f"{error!r:.100} at {place.filename}:{place.lineno}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return None, None


def fuzz(name, function, arguments, values, pairs):
    """Try a target, whose right call must work before and afterwards. Returns the calls made."""
    function(**arguments)
    changes = [{key: value} for key in arguments for value in (*LOOKALIKES, *values)]
    changes += [{key: value} for key in arguments for value in LOOKALIKES]
    chance = random.Random(name)
    for _ in range(pairs if len(arguments) > 1 else 0):
        changes.append({key: chance.choice(values) for key in chance.sample([*arguments], 2)})
    endings = {}
    for change in changes:
        ending, fault = outcome(name, function, arguments | change)
        if endings.setdefault((*change, *map(id, change.values())), ending) != ending:
            fault = "the outcome depends on earlier calls"
        if fault:
            given = {key: type(value).__name__ for key, value in change.items()}
            print(f"FAULT {name} {given}: {fault}", flush=True)
    function(**arguments)
    return len(changes)


def hang(*_):
    raise Hang


def cap_memory():
    """Let the process take only so much more than it has now."""

    held = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (held + MEMORY_CAP,) * 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--thorough", action="store_true")
    parser.add_argument("groups", nargs="+", choices=GROUPS)
    options = parser.parse_args()
    if not options.thorough:
        build = device_module._build_pipeline
        empty = Shader.from_text("#version 450\nvoid main() {}", "empty")
        device_module._build_pipeline = lambda memory, _, *counts: build(memory, empty, *counts)
    gcb.default_device().limits = gcb.default_device().limits.lowered(allocation_bytes=2**24)
    values = awkward_values()
    cap_memory()
    warnings.simplefilter("error")
    signal.signal(signal.SIGPROF, hang)
    pairs = PAIRS_A_TARGET * options.thorough
    targets = itertools.chain.from_iterable(GROUPS[group]() for group in options.groups)
    calls = sum(fuzz(name, *call, values, pairs) for name, call in targets)
    gcb.synchronize()
    for message in gcb.default_device().validation_messages():
        print(f"FAULT {message}")
    print(calls, "calls")


if __name__ == "__main__":
    main()
