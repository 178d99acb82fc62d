"""Repository, Binder and Colab buttons, which exist only when _config.yml names the repository.

Colab opens a lone file, with no cavlab and no MyST. So the site carries a copy of each notebook
that installs the one and does without the other, and Colab reads it from the published branch.
"""

import posixpath
import re
from pathlib import Path
from typing import Any

import nbformat
from docutils.nodes import make_id
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.errors import ConfigError

from bookglue.lite import GETTING_CAVLAB

PUBLISHED_BRANCH = "gh-pages"
GITHUB = re.compile(r"https://github\.com/([\w-]+)/([\w.-]+?)(?:\.git)?/?")
DIRECTIVE = re.compile(
    r"^(?P<fence>`{3,}|:{3,})\{(?P<kind>\w+)\} *(?P<title>.*)\n"
    r"(?P<options>(?::\w+:.*\n)*)(?P<body>(?:.*\n)*?)(?P=fence)$",
    re.MULTILINE,
)
FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)
RELATIVE_LINK = re.compile(r"\]\((?!\w+:)([^)#\s]+)\.(?:ipynb|md)(#[^)\s]*)?\)")


def configure(app: Sphinx, config: Config) -> None:
    options = config.html_theme_options
    if not (address := options["repository_url"]):
        return
    if not (match := GITHUB.fullmatch(address)):
        raise ConfigError(f"repository.url is {address!r}; expected https://github.com/OWNER/NAME")
    options["repository_url"] = f"https://github.com/{match[1]}/{match[2]}"
    options["use_repository_button"] = options["use_issues_button"] = True
    options["launch_buttons"] |= {
        "notebook_interface": "jupyterlab",
        "binderhub_url": "https://mybinder.org",
        "colab_url": "https://colab.research.google.com",
    }


def plain_markdown(source: str) -> str:
    """MyST's boxes as bold headings, and its folded boxes as <details>."""

    def unbox(box: re.Match) -> str:
        kind, title, body = box["kind"], box["title"], plain_markdown(box["body"]).strip()
        if kind == "math":
            return f"$$\n{body}\n$$"
        if kind == "solution" or not title:  # a solution's argument is its exercise's label
            title = kind.capitalize()
        elif kind not in ("admonition", "dropdown"):
            title = f"{kind.capitalize()}: {title}"
        if kind == "dropdown" or "dropdown" in box["options"]:
            return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>\n"
        return f"**{title}**\n\n{body}\n"

    return DIRECTIVE.sub(unbox, FRONT_MATTER.sub("", source))


def colab_copy(path: Path, pagename: str, address: str, branch: str) -> nbformat.NotebookNode:
    owner, name = address.split("/")[-2:]

    def on_the_site(link: re.Match) -> str:
        page = posixpath.normpath(posixpath.join(posixpath.dirname(pagename), link[1]))
        anchor = f"#{make_id(link[2])}" if link[2] else ""
        return f"](https://{owner}.github.io/{name}/{page}.html{anchor})"

    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = RELATIVE_LINK.sub(on_the_site, plain_markdown(cell.source))
            cell.source = GETTING_CAVLAB.sub("", cell.source)
        elif {"hide-input", "hide-cell"} & set(cell.metadata.get("tags", [])):
            cell.metadata.cellView = "form"
            cell.source = f"# @title\n{cell.source}"
    install = f'%pip install --quiet "cavlab[torch,display,text] @ git+{address}@{branch}"'
    notebook.cells.insert(0, nbformat.v4.new_code_cell(install, id="install-cavlab"))
    return notebook


def point_colab_at_copy(
    app: Sphinx, pagename: str, template: str, context: dict[str, Any], doctree: object
) -> None:
    options = app.config.html_theme_options
    address, branch = options["repository_url"], options["repository_branch"]
    for group in context["header_buttons"]:
        for button in group.get("buttons", []):
            if button.get("text") == "Colab":
                copy = Path(app.outdir) / "colab" / f"{pagename}.ipynb"
                copy.parent.mkdir(parents=True, exist_ok=True)
                source = Path(app.env.doc2path(pagename))
                nbformat.write(colab_copy(source, pagename, address, branch), copy)
                published = f"/blob/{PUBLISHED_BRANCH}/colab/"
                button["url"] = button["url"].replace(f"/blob/{branch}/", published)


def connect(app: Sphinx) -> None:
    app.connect("config-inited", configure)
    app.connect("html-page-context", point_colab_at_copy, priority=600)  # after the theme's 501
