"""A fused function never goes stale, however it reaches its weights and settings."""

import array
import collections
import dataclasses
import functools
import types

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend.fusion import Formula, Sketch, Template, Workload
from gc_backend.fusion.captures import MAX_WATCHED

X = np.float32([1, 2])


class Base:
    gain = 1.0

    @property
    def doubled(self):
        return 2 * self.gain


class Model(Base):
    def __init__(self):
        self.layers = [{"weight": gcb.full(2, 2.0)}]
        self.offsets = np.zeros(2, np.float32)
        self.calls = 0

    def __call__(self, x):
        return x * self.layers[0]["weight"] * self.doubled + (self.offsets + 1)

    @gcb.fuse
    def forward(self, x):
        return self(x)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.layers[0].update(weight=gcb.full(2, 5.0)),
        lambda model: model.layers.insert(0, {"weight": gcb.full(2, 7.0)}),
        lambda model: setattr(model, "gain", 3.0),
        lambda model: model.offsets.fill(4),
    ],
)
@pytest.mark.parametrize("wrap", [gcb.fuse, lambda model: model.forward])
def test_changes_to_a_model_take_effect(device, wrap, change):
    model, x = Model(), gcb.asarray(X)
    fused = wrap(model)
    before = fused(x).numpy()
    change(model)
    np.testing.assert_array_equal(fused(x), model(x))
    assert (fused(x).numpy() != before).all()


def test_attributes_that_are_not_read_cause_no_new_trace(device):
    model, traces = Model(), []
    fused = gcb.fuse(lambda x: traces.append(1) or model(x))
    for model.calls in range(3):
        fused(X)
    assert len(traces) == 1


def test_decorators_arguments_and_slots_are_followed(device):
    @dataclasses.dataclass(slots=True)
    class Settings:
        scale: float

    shift, settings, extra = 0.0, Settings(1.0), types.SimpleNamespace(bias=0.0)

    def shifted(function):
        return functools.wraps(function)(lambda *arguments: function(*arguments) + shift)

    fused = gcb.fuse(shifted(lambda x, given, last: last(x * given.scale)))

    def last(x):
        return x + getattr(extra, "bias")  # noqa: B009

    results = [fused(X, settings, last).tolist()]
    shift = 10.0
    results.append(fused(X, settings, last).tolist())
    settings.scale = 2.0
    results.append(fused(X, settings, last).tolist())
    extra.bias = 100.0
    results.append(fused(X, settings, last).tolist())
    assert results == [[1, 2], [11, 12], [12, 14], [112, 114]]


class Foreign:
    """Another library's array."""

    def __init__(self, values):
        self._values = np.float32(values)

    def __array__(self, dtype=None, copy=None):
        return self._values.copy()

    def __setitem__(self, index, value):
        self._values[index] = value


@pytest.mark.parametrize("make", [Foreign, functools.partial(array.array, "f")])
def test_arrays_of_other_libraries_are_read_at_each_call(device, make):
    given, captured, traces = make([1, 2]), make([10, 20]), []
    fused = gcb.fuse(lambda x: traces.append(1) or gcb.add(x, captured))
    assert fused(given).tolist() == [11, 22]
    given[0] = 3
    assert fused(given).tolist() == fused(make([3, 2])).tolist() == [13, 22]
    assert len(traces) == 1
    captured[1] = 30
    assert fused(given).tolist() == [13, 32]


