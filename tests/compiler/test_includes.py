import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gc_backend.compiler import CompileError, Shader, compile_shader, source, toolchain

VERSION = "#version 450\n"


def flatten(body, **includes):
    return Shader.from_text(VERSION + body, "root", includes=includes).text.removeprefix(VERSION)


def test_each_file_is_included_once_at_its_first_include():
    body = '#include "a"\n  # include "b" // again\nroot'
    assert flatten(body, a='#include "b"\nA', b="B") == "B\nA\nroot\n"


def test_includes_in_comments_are_left_alone():
    body = '// #include "a"\n/*\n#include "a"\n*/\n'
    assert flatten(body) == body


def test_generated_text_comes_first_then_neighbours_then_the_library(tmp_path):
    library_file = min((source.SHADER_DIR / "include").glob("*.glsl"))
    main = tmp_path / "main.comp"
    main.write_text(f'{VERSION}#include "{library_file.name}"')
    assert str(library_file) in {line.file for line in Shader.from_file(main).lines}
    (tmp_path / library_file.name).write_text("neighbour")
    assert Shader.from_file(main).text == VERSION + "neighbour\n"
    generated = Shader.from_file(main, includes={library_file.name: "generated"})
    assert generated.text == VERSION + "generated\n"


def test_two_spellings_of_a_path_are_one_file(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "a.glsl").write_text('#include "../b.glsl"')
    (tmp_path / "b.glsl").write_text("B")
    (tmp_path / "main.comp").write_text(VERSION + '#include "sub/a.glsl"\n#include "b.glsl"')
    assert Shader.from_file(str(tmp_path / "main.comp")).text == VERSION + "B\n"


def test_windows_text_compiles(tmp_path):
    path = tmp_path / "main.comp"
    path.write_bytes("\ufeff#version 450\r\n// größer\r\nvoid main() {}\r\n".encode())
    assert compile_shader(Shader.from_file(path))


@pytest.mark.parametrize(
    ("body", "includes", "message"),
    [
        ('\n#include "absent"', {}, 'root:3: cannot find "absent"'),
        ('#include "."', {}, "cannot find"),
        (f'#include "{"x" * 5000}"', {}, "root:2: cannot"),
        ("#include <a>", {}, "expected #include"),
        ('#include "a" /* open\n*/', {"a": ""}, "use a // comment"),
        ('#include "a"', {"a": '#include "b"', "b": '#include "a"'}, "cycle"),
        ('#include "0"', {str(i): f'#include "{i + 1}"' for i in range(99)}, "nest more than"),
        ('#include "a"\n#include "b"', dict.fromkeys("ab", "x" * (3 << 20)), "over"),
        ("x" * (5 << 20), {}, "limited to"),
        ("\n\0", {}, "root:3: not GLSL text"),
        ("\ud800", {}, "not GLSL text"),
    ],
    ids=range(11),
)
def test_bad_includes_are_explained(body, includes, message):
    with pytest.raises(CompileError, match=message):
        flatten(body, **includes)


def test_bad_files_are_explained(tmp_path):
    (tmp_path / "junk.comp").write_bytes(bytes(range(256)))
    (tmp_path / "bare.comp").write_text("void main() {}")
    for name, message in {"junk": "UTF-8", "bare": "#version", "absent": "no such file"}.items():
        with pytest.raises(CompileError, match=message):
            Shader.from_file(tmp_path / f"{name}.comp")
    with pytest.raises(CompileError, match="no shader named 'absent'.*softmax"):
        Shader.from_file("absent")


def test_an_error_points_at_the_original_file(tmp_path):
    (tmp_path / "a.glsl").write_text("// one\nfloat f() { return missing; }\n")
    (tmp_path / "main.comp").write_text(VERSION + '\n\n#include "a.glsl"\nvoid main() {}')
    with pytest.raises(CompileError) as caught:
        compile_shader(Shader.from_file(tmp_path / "main.comp", {"BETA": 0.5}))
    for part in ("'main'", "'BETA': 0.5", f"{tmp_path / 'a.glsl'}:2: error", "return missing;"):
        assert part in str(caught.value)


PIECES = ['#include "a"', '#include "b"', "#include", VERSION, "\n", "\r", "/*", "*/", "//", "\\"]
TEXTS = st.lists(st.sampled_from([*PIECES, "#line 99", "void main() {}"]) | st.text(max_size=4))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(texts=st.tuples(*[TEXTS.map("".join)] * 3))
def test_any_text_compiles_or_raises_compile_error(texts):
    root, a, b = texts
    with contextlib.suppress(CompileError):
        shader = Shader.from_text(VERSION + root, "root", includes={"a": a, "b": b})
        assert len(shader.lines) == shader.text.count("\n")
        assert len(toolchain.compile_glsl(shader.text, shader.vulkan)) % 4 == 0
