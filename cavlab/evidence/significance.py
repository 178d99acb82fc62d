"""Tests for concepts, and their correction for many tests (chapter 8).

The method, its options such as `lam`, and the groups are as for `fit_cav`. Each set needs four
groups or more. `permutations` is the number of resamples that the result is compared with.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import false_discovery_control

from cavlab.core import checks
from cavlab.core.fit import fit_sample
from cavlab.core.groups import Ids, numbered
from cavlab.core.sample import Sample
from cavlab.core.tcav import checked_gradients
from cavlab.evidence.bootstrap import (
    Source,
    example_sources,
    studentised_errors,
    studentised_products,
)
from cavlab.evidence.noise import Noise
from cavlab.evidence.parts import Parts

PERMUTATIONS = 1999


@dataclass(frozen=True)
class Significance:
    """A p-value, which is never below 1 / (permutations + 1), and the size of the effect.

    effect_size: the distance between the two sets in units of their spread.
    units: the number of independent examples. A pair or a group of copies counts once.
    """

    pvalue: float
    effect_size: float
    permutations: int
    units: int


@dataclass(frozen=True)
class Sensitivity(Significance):
    """A test, with the mean sensitivity in the output's own units and a 90% interval for it.

    mean: the change in the output, at its present slope, on going along the CAV from the
    non-concept mean until level with the concept mean.
    """

    mean: float
    low: float
    high: float


def _pvalue(resampled: np.ndarray, observed: float) -> float:
    return float(1 + np.sum(resampled >= observed)) / (1 + len(resampled))


def _in_spreads(distance: float, variances: np.ndarray) -> float:
    spread = np.sqrt(np.mean(variances))
    return float(distance / spread if spread else distance and np.copysign(np.inf, distance))


def judge_sensitivity(
    sample: Sample,
    noise: Noise,
    mean_gradient: np.ndarray,
    sensitivities: np.ndarray,
    input_groups: np.ndarray,
    permutations: int,
    seed: int,
) -> Sensitivity:
    """`sensitivity_test`, from `noise.sensitivities` of the inputs and their mean gradient."""
    along, noisy = sensitivities[:, 0], sensitivities[:, 1:]
    mean, wobble, count = along.mean(), noisy.mean(axis=0), input_groups.max() + 1
    if count == 1 and not np.allclose(along, mean, rtol=1e-3, atol=0):
        raise ValueError("input_groups has too few groups: one says nothing about a class.")
    line = sample.split(sample.project(mean_gradient))
    sources = example_sources(sample, line, variance=wobble @ wobble)
    variance = wobble @ wobble
    if count > 1:  # the inputs are a sample too
        totals = np.zeros((count, sensitivities.shape[1]))
        np.add.at(totals, input_groups, sensitivities - sensitivities.mean(axis=0))
        added, *shared = np.sum(totals**2, axis=0) * count / (count - 1) / len(along) ** 2
        sources.append(Source(added, count, totals[:, 0], of_inputs=True))
        # Each estimate holds the noise of CAV and gradients together, which is there only once.
        variance += added - min(sum(shared), (variance + added) / 2)
    rounding = 1e-6 * np.linalg.norm(noise.step) * np.linalg.norm(mean_gradient)
    error = max(np.sqrt(variance), rounding, np.finfo(float).tiny)
    checks.count("permutations", permutations)
    degrees = None if len(wobble) == sample.units else len(wobble)
    resampled = np.abs(studentised_errors(sources, degrees, permutations, seed))
    reach = error * np.quantile(resampled, 0.9)
    effect = _in_spreads(mean, np.array([each.var(ddof=1) for each in line]))
    interval = map(float, (mean, mean - reach, mean + reach))
    return Sensitivity(
        _pvalue(resampled, abs(mean) / error), effect, permutations, sample.units, *interval
    )


def sensitivity_test(
    *,
    concept: ArrayLike,
    random: ArrayLike,
    gradients: ArrayLike,
    method: str = "pattern",
    concept_groups: Ids = None,
    random_groups: Ids = None,
    input_groups: Ids = None,
    permutations: int = PERMUTATIONS,
    seed: int = 0,
    **options: Any,
) -> Sensitivity:
    """Is the class sensitive to the concept? Two-sided test that the mean sensitivity is zero.

    concept: (n2, d). random: (n1, d). gradients: (m, d), of inputs that are in neither set.
    The inputs count as a sample of their class, with `input_groups` as their ids; a single
    gradient is taken as given. Options must not be chosen by looking at the labels.
    """
    sample = Sample.checked(
        concept=concept, random=random, concept_groups=concept_groups, random_groups=random_groups
    )
    rows = checked_gradients(gradients, sample.concept.shape[1])
    inputs = numbered(checks.ids("input_groups", input_groups, len(rows)))
    noise = Noise.of(fit_sample(sample, method, **options), seed)
    mean_gradient, along = rows.mean(axis=0, dtype=np.float64), noise.sensitivities(rows)
    return judge_sensitivity(sample, noise, mean_gradient, along, inputs, permutations, seed)


def difference_test(*, concept: ArrayLike, random: ArrayLike, **options: Any) -> Sensitivity:
    """`sensitivity_test` for one number per example: do the two sets differ in their means?"""
    high, low = checks.vector("concept", concept), checks.vector("random", random)
    return sensitivity_test(concept=high[:, None], random=low[:, None], gradients=[[1]], **options)


def judge_encoding(sample: Sample, permutations: int, seed: int) -> Significance:
    """`encoding_test`, for a sample that has been checked."""
    parts = Parts.of(sample, seed)
    k, rng = len(parts.cavs), np.random.default_rng(seed)
    # With no concept, a part's CAV is as likely to point one way as the other. Random weights do
    # what random signs would, and are not limited to 2^k patterns when the parts are few.
    weights = rng.standard_normal((checks.count("permutations", permutations), k))
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    resampled = np.sum(weights @ parts.products * weights, axis=1) * np.sqrt(k * (k + 2))
    total, error = parts.products.sum(), np.linalg.norm(parts.products) or 1
    # Those weights fail where skewed sets differ in spread, and the bootstrap where groups are few.
    redrawn = studentised_products(sample, permutations, seed)
    pvalue = max(_pvalue(resampled, total), _pvalue(redrawn, total / error))
    effect = _in_spreads(np.sqrt(max(parts.signal, 0)), sample.traces)
    return Significance(pvalue, effect, permutations, sample.units)


def encoding_test(
    *,
    concept: ArrayLike,
    random: ArrayLike,
    concept_groups: Ids = None,
    random_groups: Ids = None,
    permutations: int = PERMUTATIONS,
    seed: int = 0,
) -> Significance:
    """Does the layer encode the concept at all? Tests that the two sets have the same mean.

    The effect size is the distance between the means, less what noise adds, in units of the
    typical distance of an example from its own mean.
    """
    sample = Sample.checked(
        concept=concept, random=random, concept_groups=concept_groups, random_groups=random_groups
    )
    return judge_encoding(sample, permutations, seed)


def adjust_pvalues(pvalues: ArrayLike, method: str = "holm") -> np.ndarray:
    """P-values corrected for the number of tests; compare them with the usual level.

    "holm" bounds the chance of any false finding, however the tests depend on each other.
    "fdr" (Benjamini and Hochberg) bounds the expected share of false ones among the findings.
    """
    p = checks.vector("pvalues", pvalues)
    if p.min() < 0 or p.max() > 1:
        raise ValueError(f"pvalues must lie in [0, 1], but range over {p.min()} to {p.max()}.")
    if checks.choice("method", method, ("holm", "fdr")) == "fdr":
        return false_discovery_control(p)
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted
