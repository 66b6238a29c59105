"""What `fuse` promises about arguments, results, captured values and its cache."""

import collections
import concurrent.futures
import itertools
import struct

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend.kernels import AddKernel
from gc_backend.kernels.elementwise import ADD, Elementwise
from gc_backend.ops.apply import apply
from gc_backend.ops.fuse import MAX_RECORDINGS

BASE = np.arange(8, dtype=np.float32)
OFFSET = 1.0


@pytest.fixture
def x(device):
    return gcb.asarray(BASE)


def equal(tensor, expected):
    np.testing.assert_array_equal(tensor.numpy(), expected)


def test_it_traces_once_for_each_kind_of_arguments(x):
    shapes = []

    @gcb.fuse
    def affine(x):
        """Doubles and adds one."""
        shapes.append(x.shape)
        return x * 2 + 1

    for argument in (x, x + 1, x[:4], x, x[:4], x[::2], gcb.cast(x, np.int32)):
        equal(affine(argument), argument.numpy() * 2 + 1)
    assert shapes == [(8,), (4,), (4,), (8,)]
    assert (affine.__name__, affine.__doc__) == ("affine", "Doubles and adds one.")


def test_the_cache_drops_the_least_recently_used(x):
    seen = []
    fused = gcb.fuse(lambda x, n: (seen.append(n), x * n + 1)[1])
    for n in range(1, MAX_RECORDINGS + 1):
        fused(x, 0), fused(x, n)
    fused(x, 0), fused(x, 1)
    assert (seen.count(0), seen.count(1)) == (1, 2)


def test_a_later_call_leaves_an_earlier_result_alone(x):
    fused = gcb.fuse(lambda x: (x * 2 + 1, gcb.asarray(BASE), gcb.zeros(8)))
    first = fused(x)
    first[1][...], first[2][...] = 5, 5
    second = fused(x + 1)
    for tensor, expected in zip(
        first + second, [BASE * 2 + 1, 5, 5, BASE * 2 + 3, BASE, 0], strict=True
    ):
        equal(tensor, expected)


def test_a_changed_scalar_is_never_stale_and_builds_no_pipeline(x, device):
    fused = gcb.fuse(lambda x, scale: x * (scale * 2) + 1)
    fused(x, 0.5)
    built = device.connection.pipeline.cache_info().misses
    for scale in (2.0, 3, np.float32(0.25), np.float16(4), True, np.inf, np.nan):
        equal(fused(x[:], scale=scale)[1:], BASE[1:] * np.float32(scale * 2) + 1)
    assert device.connection.pipeline.cache_info().misses == built


def test_scalars_that_compare_equal_are_told_apart(x):
    fused = gcb.fuse(lambda x, factor: x * factor)
    assert [np.signbit(fused(x, zero).numpy()[1]) for zero in (0.0, -0.0)] == [False, True]
    integers = gcb.cast(x, np.int32)
    fused(integers, 1)
    with pytest.raises(TypeError, match="must be an integer"):
        fused(integers, 1.0)


def test_a_rewritten_captured_tensor_is_never_stale(x):
    parent = gcb.zeros(1000)
    weight = parent[512:520]
    fused = gcb.fuse(lambda x: x * weight + parent[:8])
    equal(fused(x), 0)
    weight.write(BASE)
    parent[:8] = 1
    equal(fused(x), BASE * BASE + 1)
    parent.free()
    parent.allocate()
    equal(fused(x), BASE * BASE)


def test_rebound_variables_are_noticed(x, monkeypatch):
    def shift(x):
        return x + OFFSET

    scale = 2.0
    fused = gcb.fuse(lambda x: shift(x * scale))
    equal(fused(x), BASE * 2 + 1)
    scale = 3.0
    equal(fused(x), BASE * 3 + 1)
    monkeypatch.setitem(globals(), "OFFSET", 5.0)
    equal(fused(x), BASE * 3 + 5)


def test_changed_host_arrays_are_noticed(x):
    named, held = np.ones(8), {"table": np.zeros((2, 8), np.float32)}
    fused = gcb.fuse(lambda x: x * named.astype(np.float32) + held["table"][1])
    equal(fused(x), BASE)
    named[:] = 2
    equal(fused(x), BASE * 2)
    held["table"] += 1
    equal(fused(x), BASE * 2 + 1)


def test_what_python_computes_is_baked_in_until_the_cache_is_cleared(x):
    scales = itertools.count(2)
    fused = gcb.fuse(lambda x: x * next(scales) + 1)
    fused(x)
    equal(fused(x), BASE * 2 + 1)
    fused.cache_clear()
    equal(fused(x), BASE * 3 + 1)


def test_words_that_a_function_gives_are_drawn_for_every_run(x):
    counter = itertools.count()

    def counted(x):
        return apply(Elementwise(ADD, (1,)), [x * 2], lambda: struct.pack("f", next(counter))) * 3

    fused = gcb.fuse(counted)
    for count in range(3):
        equal(fused(x), (BASE * 2 + count) * 3)


