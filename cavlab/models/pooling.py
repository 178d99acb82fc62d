"""From a layer's output to one row per example: flattened, or pooled over its positions."""

import math

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from cavlab.core import checks
from cavlab.models.hooks import find_module

# The positions that each pooling takes. All but "space" have the features last.
POOLS = {"space": slice(None), "tokens": slice(None), "first": slice(1), "last": slice(-1, None)}
ANY_LENGTH = -1  # first entry of the shape of a flattened text

Shape = tuple[int, ...]


class Layout:
    """Which axis of a layer holds its features. `pool` says so, or else the model's weights do."""

    def __init__(self, model: nn.Module, layer: str, pool: str | None = None) -> None:
        modules, own = list(model.modules()), list(find_module(model, layer).modules())
        before = modules[: modules.index(own[-1]) + 1]
        widths = [len(w) for each in before for w in each.parameters(recurse=False) if w.ndim]
        self._layer, self._width = layer, widths[-1] if widths else None
        self._ends = {0, -1}
        if pool is not None:
            self._ends = {0 if checks.choice("pool", pool, POOLS) == "space" else -1}
        elif not any(isinstance(each, nn.modules.conv._ConvNd) for each in modules):
            self._ends = {-1}

    def ends(self, shape: Shape) -> set[int]:
        """0 or -1: the end of `shape` that is as wide as the last weights. Both if that fails."""
        return {end for end in self._ends if shape[end] == self._width} or self._ends

    def axes(self, shape: Shape, d: int) -> tuple[int, ...]:
        """The axes of a batch that a CAV of width d lies along: one if pooled, and else all."""
        if shape and (fitting := {end for end in self.ends(shape) if shape[end] == d}):
            return (self.features(shape, fitting),)
        if math.prod(shape) != d:
            raise ValueError(
                f"The CAV has width {d}, but layer '{self._layer}' has shape {shape}: "
                f"{math.prod(shape)} flattened, or {[shape[end] for end in self.ends(shape)]} "
                "pooled. Use a CAV of this layer, and pass its pool= if that width is missing here."
            )
        return tuple(range(1, len(shape) + 1))

    def features(self, shape: Shape, among: set[int] | None = None) -> int:
        """The axis of a batch that holds the features."""
        if len(axes := {end % len(shape) + 1 for end in among or self.ends(shape)}) > 1:
            raise ValueError(
                f"It is unclear which axis of layer '{self._layer}', {shape}, holds its features. "
                "Pass pool='space' if they come first, or pool='tokens' if they come last."
            )
        return axes.pop()


def to_rows(
    x: torch.Tensor, pool: str | None, mask: torch.Tensor | None, mean: bool
) -> tuple[np.ndarray, Shape]:
    """(batch, d) on the CPU, and what a row stands for. Pooling takes the mean, or else the sum."""
    x, shape = x.detach().to(torch.promote_types(x.dtype, torch.float32)), tuple(x.shape[1:])
    taken = POOLS[pool] if pool and x.ndim > 2 else None
    x = x.movedim(1, -1) if taken and pool == "space" else x
    reduce = torch.mean if mean else torch.sum
    if mask is not None and x.ndim == 3 and x.shape[:2] == mask.shape:
        texts = [tokens[real] for tokens, real in zip(x, mask.to(x.device) != 0, strict=True)]
        if taken:
            x = torch.stack([reduce(text[taken], 0) for text in texts])
        else:  # real tokens first, then zeros up to the longest text
            x, shape = pad_sequence(texts, batch_first=True), (ANY_LENGTH, x.shape[2])
    elif taken:
        if mask is not None and (pool != "space" or x.ndim == 3):
            raise ValueError(
                f"pool='{pool}' cannot leave out the padding of a layer of shape {shape}: the "
                f"attention_mask has {mask.shape[-1]} tokens. Choose another layer or pooling."
            )
        if x.ndim > 3 and pool in ("first", "last"):
            raise ValueError(f"pool='{pool}' needs (tokens, features), but the layer is {shape}.")
        x = reduce(x[:, taken], tuple(range(1, x.ndim - 1)))
    return x.reshape(len(x), -1).cpu().contiguous().numpy(), (x.shape[1],) if taken else shape


def widen(rows: np.ndarray, width: int) -> np.ndarray:
    """Flattened texts cut or filled to `width`: a token that is not there counts as zero."""
    missing = width - rows.shape[-1]
    if missing <= 0:
        return rows[..., :width]
    return np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, missing)])


def stack_rows(blocks: list[np.ndarray]) -> np.ndarray:
    """Blocks of rows of one layer as one array. Empties the list, so no row is held twice."""
    end, width = sum(map(len, blocks)), max(block.shape[1] for block in blocks)
    rows = np.empty((end, width), blocks[0].dtype)
    while blocks:
        block = blocks.pop()
        rows[end - len(block) : end] = widen(block, width)
        end -= len(block)
    return rows
