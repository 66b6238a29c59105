"""Devices, memory, the command stream and Tensor. The only package that touches Kompute."""

from gc_backend.runtime.device import Device, DeviceLike
from gc_backend.runtime.discovery import default_device, devices, find_device, synchronize
from gc_backend.runtime.program import Binding, Dispatch, Program
from gc_backend.runtime.tensor import Tensor

__all__ = [
    "Binding",
    "Device",
    "DeviceLike",
    "Dispatch",
    "Program",
    "Tensor",
    "default_device",
    "devices",
    "find_device",
    "synchronize",
]
