"""The kernel level: validate, configure, then run on the whole window or a part of it."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from gc_backend.compiler import OptionValue
from gc_backend.core import (
    AccessWindowHorizontal,
    Layout,
    Padding,
    TensorInfo,
    ValidRegion,
    Window,
    ceil_div,
    check_instance,
    intersect_valid_regions,
    type_name,
    update_window_and_padding,
)
from gc_backend.kernels.job import Box
from gc_backend.kernels.launch import ConfiguredKernel, check_tensors, configured, detach
from gc_backend.kernels.operation import Operation
from gc_backend.kernels.plan import Plan, Variant
from gc_backend.runtime import Device, DeviceLike, Tensor, find_device
from gc_backend.runtime.tensor import refuse_while_tracing

#: The elements that keep a device busy for about as long as a dispatch takes to start.
_GPU_WORKLOAD, _CPU_WORKLOAD = 2**19, 2**14


class _Configuration(NamedTuple):
    operation: Operation
    device: Device
    inputs: tuple[Layout, ...]
    outputs: tuple[Layout, ...]
    scalars: bytes
    variant: str | None
    window: Window
    plan: Plan


class Kernel:
    """What every kernel class shares. Each adds its own `validate`, `configure` and `run`."""

    #: The operation whose variant table this kernel has.
    family: ClassVar[type[Operation]]

    _configuration: _Configuration | None = None

    @classmethod
    def available_kernels(cls) -> tuple[Variant[Any, Any], ...]:
        """The variant table, in order of preference. `configure(variant=name)` forces a row."""
        return tuple(cls.family.variants)

    @property
    def name(self) -> str:
        """The class and the variant that `configure` chose."""
        return "/".join([type(self).__name__, *self._configured("name").plan.variants[:1]])

    @property
    def window(self) -> Window:
        """The iterations that cover every element of the output."""
        return self._configured("window").window

    @property
    def build_options(self) -> Mapping[str, OptionValue]:
        """The #define options of the first dispatch's shader; none if there is nothing to do."""
        dispatches = self._configured("build_options").plan.dispatches
        return dict(dispatches[0].shader.options) if dispatches else {}

    @property
    def tmp_tensor_info(self) -> TensorInfo | None:
        """The largest scratch tensor, which `run` takes from the pool by itself; None if none."""
        scratch = self._configured("tmp_tensor_info").plan.scratch
        largest = max(scratch, key=lambda layout: layout.size, default=None)
        return largest and TensorInfo(largest.shape, largest.dtype)

    @property
    def split_dimension(self) -> str | int:
        """The dimension to split the window along: the outermost that has enough iterations."""
        counts = [dimension.iterations for dimension in self.window.dimensions] or [1]
        axis = next(axis for axis, count in enumerate(counts) if count >= min(8, max(counts)))
        from_last = len(counts) - 1 - axis
        return "xyz"[from_last] if from_last < 3 else axis

    @property
    def minimum_workload(self) -> int:
        """The fewest iterations along `split_dimension` that are worth a dispatch of their own."""
        state = self._configured("minimum_workload")
        iterations = state.window[self.split_dimension].iterations
        elements = max(layout.size for layout in (*state.inputs, *state.outputs))
        worthwhile = _CPU_WORKLOAD if state.device.is_cpu else _GPU_WORKLOAD
        return max(1, min(iterations, ceil_div(worthwhile * iterations, max(elements, 1))))

    @classmethod
    def _validate(
        cls, operation: Operation, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]
    ) -> None:
        for info in (*inputs, *outputs):
            check_instance(f"{cls.__name__}: each tensor description", info, TensorInfo)
        operation.check(_layouts(inputs), _layouts(outputs))

    def _configure(
        self,
        operation: Operation,
        inputs: Sequence[TensorInfo],
        outputs: Sequence[TensorInfo],
        device: DeviceLike,
        variant: str | None,
        scalars: bytes = b"",
    ) -> None:
        self._validate(operation, inputs, outputs)
        if variant is not None:
            check_instance(f"{operation.name}: variant", variant, str)
        names = [row.name for row in operation.variants]
        if variant is not None and variant not in names:
            raise ValueError(f"{operation.name}: variant must be one of {names}, got {variant!r}")
        found = find_device(device)
        infos = (*inputs, *outputs)
        window = operation.window(_layouts(inputs), _layouts(outputs))
        update_window_and_padding(window, *operation.accesses(infos, window))

        kernel = _kernel_for(operation, found, _placed(infos), len(inputs), window, variant)
        if variant is not None and kernel.plan.variants[:1] not in ([], [variant]):
            raise ValueError(
                f"{operation.name}: variant {variant!r} cannot run on {found.name} with these "
                f"tensors, got {', '.join(map(repr, infos))}"
            )
        self._set_valid_regions(inputs, outputs, window)
        self._configuration = _Configuration(
            operation,
            found,
            _layouts(inputs),
            _layouts(outputs),
            scalars,
            variant,
            window,
            kernel.plan,
        )

    def _set_valid_regions(
        self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo], window: Window
    ) -> None:
        """An output is valid where all inputs are, along the axes that they share with it."""
        for output in outputs:
            regions = [_region_under(info, output) for info in inputs]
            region = intersect_valid_regions(ValidRegion.whole(output.shape), *regions)
            if output is outputs[0] and not window.is_empty:
                AccessWindowHorizontal(output, 0, window.x.step).set_valid_region(window, region)
            else:
                output.valid_region = region

    def _run(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], window: Window | None
    ) -> None:
        refuse_while_tracing("Kernel.run")
        state = self._configured("run")
        operation = state.operation
        self._check_like_configured((*inputs, *outputs), state)
        if window is None:
            window = state.window
        elif check_instance(f"{operation.name}: window", window, Window) is not state.window:
            window.check_subwindow(state.window)
        if any(a.overlaps(b) for a, b in itertools.combinations(outputs, 2)):
            raise ValueError(f"{operation.name}: the outputs must not overlap each other")

        tensors = (*detach(operation, inputs, outputs), *outputs)
        placed = tuple([(tensor.layout, tensor.info.padding) for tensor in tensors])
        kernel = _kernel_for(operation, state.device, placed, len(inputs), window, state.variant)
        kernel.run([tensor.block for tensor in tensors], state.scalars)

    def _check_like_configured(self, tensors: Sequence[Tensor], state: _Configuration) -> None:
        name = state.operation.name
        expected = state.inputs + state.outputs
        if len(tensors) != len(expected):
            raise ValueError(f"{name}: configured for {len(expected)} tensors, got {len(tensors)}")
        for tensor, wanted in zip(tensors, expected, strict=True):
            layout = check_instance(f"{name}: each tensor", tensor, Tensor).layout
            if layout[3:] != wanted[3:]:
                raise TypeError(
                    f"{name}: configured for {type_name(*wanted[3:])}, got {type_name(*layout[3:])}"
                )
            if layout.shape != wanted.shape:
                raise ValueError(f"{name}: configured for shape {wanted.shape}, got {layout.shape}")
        check_tensors(state.operation, tensors, state.device)

    def _configured(self, what: str) -> _Configuration:
        if self._configuration is None:
            raise RuntimeError(f"{type(self).__name__}.{what}: the kernel must be configured first")
        return self._configuration


