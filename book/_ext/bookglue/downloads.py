"""Put a script beside each notebook that the site offers, so that it can be saved from disk too."""

import json
from pathlib import Path

from sphinx.application import Sphinx


def write_scripts(app: Sphinx, failure: Exception | None) -> None:
    for folder in "_sources", "_downloads":
        for notebook in Path(app.outdir, folder).rglob("*.ipynb"):
            arguments = json.dumps([notebook.name, notebook.read_bytes().decode()])
            notebook.with_suffix(".ipynb.js").write_text(f"saveNotebook(...{arguments});", "utf-8")


def connect(app: Sphinx) -> None:
    app.connect("build-finished", write_scripts)
