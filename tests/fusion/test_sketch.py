"""Sketches, templates and workloads, without tracing."""

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend.core.limits import Limits
from gc_backend.fusion import Formula, Sketch, Template, Workload
from gc_backend.fusion.workload import plan_graph
from gc_backend.kernels.convert import Cast
from gc_backend.kernels.elementwise import ADD, MULTIPLY, TANH, Elementwise
from gc_backend.kernels.gemm import Gemm
from gc_backend.kernels.softmax import LogitsNorm, softmax_operation
from tests.support import assert_close, random_array

INFO = gcb.TensorInfo((4, 12), np.float32)


def names(explanation):
    return [kernel.name for kernel in explanation.kernels]


def test_the_two_stages_of_softmax_with_work_around_them(device, rng):
    sketch = Sketch()
    x = sketch.input(INFO)
    (doubled,) = sketch.add(Elementwise(ADD), x, x)
    first_stage, words = softmax_operation(-1, 0.75, log=False, shift_only=True)
    weights, sums = sketch.add(first_stage, doubled, scalars=words)
    (probabilities,) = sketch.add(LogitsNorm(), weights, sums)
    (halves,) = sketch.add(Cast(np.dtype(np.float16)), sketch.reshape(probabilities, (-1,)))
    sketch.output(halves)
    sketch.output(sums)
    workload = Workload(sketch)
    assert names(workload.explain()) == [
        "add___logits_1d_max_shift_exp_sum",
        "logits_1d_norm___cast",
    ]

    array = random_array(rng, INFO.shape, np.float32)
    result, totals = workload.run(gcb.asarray(array))
    terms = np.exp(1.5 * (array - array.max(-1, keepdims=True)).astype(np.float64))
    assert_close(totals.numpy(), terms.sum(-1, keepdims=True))
    assert_close(result.numpy(), (terms / terms.sum(-1, keepdims=True)).ravel())


def test_planning_needs_no_device_and_shares_auxiliary_memory(device):
    sketch = Sketch()
    x = w = sketch.input(gcb.TensorInfo((8, 8), np.float32))
    for _ in range(6):
        (x,) = sketch.add(Elementwise(TANH), *sketch.add(Gemm(), x, w))
    sketch.output(x)
    assert len(plan_graph(sketch.graph, Limits(bindings=8))[1].kernels) == 6
    plan, _ = plan_graph(sketch.graph, device.limits)
    slots = {binding.slot for each in plan.program(device).dispatches for binding in each.bindings}
    assert (len(plan.scratch), len(slots)) == (5, 4)


def test_a_template_is_derived_from_its_operation(device):
    x = gcb.zeros((4, 12))
    (kernel,) = gcb.fuse(lambda x: 2 * x).explain(x).kernels
    (template,) = kernel.templates
    assert (template.name, template.variables) == ("multiply", ("t0",))
    assert template.code == "op_multiply(float_scalar({{word0}}), {{t0}})"
    assert template.render(["x"]) == "op_multiply(float_scalar(0), x)"
    assert (template.config_id, template.window) == ("FP32_4x12", kernel.window)


def test_tags_are_all_replaced_and_must_be_known():
    template = Template("mix", "{{a}} * {{k}} + {{b}}-{{a}}!", tags={"k": "2.0", "unused": ""})
    assert template.variables == ("a", "b")
    assert template.render(["x", "y"]) == "x * 2.0 + y-x!"
    with pytest.raises(ValueError, match="each tag must be a variable or in tags, got .'b'"):
        Template("mix", "{{a}} + {{b}}", variables=("a",))
    with pytest.raises(ValueError, match="file names"):
        Template("mix", "{{a}}", headers=('a"\nvoid f();',))


def formula_sketch(*templates):
    sketch = Sketch()
    x = y = sketch.input(INFO)
    for template in templates:
        (y,) = sketch.add(Formula(template), y)
    sketch.output(*sketch.add(Elementwise(MULTIPLY), x, y))
    return sketch


def test_a_formula_brings_its_options_headers_and_macros(device, rng, tmp_path):
    header = tmp_path / "cube.glsl"
    header.write_text("float cube(float x) { return x * x * x; }")

    def template(gain):
        return Template(
            "my cube",
            "HALF(cube({{x}})) * GAIN",
            build_options={"GAIN": gain},
            headers=(str(header),),
            macros="#define HALF(x) (0.5 * (x))",
        )

    array = random_array(rng, INFO.shape, np.float32)
    x = array.astype(np.float64)
    for gains, count in (((3.0, 3.0), 1), ((3.0, 0.5), 2)):
        workload = Workload(formula_sketch(*map(template, gains)))
        assert len(workload.explain().kernels) == count
        (result,) = workload.run(gcb.asarray(array))
        assert_close(result.numpy(), (x**3 / 2 * gains[0]) ** 3 / 2 * gains[1] * x)


def test_mistakes_raise_where_they_are_made(device):
    sketch = formula_sketch()
    x = sketch.input(gcb.TensorInfo((5,), np.float32))
    with pytest.raises(ValueError, match="add"):
        sketch.add(Elementwise(ADD), x, sketch.results[0])
    with pytest.raises(TypeError, match="needs an Operation"):
        sketch.add("add", x, x)
    with pytest.raises(ValueError, match="from this sketch"):
        Sketch().output(x)
    with pytest.raises(ValueError, match="a tensor for each"):
        sketch.add(Formula(Template("sum", "{{a}} + {{b}}")), x)
    with pytest.raises(ValueError, match="takes 1 run-time words, got 0"):
        sketch.output(*sketch.add(Elementwise(ADD, (1,)), x))

    workload = Workload(formula_sketch())
    with pytest.raises(ValueError, match="needs 1 tensors"):
        workload.run()
    with pytest.raises(ValueError, match="shape"):
        workload.run(gcb.zeros((12, 4)))
    with pytest.raises(TypeError, match="float16"):
        workload.run(gcb.zeros((4, 12), np.float16))
