"""Chains that `fuse` turns into one kernel."""

from collections.abc import Iterator
from typing import Any

from benchmarks import check
from benchmarks.case import Call, Case, Input, Target
from benchmarks.cases.sizes import Sizes, extent, label


def six_operations(ops: Any, a: Any, b: Any) -> Any:
    shifted = ops.subtract(ops.add(ops.multiply(a, b), a), 0.5)
    return ops.tanh(ops.multiply(ops.relu(shifted), 0.25))


def masked_softmax(ops: Any, x: Any, mask: Any) -> Any:
    return ops.softmax(ops.add(ops.multiply(x, 0.125), mask), -1)


def fused(call: Call, a: Input, b: Input, tolerance: check.Tolerance, copy_share: float) -> Case:
    target = Target(copy_share, {"torch": 3.0, "compile": 1.0})
    name = label(call.__name__, a, b)
    return Case("fusion", name, (a, b), call, tolerance, target, fused=True, single_op=False)


def cases(sizes: Sizes) -> Iterator[Case]:
    spec = Input(sizes.fill(4096))
    yield fused(six_operations, spec, spec, check.UNARY, 0.90)
    masks: list[tuple[int, ...]] = [(1024, 1024), (4096,)]
    masks += [(extent(rng, 16, 16_384),) for rng in sizes.draws("fusion")]
    for mask in masks:
        yield fused(masked_softmax, Input(sizes.fill(*mask)), Input(mask), check.SOFTMAX, 0.85)
