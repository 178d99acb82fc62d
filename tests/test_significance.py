import itertools

import numpy as np
import pytest
from scipy import stats

import cavlab
from cavlab import Moments

G = np.random.default_rng(0).normal(0.3, 1, (30, 40))


def rejection_rate(test, n_concept, n_random, spread=1.0, shift=0.0, trials=1000, **options):
    rng, rejected = np.random.default_rng(1), 0
    for seed in range(trials):
        concept = shift + spread * (rng.exponential(size=(n_concept, 40)) - 1)
        random = rng.exponential(size=(n_random, 40)) - 1
        result = test(concept=concept, random=random, permutations=59, seed=seed, **options)
        rejected += result.pvalue <= 0.05
    return rejected / trials


def test_a_wider_concept_set_alone_is_not_taken_for_an_effect():
    assert 0.03 <= rejection_rate(cavlab.sensitivity_test, 20, 80, spread=2, gradients=G) <= 0.07


@pytest.mark.parametrize("method", ["pattern", "ridge"])
@pytest.mark.parametrize("sets", [(30, 30), (8, 150)])
def test_made_up_concepts_are_rejected_one_time_in_twenty(method, sets):
    assert (
        0.03 <= rejection_rate(cavlab.sensitivity_test, *sets, gradients=G, method=method) <= 0.07
    )


@pytest.mark.parametrize("sets", [(30, 30), (8, 150), (20, 80, 2.0)])
def test_the_encoding_test_keeps_its_level(sets):
    assert 0.03 <= rejection_rate(cavlab.encoding_test, *sets) <= 0.07


def test_outliers_in_sets_of_unequal_spread_are_not_taken_for_a_concept():
    """One example in fifty lies far out on a ray, so all the others lie a little the other way."""
    rng, ids, rejected = np.random.default_rng(0), np.arange(100), 0
    for seed in range(1000):
        far = rng.random(100) < 0.02
        rows = rng.standard_normal((100, 40)) + 25 * np.outer(far - 0.02, np.eye(40)[0])
        sets = {"concept": 2 * rows[:50], "random": rows[50:], "concept_groups": ids[:50]}
        test = cavlab.encoding_test(**sets, random_groups=ids[50:], permutations=59, seed=seed)
        rejected += test.pvalue <= 0.05
    assert 0.03 <= rejected / 1000 <= 0.07


@pytest.mark.parametrize("method", ["pattern", "ridge"])
def test_real_effects_are_found_and_orthogonal_ones_are_only_encoded(method):
    mean = G.mean(0)
    along = 1.5 * mean / np.linalg.norm(mean)
    across = 3 * (np.eye(40)[0] - mean[0] * mean / (mean @ mean))
    test, options = cavlab.sensitivity_test, {"gradients": G, "method": method, "trials": 100}
    assert rejection_rate(test, 60, 60, shift=along, **options) > 0.95
    assert rejection_rate(test, 60, 60, shift=across, **options) < 0.15
    assert rejection_rate(cavlab.encoding_test, 60, 60, shift=across, trials=100) > 0.95


@pytest.mark.parametrize("sizes", [(6, 8), (30, 40)])
def test_on_gaussian_numbers_it_agrees_with_welchs_test(sizes):
    rng, gaps = np.random.default_rng(2), []
    for _ in range(20):
        concept, random = rng.normal(0.5, 2, sizes[0]), rng.normal(0, 1, sizes[1])
        welch = stats.ttest_ind(concept, random, equal_var=False)
        ours = cavlab.difference_test(concept=concept, random=random, permutations=9999)
        assert ours.mean == pytest.approx(concept.mean() - random.mean())
        assert ours.high - ours.low == pytest.approx(
            np.ptp(welch.confidence_interval(0.9)), rel=0.12
        )
        gaps.append(ours.pvalue - welch.pvalue)
    assert np.abs(gaps).max() < 0.04


def test_few_examples_of_skewed_numbers_keep_the_level_where_welchs_test_does_not():
    rng, rejected = np.random.default_rng(0), []
    for seed in range(1000):
        concept, random = np.split(rng.exponential(size=210), [10])
        ours = cavlab.difference_test(concept=concept, random=random, permutations=99, seed=seed)
        rejected.append([ours.pvalue, stats.ttest_ind(concept, random, equal_var=False).pvalue])
    ours, welch = np.mean(np.array(rejected) <= 0.05, axis=0)
    assert 0.03 <= ours <= 0.07 < welch


@pytest.mark.parametrize("method", ["pattern", "ridge"])
@pytest.mark.parametrize("copies", [1, 4])
def test_an_encoded_concept_with_no_mean_effect_is_rejected_one_time_in_twenty(method, copies):
    rng, axes, rejected = np.random.default_rng(0), np.eye(20), []
    for seed in range(600):
        concept, random = rng.standard_normal((2, 40, 20))
        gradients = (axes[1] + rng.standard_normal((20, 20))).repeat(copies, axis=0)
        ids = np.arange(20).repeat(copies) if copies > 1 else None
        sets = {"concept": concept + 3 * axes[0], "random": random, "method": method}
        options = sets | {"permutations": 59, "seed": seed}
        sampled = cavlab.sensitivity_test(**options, gradients=gradients, input_groups=ids)
        given = cavlab.sensitivity_test(**options, gradients=[gradients.mean(0)])
        rejected.append([sampled.pvalue <= 0.05, given.pvalue <= 0.05])
    sampled, given = np.mean(rejected, axis=0)
    assert 0.025 <= sampled <= 0.075 and given > 0.15


