"""Every notebook in a real JupyterLab: it runs, its markup renders, and its widgets are live."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import matplotlib.font_manager  # noqa: F401 - builds the font cache, which a kernel would announce
import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from playwright.sync_api import expect

pytestmark = pytest.mark.browser
ROOT = Path(__file__).parents[2]
NOTEBOOKS = [ROOT / "book" / "index.ipynb", *sorted(ROOT.glob("chapters/*.ipynb"))]
SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},  # draw cells that are out of view
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}
PANEL = "window.jupyterapp?.shell.currentWidget"
RUN_ALL = "void jupyterapp.commands.execute('notebook:run-all-cells').finally(() => ran = true)"
UNRUN = f"""{PANEL}.model.toJSON().cells
  .filter((cell) => cell.cell_type === "code" && !cell.execution_count)
  .map((cell) => cell.source)"""
TEXT = ".jp-MarkdownCell .myst, .jp-OutputArea [data-mime-type='text/markdown']"
FAULTS = [
    "[data-mime-type='application/vnd.jupyter.stderr']",  # a warning or an exception
    ".myst span[title]:is([class*=text-yellow], [class*=text-red])",  # a broken formula
    ".myst summary:has-text('Unknown Directive')",
]
FAULTY_CELLS = [
    new_markdown_cell("# Faults\n$\\nosuch x$ and **open\n\n:::{nosuch}\ntext\n:::"),
    new_code_cell("1 / 0"),
    new_code_cell("never_run"),
]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Serves copies of the notebooks, since JupyterLab saves them. Gives a notebook's address."""
    home = tmp_path_factory.mktemp("lab")
    for notebook in NOTEBOOKS:
        shutil.copy(notebook, home)
    for folder in "book", "chapters":  # where links lead
        shutil.copytree(ROOT / folder, home / folder)
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(new_notebook(cells=FAULTY_CELLS, metadata=kernel), home / "faulty.ipynb")
    for name, settings in SETTINGS.items():
        file = home / "config/lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps(settings))
    token = secrets.token_hex()
    variables = {
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
        "JUPYTER_TOKEN": token,
        "CAVLAB_STATIC": "0",
    }
    options = ["--no-browser", "--allow-root", "--expose-app-in-browser", "--ip=127.0.0.1"]
    options += ["--port=0", "--LabApp.extension_manager=readonly"]
    options += [f"--LabApp.app_settings_dir={ROOT / 'book' / '_ext' / 'lab'}"]
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, cwd=home, env=os.environ | variables) as server:
        try:
            deadline = time.monotonic() + 120
            while not list(home.glob("runtime/jpserver-*.html")):  # written after the .json
                assert server.poll() is None and time.monotonic() < deadline, "no JupyterLab"
                time.sleep(0.2)
            url = json.loads(next(home.glob("runtime/jpserver-*.json")).read_text())["url"]
            yield lambda name: f"{url}lab/workspaces/{name[:2]}/tree/{name}?token={token}"
        finally:
            server.terminate()


def run_all_cells(page, address):
    page.goto(address)
    # By default Playwright asks at every frame, which keeps the browser drawing frames.
    idle = f"{PANEL}?.sessionContext?.session?.kernel?.status === 'idle'"
    page.wait_for_function(idle, polling=200)
    page.evaluate(RUN_ALL)
    page.wait_for_function("window.ran", polling=200, timeout=1_800_000)


def test_faults_would_be_noticed(lab, page, raw_markup):
    run_all_cells(page, lab("faulty.ipynb"))
    for fault in FAULTS:
        expect(page.locator(fault).first).to_be_attached()
    assert page.evaluate(UNRUN) == ["never_run"]
    assert raw_markup(TEXT)


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_live_in_jupyterlab(notebook, lab, page, raw_markup, check_drag):
    run_all_cells(page, lab(notebook.name))
    assert page.locator(", ".join(FAULTS)).all_text_contents() == []
    assert page.evaluate(UNRUN) == []
    assert raw_markup(TEXT) == []

    for figure in page.locator(".jp-OutputArea svg[role=application]").all():
        check_drag(figure)
    expect(page.locator(".cav-widget, .jp-OutputArea svg[role=application]").first).to_be_attached()
    for widget in page.locator(".cav-widget").all():
        frame = widget.locator(".cav-frames")
        assert widget.get_by_role("slider").count()
        for slider in widget.get_by_role("slider").all():
            before = frame.inner_html()
            at_the_end = slider.get_attribute("aria-valuenow") == slider.get_attribute(
                "aria-valuemax"
            )
            slider.press("ArrowLeft" if at_the_end else "ArrowRight")
            changed = "([frame, before]) => frame.innerHTML !== before"
            page.wait_for_function(changed, arg=[frame.element_handle(), before], polling=200)
    page.evaluate(f"{PANEL}.sessionContext.shutdown()")
