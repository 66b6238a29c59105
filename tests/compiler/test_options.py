import math

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gc_backend.compiler import Shader, compile_shader, float_literal, toolchain

EMPTY = "#version 450\nvoid main() {}"
OP_CONSTANT = 43


def constants(spirv):
    """The 32-bit patterns of a module's scalar constants."""
    words = np.frombuffer(spirv, np.uint32).tolist()[5:]
    found = set()
    while words:
        length, opcode = divmod(words[0], 1 << 16)
        if opcode == OP_CONSTANT:
            found.add(words[3])
        del words[:length]
    return found


@settings(derandomize=True, deadline=None, max_examples=60)
@given(value=st.floats(width=32) | st.floats())
@example(value=-0.0)
@example(value=0.1)
@example(value=1e-45)
@example(value=-1.1754942e-38)
@example(value=3.4028235e38)
@example(value=1e39)
@example(value=-math.inf)
@example(value=math.nan)
def test_floats_reach_the_spirv_bit_for_bit(storing, value):
    with np.errstate(over="ignore", invalid="ignore"):
        bits = int(np.float32(value).view(np.uint32))
    assert bits in constants(toolchain.compile_glsl(storing(value).text, (1, 1)))


@pytest.mark.parametrize("value", [7, -7, -(2**31), 2**31, 2**32 - 1, np.int64(9), True, np.True_])
def test_integers_reach_the_spirv(storing, value):
    shader = storing(value, "int" if value < 0 else "uint")
    assert int(value) % 2**32 in constants(compile_shader(shader))


def test_negative_numbers_cannot_merge_with_an_operator():
    assert float_literal(-0.5) == "(-0.5)"
    assert "#define A (-3)\n" in Shader.from_text(EMPTY, "s", {"A": -3}).text


def test_defines_follow_the_version_line():
    options = {"B": "op_add(t0, t1)", "A": np.float32(0.5), "C": "", "D": False}
    shader = Shader.from_text("// about\n" + EMPTY, "s", options)
    assert shader.text.splitlines()[1:6] == [
        "#version 450",
        "#define A 0.5",
        "#define B op_add(t0, t1)",
        "#define C ",
        "#define D 0",
    ]


@pytest.mark.parametrize(
    "value",
    ["1\n2", "1\r2", "1\\", "1 // c", "/* c", "a ## b", "\0", "\u2028", 2**32, -(2**31) - 1],
)
def test_values_that_would_escape_or_wrap_are_refused(value):
    with pytest.raises(ValueError, match="option A must"):
        Shader.from_text(EMPTY, "s", {"A": value})


@pytest.mark.parametrize("name", ["", "1A", "A B", "A(x)", "A\n", "é"])
def test_names_are_identifiers(name):
    with pytest.raises(ValueError, match="identifier"):
        Shader.from_text(EMPTY, "s", {name: 1})


@pytest.mark.parametrize("options", [{"A": None}, {"A": [1]}, {"A": 1j}, {1: 1}, ["A"]])
def test_wrong_types_are_refused(options):
    with pytest.raises(TypeError, match="Shader"):
        Shader.from_text(EMPTY, "s", options)


def test_a_shader_is_immutable():
    options = {"A": 1}
    shader = Shader.from_text(EMPTY, "s", options)
    options["A"] = 2
    assert shader.with_options({"B": 3}).options == {"A": 1, "B": 3}
    assert shader.options == {"A": 1}
    with pytest.raises(TypeError):
        shader.options["A"] = 2
    with pytest.raises(AttributeError):
        shader.key = ""


def test_the_key_follows_the_content(monkeypatch):
    def key(text=EMPTY, name="s", options=None, **keywords):
        return Shader.from_text(text, name, options, **keywords).key

    assert key(options={"A": 1, "B": 2}) == key(name="other", options={"B": 2, "A": 1})
    keys = [key(), key(EMPTY + " "), key(vulkan=(1, 2))]
    keys += [key(options={"A": value}) for value in (1, 1.0, 0.0, -0.0)]
    monkeypatch.setattr(toolchain, "compiler_version", lambda: "another compiler")
    keys.append(key())
    assert len(set(keys)) == len(keys)
