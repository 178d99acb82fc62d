"""A citation, a glossary entry or a departure leads to its entry or section, not to a page."""

import re
from urllib.parse import quote

import pytest
from notebook_cells import CHAPTERS, ROOT, sources

from bookglue.pages import lab_anchor

PAGES = [*CHAPTERS, *sorted(ROOT.glob("book/*.ipynb")), *sorted(ROOT.glob("book/*.md"))]
TO_A_NOTEBOOK = re.compile(r"\[([^\]]+)\]\(([^)#]+\.ipynb)(?:#([^)]+))?\)")


def links(page):
    text = page.read_text("utf-8") if page.suffix == ".md" else "\n".join(sources(page, "markdown"))
    found = TO_A_NOTEBOOK.findall(text)
    return [(label, (page.parent / file).resolve(), at) for label, file, at in found]


def anchors(notebook):
    """JupyterLab scrolls to a heading's cell, so only a heading that opens its cell counts."""
    openings = (re.match(r"#{2,3} (.*)", source) for source in sources(notebook, "markdown"))
    return [lab_anchor(each[1]) for each in openings if each]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_a_link_names_a_heading_as_jupyterlab_does_and_its_label_fits(page):
    for label, target, anchor in links(page):
        if target.stem == "references":
            [entry] = [x for x in sources(target, "markdown") if anchor in lab_anchor(x)]
            author, year = re.match(r"(\w+).*(\d{4})", label).groups()
            assert re.search(rf"\n{author}\b.*\({year}\)", entry), label
        elif page.stem in ("glossary", "departures", "paper-map"):
            assert anchor, label
            number = f"{int(target.name[:2])}.{anchors(target).index(anchor) + 1}"
            assert label.split()[-1] == number
        assert not anchor or anchor in anchors(target), (label, anchor)
        assert quote(anchor, safe="',:?") == anchor  # JupyterLab finds no escaped character


def test_every_glossary_entry_has_a_link_and_every_citation_an_entry():
    glossary = ROOT / "book" / "glossary.md"
    assert len(links(glossary)) == glossary.read_text("utf-8").count("\n: ") > 50
    cited = {at for page in PAGES for _, target, at in links(page) if target.stem == "references"}
    assert len(cited) > 25 and cited <= set(anchors(ROOT / "book" / "references.ipynb"))
