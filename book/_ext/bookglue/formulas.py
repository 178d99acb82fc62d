"""Let formulas break into lines on a narrow screen, which MathJax 3 cannot do by itself."""

import html
import re

from docutils import nodes
from sphinx.application import Sphinx

# Where a formula may break, best places first. A space is dropped, and a sign opens the next line.
_BREAKS = [r"\\q?quad", r"=|\\(?:approx|le|ge|mapsto)", r"[-+]"]
_TOKEN = re.compile(r"\\(?:left|right)\b\s*(?:\\[a-zA-Z]+|\\.|.)|\\[a-zA-Z]+|\\.|.", re.DOTALL)
_OPENS = re.compile(r"[{(\[]|\\(?:\{|begin|langle|left\b.*)", re.DOTALL)
_CLOSES = re.compile(r"[})\]]|\\(?:\}|end|rangle|right\b.*)", re.DOTALL)
_TAG = re.compile(r"\\tag\{(.*?)\}")


def split(latex: str, at: str) -> list[str]:
    """Cut at the tokens that match, outside all brackets and bars."""
    parts, depth, between_bars = [""], 0, False
    for token in _TOKEN.findall(latex):
        after_operand = not re.search(r"(^|[=^_,]|\\approx|\\[lg]e|\\mapsto)(\s|\\;)*$", parts[-1])
        if not (depth or between_bars) and re.fullmatch(at, token):
            if "quad" in token:
                parts.append("")
                continue
            if after_operand:
                parts.append("{}")  # a sign is spaced as if something stood before it
        parts[-1] += token
        depth += bool(_OPENS.fullmatch(token)) - bool(_CLOSES.fullmatch(token))
        between_bars ^= not depth and token in ("|", r"\|")
    return [part for part in parts if part.strip()]


def pieces(latex: str, level: int = 0) -> str:
    """Boxes within boxes, of which an inner one wraps only if it is too wide by itself."""
    if level == len(_BREAKS):
        return rf"<span>\(\displaystyle {html.escape(latex)}\)</span>"
    inner = "".join(pieces(part, level + 1) for part in split(latex, _BREAKS[level]))
    return f'<span class="cav-break-{level}">{inner}</span>'


def shape(app: Sphinx, doctree: nodes.document, docname: str) -> None:
    if app.builder.format != "html":
        for formula in doctree.findall(nodes.math_block):
            if _TAG.search(latex := formula.astext().strip()):  # LaTeX refuses a tag in `split`
                formula["nowrap"] = True
                formula[:] = [nodes.Text(f"\\begin{{equation*}}\n{latex}\n\\end{{equation*}}")]
        return
    for formula in list(doctree.findall(nodes.math_block)):
        latex = formula.astext()
        tags = "".join(f"<span>({html.escape(tag)})</span>" for tag in _TAG.findall(latex))
        markup = f'<div class="math cav-formula">{pieces(_TAG.sub("", latex))}{tags}</div>'
        formula.replace_self(nodes.raw("", markup, format="html"))
    for inline in list(doctree.findall(nodes.math)):
        text = inline.next_node(descend=False, siblings=True)
        if isinstance(text, nodes.Text) and (stop := re.match(r"[.,;:?!)]+", text)):
            inline.parent.replace(text, nodes.Text(text[stop.end() :]))
            together = inline.deepcopy(), nodes.Text(stop[0])
            inline.replace_self(nodes.inline("", "", *together, classes=["cav-together"]))


def connect(app: Sphinx) -> None:
    app.connect("doctree-resolved", shape)