def test_nested_containers_and_functions(x):
    pair = collections.namedtuple("pair", "low high")
    inner = gcb.fuse(lambda x, weights: x * weights["w"][0])

    @gcb.fuse
    def outer(weights, bounds, *, x, name):
        y = inner(x, weights) + bounds.low
        return {name: [y, (x, y[::2].T)], "size": y.size, "none": None, "bounds": bounds}

    for factor in (2, 3):
        weights = {"w": [BASE * factor]}
        result = outer(weights, pair(1, x), x=x, name="y")
        y, (same, view) = result["y"]
        equal(y, BASE * BASE * factor + 1)
        assert same is result["bounds"].high is x
        assert (result["size"], result["none"]) == (8, None)
        view[...] = -1
        equal(y[::2], -1)
    assert len(outer.explain(weights, pair(1, x), x=x, name="y").kernels) == 1


def test_writes_reach_arguments_and_captured_tensors(x):
    total = gcb.zeros(8)

    @gcb.fuse
    def step(x, out):
        old = x * 1
        x += 1
        x *= 2
        gcb.matrix_addition(old, total, 0.5)
        return gcb.add(old, x, out=out)

    out = gcb.empty(8)
    assert len(step.explain(x, out).kernels) == 1
    equal(total, 0)
    assert step(x, out) is out
    step(x, out)
    once = BASE * 2 + 2
    equal(x, once * 2 + 2)
    equal(out, once * 3 + 2)
    equal(total, (BASE + once) / 2)


def test_overlapping_writes_act_as_if_inputs_were_copied(x):
    def shift(x):
        x[1:] = x[:-1] * 2
        x += x[::-1]

    expected = BASE.copy()
    shift(expected)
    gcb.fuse(shift)(x)
    equal(x, expected)


def test_a_written_argument_may_alias_another(x):
    @gcb.fuse
    def update(a, b):
        a += 1
        return a * b

    equal(update(x.copy(), x), (BASE + 1) * BASE)
    equal(update(x, x), (BASE + 1) ** 2)


def test_tensors_made_inside_start_afresh_on_every_call(x):
    @gcb.fuse
    def build(x):
        table = gcb.asarray(np.ones((2, 8), np.float32))
        table[0] += x
        rest = gcb.empty(8)
        rest.write(BASE)
        return table + rest.subtensor((1,), (3,))

    for _ in range(2):
        equal(build(x), [BASE + 4, BASE * 0 + 4])


@pytest.mark.parametrize("read", [float, bool, np.asarray, gcb.Tensor.numpy, gcb.Tensor.tolist])
def test_reading_a_value_says_why_it_cannot(x, read):
    captured = x[:1]
    for function in (lambda x: read(gcb.sum(x)), lambda x: x * read(captured)):
        with pytest.raises(TypeError, match="traced once, when its tensors have no values"):
            gcb.fuse(function)(x)
    equal(x * 2, BASE * 2)


def test_a_stand_in_prints_and_is_useless_afterwards(x):
    leaked = []
    gcb.fuse(lambda x: leaked.extend([x, repr(x)]))(x)
    assert leaked[1].startswith("Tensor(traced, shape=(8,)")
    for use in (gcb.relu, gcb.Tensor.numpy, gcb.fuse(gcb.relu), lambda y: gcb.fuse(y.__add__)(x)):
        with pytest.raises(TypeError, match="stand-in"):
            use(leaked[0])


def test_what_a_replay_could_not_repeat_is_refused(x):
    kernel = AddKernel()
    kernel.configure(x.info, x.info, x.info)
    for function, message in [
        (lambda y, _: kernel.run(x, x, x), "not possible in a fused function"),
        (lambda y, _: gcb.Tensor(y.info).allocate(), "not possible in a fused function"),
        (lambda y, state: state.update(y=y), "must not change the lists and dicts"),
        (lambda y, _: {y}, "a result must be"),
        (lambda y, state: gcb.relu(y, out=state["host"]), "must be a Tensor"),
    ]:
        with pytest.raises(TypeError, match=message):
            gcb.fuse(function)(x, {"host": BASE.copy()})


def test_bad_arguments(x, cramped):
    add = gcb.fuse(gcb.add)
    with pytest.raises(TypeError, match="needs a function"):
        gcb.fuse(3)
    with pytest.raises(TypeError, match="hashable"):
        add(x, {1})
    with pytest.raises(ValueError, match="add"):
        add(x, x[:3])
    with pytest.raises(ValueError, match="allocated"):
        add(x, gcb.Tensor(gcb.TensorInfo((8,), np.float32)))
    elsewhere = x.to(cramped)
    for call in (lambda: add(x, elsewhere), lambda: gcb.fuse(lambda y: y + elsewhere)(x)):
        with pytest.raises(ValueError, match="one device"):
            call()


def test_tracing_leaves_other_threads_running_eagerly(x):
    def function(y):
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            return y * pool.submit(lambda: (x * 2).numpy()[1]).result()

    equal(gcb.fuse(function)(x), BASE * 2)
