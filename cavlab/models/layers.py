"""A layer's activations, the gradients of a logit at it, and a CAV's scores across it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from torch import nn

from cavlab.core import checks
from cavlab.core.cav import CAV
from cavlab.models.examples import Examples, Transform
from cavlab.models.outputs import Target
from cavlab.models.pooling import ANY_LENGTH, Layout, stack_rows
from cavlab.models.tap import Tap
from cavlab.models.texts import MASK

BATCH_SIZE = 32


def activations(
    model: nn.Module,
    inputs: Any,
    layer: str | Sequence[str],
    *,
    pool: str | None = None,
    batch_size: int = BATCH_SIZE,
    transform: Transform | None = None,
) -> Any:
    """x = f(u) for each input, (n, d). A list of layers gives a dict, from one forward pass.

    pool: None flattens, "space" averages (channels, ...), "tokens" averages (..., features),
    and "first" and "last" take the first or the last real token of (tokens, features).
    transform: turns an image or a text into the model's input.
    The model runs in eval mode on its own device, and is left as it was.
    """
    return _collect(model, Examples(inputs, "inputs", transform), layer, [], pool, batch_size)


def gradients(
    model: nn.Module,
    inputs: Any,
    layer: str | Sequence[str],
    *,
    target: Target,
    pool: str | None = None,
    batch_size: int = BATCH_SIZE,
    transform: Transform | None = None,
) -> Any:
    """The gradient of the logit h_k at the layer for each input, (m, d), as in Eq. 14.

    target: the class k, which for a causal language model is the next token, or a function from
    the model's output to one number per input. Such a function never sees padding.
    With pooling it is the derivative along the same shift of every pooled position, which is the
    sum over those positions. Otherwise as `activations`.
    """
    examples = Examples(inputs, "inputs", transform)
    return _collect(model, examples, layer, [target], pool, batch_size)


def concept_map(
    model: nn.Module,
    inputs: Any,
    layer: str,
    cav: CAV | ArrayLike,
    *,
    pool: str | None = None,
    batch_size: int = BATCH_SIZE,
    transform: Transform | None = None,
) -> np.ndarray:
    """The CAV's score at each position of the layer: (n, height, width) or (n, tokens).

    A map's mean is the score of a CAV that was pooled by averaging, and its sum is the score of a
    flattened one. Padding is NaN. `cav` and `pool` are as for `steer`, the rest as `activations`.
    """
    vector, layout = checks.direction("cav", cav), Layout(model, layer, pool)
    maps: list[np.ndarray] = []
    with Tap(model, [layer], None) as tap:
        for reading in tap.read(Examples(inputs, "inputs", transform), batch_size):
            x = reading.activations[layer].reshape(len(reading.examples), *tap.shapes[layer])
            if x.ndim < 3:
                raise ValueError(f"Layer '{layer}' has no positions. Use cav.scores on its rows.")
            axes = layout.axes(x.shape[1:], len(vector))
            w = vector.reshape([side if axis in axes else 1 for axis, side in enumerate(x.shape)])
            scores = np.sum(x * w, axis=layout.features(x.shape[1:]) if axes[1:] else axes)
            if tap.shapes[layer][0] != ANY_LENGTH:
                maps += list(scores)
                continue
            masks: Any = reading.masks[layer]
            for example, row, mask in zip(reading.examples, scores, masks, strict=True):
                given = example.value if isinstance(example.value, dict) else {}
                real = given.get(MASK, mask).numpy(force=True) != 0
                maps.append(np.full(len(real), np.nan))
                maps[-1][real] = row[: real.sum()]
    result = np.full((len(maps), *max(each.shape for each in maps)), np.nan)
    for row, each in zip(result, maps, strict=True):
        row[: len(each)] = each
    return result


def _collect(
    model: nn.Module,
    examples: Examples,
    layer: str | Sequence[str],
    targets: list[Target],
    pool: str | None,
    batch_size: int,
) -> Any:
    names = [layer] if isinstance(layer, str) else list(layer)
    with Tap(model, names, pool) as tap:
        readings = tap.read(examples, batch_size, targets)
        blocks = [r.gradients[0] if targets else r.activations for r in readings]
    rows = {name: stack_rows([block.pop(name) for block in blocks]) for name in names}
    return rows[layer] if isinstance(layer, str) else rows
