"""What a kernel computes, as an immutable value that kernels, arrays and fusion all share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from gc_backend.core import (
    AccessWindow,
    Layout,
    TensorInfo,
    Window,
    calculate_max_window,
    type_name,
)
from gc_backend.kernels.job import Job, Scalars
from gc_backend.kernels.plan import Plan, Variant

Layouts = Sequence[Layout]


@dataclass(frozen=True)
class Operation(ABC):
    """An operation and its attributes, apart from the scalars that it takes at run time.

    Its tensors take slots in order, inputs first.
    """

    #: Whether an output may be the very elements of an input.
    in_place: ClassVar[bool] = False
    variants: ClassVar[Sequence[Variant[Any, Any]]]

    @property
    @abstractmethod
    def name(self) -> str:
        """Its name in errors and profiles."""

    @abstractmethod
    def infer(self, *inputs: Layout) -> tuple[Layout, ...]:
        """Check the inputs, and return the outputs' dense layouts."""

    @abstractmethod
    def job(self, inputs: Layouts, outputs: Layouts, scalars: Scalars) -> Job:
        """Describe the work on checked tensors. The caller puts `scalars.words` into the job."""

    @abstractmethod
    def schedule(self, job: Job, plan: Plan) -> None:
        """Add the dispatches of this operation's job, or of a part or a fused form of it."""

    def window(self, inputs: Layouts, outputs: Layouts) -> Window:
        """The iterations that cover the first output."""
        return calculate_max_window(outputs[0].shape)

    def accesses(self, infos: Sequence[TensorInfo], window: Window) -> list[AccessWindow]:
        """What an iteration touches in the inputs and outputs, where padding would help."""
        return []

    def check(self, inputs: Layouts, outputs: Layouts) -> None:
        """Raise unless the outputs are what the inputs give."""
        for given, expected in zip(outputs, self.infer(*inputs), strict=True):
            if given[3:] != expected[3:]:
                raise TypeError(
                    f"{self.name}: the output must be {type_name(*expected[3:])}, got "
                    f"{type_name(*given[3:])}; cast converts between types"
                )
            if given.shape != expected.shape:
                raise ValueError(
                    f"{self.name}: the output must have shape {expected.shape}, got {given.shape}"
                )

    def require_same_type(self, *layouts: Layout) -> None:
        """Raise unless the tensors share a dtype, and all or none of them are quantized."""
        if len({(layout.dtype, layout.quantization is None) for layout in layouts}) > 1:
            types = " and ".join(type_name(*layout[3:]) for layout in layouts)
            raise TypeError(
                f"{self.name}: operands must have one type, got {types}; convert them with cast, "
                "quantize or dequantize"
            )

    def require_float(self, *layouts: Layout) -> None:
        """Raise unless the tensors are all float32 or all float16."""
        self.require_same_type(*layouts)
        if layouts[0].dtype.kind != "f":
            remedy = "cast" if layouts[0].quantization is None else "dequantize"
            raise TypeError(
                f"{self.name}: needs float32 or float16, got {type_name(*layouts[0][3:])}; "
                f"convert it with {remedy}"
            )
