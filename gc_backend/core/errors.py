"""The exceptions that Python has no built-in for."""


class DeviceError(RuntimeError):
    """No usable Vulkan device exists, or the one in use has failed."""


class CompileError(RuntimeError):
    """A shader does not compile."""
