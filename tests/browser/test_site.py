"""Every page of the built site, as a reader's browser shows it. Run `run.py book` first."""

import functools
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest
import yaml
from bs4 import BeautifulSoup
from playwright.sync_api import expect

import cavlab

pytestmark = pytest.mark.browser
ROOT = Path(__file__).parents[2]
SITE = ROOT / "_build" / "html"
CONTENTS = yaml.safe_load((ROOT / "_toc.yml").read_text(encoding="utf-8"))
PAGES = [CONTENTS["root"], *(c["file"] for part in CONTENTS["parts"] for c in part["chapters"])]
CHAPTERS = [name for name in PAGES if name.startswith("chapters/")]
PHONE = {"width": 360, "height": 740}
# MathJax draws an unknown command in red, and marks no error.
BROKEN_FORMULAS = 'mjx-merror, mjx-mtext[style*="color: red"], .math:not(:has(mjx-container))'
UNFOLD = """() => {
  document.querySelectorAll("article details").forEach((box) => (box.open = true));
  document.querySelectorAll(".toggle-hidden > .admonition-title").forEach((title) => title.click());
}"""
# Besides the page itself, anything that the theme's clipping would cut off without a scroll bar.
TOO_WIDE = """() => {
  const width = document.documentElement.clientWidth;
  const scrolls = (node) => node.tagName !== "ARTICLE" &&
    (["auto", "scroll"].includes(getComputedStyle(node).overflowX) || scrolls(node.parentElement));
  const parts = "img, svg, table, pre, code, input, a, mjx-math";
  const cut = [...document.querySelector("article").querySelectorAll(parts)].filter((node) =>
    node.getBoundingClientRect().right > width + 1 && !scrolls(node.parentElement));
  const page = document.documentElement.scrollWidth > width ? ["the page"] : [];
  return [...page, ...cut.map((node) => `${node.tagName} in ${node.parentElement.textContent}`)];
}"""