def test_classes_and_their_methods_are_followed(device):
    shift = 0.0

    class Parent:
        gain = 1.0

        @staticmethod
        def shifted(x):
            return x + shift

    class Child(Parent):
        @classmethod
        def scaled(cls, x):
            return x * cls.gain

    fused = gcb.fuse(lambda x: Child.shifted(Child.scaled(x)))
    results = [fused(X).tolist()]
    shift = 10.0
    results.append(fused(X).tolist())
    Parent.gain = 2.0
    results.append(fused(X).tolist())
    Child.gain = 3.0
    results.append(fused(X).tolist())
    assert results == [[1, 2], [11, 12], [12, 14], [13, 16]]


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (lambda: collections.UserDict(a=2.0), lambda held: held.update(a=3.0)),
        (lambda: collections.ChainMap({}, {"a": 2.0}), lambda held: held.update(a=3.0)),
        (lambda: collections.OrderedDict(a=2.0, b=3.0), lambda held: held.move_to_end("a")),
        (lambda: collections.deque([2.0, 3.0]), lambda held: held.rotate()),
        (lambda: {2.0}, lambda held: held.symmetric_difference_update({2.0, 3.0})),
        (lambda: [2.0] * (MAX_WATCHED + 1), lambda held: held.__setitem__(0, 3.0)),
    ],
)
def test_containers_are_watched(device, make, change):
    held = make()
    fused = gcb.fuse(lambda x: x * next(iter(held.values() if hasattr(held, "keys") else held)))
    assert fused(X).tolist() == [2, 4]
    change(held)
    assert fused(X).tolist() == [3, 6]


def test_frozen_dataclasses_count_by_all_their_fields(device):
    @dataclasses.dataclass(frozen=True)
    class Layer:
        shift: np.ndarray
        weight: gcb.Tensor = dataclasses.field(compare=False)

    traces, two, three = [], gcb.full(2, 2.0), gcb.full(2, 3.0)
    fused = gcb.fuse(lambda x, layer: traces.append(1) or x * layer.weight + layer.shift)
    results = [fused(X, Layer(X, weight)).tolist() for weight in (two, three, two)]
    assert (results, len(traces)) == ([[3, 6], [4, 8], [3, 6]], 2)


def test_a_generator_made_inside_is_refused(device):
    with pytest.raises(TypeError, match="made outside"):
        gcb.fuse(lambda x: gcb.dropout(x, seed=np.random.default_rng(1)))(X)


def test_a_sketch_takes_a_view_far_into_its_parent(device):
    view, sketch = gcb.asarray(np.arange(512, dtype=np.float32))[301:303], Sketch()
    sketch.output(*sketch.add(Formula(Template("twice", "2.0 * {{x}}")), sketch.input(view.info)))
    assert Workload(sketch).run(view)[0].tolist() == [602, 604]


def test_replacing_state_is_refused_and_undone(device):
    state = types.SimpleNamespace(total=gcb.zeros(2))

    def step(x):
        state.total = state.total + x

    with pytest.raises(TypeError, match="write into it"):
        gcb.fuse(step)(X)
    accumulate = gcb.fuse(lambda x: gcb.add(state.total, x, out=state.total))
    accumulate(X)
    assert accumulate(X).tolist() == [2, 4]


def test_a_fused_method_explains_itself(device):
    assert len(Model().forward.explain(X).kernels) == 1


def test_dict_subclasses_keep_their_type(device):
    given = collections.defaultdict(lambda: 3.0, x=gcb.asarray(X))
    result = gcb.fuse(lambda d: collections.OrderedDict(y=d["x"] * d.default_factory()))(given)
    assert type(result) is collections.OrderedDict
    assert result["y"].tolist() == [3, 6]


def test_matrix_addition_with_beta_zero(device):
    fused = gcb.fuse(lambda src, dst: gcb.matrix_addition(src, dst, 0.0))
    assert fused(X * np.nan, gcb.asarray(X)).tolist() == [1, 2]


def test_templates_do_not_see_each_others_definitions(device):
    tripled = Template("tripled", "{{x}} * GAIN", build_options={"GAIN": 3.0})
    kept = Template("kept", "{{x}} * GAIN", macros="#ifndef GAIN\n#define GAIN 1.0\n#endif")
    x, sketch = gcb.asarray(X), Sketch()
    (first,) = sketch.add(Formula(tripled), sketch.input(x.info))
    sketch.output(*sketch.add(Formula(kept), first))
    assert Workload(sketch).run(x)[0].tolist() == [3, 6]
