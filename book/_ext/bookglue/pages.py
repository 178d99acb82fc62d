"""Adjust the pages: captions, exercises, solutions, anchors and unused scripts."""

import textwrap
from typing import Any

from bs4 import BeautifulSoup
from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx_exercise.nodes import is_exercise_node, solution_node


def _following(node: nodes.Node) -> Any:
    return node.next_node(descend=False, siblings=True)


def _forms(output: Any) -> dict[str, nodes.Element]:
    """The forms of one cell output, by MIME type."""
    if isinstance(output, nodes.container) and output.get("nb_element") == "mime_bundle":
        forms = (child for child in output if isinstance(child, nodes.Element))
        return {form["mime_type"]: form for form in forms}
    return {}


def _describe_still(markup: str) -> list[nodes.Node]:
    """For print only: where the sliders of a widget stand."""
    controls = BeautifulSoup(markup, "html.parser").select(".cav-control")
    settings = "; ".join(control.get_text(": ", strip=True) for control in controls)
    note = nodes.paragraph("", "", nodes.emphasis("", f"A still of a widget, at {settings}."))
    return [addnodes.only("", note, expr="latex")] if controls else []


def mark_captions(app: Sphinx, doctree: nodes.document) -> None:
    """cavlab.display shows a figure and then its caption, as two outputs."""
    for output in list(doctree.findall(nodes.container)):
        caption = _forms(_following(output)).get("text/markdown")
        markup = _forms(output).get("text/html", nodes.raw()).astext()
        if caption and markup.startswith(('<div class="cav-picture', '<div class="cav-widget')):
            still = _describe_still(markup)
            caption[:] = [nodes.container("", *caption.children, *still, classes=["cavcaption"])]


def _replace_text(node: nodes.Element, text: str) -> None:
    node[:] = [nodes.Text(text)]
    node.rawsource = text  # Sphinx highlights a block only if the two agree


def fold_code_into_solutions(app: Sphinx, doctree: nodes.document) -> None:
    """A notebook cannot nest a cell in a box, so a solution's code is the folded cell after it."""
    for solution in list(doctree.findall(solution_node)):
        while isinstance(cell := _following(solution), nodes.container):
            if cell.get("hide_mode") != "all":
                break
            del cell["hide_mode"]
            code = next(cell.findall(nodes.literal_block))
            _replace_text(code, textwrap.dedent(code.astext().split("def solution():\n")[-1]))
            cell.parent.remove(cell)
            solution.append(cell)


def unbracket_exercise_titles(app: Sphinx, doctree: nodes.document, docname: str) -> None:
    """Turn "Exercise 1.2 (A probe (10 minutes))" into "Exercise 1.2 · A probe (10 minutes)"."""
    for exercise in doctree.findall(is_exercise_node):
        title = exercise[0]
        if title.children and title[-1] == ")":
            title.pop()
            title[title.children.index(" (")] = nodes.Text(" · ")


def drop_thebe(
    app: Sphinx, pagename: str, template: str, context: dict[str, Any], doctree: object
) -> None:
    """Jupyter Book adds Thebe's scripts though they are unused, and twice, which is an error."""
    context["script_files"] = [
        script
        for script in context["script_files"]
        if "thebe" not in f"{script.filename} {script.attributes.get('body')}".lower()
    ]


def lab_anchor(heading: str) -> str:
    """What JupyterLab calls a heading. Links use that name, and the site translates it."""
    return heading.replace(" ", "-")


def connect(app: Sphinx) -> None:
    app.connect("doctree-read", mark_captions)
    app.connect("doctree-read", fold_code_into_solutions)
    app.connect("doctree-resolved", unbracket_exercise_titles)
    app.connect("html-page-context", drop_thebe, priority=900)
