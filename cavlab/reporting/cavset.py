"""Fitted CAVs, with what it takes to use them on new inputs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from torch import nn

from cavlab.core import checks
from cavlab.core.cav import CAV
from cavlab.models.borrowing import changed_weights, weights_digest
from cavlab.models.examples import Transform
from cavlab.models.layers import BATCH_SIZE
from cavlab.models.outputs import Target
from cavlab.models.pooling import ANY_LENGTH, POOLS, Shape
from cavlab.models.tap import Tap
from cavlab.reporting.classes import inputs_by_class
from cavlab.reporting.tally import Tally, started


@dataclass(frozen=True, eq=False)
class CAVSet(Mapping[tuple[str, str], CAV]):
    """`cavs[concept, layer]` is a CAV. `weights` is a digest of the model that they belong to."""

    cavs: dict[tuple[str, str], CAV]
    shapes: dict[str, Shape]
    pool: str | None
    weights: dict[str, int]

    @classmethod
    def of(cls, cavs: Mapping[Any, Any], model: nn.Module | None, pool: str | None) -> "CAVSet":
        """From `{(concept, layer): CAV or vector}`. A bare vector gets the threshold 0."""
        keys = list(cavs) if isinstance(cavs, Mapping) else []
        if not keys or any(
            not isinstance(key, tuple) or [*map(type, key)] != [str, str] for key in keys
        ):
            raise TypeError(
                "Give the CAVs first: report.cavs, or a dict such as {('stripes', 'layer3'): cav}."
            )
        own = {key: x if isinstance(x, CAV) else CAV(x, 0) for key, x in cavs.items()}
        weights = {} if model is None else weights_digest(model)
        pool = pool and checks.choice("pool", pool, POOLS)
        return cls(own, {layer: () for _, layer in own}, pool, weights)

    def __getitem__(self, key: tuple[str, str]) -> CAV:
        return self.cavs[key]

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return iter(self.cavs)

    def __len__(self) -> int:
        return len(self.cavs)

    def score(
        self,
        model: nn.Module,
        inputs: Any,
        *,
        target: Target | Sequence[Target] | None = None,
        transform: Transform | None = None,
        batch_size: int = BATCH_SIZE,
        check_weights: bool = True,
    ) -> pd.DataFrame:
        """TCAV scores of new inputs, given as for `explain`. No concept is forwarded again.

        A test needs the examples themselves, so there is no p-value here.
        """
        changed = changed_weights(model, self.weights) if check_weights else set()
        rows = []
        with Tap(model, list(self.shapes), self.pool) as tap:
            tap.shapes.update({layer: shape for layer, shape in self.shapes.items() if shape})
            for examples, classes in inputs_by_class(inputs, target, transform):
                readings = started(tap.read(examples, batch_size, list(classes.values())))
                self._check_widths(tap.shapes)
                # Only now: another width is named first, and caches have been written.
                if changed and changed & weights_digest(model).items():
                    raise ValueError(
                        "These CAVs were fitted to a model with other weights. Fit them again, or "
                        "pass check_weights=False if the layers are unchanged."
                    )
                tally = Tally(examples, classes, readings, self.cavs, noises={})
                rows += [(*key, k, tally.score(key, k)) for k in classes for key in self]
        return pd.DataFrame(rows, columns=["concept", "layer", "target", "score"])

    def _check_widths(self, shapes: Mapping[str, Shape]) -> None:
        """CAVs of one's own do not come with their layer's shape."""
        for (name, layer), cav in self.items():
            d, shape = len(cav.vector), shapes[layer]
            if not self.shapes[layer] and d != math.prod(shape):
                found = f"({shape[-1]} a token)" if shape[0] == ANY_LENGTH else shape
                raise ValueError(
                    f"The CAV of '{name}' has width {d}, but layer '{layer}' gives rows of shape "
                    f"{found} with pool={self.pool!r}. Save it with the pool= of its fit."
                )
