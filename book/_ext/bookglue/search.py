"""List the prose of every section for _static/search.js.

Sphinx's own search ranks whole pages, counts code as prose, and has no snippets from disk.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from docutils import nodes
from pylatexenc.latex2text import LatexNodes2Text
from sphinx import addnodes
from sphinx.application import Sphinx

_PLAIN = LatexNodes2Text()


def _words(node: nodes.Node) -> str:
    if isinstance(node, nodes.math):
        return _PLAIN.latex_to_text(node.astext())
    return node.astext() if isinstance(node, nodes.Text) else "".join(map(_words, node.children))


def _prose(node: nodes.Node) -> Iterator[str]:
    """The paragraphs of a section or of an API entry, without those of the ones within it."""
    for child in node.children:
        if isinstance(child, nodes.paragraph | nodes.term):
            yield _words(child)
        elif not isinstance(child, nodes.section | addnodes.desc):
            yield from _prose(child)


def sections(app: Sphinx, page: str) -> Iterator[dict[str, str]]:
    numbers, doctree = app.env.toc_secnumbers.get(page, {}), app.env.get_doctree(page)
    title = ""
    for part in doctree.findall(lambda node: isinstance(node, nodes.section | addnodes.desc)):
        head: Any = part.children[0]
        if isinstance(part, nodes.section):
            anchor = f"#{part['ids'][0]}" if title else ""
            heading = f"{'.'.join(map(str, numbers.get(anchor, ())))} {_words(head)}".strip()
        elif head["ids"]:
            anchor, heading = f"#{head['ids'][0]}", head["ids"][0]
        else:
            continue
        title = title or heading
        text = " ".join(" ".join(_prose(part)).split())
        yield {"address": f"{page}.html{anchor}", "page": title, "heading": heading, "text": text}


def write_sections(app: Sphinx, failure: Exception | None) -> None:
    if app.builder.format == "html" and not failure:
        found = [each for page in sorted(app.env.found_docs) for each in sections(app, page)]
        script = f"const SECTIONS = {json.dumps(found)};"
        Path(app.outdir, "_static", "sections.js").write_text(script, encoding="utf-8")


def add_scripts(app: Sphinx, page: str, *_: object) -> None:
    if page == "search":
        for script in "sections.js", "search.js":
            app.add_js_file(script, loading_method="defer")


def connect(app: Sphinx) -> None:
    app.connect("html-page-context", add_scripts)
    app.connect("build-finished", write_sections)
