"""`python -m gc_backend`: lists the devices, and proves each with a small computation."""

import argparse
import dataclasses
import importlib.metadata
import sys

import numpy as np

import gc_backend as gcb
from gc_backend.compiler import compiler_version
from gc_backend.kernels.tensor_cores import tensor_core_report


def prove(device: gcb.Device) -> None:
    """Raise DeviceError unless the device adds and normalizes correctly."""
    values = np.linspace(-4, 4, 1024, dtype=np.float32).reshape(8, 128)
    x = gcb.asarray(values, device=device)
    weights = np.exp(2 * values.astype(np.float64))
    expected = weights / weights.sum(axis=-1, keepdims=True)
    if not np.allclose(gcb.softmax(x + x).numpy(), expected, rtol=2e-5, atol=1e-12):
        raise gcb.DeviceError("softmax(x + x) gave a wrong result")


def report(device: gcb.Device, *, limits: bool) -> bool:
    """Print a device's description, and return whether it works."""
    mark = " (default)" if device is gcb.default_device() else ""
    print(f"\n{device.index}: {device.name}{mark}")
    print(f"   {device.kind}, Vulkan {device.vulkan[0]}.{device.vulkan[1]}, {device.driver}")
    print(f"   {device.limits.memory_bytes / 2**30:.1f} GiB of memory")
    print(f"   tensor cores: {tensor_core_report(device.limits)}")
    if limits:
        for name, value in dataclasses.asdict(device.limits).items():
            print(f"   {name}: {value}")
    try:
        prove(device)
    except (gcb.DeviceError, gcb.CompileError, MemoryError) as error:
        print(f"   check: FAILED: {error}")
        return False
    print("   check: ok")
    return True


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m gc_backend", description=__doc__)
    parser.add_argument("--limits", action="store_true", help="print every limit and feature")
    arguments = parser.parse_args()
    try:
        gcb.default_device()
    except gcb.DeviceError as error:
        print(error, file=sys.stderr)
        return 1
    print(f"gc_backend {importlib.metadata.version('gc_backend')}, {compiler_version()}")
    works = [report(device, limits=arguments.limits) for device in gcb.devices()]
    return 0 if all(works) else 1


if __name__ == "__main__":
    sys.exit(main())
