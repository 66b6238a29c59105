"""Seeded random graphs with views, broadcasts and in-place writes, against their unfused forms."""

import pytest

import gc_backend as gcb
from tests.fusion.graphs import Program, check


@pytest.mark.parametrize("seed", range(6))
def test_every_type_agrees_bit_for_bit(device, seed):
    check(Program(seed, exact=True, steps=7), device)


@pytest.mark.parametrize("seed", range(6, 10))
def test_softmax_reductions_and_products_agree(device, seed):
    check(Program(seed, exact=False, steps=7), device)


@pytest.mark.parametrize("seed", [12, 13])
def test_on_a_cramped_device(cramped, seed):
    check(Program(seed, exact=seed % 2 == 0, steps=6), cramped)


@pytest.mark.parametrize("bindings", [4, 6, 9])
def test_any_graph_is_split_within_the_binding_limit(device, bindings):
    limited = device.with_limits(bindings=bindings)
    for seed in range(40):
        program = Program(seed, exact=seed % 2 == 0, steps=16)
        inputs = [gcb.asarray(array, device=limited) for array in program.arrays]
        for kernel in gcb.fuse(program).explain(*inputs).kernels:
            for dispatch in kernel.dispatches:
                assert len(dispatch.bindings) + bool(dispatch.table) <= bindings


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 300))
def test_many_more(either_kind, seed):
    check(Program(seed, exact=seed // 6 % 2 == 0, steps=6 + seed % 11), either_kind)
