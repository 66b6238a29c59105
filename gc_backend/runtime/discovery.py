"""Finds the Vulkan devices and chooses among them."""

import dataclasses
import functools
import os
import re
import threading
from pathlib import Path
from typing import Any

from gc_backend.core import DeviceError, as_int
from gc_backend.core.limits import Limits
from gc_backend.runtime.device import Device, DeviceLike
from gc_backend.runtime.native import INSTALL_ADVICE, Handle, kompute

#: Vulkan's device types, best first.
_KINDS = {
    "DiscreteGpu": "discrete GPU",
    "IntegratedGpu": "integrated GPU",
    "VirtualGpu": "virtual GPU",
    "Other": "other",
    "Cpu": "CPU",
}
#: Browsers ship SwiftShader without registering it with the loader.
_SWIFTSHADER_FOLDERS = ("/usr/lib/chromium", "/usr/lib64/chromium-browser", "/opt/google/chrome")
_EXTRA_DRIVERS = "VK_ADD_DRIVER_FILES"

_starting = threading.Lock()
# A child must not inherit the lock from a thread that it does not have.
os.register_at_fork(
    before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_starting.release
)


def devices() -> list[Device]:
    """Every device with Vulkan 1.1 or later, best first."""
    with _starting:
        return list(_discover())


@functools.cache
def default_device() -> Device:
    """The device that GC_BACKEND_DEVICE names; else the best GPU; else a CPU driver."""
    return _match(os.environ.get("GC_BACKEND_DEVICE") or "0", "GC_BACKEND_DEVICE")


def find_device(device: DeviceLike) -> Device:
    """The device with this index, or with this text in its name. None gives the default."""
    if device is None:
        return default_device()
    if isinstance(device, Device):
        return device
    return _match(device if isinstance(device, str) else as_int("device", device), "device")


def synchronize() -> None:
    """Wait for the work queued on every device."""
    for device in devices():
        device.synchronize()


def _match(wanted: int | str, what: str) -> Device:
    found = devices()
    # lavapipe calls itself llvmpipe.
    text = str(wanted).strip().lower().replace("lavapipe", "llvmpipe")
    # Longer numbers are parts of names, as in "4090".
    is_index = isinstance(wanted, int) or (text.isdigit() and len(text) < 3)
    for device in found:
        if text == str(device.index) if is_index else text in device.name.lower():
            return device
    listing = "".join(f"\n  {device.index}: {device.name}" for device in found)
    raise DeviceError(f"{what}={wanted!r} matches no device's index or name. There are:{listing}")


@functools.cache
def _discover() -> tuple[Device, ...]:
    instance = _start_vulkan()
    reports = {index: instance.describe(index) for index in range(len(instance))}
    usable = [index for index, report in reports.items() if report]
    if not usable:
        raise DeviceError(f"no device with Vulkan 1.1 was found. {INSTALL_ADVICE}")
    usable.sort(key=lambda index: _rank(reports[index]))
    return tuple(
        _device(place, reports[index], instance, index) for place, index in enumerate(usable)
    )


def _start_vulkan() -> Handle:
    module = kompute()
    validate = os.environ.get("GC_BACKEND_VALIDATE", "") not in ("", "0")
    manifests = [Path(folder, "vk_swiftshader_icd.json") for folder in _SWIFTSHADER_FOLDERS]
    extra = [str(manifest) for manifest in manifests if manifest.exists()][:1]
    lent = bool(extra) and _EXTRA_DRIVERS not in os.environ
    if lent:
        os.environ[_EXTRA_DRIVERS] = extra[0]
    try:
        return module.Instance(validate)
    except DeviceError as error:
        advice = INSTALL_ADVICE
        if "LayerNotPresent" in str(error):
            advice = "GC_BACKEND_VALIDATE needs Debian's vulkan-validationlayers or its equivalent"
        raise DeviceError(f"Vulkan cannot start ({error}). {advice}") from None
    finally:
        if lent:
            del os.environ[_EXTRA_DRIVERS]


def _rank(report: dict[str, Any]) -> tuple[int, bool, int]:
    """Of the CPU drivers, lavapipe is the faster."""
    is_swiftshader = "SwiftShader" in report["name"]
    return list(_KINDS).index(report["kind"]), is_swiftshader, -report["memory_bytes"]


def _loop_iterations(driver: str) -> int | None:
    """lavapipe 22.3.6 has the limit and 26.2.3 does not. Those between are taken to have it."""
    version = re.search(r"Mesa (\d+)\.(\d+)\.(\d+)", driver)
    is_recent = version is not None and tuple(map(int, version.groups())) >= (26, 2, 3)
    return 65535 if "llvmpipe" in driver and not is_recent else None


def _device(place: int, report: dict[str, Any], instance: Handle, index: int) -> Device:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    report["is_cpu"] = report["kind"] == "Cpu"
    report["loop_iterations"] = _loop_iterations(report["driver"])
    names = [field.name for field in dataclasses.fields(Limits)]
    limits = {name: frozen(report[name]) for name in names if name in report}
    kind, driver = _KINDS[report["kind"]], report["driver"].strip()
    return Device(
        place, report["name"], kind, driver, report["vulkan"], Limits(**limits), instance, index
    )
