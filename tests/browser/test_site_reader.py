"""The built site as a reader uses it: on a phone, in the dark, by search, and from disk."""

import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from test_site import CHAPTERS, PAGES, ROOT, SITE, UNFOLD, parsed

pytestmark = pytest.mark.browser
PHONE = {"width": 390, "height": 800}
SCROLLING = """(selector) => [...document.querySelectorAll(selector)]
  .filter((box) => box.clientWidth && box.scrollWidth > box.clientWidth + 2)"""
BOXES = "article :is(div.math, pre, .pst-scrollable-table-container, .text_html)"


def brightness(locator):
    return np.asarray(Image.open(io.BytesIO(locator.screenshot())).convert("L")) / 255


@pytest.mark.parametrize("name", PAGES)
def test_on_a_phone_formulas_fit_and_what_scrolls_says_so(name, page, visit):
    page.set_viewport_size(PHONE)
    visit(name)
    page.evaluate(UNFOLD)
    unmarked = f"s => ({SCROLLING})(s).every((box) => box.nextElementSibling?.matches(HINT))"
    page.wait_for_function(unmarked.replace("HINT", "'.cav-more:not([hidden])'"), arg=BOXES)
    too_wide = f"s => ({SCROLLING})(s).map((box) => box.textContent)"
    assert page.evaluate(too_wide, "article div.math") == []


def test_a_tap_enlarges_a_figure_which_stays_sharp_and_follows_its_slider(page, visit):
    page.set_viewport_size(PHONE)
    visit(CHAPTERS[1])
    widget = page.locator(".cav-widget").first
    for figure in (
        page.locator(".text_html > .cav-picture img").first,
        widget.locator("img:visible"),
    ):
        assert figure.bounding_box()["width"] < 390
        figure.locator("..").click()
        assert 720 <= figure.bounding_box()["width"] < figure.evaluate("x => x.naturalWidth") / 1.8
    widget.get_by_role("slider").first.press("Home")
    assert figure.bounding_box()["width"] >= 720
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_contents_close_when_a_section_is_chosen(page, visit):
    page.set_viewport_size(PHONE)
    visit(CHAPTERS[7])
    page.locator("button.secondary-toggle:visible").click()
    page.locator("dialog").get_by_role("link", name="A permutation test").click()
    expect(page.locator("dialog[open]")).to_have_count(0)
    expect(page.get_by_role("heading", name="A permutation test")).to_be_in_viewport()


def test_the_dark_theme_darkens_a_figure_but_not_its_photographs(page, visit):
    seen = []
    for theme in "light", "dark":
        page.emulate_media(color_scheme=theme)
        visit(CHAPTERS[13])
        seen.append(brightness(page.locator(".cav-frame:visible .cav-picture")))
    light, dark = seen
    height, width = light.shape
    margin = np.s_[int(0.93 * height) :]  # below the photographs, which fill most of the figure
    assert np.median(light[margin]) > 0.9 and np.median(dark[margin]) < 0.15
    photographs = np.s_[int(0.12 * height) : int(0.26 * height), width // 10 : -width // 10]
    assert np.median(np.abs(light - dark)[photographs]) < 0.02 < light[photographs].std()


@pytest.mark.parametrize("from_disk", [False, True])
def test_search_leads_to_the_section_and_shows_prose(from_disk, page, address):
    page.goto(f"{SITE.as_uri() + '/' if from_disk else address}search.html?q=permutation+test")
    results = page.locator("ul.search li")
    expect(results.first).to_contain_text("8.4 A permutation test")
    for snippet in results.locator("p").all_text_contents():
        assert len(snippet) > 40 and not any(x in snippet for x in ("\\", "ipynb", "rng.", "$"))
    results.first.get_by_role("link").click()
    expect(page.locator("div.math mjx-container").last).to_be_attached()  # which moves the text
    expect(page.get_by_role("heading", name="A permutation test")).to_be_in_viewport()
    page.goto(f"{address}search.html?q=pattern_cav")
    expect(results.first).to_contain_text("cavlab.pattern_cav")


def test_a_citation_leads_to_its_entry(page, visit):
    visit(CHAPTERS[7])
    page.get_by_role("link", name="Holm, 1979").click()
    expect(page.get_by_text("A Simple Sequentially Rejective")).to_be_in_viewport()


def test_from_disk_a_chapter_and_an_assignment_are_saved(page):
    page.goto((SITE / f"{CHAPTERS[1]}.html").as_uri())
    page.locator(".dropdown-download-buttons > button").hover()
    with page.expect_download() as saved:
        page.locator("a.btn-download-source-button").dispatch_event("click")
    assert saved.value.suggested_filename == "02-accuracy.ipynb"
    assert saved.value.path().read_bytes() == (ROOT / f"{CHAPTERS[1]}.ipynb").read_bytes()
    assert b"This notebook needs `cavlab`" in saved.value.path().read_bytes()

    page.goto((SITE / "book" / "instructors.html").as_uri())
    with page.expect_download() as saved:
        page.get_by_role("link", name="2-ridge.ipynb").click()
    assert saved.value.path().read_bytes() == next(SITE.glob("_downloads/*/2-*.ipynb")).read_bytes()


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_page_has_its_icon_and_no_stop_can_wrap_away_from_its_formula(name):
    page = parsed(SITE / f"{name}.html")
    assert (SITE / "chapters" / page.select_one("link[rel~=icon]")["href"]).is_file()
    for formula in page.select("span.math"):
        if str(formula.next_sibling).startswith((".", ",")):
            assert "cav-together" in formula.parent["class"]
