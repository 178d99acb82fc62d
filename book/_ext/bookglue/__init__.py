"""The book's own Sphinx extension. Each module does one job and connects itself."""

from sphinx.application import Sphinx

from bookglue import (
    assignments,
    downloads,
    execution,
    formulas,
    launch,
    lite,
    pages,
    printing,
    search,
)


def setup(app: Sphinx) -> None:
    for module in (
        assignments,
        downloads,
        execution,
        formulas,
        launch,
        lite,
        pages,
        printing,
        search,
    ):
        module.connect(app)
