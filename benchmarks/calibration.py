"""Long runs behind book/calibration.md: python benchmarks/calibration.py PART ... [--resnet]."""

import argparse
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from audits import audits
from beds import Bed, Photographs, gaussian, rectified, table
from scipy import stats

import cavlab

Rows = Iterator[list[object]]
Case = tuple[Bed, int, int]  # with the sizes of the concept and the random set
CLASSIFIERS = ["svm", "logistic", "lasso"]


def _samples(case: Case, repeats: int) -> Iterator[tuple[dict, np.random.Generator]]:
    (bed, *sizes), rng = case, np.random.default_rng(0)
    return ((bed.draw(*sizes, rng), rng) for _ in range(repeats))


def _label(case: Case) -> list[object]:
    return [case[0].name, f"{case[1]} + {case[2]}"]


def estimates(cases: list[Case]) -> Rows:
    for case in cases:
        row = _label(case)
        for method in "pattern", "ridge":
            cavs, found = [], []
            for sets, _ in _samples(case, 300):
                cavs.append(cavlab.fit_cav(method, **sets))
                each = cavlab.estimate_accuracy(**sets, method=method)
                found.append((each.accuracy, each.low, each.high, each.units))
            truth = cavlab.held_out_accuracy(cavs, **case[0].test)
            accuracy, low, high, units = np.transpose(found)
            covered = np.mean((low <= truth) & (truth <= high))
            row += [f"{units.mean():.1f}"] * (method == "pattern")
            row += [truth.mean(), f"{np.mean(accuracy - truth):+.3f}", f"{covered:.0%}"]
        yield row


def forecasts(cases: list[Case]) -> Rows:
    for case in cases:
        pilots = [cavlab.forecast_accuracy(**sets) for sets, _ in _samples(case, 100)]
        said = [pilot.accuracy(300) for pilot in pilots if not pilot.declined]
        cavs = [cavlab.pattern_cav(**sets) for sets, _ in _samples((case[0], 300, 300), 10)]
        middle = "{:.2f} ({:.2f} to {:.2f})".format(*np.quantile(said or [0], [0.5, 0.1, 0.9]))
        truth = cavlab.held_out_accuracy(cavs, **case[0].test).mean()
        yield [*_label(case), f"{100 - len(said)}%", truth, middle if said else "none"]


def _rejected(case: Case, method: str, repeats: int, inputs: int = 100) -> str:
    pvalues = []
    for seed, (sets, rng) in enumerate(_samples(case, repeats)):
        sets |= {"permutations": 199, "seed": seed}
        if method == "encoding":
            pvalues.append(cavlab.encoding_test(**sets).pvalue)
        else:
            gradients = case[0].inputs(inputs, rng)
            pvalues.append(
                cavlab.sensitivity_test(**sets, gradients=gradients, method=method).pvalue
            )
    return f"{np.mean(np.array(pvalues) <= 0.05):.1%}"


def levels(cases: list[Case], real: Bed) -> Rows:
    for case in cases:
        yield _label(case) + [
            _rejected(case, each, 2000) for each in ("pattern", "ridge", "encoding")
        ]
    # The concept is real, but the class's gradients are turned to be level with it on average.
    row = [f"{real.name}, 20 inputs with no mean effect", "50 + 50"]
    for method in "pattern", "ridge":
        cavs = [cavlab.fit_cav(method, **sets).vector for sets, _ in _samples((real, 50, 50), 500)]
        aim, gradients = np.mean(cavs, axis=0), real.gradients[0]
        level = replace(real, gradients=[gradients - gradients.mean(0) @ aim / (aim @ aim) * aim])
        row.append(_rejected((level, 50, 50), method, 2000, inputs=20))
    yield [*row, ""]


def classifiers(cases: list[Case], methods: list[str]) -> Rows:
    for case in cases:
        yield _label(case) + [_rejected(case, m, 400) if m in methods else "" for m in CLASSIFIERS]


def power(cases: list[Case]) -> Rows:
    """Against the permutation test, which is exact for independent examples and given inputs."""

    def welch(first: np.ndarray, second: np.ndarray, axis: int) -> np.ndarray:
        errors = [x.var(axis, ddof=1) / x.shape[axis] for x in (first, second)]
        return np.abs(first.mean(axis) - second.mean(axis)) / np.sqrt(sum(errors))

    for case in cases:
        found, truth = [], case[0].gradients[0].mean(0) @ case[0].difference
        for seed, (sets, rng) in enumerate(_samples(case, 1000)):
            gradients = case[0].inputs(100, rng)
            ours = cavlab.sensitivity_test(**sets, gradients=gradients, permutations=199, seed=seed)
            line = [sets[name] @ gradients.mean(0) for name in ("concept", "random")]
            exact = stats.permutation_test(
                line, welch, n_resamples=199, alternative="greater", rng=rng
            )
            found.append(
                [exact.pvalue <= 0.05, ours.pvalue <= 0.05, ours.low <= truth <= ours.high]
            )
        exact, ours, covered = np.mean(found, axis=0)
        yield [*_label(case), f"{exact:.2f}", f"{ours:.2f}", f"{covered:.0%}"]


