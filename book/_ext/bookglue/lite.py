"""JupyterLite beside the site: the notebooks, run by a Python inside the reader's browser.

That Python is Pyodide, which has no PyTorch. `pyodide_url` in _config.yml says where it comes from.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
from docutils import nodes
from sphinx.application import Sphinx
from sphinx.errors import SphinxError
from sphinx.util.osutil import relative_uri

LAB = Path(__file__).parents[1] / "lab"
MEGABYTES = 55  # of a first visit; tests/browser/test_lite.py weighs it
# What Pyodide lacks. They are packed from this environment, so they match the Lab extensions.
PACKAGES = "cavlab", "ipywidgets", "jupyterlab_widgets", "anywidget", "psygnal", "comm"
UNWANTED_EXTENSIONS = ["ipylab", "jupyterlab-jupytext"]  # other libraries bring them along
# Not %pip: on a reader's own computer that would ask PyPI, where cavlab is not ours.
INSTALL = """\
# Loads the libraries into your browser. The first time, this takes about a minute.
import piplite

await piplite.install("cavlab[display]")"""
GETTING_CAVLAB = re.compile(r"^This notebook needs `cavlab`.*", re.MULTILINE)
KEPT = (
    "Your edits are kept in this browser once you save them. To get the original back, delete "
    "this notebook in the file list and reload the page."
)
NO_TORCH = "*This code needs PyTorch, which does not run in a browser. The site has its results.*"
BUTTON = """\
<p class="cav-run"><a href="{address}" target="_blank" rel="noopener">Run in your browser</a>
<span>Change any line, with nothing to install.{limit} Downloads about {size} MB,
mostly from {host}.</span><strong class="cav-serve" role="alert" hidden>That needs the site to be
served, and this page was opened from disk. Run <code>python3 run.py serve</code>, and open the
address that it prints.</strong></p>"""


def needs_torch(notebook: nbformat.NotebookNode) -> list[bool]:
    """For each code cell: is it tagged `torch`, or does the whole notebook start from a network?"""
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    throughout = bool(code) and "cavlab.networks" in code[0].source
    return [throughout or "torch" in cell.metadata.get("tags", []) for cell in code]


def browser_copy(path: Path) -> nbformat.NotebookNode:
    """With a cell that installs cavlab, and a line in place of the code that cannot run."""
    notebook = nbformat.read(path, as_version=4)
    flags = needs_torch(notebook)
    cells: list[nbformat.NotebookNode] = []
    lacking = iter(flags)
    for cell in notebook.cells:
        if cell.cell_type == "code" and next(lacking):
            cell = nbformat.v4.new_markdown_cell(NO_TORCH, id=cell.id)
            if cells and cells[-1].source == NO_TORCH:
                continue
        cell.source = GETTING_CAVLAB.sub(KEPT, cell.source)
        cells.append(cell)
    if not all(flags):
        first = next(i for i, cell in enumerate(cells) if cell.cell_type == "code")
        cells.insert(first, nbformat.v4.new_code_cell(INSTALL, id="install-cavlab"))
    notebook.cells = cells
    notebook.metadata.kernelspec = {"name": "python", "display_name": "Python (Pyodide)"}
    return notebook


def write_wheel(name: str, folder: Path) -> None:
    """An installed package as a wheel, without compiled files. psygnal runs without its own."""
    installed, spec = distribution(name), find_spec(name)
    assert spec and spec.origin
    version = installed.version
    package, info = Path(spec.origin).parent, f"{name}-{version}.dist-info"
    metadata = installed.read_text("METADATA") or installed.read_text("PKG-INFO") or ""
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for file in sorted(package.rglob("*.*")):
            if file.is_file() and file.suffix not in (".pyc", ".so", ".pyd", ".map"):
                wheel.write(file, file.relative_to(package.parent))
        for licence in installed.files or []:
            if licence.name.startswith("LICEN") and licence.parts[0] == info:
                wheel.write(str(licence.locate()), str(licence))
        wheel.writestr(f"{info}/METADATA", metadata)
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")


def build(app: Sphinx, failure: Exception | None) -> None:
    if failure or app.builder.format != "html" or not app.config.pyodide_url:
        return
    kernel = {"pyodideUrl": app.config.pyodide_url, "disablePyPIFallback": True}
    settings = {
        "appName": app.config.html_title,
        "exposeAppInBrowser": True,
        "litePluginSettings": {"@jupyterlite/pyodide-kernel-extension:kernel": kernel},
    }
    site = Path(app.outdir, "lite")
    shutil.rmtree(site, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "jupyter-lite.json").write_text(json.dumps({"jupyter-config-data": settings}))
        shutil.copy(LAB / "overrides.json", scratch)
        Path(scratch, "pypi").mkdir()
        for name in PACKAGES:
            write_wheel(name, Path(scratch, "pypi"))
        for page in app.env.found_docs:  # all of them, so that every link leads somewhere
            source = Path(app.env.doc2path(page))
            copy = Path(scratch, "files", page + source.suffix)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if source.suffix == ".ipynb":
                nbformat.write(browser_copy(source), copy)
            else:
                shutil.copy(source, copy)
        command = [sys.executable, "-m", "jupyterlite_core", "build", "--output-dir", str(site)]
        command += ["--apps", "lab", "--no-sourcemaps", "--no-unused-shared-packages"]
        command += [f"--LiteBuildConfig.disabled_extensions={x}" for x in UNWANTED_EXTENSIONS]
        result = subprocess.run(command, cwd=scratch, capture_output=True, errors="replace")
    if result.returncode:
        raise SphinxError(f"JupyterLite could not be built:\n{result.stdout}\n{result.stderr}")
    start, script = site / "lab" / "index.html", (LAB / "links.js").read_text("utf-8")
    html = start.read_text("utf-8").replace("</body>", f"<script>{script}</script></body>")
    start.write_text(html, "utf-8")


def add_button(app: Sphinx, doctree: nodes.document, page: str) -> None:
    source = Path(app.env.doc2path(page))
    if app.builder.format != "html" or not app.config.pyodide_url or source.suffix != ".ipynb":
        return
    if not all(flags := needs_torch(nbformat.read(source, as_version=4))):
        button = BUTTON.format(
            address=f"{relative_uri(page, 'lite/lab/index.html')}?path={page}.ipynb",
            limit=" The parts that need PyTorch are left out." * any(flags),
            size=MEGABYTES,
            host=urlsplit(app.config.pyodide_url).hostname,
        )
        next(doctree.findall(nodes.section)).insert(1, nodes.raw("", button, format="html"))


def connect(app: Sphinx) -> None:
    app.add_config_value("pyodide_url", "", "html")
    app.connect("doctree-resolved", add_button)
    app.connect("build-finished", build)
