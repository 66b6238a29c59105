"""Loads the Kompute binding, which needs the Vulkan loader, when a device is first wanted."""

import functools
from typing import Any, TypeAlias

from gc_backend.core import DeviceError

#: An object of the binding (see native/module.cpp).
Handle: TypeAlias = Any

INSTALL_ADVICE = (
    "Install the Vulkan loader and a driver: your GPU's, or lavapipe to run on the CPU. "
    "On Debian and Ubuntu: apt-get install libvulkan1 mesa-vulkan-drivers"
)


@functools.cache
def kompute() -> Handle:
    """The binding's module."""
    try:
        from _gc_backend_native import kompute
    except ImportError as error:
        advice = INSTALL_ADVICE if "libvulkan" in str(error) else "Build it with: pip install ."
        raise DeviceError(f"cannot load gc_backend's native module ({error}). {advice}") from error
    return kompute
