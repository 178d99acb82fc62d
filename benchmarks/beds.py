"""The sources of examples on which the calibration benchmarks run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

import cavlab
from cavlab.networks import cifar

Sets = dict[str, Any]  # concept and random, and their groups where these are given
VIEWS = 5  # examples in a group
LAYER = "layer3.0.conv2"


@dataclass(frozen=True)
class Bed:
    """`draw(n_concept, n_random, rng)` gives two sets, `test` holds new independent examples of
    each, and `gradients` are of many inputs of each of some classes.
    """

    name: str
    draw: Callable[[int, int, np.random.Generator], Sets]
    test: Sets
    gradients: list[np.ndarray]

    def inputs(self, m: int, rng: np.random.Generator, k: int = 0) -> np.ndarray:
        return self.gradients[k][rng.integers(len(self.gradients[k]), size=m)]

    @property
    def difference(self) -> np.ndarray:
        return self.test["concept"].mean(0, dtype=float) - self.test["random"].mean(0, dtype=float)


def _ids(n_concept: int, n_random: int) -> Sets:
    """The concept comes in groups, and the other examples are independent."""
    return {
        "concept_groups": np.arange(n_concept) // VIEWS,
        "random_groups": -1 - np.arange(n_random),
    }


def _simulated(name: str, noise: Callable, shift: np.ndarray, spread: float, design: str) -> Bed:
    """`noise(n, rng)` has the mean zero. The class leans a little towards the concept."""
    alike = {"independent": 0, "pairs": 0.99, "copies": 0.99, "patients": 0.5}[design]

    def draw(n_concept: int, n_random: int, rng: np.random.Generator) -> Sets:
        random, own = noise(n_random, rng), noise(n_concept, rng)
        if design != "independent":
            groups = noise(n_concept // VIEWS, rng).repeat(VIEWS, axis=0)
            shared = rng.permutation(random[:n_concept]) if design == "pairs" else groups
            own = np.sqrt(alike) * shared + np.sqrt(1 - alike) * own
        ids = _ids(n_concept, n_random) if design == "patients" else {}
        return {"concept": shift + spread * own, "random": random} | ids

    rng, d = np.random.default_rng(1), len(shift)
    test = [x - x.mean(0) for x in (noise(3000, rng), noise(3000, rng))]
    commons = rng.standard_normal((2, 1, d)) + 0.2 * shift * d**0.5 / (np.linalg.norm(shift) or 1)
    gradients = [*(commons + rng.standard_normal((2, 2000, d)))]
    name += f", spread {spread}" * (spread != 1) + f", {design}" * (design != "independent")
    return Bed(name, draw, {"concept": shift + spread * test[0], "random": test[1]}, gradients)


def _shift(d: int, distance: float) -> np.ndarray:
    direction = np.random.default_rng(0).standard_normal(d)
    return direction * distance / np.linalg.norm(direction)


def gaussian(d: int, distance: float, spread: float = 1, design: str = "independent") -> Bed:
    """Variances fall as k^(-1/2); the concept is shifted by `distance` and scaled by `spread`."""
    variances = np.arange(1, d + 1) ** -0.5
    sds = np.sqrt(variances / variances.mean())

    def noise(n: int, rng: np.random.Generator) -> np.ndarray:
        return sds * rng.standard_normal((n, d), dtype=np.float32)

    name = f"Gaussian, d = {d}, distance {distance}"
    return _simulated(name, noise, _shift(d, distance), spread, design)


def rectified(distance: float, spread: float = 1, d: int = 512) -> Bed:
    """Skewed units with 64 shared factors and a random gain, to which the gradients lean."""
    fixed, variances = np.random.default_rng(0), 1 / np.arange(1, 65)
    mixing = np.sqrt(variances / variances.sum())[:, None] * fixed.standard_normal((64, d))

    def units(n: int, rng: np.random.Generator) -> np.ndarray:
        drive = 1 + rng.standard_normal((n, 64)) @ mixing
        drive += 0.7 * rng.standard_normal((n, d), dtype=np.float32)
        return np.exp(0.15 * rng.standard_normal((n, 1))) * drive.clip(0)

    mean = np.mean([units(10_000, fixed).mean(0) for _ in range(5)], axis=0)
    name = f"ReLU, distance {distance}"
    bed = _simulated(
        name, lambda n, rng: units(n, rng) - mean, _shift(d, distance), spread, "independent"
    )
    return Bed(bed.name, bed.draw, bed.test, [fixed.normal(0.1, 1, (2000, d))])


def _changed(pictures: torch.Tensor, reach: int, seed: int) -> torch.Tensor:
    """With faint noise, and moved by up to `reach` pixels; past one pixel, mirrored at random."""
    rng, padded = (
        np.random.default_rng(seed),
        torch.nn.functional.pad(pictures, [reach] * 4, "replicate"),
    )
    corners = rng.integers(2 * reach + 1, size=(len(pictures), 2))
    moved = torch.stack(
        [x[:, i : i + 32, j : j + 32] for x, (i, j) in zip(padded, corners, strict=True)]
    )
    mirrored = torch.from_numpy(rng.random((len(moved), 1, 1, 1)) < 0.5 * (reach > 1))
    noise = torch.from_numpy(rng.standard_normal(moved.shape, dtype=np.float32))
    return (torch.where(mirrored, moved.flip(3), moved) + 0.01 * noise).clamp(0, 1)


def _tagged(pictures: torch.Tensor) -> torch.Tensor:
    tagged = pictures.clone()
    tagged[:, :, 1:5, 1:5] = torch.tensor([1.0, 1, 0]).view(3, 1, 1)
    return tagged


class Photographs:
    """ResNet-18's unpooled activations for CIFAR-10 images that it was not trained on."""

    def __init__(self) -> None:
        bed = cifar.load()
        if bed.missing:
            raise SystemExit(f"This benchmark needs ResNet-18 on CIFAR-10: {bed.missing}.")
        self.model, self.splits, self._rows = bed.model, (bed.pool, bed.test), {}
        blue = [cifar.blueness(each.pictures) for each in self.splits]
        self.members = {
            "bluish": [each > np.quantile(blue[0], 0.8) for each in blue],
            "cat or dog": [np.isin(each.labels, (3, 5)) for each in self.splits],
        }
        inputs = {k: bed.test.pictures[bed.test.labels == k] for k in (8, 3)}
        self.gradients = [
            cavlab.gradients(bed.model, x, LAYER, target=k) for k, x in inputs.items()
        ]

    def rows(self, split: int, n: int, change: Callable, *options: int) -> np.ndarray:
        if (key := (split, n, change, options)) not in self._rows:
            pictures = change(self.splits[split].pictures[:n], *options)
            self._rows[key] = cavlab.activations(self.model, pictures, LAYER, batch_size=100)
        return self._rows[key]

    def bed(self, concept: str, design: str = "independent", spread: float = 1) -> Bed:
        """A named concept against all other photographs; "none" is one more random set."""
        if design == "independent":
            views = [self.rows(0, 6000, torch.clone)]
            test = self.rows(1, 5000, torch.clone)
        else:
            reach = 1 if design == "copies" else 3
            views = [self.rows(0, 1500, _changed, reach, seed) for seed in range(VIEWS)]
            test = self.rows(1, 3000, _changed, reach, VIEWS)
        made_up = [np.arange(len(x)) % 2 == 0 for x in (views[0], test)]
        in_pool, in_test = self.members.get(concept, made_up)
        in_pool, in_test, centre = in_pool[: len(views[0])], in_test[: len(test)], views[0].mean(0)

        def draw(n_concept: int, n_random: int, rng: np.random.Generator) -> Sets:
            order, count = rng.permutation(len(in_pool)), n_concept // len(views)
            shown = in_pool[order] if concept != "none" else np.arange(len(order)) < count
            own, others = order[shown][:count], order[~shown][:n_random]
            rows = np.stack([view[own] for view in views], axis=1).reshape(n_concept, -1)
            sets = {"concept": centre + spread * (rows - centre), "random": views[0][others]}
            return sets | (_ids(n_concept, n_random) if design == "mirrored" else {})

        name = f"ResNet-18, {concept}"
        name += f", spread {spread}" * (spread != 1) + f", {design}" * (design != "independent")
        return Bed(name, draw, {"concept": test[in_test], "random": test[~in_test]}, self.gradients)

    def pairs(self, concept: str) -> Bed:
        """Photographs with and without a tag; for "none", each with two draws of faint noise."""
        changes = (
            [(_tagged,), (torch.clone,)] if concept == "tag" else [(_changed, 0, k) for k in (0, 1)]
        )
        high, low = (self.rows(0, 2000, *change) for change in changes)

        def draw(n_concept: int, n_random: int, rng: np.random.Generator) -> Sets:
            chosen = rng.permutation(1000)[:n_random]
            return {"concept": high[rng.permutation(chosen[:n_concept])], "random": low[chosen]}

        test = {"concept": high[1000:], "random": low[1000:]}
        return Bed(f"ResNet-18, {concept}, pairs", draw, test, self.gradients)


def table(header: str, rows: Iterator[list[object]]) -> None:
    """Print a Markdown table as its rows arrive."""
    print(f"\n| {header} |\n|" + " --- |" * (1 + header.count("|")))
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
