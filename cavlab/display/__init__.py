"""The book's figures and widgets."""

# ruff: noqa: E402
from cavlab.extras import require

require("display", "matplotlib", "ipywidgets", "anywidget", "IPython")

from cavlab.display.claims import claim
from cavlab.display.exercises import check, solution
from cavlab.display.figures import (
    CONCEPT,
    GREY,
    INK,
    PALETTE,
    RANDOM,
    figure,
    say,
    show,
)
from cavlab.display.plots import arrow, clouds, dots, gallery, score_densities, score_histograms
from cavlab.display.widgets import drag, explore, explore_text

__all__ = [
    "CONCEPT",
    "GREY",
    "INK",
    "PALETTE",
    "RANDOM",
    "arrow",
    "check",
    "claim",
    "clouds",
    "dots",
    "drag",
    "explore",
    "explore_text",
    "figure",
    "gallery",
    "say",
    "score_densities",
    "score_histograms",
    "show",
    "solution",
]
