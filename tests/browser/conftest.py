"""A Chromium page, and the checks that the site and JupyterLab share."""

import functools
import re
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)  # the machine may be busy with other tests
SITE = Path(__file__).parents[2] / "_build" / "html"
# Text of the page outside code and typeset formulas, folded boxes included.
PROSE = """(roots) => roots.map((root) => {
  const copy = root.cloneNode(true);
  const unread = "pre, code, script, style, mjx-container, .katex, .sig, .text_html";
  copy.querySelectorAll(unread).forEach((node) => node.remove());
  return copy.textContent;
}).join("\\n")"""
MARKUP = re.compile(
    r"\$|\\[a-zA-Z(\[]|:::|`|\*\*|\]\(|\{(?:admonition|exercise|solution)\}|:class:"
)


@pytest.fixture(scope="module")  # no longer: its event loop would be in the way of other tests
def browser():
    """Chromium or Chrome from PATH, or else Playwright's own (`playwright install chromium`)."""
    program = shutil.which("chromium") or shutil.which("google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1400, "height": 1000}) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        yield page


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def address():
    assert SITE.is_dir(), "build the site first: python3 run.py book"
    handler = functools.partial(QuietHandler, directory=SITE)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def visit(page, address):
    """Opens a page. The test fails on an outside request, a missing file or a script error."""
    problems = []

    def refuse(route):
        problems.append(f"outside request: {route.request.url}")
        route.abort()

    def on_console(message):
        if message.type in ("error", "warning"):
            problems.append(f"{message.text} ({message.location['url']})")

    page.route(lambda url: not url.startswith(address), refuse)
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", on_console)

    def open_page(name):
        assert page.goto(f"{address}{name}.html").ok
        page.evaluate("window.MathJax?.startup?.promise.then(() => document.fonts.ready)")

    yield open_page
    assert problems == []


@pytest.fixture
def raw_markup(page):
    """Finds Markdown, MyST or LaTeX that shows as typed in the selected elements."""

    def find(selector):
        prose = page.locator(selector).evaluate_all(PROSE)
        assert prose.strip(), f"no text in {selector}"
        return [prose[max(0, m.start() - 30) : m.end() + 30] for m in MARKUP.finditer(prose)]

    return find


@pytest.fixture
def check_drag(page):
    """Checks that the cloud of a drag widget follows the keyboard and the pointer."""

    def check(figure):
        readout = figure.locator("xpath=../output")
        figure.evaluate("svg => svg.scrollIntoView({block: 'center', behavior: 'instant'})")
        cloud = figure.locator("g[style*=grab]")
        seen = [(readout.inner_text(), cloud.get_attribute("transform"))]
        for _ in range(3):
            figure.press("ArrowDown")
        seen.append((readout.inner_text(), cloud.get_attribute("transform")))
        grip = cloud.locator("circle").last
        grip.hover()
        box = grip.bounding_box()
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2 - 200, steps=4)
        page.mouse.up()
        seen.append((readout.inner_text(), cloud.get_attribute("transform")))
        for readings in zip(*seen, strict=True):
            assert len(set(readings)) == 3, readings

    return check