def simulated(part: str) -> Rows:
    def grouped(d: int, distance: float) -> list[Case]:
        beds = [gaussian(d, distance, design=x) for x in ("pairs", "copies", "patients")]
        return [(beds[0], 30, 30), (beds[1], 50, 50), (beds[2], 50, 50)]

    if part == "estimates":
        beds = [gaussian(*x) for x in [(20, 0), (20, 2), (512, 0), (512, 3), (512, 5.5)]]
        beds += [gaussian(4000, 6, 1.3), rectified(3), rectified(7)]
        cases = [(bed, *sizes) for bed in beds for sizes in [(50, 50), (20, 100)]]
        yield from estimates([*cases, *grouped(512, 0), *grouped(512, 3)[:1], *grouped(512, 5)[1:]])
    elif part == "forecasts":
        beds = [gaussian(512, 0), gaussian(20, 2), gaussian(512, 3), rectified(7)]
        yield from forecasts(
            [*((bed, 50, 50) for bed in beds), *grouped(512, 3)[:1], *grouped(512, 6)[1:]]
        )
    elif part == "levels":
        plain, skewed = gaussian(512, 0), rectified(0)
        cases = [(gaussian(2, 0), 50, 50), (plain, 50, 50), (plain, 5, 5), (skewed, 10, 200)]
        cases += [
            (gaussian(512, 0, 2), 15, 150),
            (rectified(0, 2), 50, 50),
            (rectified(0, 0.5), 20, 100),
        ]
        yield from levels([*cases, *grouped(512, 0)], gaussian(512, 8))
    elif part == "classifiers":
        cases = [(gaussian(60, 0), 50, 50), (gaussian(60, 0, 2), 20, 60), *grouped(60, 0)[::2]]
        yield from classifiers(cases[:2], CLASSIFIERS)
        yield from classifiers(cases[2:], ["svm"])
    elif part == "power":
        cases = [(gaussian(2, 1), 30, 30), (gaussian(512, 3), 50, 50), (gaussian(512, 5), 10, 200)]
        yield from power([*cases, (gaussian(512, 2, 0.05), 50, 50), *grouped(512, 5)])
    else:
        yield from audits(gaussian(200, 8), "", 200)
        yield from audits(gaussian(200, 0), "^honest$|forge|chosen", 200)
        for bed, *_ in grouped(200, 8):
            yield from audits(bed, "^honest$", 200)


def photographed(part: str, photographs: Photographs) -> Rows:
    bed, pairs = photographs.bed, photographs.pairs

    def grouped(concept: str) -> list[Case]:
        return [(bed(concept, design), 50, 50) for design in ("copies", "mirrored")]

    if part == "estimates":
        beds = [bed(concept) for concept in ("none", "bluish", "cat or dog")]
        cases = [(each, *sizes) for each in beds for sizes in [(50, 50), (20, 100)]]
        cases += [(pairs("none"), 30, 30), (pairs("tag"), 10, 10), (pairs("tag"), 30, 30)]
        yield from estimates([*cases, *grouped("none"), *grouped("cat or dog")])
    elif part == "forecasts":
        cases = [(bed(concept), 50, 50) for concept in ("none", "bluish", "cat or dog")]
        yield from forecasts([*cases, (pairs("tag"), 10, 10)])
    elif part == "levels":
        cases = [(bed("none"), 50, 50), (bed("none"), 10, 200), (bed("none", spread=2), 50, 50)]
        cases += [(bed("none", spread=2), 20, 100), (pairs("none"), 30, 30), *grouped("none")]
        yield from levels(cases, bed("cat or dog"))
    elif part == "classifiers":
        yield from classifiers([(bed("none"), 50, 50), grouped("none")[0]], ["svm"])
    elif part == "power":
        yield from power(
            [(bed("bluish"), 10, 50), (bed("bluish"), 20, 20), (bed("cat or dog"), 5, 50)]
        )
    else:
        yield from audits(bed("bluish"), "", 200)
        yield from audits(bed("none"), "^honest$|forge|chosen", 200)
        for each in pairs("tag"), grouped("bluish")[1][0]:
            yield from audits(each, "^honest$", 200)


HEADERS = {
    "estimates": "sizes | units | pattern: truth | bias | covered | ridge: truth | bias | covered",
    "forecasts": "pilot | declined | truth at 300 + 300 | forecast",
    "levels": "sizes | pattern | ridge | encoding",
    "classifiers": "sizes | SVM | logistic | lasso",
    "power": "sizes | permutation test | `sensitivity_test` | covered",
    "audits": "claim | flagged | confirmed | contradicted",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=HEADERS)
    parser.add_argument("--resnet", action="store_true", help="on ResNet-18, not simulated data")
    options = parser.parse_args()
    photographs = Photographs() if options.resnet else None
    for part in options.parts:
        rows = photographed(part, photographs) if photographs else simulated(part)
        table(f"data | {HEADERS[part]}", rows)


if __name__ == "__main__":
    main()
