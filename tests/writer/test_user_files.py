"""Users' own .comp files: options, views, and everything that must be refused."""

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend.compiler import Shader
from tests.support import Guarded

SCALE = """#version 450
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer Source { float src[]; };
layout(binding = 1) buffer Target { float dst[]; };
layout(push_constant) uniform Constants { int skipped; vec2 line; };
shared float staged[32];
void main() {
    uint i = gl_GlobalInvocationID.x;
    staged[gl_LocalInvocationID.x] = i < src.length() ? src[i] : 0.0;
    barrier();
    if (i >= skipped && i < dst.length())
        dst[i] = staged[gl_LocalInvocationID.x] * line.x * FACTOR + line.y;
}
"""
VALUES = np.arange(100, dtype=np.float32)


@pytest.fixture
def scale(tmp_path):
    path = tmp_path / "my-scale.comp"
    path.write_text(SCALE)
    return gcb.load_kernel(path, {"FACTOR": 2.0})


def load(declarations, statement):
    text = f"#version 450\n{declarations}\nvoid main() {{ {statement} }}"
    return gcb.load_kernel(Shader.from_text(text, "mine"))


def test_options_numbers_and_grids(scale, device):
    out = gcb.zeros(100)
    scale(VALUES, out, 3, 1.5, 1, grid=100)
    np.testing.assert_array_equal(out.numpy(), np.where(VALUES < 3, 0, VALUES * 3 + 1))
    scale(VALUES, out, 0, 0.0, -1.0, groups=2)
    scale(VALUES, out, 0, 0.0, 5.0, grid=0)
    np.testing.assert_array_equal(out.numpy(), np.where(VALUES < 64, -1, VALUES * 3 + 1))


@pytest.mark.parametrize(("shift", "gap"), [(0, 0), (1, 0), (0, 3)])
def test_views_look_dense_and_keep_their_neighbours(scale, device, shift, gap):
    out = Guarded((10, 10), np.float32, device, shift=shift, gap=gap)
    out.tensor[...] = -1
    scale(gcb.asarray(VALUES).reshape(10, 10).T, out.tensor, 1, 1, 0, grid=200)
    expected = VALUES.reshape(10, 10).T * 2
    expected[0, 0] = -1
    np.testing.assert_array_equal(out.numpy(), expected)


def test_overlap_and_fusion(scale, device):
    def function(x, factor):
        scale(x[:-64], x[64:], 0, factor, 0, grid=36)
        return x + 1

    for call in (function, gcb.fuse(function)):
        for factor in (1.0, 4.0):
            result = call(gcb.asarray(VALUES), factor).numpy()
            np.testing.assert_array_equal(result, np.r_[VALUES[:64], VALUES[:36] * 2 * factor] + 1)


def test_a_whole_word_store_spares_the_bytes_after_a_narrow_view(device):
    kernel = load("layout(binding = 0) buffer B { uint words[]; };", "words[0] = 0x01010101u;")
    out = Guarded((3,), np.uint8, device)
    kernel(out.tensor, grid=1)
    assert out.numpy().tolist() == [1, 1, 1]


def test_the_library_headers_are_available(device):
    header = '#include "buffers.glsl"\n#include "math.glsl"\nWRITE_BUFFER(x, 0, FP16)'
    x = gcb.asarray(np.array([4, 9], np.float16))
    load(header, "x_put(1u, bits_of(op_sqrt(FP16_value(x_get(1u)))));")(x, grid=1)
    assert x.tolist() == [4, 3]


