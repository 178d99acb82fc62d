"""The site's "Run in your browser", with a local copy of Pyodide in place of its server."""

import os
import zipfile
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml
from playwright.sync_api import expect
from test_lab import FAULTS, PANEL, RUN_ALL, TEXT, UNRUN
from test_site import CHAPTERS, CONTENTS, ROOT, SITE, parsed

from bookglue import lite

pytestmark = pytest.mark.browser
CONFIG = yaml.safe_load((ROOT / "_config.yml").read_text(encoding="utf-8"))
SERVER = CONFIG["sphinx"]["config"]["pyodide_url"].removesuffix("pyodide.mjs")
RUNNABLE = [CONTENTS["root"], *(CHAPTERS[number - 1] for number in (1, 2, 3, 4, 6))]
TYPES = {".mjs": "text/javascript", ".wasm": "application/wasm"}


@pytest.fixture
def requests(page, address):
    """The size of each file that is fetched, by address. One from any other host fails the test."""
    if not (copy := os.environ.get("CAVLAB_PYODIDE")):
        pytest.skip("set CAVLAB_PYODIDE to a zip of Pyodide's files")
    sizes, outside = {}, []

    def answer(route):
        if not (url := route.request.url).startswith(SERVER):
            outside.append(url)
            return route.abort()
        with zipfile.ZipFile(copy) as files:
            entry = files.getinfo(f"pyodide/{Path(urlsplit(url).path).name}")
            sizes[url], kind = entry.file_size, TYPES.get(Path(entry.filename).suffix)
            cors = {"Access-Control-Allow-Origin": "*"}
            route.fulfill(body=files.read(entry), content_type=kind, headers=cors)

    def weigh(request):
        if request.url.startswith(f"{address}lite/"):
            file = SITE / urlsplit(request.url).path[1:]
            sizes[file] = file.stat().st_size if file.is_file() else 0

    page.context.route(lambda url: url.startswith("http") and not url.startswith(address), answer)
    page.context.on("request", weigh)
    yield sizes
    assert outside == []


def press_the_button(page, address, name, requests):
    page.goto(f"{address}{name}.html")
    assert not requests
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Run in your browser").click()
    page.close()
    opened.value.set_default_timeout(300_000)
    return opened.value


def run_all(lab):
    lab.wait_for_function(
        f"{PANEL}?.sessionContext?.session?.kernel?.status === 'idle'", polling=200
    )
    lab.evaluate(RUN_ALL)
    lab.wait_for_function("window.ran", polling=200, timeout=900_000)
    assert lab.locator(", ".join(FAULTS)).all_text_contents() == []
    assert lab.evaluate(UNRUN) == []


def move_a_slider(lab):
    widget = lab.locator(".cav-widget").first
    before = widget.locator("img").get_attribute("src")
    widget.get_by_role("slider").first.press("ArrowRight")
    expect(widget.locator("img")).not_to_have_attribute("src", before, timeout=120_000)


def test_the_button_is_on_the_pages_that_can_run():
    pages = [CONTENTS["root"], *CHAPTERS, "book/references"]
    assert [name for name in pages if parsed(SITE / f"{name}.html").select(".cav-run")] == RUNNABLE


def test_an_edit_runs_and_is_kept_and_the_download_is_as_large_as_announced(
    page, address, requests
):
    lab = press_the_button(page, address, CONTENTS["root"], requests)
    line = lab.locator(".cm-line", has_text="d = 50")
    line.click()
    for key in "Home", *["ArrowRight"] * 4, "Delete", "7":
        lab.keyboard.press(key)
    run_all(lab)
    expect(lab.get_by_text("2 of 70 features")).to_be_attached()
    move_a_slider(lab)
    assert sum(requests.values()) / 1e6 == pytest.approx(lite.MEGABYTES, rel=0.15)

    lab.evaluate(f"{PANEL}.context.save()")
    lab.reload()
    expect(lab.locator(".cm-line", has_text="d = 70")).to_be_attached(timeout=120_000)


@pytest.mark.parametrize("name", RUNNABLE[1:])
def test_a_chapter_runs_to_its_end(name, page, address, requests):
    lab = press_the_button(page, address, name, requests)
    run_all(lab)
    text = " ".join(lab.locator(TEXT).all_text_contents())
    assert "Did not hold" not in text and "kept in this browser" in text
    assert ("needs PyTorch, which does not run" in text) == (name == CHAPTERS[0])
    move_a_slider(lab)
    if name == CHAPTERS[0]:
        figure = lab.locator(".jp-OutputArea svg[role=application]")
        before = figure.locator("xpath=../output").inner_text()
        figure.press("ArrowDown")
        expect(figure.locator("xpath=../output")).not_to_have_text(before)
        lab.get_by_role("link", name="McGrath et al., 2022").click()
        expect(
            lab.get_by_text("Acquisition of Chess Knowledge").filter(visible=True)
        ).to_be_in_viewport()


def test_the_browser_gets_the_cavlab_of_this_build():
    [wheel] = SITE.glob("lite/pypi/cavlab-*.whl")
    with zipfile.ZipFile(wheel) as packed:
        for file in (ROOT / "cavlab").rglob("*.py"):
            assert packed.read(file.relative_to(ROOT).as_posix()) == file.read_bytes()


def test_from_disk_the_button_says_how_to_serve_the_site(page):
    page.goto((SITE / f"{CHAPTERS[1]}.html").as_uri())
    expect(page.get_by_text("python3 run.py serve")).to_be_hidden()
    page.get_by_role("link", name="Run in your browser").click()
    expect(page.get_by_text("python3 run.py serve")).to_be_visible()
    assert len(page.context.pages) == 1
