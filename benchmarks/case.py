"""The data that describes one benchmark case."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks import check

Shape = tuple[int, ...]
Call = Callable[..., Any]
"""`call(ops, *inputs)`: `ops` is `gc_backend`, or a peer's functions under the same names."""


@dataclass(frozen=True)
class Input:
    """A random operand: normally distributed floats, or integers over the type's whole range."""

    shape: Shape
    dtype: str = "float32"
    quantization: tuple[float, int] | None = None
    positive: bool = False
    scale: float = 1.0
    padding: int = 0
    """Unused elements after each row."""
    transposed: bool = False
    """A matrix stored by columns."""
    on_host: bool = False
    """Handed to the call as a NumPy array."""

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def dense(self) -> bool:
        return not (self.padding or self.transposed)

    @property
    def stored_shape(self) -> Shape:
        if self.transposed:
            return self.shape[::-1]
        return (*self.shape[:-1], self.shape[-1] + self.padding)

    def view(self, stored: Any) -> Any:
        """The operand within any library's array of `stored_shape`."""
        if self.transposed:
            return stored.T
        return stored[..., : self.shape[-1]] if self.padding else stored


@dataclass(frozen=True)
class Target:
    """The speed that a case should reach."""

    copy_share: float | None = None
    ratios: Mapping[str, float] = field(default_factory=dict)
    """The least speed-up over each named peer."""
    micros: float | None = None
    micros_beyond: str | None = None
    """The peer whose time is allowed on top of `micros`."""


@dataclass(frozen=True)
class Case:
    """One computation on operands of given shapes."""

    family: str
    name: str
    inputs: tuple[Input, ...]
    call: Call
    tolerance: check.Tolerance = check.EXACT
    target: Target = field(default_factory=Target)
    group: str | None = None
    """A set of cases whose geometric mean has a target of its own."""
    peer_call: Call | None = None
    """What peers run, where they cannot run `call`."""
    plain_call: Call | None = None
    """The same work without its fused steps, timed on gc_backend as the peer "plain"."""
    single_op: bool = True
    """Whether PyTorch does the work in one operation."""
    output_dtype: str | None = None
    flops: int = 0
    fused: bool = False
    captured: int = 0
    """How many of the last inputs a fused function closes over."""
    dependent: bool = False
    """Each timed call takes the result of the one before as its first input."""
    waits: bool = False
    """Each timed call is waited for."""
    steps: int = 1
    """The time is reported for one of this many dispatches."""
    images: bool = False
    """The first axis is a batch of images."""
    ncnn_on_gpu: bool = False

    @property
    def dtype(self) -> str:
        return self.output_dtype or self.inputs[0].dtype

    @property
    def call_for_peers(self) -> Call:
        return self.peer_call or self.call


FIXED_SUITE = "fixed suite"
GEMM_SHAPES = "odd, skinny, batched and transposed GEMM"
