"""A chapter as a student meets it in JupyterLab: opened, run, saved and opened again."""

import pytest
from playwright.sync_api import expect
from test_lab import PANEL, RUN_ALL, lab, run_all_cells  # noqa: F401

pytestmark = pytest.mark.browser
WIDGETS = """import numpy as np
from cavlab import display
display.explore(lambda n: display.figure()[0], {"n": [1, 2]}, caption="", alt="")
display.drag(concept=np.eye(2), random=-np.eye(2), caption="", alt="")"""


@pytest.fixture(scope="module", autouse=True)
def not_strict():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAVLAB_STRICT", "0")
        yield


def test_run_all_gives_nothing_away_and_numbers_are_the_sites(lab, page):  # noqa: F811
    run_all_cells(page, lab("02-accuracy.ipynb"))
    text = page.locator(".jp-Notebook").inner_text()
    assert "Run All Cells" in text and "enumerator" not in text
    assert "(2.1)" in text and "(2)" not in text and "Exercise 2.3 (Break" in text
    assert text.count("No answer yet") == text.count("@display.solution") == 3
    assert "Right:" not in text and "mixture_and_short" not in text
    page.evaluate(f"{PANEL}.sessionContext.shutdown()")


@pytest.mark.parametrize(
    ("start", "links"),
    [
        ("chapters/12-sparsity.ipynb", {"Lee and Seung, 1999": "Lee and Seung, 1999"}),
        ("book/departures.md", {"Section 4.2": "means large against", "Section 9.2": "descends"}),
        ("book/glossary.md", {"Section 14.2": "size ranks the suspects"}),
    ],
)
def test_a_link_leads_to_its_entry_or_section(start, links, lab, page):  # noqa: F811
    page.goto(lab(start) + "&reset")
    for label, heading in links.items():
        page.get_by_role("link", name=label, exact=True).first.click()
        expect(page.get_by_role("heading", name=heading)).to_be_in_viewport()
        page.evaluate(f"{PANEL}.sessionContext.shutdown().then(() => {PANEL}.dispose())")


def test_saved_widgets_reopen_as_stills(lab, page):  # noqa: F811
    page.goto(lab("faulty.ipynb"))  # its two cells are replaced
    page.wait_for_function(f"{PANEL}?.sessionContext?.session?.kernel?.status === 'idle'")
    fill = f"{PANEL}.content.model.cells.get(i).sharedModel.setSource(source)"
    page.evaluate(f"cells => cells.forEach((source, i) => {fill})", ["# Widgets", WIDGETS])
    page.evaluate(RUN_ALL)
    page.wait_for_function("window.ran")
    stills, errors = page.locator(".cav-still img"), page.get_by_text("model not found")
    expect(page.locator(".cav-live").filter(visible=True)).to_have_count(2)
    expect(stills.filter(visible=True)).to_have_count(0)

    page.evaluate(f"{PANEL}.context.save()")
    page.evaluate(f"{PANEL}.sessionContext.shutdown()")
    page.reload()
    expect(errors).to_have_count(2)
    expect(errors.filter(visible=True)).to_have_count(0)
    expect(stills.filter(visible=True)).to_have_count(2)
    page.evaluate(f"{PANEL}.sessionContext.shutdown()")