def _region_under(info: TensorInfo, output: TensorInfo) -> ValidRegion:
    """An input's valid region in the output, if they differ only by broadcasting or reduction."""
    extents = {axis: (info.extent(axis), output.extent(axis)) for axis in range(-output.ndim, 0)}
    aligned = all(own == extent or 1 in (own, extent) for own, extent in extents.values())
    return ValidRegion.from_spans(
        info.valid_region.span(axis) if aligned and own == extent else (0, extent)
        for axis, (own, extent) in extents.items()
    )


def _layouts(infos: Sequence[TensorInfo]) -> tuple[Layout, ...]:
    return tuple([info.layout for info in infos])


def _placed(infos: Sequence[TensorInfo]) -> tuple[tuple[Layout, Padding], ...]:
    return tuple([(info.layout, info.padding) for info in infos])


@functools.lru_cache(1024)
def _kernel_for(
    operation: Operation,
    device: Device,
    tensors: tuple[tuple[Layout, Padding], ...],
    input_count: int,
    window: Window,
    variant: str | None,
) -> ConfiguredKernel:
    layouts = tuple([layout for layout, _ in tensors])
    shape = layouts[input_count].shape
    ends = [min(window.along(axis).end, shape[axis]) for axis in range(-len(shape), 0)]
    if shape and window.x.end > shape[-1] and _has_room(operation, tensors, window):
        ends[-1] = window.x.end
    box: Box = tuple((window.along(axis).start, ends[axis]) for axis in range(-len(shape), 0))
    if window.is_empty:
        box = ((0, 0),)
    return configured(operation, device, layouts[:input_count], layouts[input_count:], box, variant)


def _has_room(
    operation: Operation, tensors: Sequence[tuple[Layout, Padding]], window: Window
) -> bool:
    """Whether the window's last step may run on into padding. If not, the tail is guarded."""
    infos = [TensorInfo(layout.shape, layout.dtype) for layout, _ in tensors]
    for info, (_, padding) in zip(infos, tensors, strict=True):
        info.extend_padding(padding)
        info.is_resizable = False
    accesses = operation.accesses(infos, window)
    # Along an extent of 1 a job has no stride to step into the padding with.
    steppable = all(layout.shape[-1] > 1 for layout, _ in tensors)
    return steppable and bool(accesses) and not update_window_and_padding(window, *accesses)[1]
