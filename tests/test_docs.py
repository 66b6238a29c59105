"""Every example and every Python block of the manual runs, and the reference names everything."""

import inspect
import re

import pytest

import gc_backend as gcb
from gc_backend import compiler, fusion, kernels, writer
from tests.runtime.children import ROOT, python, succeeded

BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
#: resnet18.py downloads its weights, and has a test of its own.
EXAMPLES = sorted({*ROOT.glob("examples/*.py")} - {ROOT / "examples" / "resnet18.py"})
REFERENCE = (ROOT / "docs" / "api.md").read_text()


def name(path):
    return path.name


@pytest.mark.parametrize("path", EXAMPLES, ids=name)
def test_an_example_runs(path, tmp_path):
    if "import dask" in path.read_text():
        pytest.importorskip("dask.array")
        pytest.importorskip("distributed")
    assert "NumPy" in succeeded(python(path, cwd=tmp_path))


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=name)
def test_the_blocks_of_a_page_run_in_order(page, device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # Blank lines give a traceback the page's own line numbers.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, page, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("public", gcb.__all__)
def test_the_reference_has_each_name_with_its_arguments(public):
    entry = re.search(rf"`gcb\.{public}\b([^`]*)`", REFERENCE)
    assert entry
    if inspect.isfunction(function := getattr(gcb, public)):
        listed = re.findall(r"[(,] ?([a-z_]\w*)", entry[1])
        assert listed == list(inspect.signature(function).parameters)


@pytest.mark.parametrize("package", [compiler, fusion, kernels, writer], ids=lambda p: p.__name__)
def test_the_reference_has_the_names_of_the_subpackages(package):
    assert [each for each in package.__all__ if not re.search(rf"[`.]{each}\b", REFERENCE)] == []
