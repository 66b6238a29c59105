"""The cost of a small call, and of moving data between NumPy and the device."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from benchmarks import check
from benchmarks.case import Case, Input, Shape, Target
from benchmarks.cases.add import add
from benchmarks.cases.sizes import SMALL_CALL_MICROS, Sizes, extent, label

REPLAYED_STEPS = 32


def small_calls(spec: Input) -> Iterator[Case]:
    queued = replace(
        add(spec),
        family="calls",
        name=label("queued add", spec),
        target=Target(micros=SMALL_CALL_MICROS),
    )
    yield queued
    yield replace(queued, name=label("awaited add", spec), waits=True, target=Target(micros=35.0))


def softmaxes(ops: Any, x: Any) -> Any:
    for _ in range(REPLAYED_STEPS):
        x = ops.softmax(x, -1)
    return x


def cases(sizes: Sizes) -> Iterator[Case]:
    yield from small_calls(Input((1024,)))
    spec = Input((4, 64))
    yield Case(
        "calls",
        label("replayed softmax", spec, note="per dispatch"),
        (spec,),
        softmaxes,
        check.SOFTMAX,
        Target(micros=2.5),
        fused=True,
        dependent=True,
        steps=REPLAYED_STEPS,
    )
    for rng in sizes.draws("calls"):
        yield from small_calls(Input((extent(rng, 1, 64), extent(rng, 1, 256))))


def both_ways(shape: Shape) -> Iterator[Case]:
    spec = Input(shape)
    upload = Case(
        "transfers",
        label("upload", spec),
        (replace(spec, on_host=True),),
        lambda ops, x: ops.asarray(x),
        target=Target(ratios={"torch": 1.0}),
        waits=True,
    )
    yield upload
    yield replace(
        upload,
        name=label("download", spec),
        inputs=(spec,),
        call=lambda ops, x: x.numpy(),
        peer_call=lambda ops, x: ops.to_numpy(x),
    )


def transfers(sizes: Sizes) -> Iterator[Case]:
    shapes = [sizes.fill(4096), (256, 1024), (1024,)]
    shapes += [(extent(rng, 1000, 4_000_000),) for rng in sizes.draws("transfers")]
    for shape in shapes:
        yield from both_ways(shape)
