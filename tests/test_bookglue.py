"""The book's Sphinx extension, on a one-chapter book with the real _config.yml."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
import yaml
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from bookglue import formulas, launch

ROOT = Path(__file__).parents[1]
KERNEL = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
QUIET = """
import os
from tqdm.auto import tqdm
print("static is", os.environ["CAVLAB_STATIC"], "after", sum(tqdm(range(4), desc="Count" + "ing")))
"""
WARN = "import warnings; warnings.warn('all' + ' askew'); print('went' + ' on')"


def build(folder, *code, repository="", front="# Front"):
    """Runs plain `jupyter-book build`. Gives the finished process and the chapter's page."""
    for name in "_ext", "_static":
        shutil.copytree(ROOT / "book" / name, folder / "book" / name, dirs_exist_ok=True)
    config = yaml.safe_load((ROOT / "_config.yml").read_text(encoding="utf-8"))
    config["repository"]["url"] = repository
    config["sphinx"]["config"]["pyodide_url"] = ""  # tests/browser has JupyterLite
    (folder / "_config.yml").write_text(yaml.safe_dump(config))
    (folder / "_toc.yml").write_text("format: jb-book\nroot: book/index\nchapters: [file: one]")
    (folder / "book" / "index.md").write_text(front, encoding="utf-8")
    cells = [new_markdown_cell("# One\nSee the [front](book/index.md).")]
    cells += map(new_code_cell, code)
    nbformat.write(new_notebook(cells=cells, metadata=KERNEL), folder / "one.ipynb")
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build", "."]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    page = folder / "_build" / "html" / "one.html"
    return result, page.read_text(encoding="utf-8") if page.exists() else ""


def outside_links(page):
    return set(re.findall(r'href="(https?://[^"]+)"', page))


def test_repository_links_appear_with_the_one_setting_and_not_without(tmp_path):
    result, page = build(tmp_path, QUIET)
    assert result.returncode == 0, result.stderr
    assert "static is 1 after 6" in page and "Counting" not in page
    assert outside_links(page) == set()

    result, page = build(tmp_path, QUIET, repository="https://github.com/owner/name.git")
    assert outside_links(page) >= {
        "https://github.com/owner/name",
        "https://mybinder.org/v2/gh/owner/name/main?urlpath=lab/tree/one.ipynb",
        "https://colab.research.google.com/github/owner/name/blob/gh-pages/colab/one.ipynb",
    }
    copy = nbformat.read(tmp_path / "_build/html/colab/one.ipynb", as_version=4)
    nbformat.validate(copy)
    install, text, code = (cell.source for cell in copy.cells)
    assert (
        install.startswith("%pip install") and "git+https://github.com/owner/name@main" in install
    )
    assert "(https://owner.github.io/name/book/index.html)" in text and code == QUIET


@pytest.mark.parametrize(
    ("strict", "code", "message"),
    [
        ("1", WARN, "all askew"),
        ("1", "import cavlab.networks", "This needs torch"),
        ("", "import absent", "No module named 'absent'"),
    ],
)
def test_a_fault_in_a_notebook_fails_the_build_by_name(
    tmp_path, monkeypatch, uninstall, strict, code, message
):
    monkeypatch.setenv("CAVLAB_STRICT", strict)
    uninstall("torch")
    result, page = build(tmp_path, code)
    assert result.returncode != 0 and not page
    assert "one.ipynb" in result.stderr and message in result.stderr


def test_a_reader_gets_the_site_despite_a_warning_and_without_torch(
    tmp_path, monkeypatch, uninstall
):
    monkeypatch.delenv("CAVLAB_STRICT")
    uninstall("torch", "torchvision", "huggingface_hub", "safetensors")
    reference = (ROOT / "book" / "api.md").read_text(encoding="utf-8")
    result, page = build(tmp_path, WARN, "import cavlab.networks", "1 / 0", front=reference)
    assert result.returncode == 0, result.stderr
    assert "all askew" in result.stderr and "all askew" not in page and "went on" in page
    assert page.count("This needs torch") == 1 and "Traceback" not in page
    front = (tmp_path / "_build/html/book/index.html").read_text(encoding="utf-8")
    assert 'id="cavlab.pattern_cav"' in front and 'id="cavlab.display.show"' in front


@pytest.mark.parametrize(
    ("latex", "parts"),
    [
        (r"a = -b + c", [r"a = -b ", r"{}+ c"]),
        (r"(a + b) - e^{-x}", ["(a + b) ", "{}- e^{-x}"]),
        (r"\|a - b\| + \left[c - d\right.", [r"\|a - b\| ", r"{}+ \left[c - d\right."]),
        (r"\begin{cases} a + b \end{cases}", [r"\begin{cases} a + b \end{cases}"]),
    ],
)
def test_a_formula_breaks_only_between_whole_terms(latex, parts):
    assert formulas.split(latex, "[-+]") == parts


def test_colab_gets_boxes_as_plain_markdown_with_solutions_still_folded():
    source = (
        ":::::{exercise} Derive\n:label: ex\nShow $x$.\n"
        "::::{admonition} Hint\n:class: dropdown\nTry it.\n::::\n:::::\n\n"
        "::::{solution} ex\n:class: dropdown\nSo.\n::::"
    )
    assert " ".join(launch.plain_markdown(source).split()) == (
        "**Exercise: Derive** Show $x$. <details><summary>Hint</summary> Try it. </details> "
        "<details><summary>Solution</summary> So. </details>"
    )


def test_no_directive_of_any_chapter_is_left_in_its_colab_copy():
    chapters = sorted(ROOT.glob("chapters/*.ipynb"))
    assert chapters
    for path in chapters:
        copy = launch.colab_copy(path, f"chapters/{path.stem}", "https://github.com/a/b", "main")
        text = "\n".join(cell.source for cell in copy.cells if cell.cell_type == "markdown")
        assert re.findall(r"^(?::::|```\{).*|\]\((?!https?:|#).*?\)", text, re.MULTILINE) == []
