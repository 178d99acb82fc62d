"""What a few extra passes over the first examples can tell about a model."""

from collections.abc import Callable, Mapping

import numpy as np
import torch

from cavlab.models.examples import Example, Input
from cavlab.models.outputs import map_tensors, tensors_in
from cavlab.models.pooling import Layout, Shape, stack_rows
from cavlab.models.texts import MASK, Text, trimmed

# The shapes of the layers that one input reached, and whether the pass came to its end.
Attempt = Callable[[Input], tuple[dict[str, Shape], bool]]


def check_independence(
    rows: Callable[[list[Example]], dict[str, np.ndarray]], a: Example, b: Example, rounding: float
) -> None:
    """An example's rows must not depend on its neighbour.

    It keeps its place in a batch of two, so a sound model rounds and draws noise as before.
    """
    both, first, second = rows([a, b]), rows([a, a]), rows([b, b])
    for place in both:
        x = stack_rows([both[place], first[place][:1], second[place][1:]]).astype(float)
        if np.linalg.norm(x[:2] - x[2:]) > rounding * np.linalg.norm(x[:2]):
            raise ValueError(
                f"At {place}, an example changes with the others in its batch. Recurrent and "
                "attention layers need batch_first=True, BatchNorm needs track_running_stats=True, "
                "and no state may pass between calls. A model that scales by the whole batch on "
                "purpose can be read with batch_size=1."
            )


def ignores_padding(
    results: Callable[[list[Text]], list[torch.Tensor]], text: Text, rounding: float
) -> bool:
    """Whether the start of a text gives the same layers and outputs with padding as without.

    results: of a batch of texts, padded on the right.
    """
    whole = trimmed(text)
    if (length := len(whole[MASK]) // 2) == 0:
        whole, length = {key: torch.cat([x, x]) for key, x in whole.items()}, 1
    start = {key: x[:length] for key, x in whole.items()}
    try:
        for alone, beside in zip(results([start, start]), results([start, whole]), strict=True):
            if alone.ndim == 3 and (alone.shape[1], beside.shape[1]) == (length, len(whole[MASK])):
                beside = beside[:, :length]
            if alone.shape != beside.shape or alone.shape[:1] != (2,):
                return False
            if not (alone[0].float() - beside[0]).norm() <= rounding * alone[0].float().norm():
                return False
    except ValueError:
        return False
    return True


def check_pooling(attempt: Attempt, value: Input, pool: str, layouts: Mapping[str, Layout]) -> None:
    """Positions are the axes that shrink with the input, and pooling must keep the other one."""
    shapes, _ = attempt(value)
    sides = next(tensors_in(value)).shape
    halves = [attempt(_cut(value, sides, axis))[0] for axis in range(len(sides))]
    for layer, shape in shapes.items():
        if len(shape) < 2:
            continue
        reached = [half[layer] for half in halves if len(half.get(layer, ())) == len(shape)]
        first, last = (shape[i] == 1 or any(x[i] != shape[i] for x in reached) for i in (0, -1))
        # A model of one size: two equal sides are positions, or else its weights must tell.
        square = shape[0] == shape[1] != shape[-1], shape[0] != shape[-2] == shape[-1]
        if first == last and any(square):
            first, last = square
        elif not (first or last):
            first, last = (end not in layouts[layer].ends(shape) for end in (0, -1))
        if pool == "space" and not last:
            raise ValueError(
                f"pool='space' needs (channels, positions), but the last axis of layer '{layer}', "
                f"{shape}, does not follow the input's size. If its channels come last, use "
                "pool='tokens'; otherwise pool=None."
            )
        if pool != "space" and last and not first:
            raise ValueError(
                f"pool='{pool}' would take the channels of layer '{layer}', {shape}, for tokens: "
                "they come first. Use pool='space'."
            )


def check_not_batches(attempt: Attempt, value: Input, name: str) -> None:
    """If a row of an example would do as an example too, it may be a batch."""
    if (
        all(x.ndim > 1 for x in tensors_in(value))
        and attempt(map_tensors(value, lambda x: x[0]))[1]
    ):
        raise ValueError(
            f"It is unclear whether {name} yields examples or batches. Join batches with "
            "torch.cat, or put examples in a list."
        )


def _cut(value: Input, sides: Shape, axis: int) -> Input:
    half = (sides[axis] + 1) // 2
    return map_tensors(value, lambda x: x.narrow(axis, 0, half) if x.shape == sides else x)
