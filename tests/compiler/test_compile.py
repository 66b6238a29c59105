import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pytest

from gc_backend.compiler import (
    CompileError,
    Shader,
    cache,
    compile_shader,
    spirv,
    supports_extension,
    toolchain,
)


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def fresh(shader):
    return toolchain.compile_glsl(shader.text, shader.vulkan)


def test_the_second_request_is_served_from_the_cache(storing, compilations):
    assert compile_shader(storing(1.5)) == compile_shader(storing(1.5))
    assert len(compilations) == 1


def test_shipped_spirv_comes_first(storing, compilations, tmp_path, monkeypatch):
    shader = storing(1.5)
    shipped = tmp_path / "spirv" / spirv.spirv_file_name(shader)
    shipped.parent.mkdir()
    shipped.write_bytes(b"shipped")
    monkeypatch.setattr(toolchain, "native_folder", lambda: tmp_path)
    assert compile_shader(shader) == b"shipped"
    assert not compilations


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:32], lambda data: data[:-4], lambda data: data[::-1]],
    ids=["empty", "checksum only", "truncated", "scrambled"],
)
def test_a_damaged_entry_is_replaced(storing, cache_dir, damage):
    expected = compile_shader(storing(1.5))
    (entry,) = entries(cache_dir)
    good = entry.read_bytes()
    entry.write_bytes(damage(good))
    assert compile_shader(storing(1.5)) == expected
    assert entry.read_bytes() == good


def test_another_shaders_entry_is_not_believed(storing, cache_dir):
    expected = [compile_shader(storing(value)) for value in (1.5, 2.5)]
    first, second = entries(cache_dir)
    first.write_bytes(second.read_bytes())
    assert [compile_shader(storing(value)) for value in (1.5, 2.5)] == expected


def test_an_unwritable_cache_does_not_stop_a_run(storing, cache_dir):
    cache_dir.write_text("A file in the folder's place stops even root from writing.")
    assert compile_shader(storing(1.5)) == fresh(storing(1.5))


def test_a_failed_write_leaves_no_draft(storing, cache_dir):
    expected = compile_shader(storing(1.5))
    (entry,) = entries(cache_dir)
    entry.unlink()
    entry.mkdir()
    assert compile_shader(storing(1.5)) == expected
    assert not entries(cache_dir)


def test_the_cache_drops_its_least_recently_used_entries(cache_dir, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 16 * 3500)
    for age, key in enumerate(["a0", "a1", "a2"]):
        cache.store(key, bytes(1000))
        os.utime(next(cache_dir.rglob(f"{key}.*")), (age, age))
    bystander = cache_dir / "a" / "notes.txt"
    bystander.write_bytes(bytes(9000))
    cache.load("a0")
    cache.store("a3", bytes(1000))
    assert [key for key in ["a0", "a1", "a2", "a3"] if cache.load(key)] == ["a0", "a2", "a3"]
    assert bystander.exists()


@pytest.mark.parametrize(
    "make_pool",
    [lambda: ThreadPoolExecutor(8), lambda: ProcessPoolExecutor(3, get_context("spawn"))],
    ids=["threads", "processes"],
)
def test_filling_the_cache_at_once(storing, cache_dir, make_pool):
    shaders = [storing(float(value)) for value in range(12) for _ in range(4)]
    with make_pool() as pool:
        results = list(pool.map(compile_shader, shaders))
    assert results == [fresh(shader) for shader in shaders]
    assert len(entries(cache_dir)) == 12


@pytest.mark.parametrize(("vulkan", "minor"), [((1, 0), 0), ((1, 1), 3), ((1, 2), 5), ((1, 3), 6)])
def test_the_target_sets_the_spirv_version(vulkan, minor):
    shader = Shader.from_text("#version 450\nvoid main() {}", "s", vulkan=vulkan)
    assert compile_shader(shader)[4:8] == bytes([0, minor, 1, 0])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("#extension GL_NO_such : warn\nvoid main() {}", "s:2: .*GL_NO_such"),
        ("void main() {", "s:2: error"),
        ("#line 900\nvoid main() { x; }", "undeclared"),
        ("", "entry point"),
    ],
    ids=["warning", "unexpected end", "renumbered", "no main"],
)
def test_failures_are_compile_errors(body, message):
    with pytest.raises(CompileError, match=message):
        compile_shader(Shader.from_text("#version 450\n" + body, "s"))


def test_answers_about_extensions_outlast_the_process(compilations):
    for _ in range(2):
        spirv._probe_compiles.cache_clear()
        assert supports_extension("GL_KHR_shader_subgroup_arithmetic")
        assert not supports_extension("GL_NO_such_extension")
    assert len(compilations) == 2


def test_a_warm_start_does_not_load_the_compiler(storing):
    compile_shader(Shader.from_text(storing(1.5).text, "s"))
    program = (
        "import sys; from gc_backend.compiler import Shader, compile_shader\n"
        "compile_shader(Shader.from_text(sys.argv[1], 's'))\n"
        "print('_gc_backend_native.pyshaderc' in sys.modules)"
    )
    command = [sys.executable, "-c", program, storing(1.5).text]
    assert subprocess.check_output(command, text=True) == "False\n"
