import json
import sys

import pytest

import build_shaders
from gc_backend.compiler import Shader, compile_shader


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run(out, monkeypatch, capsys):
    """Runs the command, and returns its exit status and all that it printed."""

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["build_shaders.py", "--out", str(out), *arguments])
        status = build_shaders.main()
        return status, "".join(capsys.readouterr())

    return command


@pytest.fixture
def table(storing, monkeypatch):
    """A small table in place of the kernels' tables."""
    variants = {"one": storing(1.0), "two": storing(2.0)}
    monkeypatch.setattr(build_shaders, "listed_variants", lambda: variants)
    monkeypatch.setattr(build_shaders, "COOPERATIVE_EXTENSIONS", ("GL_NO_such_extension",))
    return variants


def manifest(out):
    return json.loads((out / "manifest.json").read_text())["variants"]


def test_only_what_changed_is_built_again(run, out, table, storing):
    status, output = run("--validate")
    assert status == 0
    assert "[2/2] two" in output
    assert "lacks GL_NO_such_extension" in output
    assert "0 built, 2 up to date" in run()[1]

    table["one"] = storing(3.0)
    assert "1 built, 1 up to date" in run()[1]
    (out / manifest(out)["two"]["file"]).write_bytes(b"damaged")
    assert "1 built, 1 up to date" in run()[1]
    assert len(list(out.glob("*.spv"))) == 2
    for name, entry in manifest(out).items():
        assert (out / entry["file"]).read_bytes() == compile_shader(table[name])

    (out / "manifest.json").write_text("[")
    assert "2 built" in run()[1]


def test_one_variant_takes_options_and_keeps_the_rest(run, out, table, storing):
    run()
    assert run("two", "-D", "VALUE=0.5")[0] == 0
    entries = manifest(out)
    assert entries.keys() == {"one", "two", "two -D VALUE=0.5"}
    assert (out / entries["two -D VALUE=0.5"]["file"]).read_bytes() == compile_shader(storing(0.5))


def test_listing_builds_nothing(run, out, table):
    assert [line.split()[0] for line in run("--list")[1].splitlines()] == list(table)
    assert not out.exists()


def test_an_error_gives_file_and_line(run, tmp_path):
    path = tmp_path / "broken.comp"
    path.write_text("#version 450\nvoid main() {\n    float x = BETA;\n}\n")
    status, output = run(str(path))
    assert status == 1
    assert f"{path}:3: error" in output
    assert run(str(path), "-DBETA=0.5")[0] == 0


def test_a_failure_does_not_stop_the_other_variants(run, out, table):
    table["one"] = Shader.from_text("#version 450\nbroken", "broken")
    assert run()[0] == 1
    assert manifest(out).keys() == {"two"}


def test_spirv_val_can_fail_the_build(run, table, monkeypatch):
    monkeypatch.setattr(build_shaders, "compile_shader", lambda shader: compile_shader(shader)[:-4])
    status, output = run("--validate")
    assert status == 1
    assert "spirv-val rejects" in output


def test_a_library_shader_builds_by_name(run, out):
    assert run("gemm_ma", "-D", "BETA=0.5", "--validate")[0] == 0
    (entry,) = manifest(out).values()
    assert (entry["shader"], entry["options"]["BETA"]) == ("gemm_ma", "0.5")
    assert run("gemm_ma", "-D", "BETA=0.25")[0] == 0
    assert len({each["sha256"] for each in manifest(out).values()}) == 2
    assert run("gemm_ma", "-D", "BETA=gamma")[0] == 1