@pytest.mark.parametrize("inputs", [3, 5, 8])
@pytest.mark.parametrize("distance", [3, 30])  # the noise of the examples counts, or hardly
def test_a_handful_of_skewed_inputs_keeps_the_level(inputs, distance):
    rng, rejected = np.random.default_rng(0), []
    for seed in range(1000):
        concept, random = rng.standard_normal((2, 20, 1))
        sets = {"concept": concept + distance, "random": random, "permutations": 99, "seed": seed}
        gradients = rng.gamma(1.5, size=(inputs, 1)) - 1.5
        rejected.append(cavlab.sensitivity_test(**sets, gradients=gradients).pvalue <= 0.05)
    assert 0.03 <= np.mean(rejected) <= 0.07


def test_ridge_does_not_take_a_wider_skewed_set_for_an_effect():
    rng, effects, rejected = np.random.default_rng(0), [], []
    for seed in range(600):
        gain = rng.lognormal(-0.02, 0.2, (2, 40, 1))
        concept, random = gain * (1 + rng.standard_normal((2, 40, 200))) - 1
        sets = {"concept": 2 * concept, "random": random}
        test = cavlab.sensitivity_test(
            **sets, gradients=[np.ones(200)], method="ridge", permutations=59, seed=seed
        )
        rejected.append(test.pvalue <= 0.05)
        effects.append(cavlab.ridge_cav(**sets).vector.sum())
    assert np.mean(effects) < -0.4 * np.std(effects)  # the CAV itself does lean
    assert 0.025 <= np.mean(rejected) <= 0.075


@pytest.mark.parametrize("method", ["svm", "logistic", "lasso"])
def test_a_classifier_is_tested_as_the_vector_that_it_is(method):
    """Its weights cancel a distractor on feature 2, which the difference of means ignores."""
    rng = np.random.default_rng(0)
    concept, random = 2 * rng.standard_normal((2, 150, 1)) + rng.normal(0, 0.4, (2, 150, 2))
    sets = {"concept": concept + [2, 0.8], "random": random, "gradients": [[0, 1]]}
    classifier, pattern = (cavlab.sensitivity_test(**sets, method=m) for m in (method, "pattern"))
    assert classifier.pvalue < 0.01 and classifier.high < 0 < pattern.mean


def test_an_svm_seldom_finds_a_made_up_concept():
    options = {"gradients": G, "method": "svm", "trials": 100}
    assert rejection_rate(cavlab.sensitivity_test, 20, 20, **options) <= 0.11  # 99.5% of the time


def test_the_interval_covers_the_mean_sensitivity_in_the_units_of_the_output():
    rng, shift, lean = np.random.default_rng(0), np.linspace(0, 1, 10), np.full(10, 70.0)
    covered = []
    for seed in range(400):
        concept, random, noise = rng.standard_normal((3, 25, 10))
        test = cavlab.sensitivity_test(
            concept=concept + shift,
            random=random,
            gradients=lean + 200 * noise,
            permutations=199,
            seed=seed,
        )
        covered.append(test.low <= lean @ shift <= test.high)
    assert 0.85 <= np.mean(covered) <= 0.95


@pytest.mark.parametrize("method", ["pattern", "ridge"])
def test_effect_size_has_the_sign_of_the_mean_sensitivity(method):
    for seed in range(20):
        concept, random = np.random.default_rng(seed).normal(size=(2, 15, 40))
        sets = {"concept": concept, "random": random}
        effect = cavlab.sensitivity_test(
            **sets, gradients=G, method=method, permutations=9
        ).effect_size
        assert abs(effect) < 0.05 or effect * np.mean(G @ cavlab.fit_cav(method, **sets).vector) > 0


def test_holm_agrees_with_closed_testing():
    p = np.array([0.04, 0.001, 0.03, 0.5, 0.012])
    subsets = [s for k in range(1, 6) for s in itertools.combinations(range(5), k)]
    closed = [max(min(len(s) * p[list(s)].min(), 1) for s in subsets if i in s) for i in range(5)]
    assert cavlab.adjust_pvalues(p) == pytest.approx(closed)
    assert np.all(cavlab.adjust_pvalues(p, "fdr") <= closed)


@pytest.mark.parametrize("strength", [0, 0.1, 0.4])
def test_tcav_distribution_matches_gaussian_cavs(strength):
    cav, gradients = Moments(np.full(40, strength), np.diag(np.linspace(0.2, 2, 40))), G.copy()
    gradients[0] = 0  # never positive
    scores = np.mean(cav.sample(40_000, 0) @ gradients.T > 0, axis=1)
    assert cavlab.tcav_distribution(gradients, cav) == pytest.approx(
        (scores.mean(), scores.std()), abs=0.004
    )


def test_zero_sensitivity_is_not_positive():
    assert cavlab.tcav_score([[1, 0], [0, 1], [-1, 0], [2, 5]], [1, 0]) == 0.5
