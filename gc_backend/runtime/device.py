"""A Vulkan device, and the connection to it that opens on first use."""

import dataclasses
import functools
import logging
import threading
from typing import Any, TypeAlias

from gc_backend.compiler import Shader, compile_shader
from gc_backend.core.limits import Limits
from gc_backend.runtime.native import Handle, kompute
from gc_backend.runtime.pool import Pool
from gc_backend.runtime.transfers import Transfers

_log = logging.getLogger("gc_backend.runtime")

_MAX_PIPELINES = 512
#: Waking from a blocking wait can take 0.2 ms, so a GPU is polled until that no longer matters.
#: A CPU driver needs the core for itself.
_POLL_MICROSECONDS = 20_000


class Connection:
    """An open device: its command stream, memory and pipelines."""

    def __init__(self, instance: Handle, index: int, name: str, limits: Limits) -> None:
        device = kompute().Device(instance, index, limits.mapped_memory)
        self.stream = kompute().Stream(device, 0 if limits.is_cpu else _POLL_MICROSECONDS)
        self.pool = Pool(device, self.stream, name, limits)
        self.transfers = Transfers(
            self.pool, self.stream, is_mapped=limits.mapped_memory, is_cached=device.host_caches
        )
        build = functools.partial(_build_pipeline, self.pool.allocate(16))
        self.pipeline = functools.lru_cache(_MAX_PIPELINES)(build)
        _log.info("opened %s", name)


def _build_pipeline(placeholder: Handle, shader: Shader, bindings: int, constants: int) -> Handle:
    _log.debug("building a pipeline for %r", shader)
    return kompute().Pipeline(placeholder, compile_shader(shader), bindings, constants)


@dataclasses.dataclass(eq=False, repr=False)
class Device:
    """A Vulkan device. Get one from `devices()` or `default_device()`."""

    index: int
    name: str
    #: "discrete GPU", "integrated GPU", "virtual GPU", "CPU" or "other".
    kind: str
    driver: str
    vulkan: tuple[int, int]
    limits: Limits
    _instance: Handle
    _physical_index: int

    def __post_init__(self) -> None:
        self._opening = threading.Lock()
        self._connection: Connection | None = None

    @property
    def is_cpu(self) -> bool:
        """Whether this is a software driver such as lavapipe or SwiftShader."""
        return self.kind == "CPU"

    @property
    def connection(self) -> Connection:
        """The open device, for the library's own use."""
        if self._connection is None:
            kompute().refuse_after_fork()
            with self._opening:
                self._connection = self._connection or Connection(
                    self._instance, self._physical_index, self.name, self.limits
                )
        return self._connection

    def with_limits(self, **changes: Any) -> "Device":
        """A separate device on the same hardware, whose kernels are planned for other `limits`.

        It can lower a limit, or turn a feature off as in `with_limits(narrow_storage=False)`.
        """
        return dataclasses.replace(self, limits=self.limits.lowered(**changes))

    def synchronize(self) -> None:
        """Wait for all queued work."""
        if self._connection is not None:
            self._connection.stream.synchronize()

    def trim(self) -> None:
        """Give pooled memory that no tensor uses back to the driver."""
        self.connection.pool.trim()

    def statistics(self) -> dict[str, int]:
        """Memory held and work queued so far, and the Vulkan objects alive in this process."""
        pool, stream = self.connection.pool, self.connection.stream
        return {
            "reserved_bytes": pool.reserved_bytes,
            "used_bytes": pool.reserved_bytes - pool.idle_bytes,
            "dispatches": stream.dispatches,
            "barriers": stream.barriers,
            "submissions": stream.submissions,
            "in_flight": stream.in_flight,
            **kompute().live_objects(),
        }

    def validation_messages(self) -> list[str]:
        """Take what the validation layer has reported. GC_BACKEND_VALIDATE=1 turns it on."""
        return list(self._instance.take_messages())

    def __repr__(self) -> str:
        return f"<Device {self.index}: {self.name}>"


#: A device, its index, part of its name, or None for the default.
DeviceLike: TypeAlias = Device | int | str | None
