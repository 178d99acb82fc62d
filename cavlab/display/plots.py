"""Drawings that several chapters share. Each draws a finished result on an `ax`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.stats import norm

from cavlab.core.scores import GaussianScores
from cavlab.display.figures import CONCEPT, INK, RANDOM


def clouds(ax: Axes, *, concept: np.ndarray, random: np.ndarray, alpha: float = 0.65) -> None:
    """Two sets of 2-D points in the book's colours, on equal axes."""
    style: dict = {"s": 14, "alpha": alpha, "linewidths": 0}
    ax.scatter(random[:, 0], random[:, 1], color=RANDOM, marker="s", label="non-concept", **style)
    ax.scatter(concept[:, 0], concept[:, 1], color=CONCEPT, label="concept", **style)
    ax.set(aspect="equal", xlabel="feature 1", ylabel="feature 2")


def arrow(ax: Axes, start: ArrayLike, vector: ArrayLike, color: str = INK, **style: Any) -> None:
    """A 2-D vector drawn from `start`."""
    (x, y), (dx, dy) = np.asarray(start), np.asarray(vector)
    look = {"arrowstyle": "-|>", "color": color, "lw": 1.8, "shrinkA": 0, "shrinkB": 0} | style
    ax.annotate("", (x + dx, y + dy), (x, y), arrowprops=look, annotation_clip=False)


def dots(ax: Axes, x: ArrayLike, runs: ArrayLike, **style: Any) -> None:
    """Simulation: the mean of each row of `runs` (len(x), repeats), with two standard errors."""
    runs = np.asarray(runs)
    error = 2 * runs.std(axis=1, ddof=1) / np.sqrt(runs.shape[1])
    look: dict = {"fmt": "o", "elinewidth": 1} | style
    ax.errorbar(x, runs.mean(axis=1), error, **look)


def score_histograms(ax: Axes, *, concept: ArrayLike, random: ArrayLike, bins: int = 50) -> None:
    """Measured scores of the two classes, as densities."""
    edges = np.histogram_bin_edges(np.append(concept, random), bins).tolist()
    for scores, colour, label in (random, RANDOM, "non-concept"), (concept, CONCEPT, "concept"):
        look: dict = {"color": colour, "alpha": 0.4, "histtype": "stepfilled", "label": label}
        ax.hist(np.ravel(scores), edges, density=True, **look)
    ax.set(xlabel="score", ylabel="density", yticks=[])


def score_densities(ax: Axes, scores: GaussianScores, **style: Any) -> None:
    """Predicted Gaussian scores of the two classes, as lines."""
    for mean, sd, colour in zip(scores.means, scores.sds, (RANDOM, CONCEPT), strict=True):
        grid = mean + sd * np.linspace(-4, 4, 161)
        ax.plot(grid, norm.pdf(grid, mean, sd), color=colour, **style)


def gallery(ax: Axes, pictures: ArrayLike, columns: int = 8, title: str = "") -> None:
    """Images (n, 3, height, width) in [0, 1], side by side; n is a multiple of `columns`."""
    pictures = np.moveaxis(np.asarray(pictures), 1, -1).clip(0, 1)
    height, width = np.add(pictures.shape[1:3], 2)  # with a margin of one pixel
    for i, picture in enumerate(pictures):
        top, left = i // columns * height + 1, i % columns * width + 1
        extent = left, left + width - 2, top + height - 2, top
        ax.imshow(picture, extent=extent, interpolation="nearest")
    ax.set(xlim=(0, columns * width), ylim=(len(pictures) // columns * height, 0))
    ax.set_title(title, loc="left")
    ax.set_axis_off()