def test_arguments_that_do_not_match_the_shader(scale, device, cramped):
    x, numbers = gcb.zeros(100), (0, 1.0, 1.0)
    for error, message, arguments, options in [
        (TypeError, "uses 2 tensors and 3 numbers, got 1 and 3", (x, *numbers), {}),
        (TypeError, "got 3 and 3", (x, x, x, *numbers), {}),
        (TypeError, "got 2 and 2", (x, x, 0, 1.0), {}),
        (TypeError, "must be an integer", (x, x, 0.5, 1.0, 1.0), {}),
        (ValueError, "must fit", (x, x, 2**31, 1.0, 1.0), {}),
        (TypeError, "binding 0 holds float32", (gcb.zeros(100, np.float16), x, *numbers), {}),
        (TypeError, "must be a Tensor", (x, VALUES, *numbers), {}),
        (ValueError, "one device", (x.to(cramped), x, *numbers), {}),
        (ValueError, "allocated", (x, gcb.Tensor(gcb.TensorInfo(100, np.float32)), *numbers), {}),
        (TypeError, "one of grid and groups", (x, x, *numbers), {"groups": 1}),
        (ValueError, "grid", (x, x, *numbers), {"grid": -1}),
        (ValueError, "1 to 3 extents", (x, x, *numbers), {"grid": (1, 1, 1, 1)}),
    ]:
        with pytest.raises(error, match=message):
            scale(*arguments, **{"grid": 100} | options)
    fixed = load("layout(binding = 0) buffer B { vec4 v[4]; };", "v[3] = vec4(1.0);")
    with pytest.raises(ValueError, match="needs 64 bytes, got 60"):
        fixed(gcb.zeros(15), grid=1)
    assert not x.numpy().any()


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ({"bindings": 1}, "1 buffers, got 2"),
        ({"buffer_range": 256}, "256 bytes in the buffer of tensor 0, got 400"),
        ({"group_count": (3, 1, 1)}, "3 workgroups along x, got 4"),
        ({"local_size": (16, 16, 16)}, "16 invocations along x in a workgroup, got 32"),
        ({"invocations": 16}, "16 invocations in a workgroup, got 32"),
        ({"shared_bytes": 64}, "64 bytes of shared memory, got 128"),
        ({"push_constant_bytes": 12}, "12 bytes of push constants, got 16"),
    ],
)
def test_a_kernel_beyond_a_limit_is_refused(scale, device, limit, message):
    limited = device.with_limits(**limit)
    x, y = (gcb.empty(100, device=limited) for _ in range(2))
    with pytest.raises(gcb.DeviceError, match=f"my-scale: the device allows {message}"):
        scale(x, y, 0, 1.0, 1.0, grid=100)
    assert limited.statistics()["dispatches"] == 0


def test_a_missing_feature_is_refused(cramped):
    extension = "#extension GL_EXT_shader_8bit_storage : require"
    kernel = load(f"{extension}\nlayout(binding = 0) buffer B {{ uint8_t b[]; }};", "b[0] = b[1];")
    with pytest.raises(gcb.DeviceError, match="needs narrow_storage"):
        kernel(gcb.empty(4, np.uint8, device=cramped), grid=1)
    kernel = load("layout(binding = 0) buffer B { float b[]; };", "b[0] = float(b[1] * 0.1lf);")
    with pytest.raises(gcb.DeviceError, match="needs 64-bit floats"):
        kernel(gcb.empty(4, device=cramped), grid=1)


@pytest.mark.parametrize(
    ("declaration", "value", "message"),
    [
        ("layout(binding = 1) uniform U { float u; };", "u", "binding 1 is not"),
        ("layout(binding = 1) uniform sampler2D s;", "texture(s, vec2(0)).x", "binding 1 is not"),
        ("layout(set = 1, binding = 1) buffer C { float c; };", "c", "in set 0"),
        ("layout(binding = 1) buffer C { float c; } many[2];", "many[1].c", "one `buffer` block"),
        ("layout(push_constant) uniform P { mat2 m; };", "m[1][1]", "32-bit numbers"),
    ],
)
def test_other_resources_are_refused(declaration, value, message):
    with pytest.raises(ValueError, match=message):
        load(f"layout(binding = 0) buffer B {{ float b[]; }};\n{declaration}", f"b[0] = {value};")


def test_bad_sources(tmp_path):
    with pytest.raises(gcb.CompileError, match="no such file"):
        gcb.load_kernel(tmp_path / "missing.comp")
    (tmp_path / "scale.comp").write_text(SCALE)
    with pytest.raises(gcb.CompileError, match="FACTOR"):
        gcb.load_kernel(str(tmp_path / "scale.comp"))
    with pytest.raises(TypeError, match="load_kernel"):
        gcb.load_kernel(None)


TWO_WRITTEN = """layout(binding = 0) buffer D { float d[]; };
layout(binding = 1) buffer S { float s[]; };"""


def test_written_views_that_overlap(device):
    double = load(TWO_WRITTEN, "uint i = gl_GlobalInvocationID.x; d[i] = s[i] * 2;")

    def function(t):
        double(t[::2], t[::2], grid=2)
        double(t[::-2], t[::2], grid=2)  # Interleaved, with no element in common.

    for call in (function, gcb.fuse(function)):
        t = gcb.asarray(VALUES[1:5])
        call(t)
        assert t.tolist() == [2, 12, 6, 4]
    for dst, src in [(t[2:], t[1:3]), (t[:2], t[1:3]), (t[::2], t[:2])]:
        with pytest.raises(ValueError, match="mark inputs readonly"):
            double(dst, src, grid=2)
    assert t.tolist() == [2, 12, 6, 4]


def test_the_error_says_that_unused_declarations_do_not_count(device):
    kernel = load(f"{TWO_WRITTEN}\nlayout(push_constant) uniform P {{ float p; }};", "d[0] = 1;")
    x = gcb.zeros(1)
    for unused in (gcb.zeros(1), 2.0):
        with pytest.raises(TypeError, match=r"uses 1 tensors and 0 numbers.*do not count"):
            kernel(x, unused, grid=1)
    kernel(x, grid=1)
    assert x.tolist() == [1]