@functools.cache
def parsed(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def local_targets(path, selector, attribute):
    """The file and the anchor of each selected reference that stays within the site."""
    for element in parsed(path).select(f"{selector}[{attribute}]"):
        url = urlsplit(element[attribute])
        if not url.scheme and not url.netloc:
            file = (path.parent / url2pathname(url.path)).resolve() if url.path else path
            yield file, url.fragment


@pytest.mark.parametrize("name", PAGES)
def test_a_page_shows_no_warning_broken_formula_or_raw_markup(name, page, visit, raw_markup):
    visit(name)
    article = page.locator("article.bd-article")
    faults = ".stderr, .traceback, .system-message, .problematic, script[type*=widget-view]"
    assert article.locator(faults).all_text_contents() == []
    assert article.locator(BROKEN_FORMULAS).all_text_contents() == []
    assert raw_markup("article.bd-article") == []


def test_those_faults_would_be_noticed(page, visit, raw_markup):
    visit(CHAPTERS[0])
    faulty = r'<p class="math">\(\nosuch x\)</p><p class="math">\(\frac{1}\)</p><p>$x$</p>'
    page.locator("article.bd-article").evaluate(
        "(article, html) => { article.innerHTML = html; return MathJax.typesetPromise(); }",
        faulty + '<img width="2000" height="9" style="max-width: none">',
    )
    assert page.locator(BROKEN_FORMULAS).count() == 2
    assert raw_markup("article.bd-article")
    assert page.evaluate(TOO_WIDE)


@pytest.mark.parametrize("name", PAGES)
def test_nothing_sticks_out_on_a_phone(name, page, visit):
    page.set_viewport_size(PHONE)
    visit(name)
    page.evaluate(UNFOLD)
    assert page.evaluate(TOO_WIDE) == []


def test_the_menu_opens_on_a_phone_and_leads_to_a_chapter(page, visit):
    page.set_viewport_size(PHONE)
    visit(CONTENTS["root"])
    page.locator("button.primary-toggle:visible").click()
    page.locator(f'dialog a[href$="{CHAPTERS[0]}.html"]').click()
    page.wait_for_url(f"**/{CHAPTERS[0]}.html")


@pytest.mark.parametrize("name", [CONTENTS["root"], *CHAPTERS])
def test_every_widget_changes_its_figure_by_keyboard(name, page, visit, check_drag):
    visit(name)
    page.evaluate(UNFOLD)
    widgets = page.locator(".cav-widget").all()
    assert widgets
    for widget in widgets:
        if "cav-drag" in widget.get_attribute("class"):
            check_drag(widget.locator("svg"))
            continue
        sliders = widget.get_by_role("slider").all()
        assert sliders
        for slider in sliders:
            start = int(slider.input_value())
            slider.press("Home")
            frames = [widget.locator(".cav-frame:visible").inner_html()]
            last = int(slider.get_attribute("max"))
            for _ in range(last):
                slider.press("ArrowRight")
                frames.append(widget.locator(".cav-frame:visible").inner_html())
            assert slider.input_value() == str(last)
            assert len(set(frames)) > max(1, len(frames) // 2), slider.get_attribute("data-ticks")
            slider.fill(str(start))


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_the_labels_of_widgets_have_the_colour_of_the_text(theme, page, visit):
    page.emulate_media(color_scheme=theme)
    visit(CHAPTERS[0])
    expect(page.locator("html")).to_have_attribute("data-theme", theme)
    text = page.locator("article p").first.evaluate("node => getComputedStyle(node).color")
    expect(page.locator(".cav-control output").first).to_have_css("color", text)


def test_a_solution_is_folded_with_its_code_and_opens_by_keyboard(page, visit):
    visit(CHAPTERS[0])
    solution = page.locator(".admonition.solution:has(.cell)").first
    assert solution.bounding_box()["height"] < 80
    solution.locator("button.toggle-button").first.press("Enter")
    expect(solution).not_to_contain_class("toggle-hidden")
    assert solution.bounding_box()["height"] > 80


@pytest.mark.parametrize("name", PAGES)
def test_every_figure_has_alt_text(name):
    for image in parsed(SITE / f"{name}.html").select("article img"):
        assert len(image.get("alt", "").split()) >= 3, str(image)[-200:]


@pytest.mark.parametrize("name", PAGES)
def test_internal_links_and_anchors_lead_somewhere(name):
    targets = set(local_targets(SITE / f"{name}.html", "a", "href"))
    assert targets
    for file, anchor in targets:
        assert file.is_relative_to(SITE.resolve()) and file.is_file()
        found = not anchor or parsed(file).find(id=anchor) is not None
        assert found, f"{file.name}#{anchor}"


@pytest.mark.parametrize("name", PAGES)
def test_a_page_weighs_under_3_mb_beyond_the_shared_assets(name):
    path = SITE / f"{name}.html"
    own = {file for file, _ in local_targets(path, "article ", "src")} | {path}
    assert sum(file.stat().st_size for file in own) < 3_000_000


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_downloads_as_the_notebook_that_it_was_made_from(name):
    [(file, _)] = local_targets(SITE / f"{name}.html", "a.btn-download-source-button", "href")
    assert file.read_bytes() == (ROOT / f"{name}.ipynb").read_bytes()


def test_chapters_are_numbered_as_their_files_are():
    titles = [parsed(SITE / f"{name}.html").select_one("article h1").text for name in CHAPTERS]
    assert [int(title.split(".")[0]) for title in titles] == [
        int(Path(name).name[:2]) for name in CHAPTERS
    ]


def test_the_reference_describes_every_public_name():
    reference = parsed(SITE / "book" / "api.html")
    others = ["display.show", "display.explore", "networks.shapes.sample", "networks.cifar.load"]
    for name in [*cavlab.__all__, *others]:
        assert reference.find(id=f"cavlab.{name}").find_next_sibling("dd").text.strip(), name


def test_the_site_offers_every_assignment_and_holds_no_solution():
    sources = sorted(path.name for path in ROOT.glob("assignments/*.ipynb"))
    links = local_targets(SITE / "book" / "instructors.html", "article a", "href")
    assert sources and {file.name for file, _ in links} >= set(sources)
    marker = b"BEGIN SOLUTION"
    assert marker in (ROOT / "assignments" / sources[0]).read_bytes()
    assert [f for f in SITE.rglob("*.*") if f.is_file() and marker in f.read_bytes()] == []


def test_the_site_works_from_disk_and_opens_on_the_front_page(page):
    page.goto((SITE / "index.html").as_uri())
    page.wait_for_url(f"**/{CONTENTS['root']}.html")
    page.goto((SITE / f"{CHAPTERS[0]}.html").as_uri())
    expect(page.locator("mjx-container").first).to_be_attached()
