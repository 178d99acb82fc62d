"""How many standard errors a test's statistic strays by chance (chapter 8).

For Gaussian data, Student's t would say. A few examples from a skewed layer stray further, so the
error is redrawn from the shape that the data really have.
"""

from dataclasses import dataclass, replace

import numpy as np

from cavlab.core.cloud import Cloud
from cavlab.core.groups import WIDTH
from cavlab.core.sample import Sample

_MOST_DRAWN = 50  # a mean of more groups than this is no further from Gaussian
_MOST_SHAPES = 100  # of one kind of group; more are added up
_SHAPELESS = 4  # so few values say nothing about a shape
_FEWEST_INPUTS = 10  # fewer often hold none from their class's long tail


@dataclass(frozen=True, eq=False)
class Source:
    """A mean of `count` groups that adds `variance`. `shape` holds values like theirs."""

    variance: float
    count: int
    shape: np.ndarray
    of_inputs: bool = False


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


def example_sources(sample: Sample, line: list[np.ndarray], variance: float) -> list[Source]:
    """The non-concept groups, the pairs and the concept groups, which share out `variance`.

    line: each set's examples along the mean gradient. A small set may lack the tail that it was
    drawn from, so all three take their shape from all the groups.
    """
    low, high = ((each - each.mean()) / len(each) for each in line)
    added = np.bincount(sample.groups, np.append(-low, high))
    kinds = [(kind or 1, added[sample.kinds == kind]) for kind in (-1, 0, 1)]
    kinds = [(sign, each) for sign, each in kinds if len(each) > 1]
    shape = np.concatenate([sign * _standardised(each) for sign, each in kinds])
    sources = [
        Source(each.var(ddof=1) * len(each), len(each), sign * shape) for sign, each in kinds
    ]
    total = sum(each.variance for each in sources) or 1
    return [replace(each, variance=each.variance / total * variance) for each in sources]


def _redrawn(source: Source, draws: int, rng: np.random.Generator) -> np.ndarray:
    """New groups for the source, (groups, draws), in units of its standard deviation."""
    size = min(source.count, _MOST_DRAWN), draws
    if source.of_inputs and source.count < _FEWEST_INPUTS:
        # Assume a long tail, and that the spread which we saw may be one that missed it.
        values = rng.exponential(size=size) - 1
        return values / values.std(axis=0, ddof=1)
    # The skews of two sets partly cancel in their difference. That of a class must not be blurred.
    blur = min(_SHAPELESS / len(source.shape), 1) ** (3 if source.of_inputs else 1)
    shape = np.tile(_standardised(source.shape), 1 + 2000 // len(source.shape))
    jitter = _standardised(rng.standard_normal(len(shape)))
    return rng.choice(np.sqrt(1 - blur) * shape + np.sqrt(blur) * jitter, size)


def studentised_errors(
    sources: list[Source], degrees: int | None, draws: int, seed: int
) -> np.ndarray:
    """The error of the sum of the sources over its own estimated standard error, `draws` times.

    degrees: if the variance was read from only so many folds or splits, their number.
    """
    rng, tiny = np.random.default_rng(seed), np.finfo(float).tiny
    error, variance = np.zeros(draws), np.zeros(draws)
    for source in sources:
        values = _redrawn(source, draws, rng)
        error += values.mean(axis=0) * np.sqrt(len(values) * (source.variance + tiny))
        variance += values.var(axis=0, ddof=1) * (source.variance + tiny)
    return error / np.sqrt(variance * (rng.chisquare(degrees, draws) / degrees if degrees else 1))


def studentised_products(sample: Sample, draws: int, seed: int) -> np.ndarray:
    """With no concept: the sum of the products of all groups over its standard error, many times.

    Every kind of group keeps its own spread, and is redrawn from the shape of all of them. So an
    outlier that one set happens to hold turns up in the other as well.
    """
    rng = np.random.default_rng(seed)
    low, high = (Cloud(x.folded) if x.rows.shape[1] > WIDTH else x for x in sample.clouds)
    place = np.argsort(np.lexsort((rng.random(sample.units), sample.kinds)))
    bins = ((sample.kinds + 1) * _MOST_SHAPES + place % _MOST_SHAPES)[sample.groups]
    used, bins = np.unique(bins, return_inverse=True)
    added = replace(sample, clouds=(low, high)).totals(
        bins, sample.labels / sample.sizes[sample.sets]
    )
    shapes, kinds = [], []
    for kind in np.unique(used // _MOST_SHAPES):
        rows = added[used // _MOST_SHAPES == kind].astype(np.float64)
        rows -= rows.mean(axis=0)
        lengths = np.linalg.norm(rows, axis=1)
        # Non-concept groups (kind 0) count negatively. Turned round, they skew as the others do.
        spread = (np.median(lengths) or lengths.max() or 1) * (-1 if kind == 0 else 1)
        shapes.append(rows / spread)
        kinds.append((spread * lengths.any(), len(rows)))
    products = np.vstack(shapes) @ np.vstack(shapes).T
    np.fill_diagonal(products, 0)  # or a group drawn twice would agree with itself
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    even = np.full(len(products), 1 / len(products))
    drawn = [(spread, rng.multinomial(count, even, draws)) for spread, count in kinds]
    weights, squares = (sum(spread**power * times for spread, times in drawn) for power in (1, 2))
    total = np.sum(weights @ products * weights, axis=1) - squares @ products.diagonal()
    return total / np.sqrt(np.sum(squares @ products**2 * squares, axis=1) + np.finfo(float).tiny)
