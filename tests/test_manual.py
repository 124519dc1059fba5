"""The examples of the README, the docs and the notebooks run."""

import re

import nbclient
import nbformat
import pytest

from tests.support import ROOT, python

BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
    if "```python" in page.read_text("utf-8")
]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*/*.ipynb"))


def name_of(path):
    return path.name


def test_there_are_examples_to_run():
    assert ROOT / "README.md" in PAGES
    assert "wrapper_stack.ipynb" in map(name_of, NOTEBOOKS)


@pytest.mark.parametrize("page", sorted(PAGES), ids=name_of)
def test_a_pages_examples_run_in_order(page, tmp_path):
    script = tmp_path / "examples.py"
    script.write_text("\n".join(BLOCK.findall(page.read_text("utf-8"))), "utf-8")
    done = python(script, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "MasaLikeWarning" not in done.stderr


@pytest.mark.parametrize("path", NOTEBOOKS, ids=name_of)
def test_a_notebook_runs(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    nbclient.NotebookClient(
        notebook, timeout=300, resources={"metadata": {"path": tmp_path}}
    ).execute()
    assert any(cell.get("outputs") for cell in notebook.cells)
