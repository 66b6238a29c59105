"""Dropout and its masks (see shaders/dropout.comp)."""

import struct
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np

from gc_backend.core import Layout, TensorInfo, Window, as_bool, as_int, dense_strides
from gc_backend.kernels.base import Kernel
from gc_backend.kernels.elementwise import Elementwise
from gc_backend.kernels.job import Hook, Job, Operand, Scalars, plain_axes
from gc_backend.kernels.layers.activation import MULTIPLY_SCALED
from gc_backend.kernels.layers.tiles import Piece, Tile, add_tiles
from gc_backend.kernels.operation import Layouts, Operation
from gc_backend.kernels.plan import Plan, Variant, always
from gc_backend.kernels.words import as_real, float_word
from gc_backend.runtime import DeviceLike, Tensor

Seed: TypeAlias = "int | np.random.Generator | None"

SEED_BYTES = 8

_U32 = np.dtype(np.uint32)

VARIANTS: tuple[Variant[Job, Tile], ...] = (
    Variant("hashed", always, lambda _: Tile(128, width=8, rows=1)),
)


@dataclass(frozen=True)
class Dropout(Operation):
    """Masks and rescales its input; with no input, gives the mask of a tensor `like` this.

    Its run-time words are `rate_words` and then the seed.
    """

    like: Layout | None = None
    #: Whether the mask is a second output.
    stores_mask: bool = False

    in_place: ClassVar[bool] = True
    variants = VARIANTS

    @property
    def name(self) -> str:
        return "dropout"

    def infer(self, *inputs: Layout) -> tuple[Layout, ...]:
        (src,) = inputs if self.like is None else (self.like,)
        self.require_float(src)
        return (Layout.dense(src.shape, src.dtype),) * (1 + self.stores_mask)

    def job(self, inputs: Layouts, outputs: Layouts, scalars: Scalars) -> Job:
        shape = outputs[0].shape
        sources = tuple([Operand.of("src", 0, src, shape) for src in inputs])
        results = [
            Operand.of(("dst", "mask")[index], len(inputs) + index, output, shape)
            for index, output in enumerate(outputs)
        ]
        mask = "(mask = value)" if self.stores_mask else "value"
        code = f"op_multiply_scaled(src, {mask}, {scalars.runtime(0)})" if inputs else mask
        names = ("KEEP_FROM", "SEED_0", "SEED_1")
        return Job(
            shape,
            Hook("0.0"),
            Hook(code, sources, tuple(results)),
            plain_axes(range(len(shape))),
            options={name: scalars.runtime(at, _U32) for at, name in enumerate(names, 1)},
            context=dense_strides(shape),
        )

    def schedule(self, job: Job, plan: Plan) -> None:
        # Positions are the indices of a dense tensor. As an operand they follow every cut.
        dims = range(len(job.shape))
        first = sum(job.start(dim) * job.context[dim] for dim in dims)
        positions = Operand("positions", -1, np.dtype(np.uint8), first, job.context, (0, 1))
        job = job._replace(body=Hook(inputs=(positions,)))
        job, _ = job.arrange((), job.in_memory_order(dims, job.outputs[0]))
        add_tiles(plan, "dropout", job, plan.choose(VARIANTS, job), _piece)


def _piece(job: Job, _: Tile) -> Piece:
    (positions,) = job.body.inputs
    steps = {f"POSITION_STEP_{dim}": step for dim, step in enumerate(positions.strides)}
    terms = ["FIRST_POSITION", *[f"at[{dim}] * {name}" for dim, name in enumerate(steps)]]
    arguments = {"FIRST_POSITION": positions.offset, **steps}
    return Piece(job._replace(body=Hook()), {"POSITION": " + ".join(terms)}, arguments)


def kept_scale(p: float) -> float:
    """What the kept elements are multiplied by."""
    rate = as_real("dropout: p", p)
    if not 0 <= rate <= 1:
        raise ValueError(f"dropout: p must be between 0 and 1, got {rate}")
    return 1 / (1 - rate) if rate < 1 else 0.0


def rate_words(p: float) -> bytes:
    """The scale, and the lowest draw that keeps an element."""
    return struct.pack("fI", kept_scale(p), round(float(p) * 2**31))


def generator(seed: Seed) -> np.random.Generator:
    """The source of masks' seeds."""
    if seed is None or isinstance(seed, np.random.Generator):
        return np.random.default_rng(seed)
    return np.random.default_rng(as_int("dropout: seed", seed, 0))


class DropoutKernel(Kernel):
    """`dst = src * mask / (1 - p)`. `dst` may be `src`.

    Going `forward`, each run draws a new mask and stores it. Otherwise the mask is read.
    """

    family = Dropout

    @classmethod
    def validate(
        cls,
        src: TensorInfo,
        mask: TensorInfo,
        dst: TensorInfo,
        p: float = 0.5,
        *,
        forward: bool = True,
    ) -> None:
        """Raise unless the kernel can be configured so. Needs no device."""
        kept_scale(p)
        cls._validate(_FORWARD, (src,), (dst, mask))
        as_bool("DropoutKernel: forward", forward)

    def configure(
        self,
        src: TensorInfo,
        mask: TensorInfo,
        dst: TensorInfo,
        p: float = 0.5,
        *,
        forward: bool = True,
        seed: Seed = None,
        device: DeviceLike = None,
        variant: str | None = None,
    ) -> None:
        """Choose the variant and the window, and compile. A seed fixes the series of masks."""
        self.validate(src, mask, dst, p, forward=forward)
        seeds = generator(seed)
        if forward:
            self._configure(_FORWARD, (src,), (dst, mask), device, variant)
        else:
            scale = float_word("dropout: p", kept_scale(p))
            self._configure(_BACKWARD, (src, mask), (dst,), device, variant, scale)
        self._rate, self._seeds = rate_words(p), seeds

    def run(self, src: Tensor, mask: Tensor, dst: Tensor, *, window: Window | None = None) -> None:
        """Queue the kernel on its whole window, or on a sub-window."""
        state = self._configured("run")
        if state.operation is _BACKWARD:
            self._run((src, mask), (dst,), window)
            return
        self._configuration = state._replace(scalars=self._rate + self._seeds.bytes(SEED_BYTES))
        self._run((src,), (dst, mask), window)


_FORWARD = Dropout(stores_mask=True)
_BACKWARD = Elementwise(MULTIPLY_SCALED)
