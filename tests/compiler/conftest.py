import pytest

from gc_backend.compiler import Shader, toolchain


@pytest.fixture(autouse=True)
def cache_dir(tmp_path, monkeypatch):
    """Every test starts with an empty cache of its own."""
    folder = tmp_path / "cache"
    monkeypatch.setenv("GC_BACKEND_CACHE", str(folder))
    return folder


@pytest.fixture
def compilations(monkeypatch):
    """The texts that have reached the real compiler."""
    texts = []
    compile_glsl = toolchain.compile_glsl

    def recording(text, vulkan):
        texts.append(text)
        return compile_glsl(text, vulkan)

    monkeypatch.setattr(toolchain, "compile_glsl", recording)
    return texts


@pytest.fixture(scope="session")
def storing():
    """Makes a shader that stores the option VALUE."""

    def make(value, kind="float"):
        text = (
            "#version 450\n"
            f"layout(binding = 0) buffer Out {{ {kind} result; }};\n"
            "void main() { result = VALUE; }"
        )
        return Shader.from_text(text, "storing", {"VALUE": value})

    return make
