"""Giving examples to a model: on its device, by its arguments, and padded where that is safe."""

import inspect
from collections.abc import Mapping
from itertools import groupby
from typing import Any

import torch
from torch import nn
from torch.utils.data import default_collate

from cavlab.models import texts
from cavlab.models.borrowing import Generators, placement
from cavlab.models.examples import Example, Input
from cavlab.models.hooks import Enough, check_one_call, watching
from cavlab.models.outputs import map_tensors, tensors_in
from cavlab.models.rehearsal import ignores_padding


class Runner:
    """`pads` says if padding leaves `modules` and the output alone; None until a text comes."""

    def __init__(self, model: nn.Module, modules: Mapping[str, nn.Module]) -> None:
        self._model, self._modules = model, modules
        self.device, self._dtype = placement(model)
        self.rounding = max(1e-3, 4 * torch.finfo(self._dtype or torch.float32).eps)
        self.pads: bool | None = None

    def passes(self, batch: list[Example]) -> list[list[Example]]:
        """Texts share a pass if the model ignores padding, and else only those of one shape do."""
        values: list[Any] = [example.value for example in batch]
        if not texts.is_text(values[0]):
            return [batch]
        if self.pads is None:
            short = min(values, key=lambda x: max(int(x[texts.MASK].count_nonzero()), 16))
            self.pads = ignores_padding(self._try_padded, short, self.rounding)
        if self.pads:
            return [batch[run] for run in texts.similar_lengths(values)]
        return [list(part) for _, part in groupby(batch, lambda example: example.shape)]

    def run(self, values: list[Any], name: str) -> tuple[Input, Any]:
        """The examples as one batch, and the model's output for it."""
        padding = self.pads and texts.is_text(values[0])
        inputs = texts.padded(values, self._model) if padding else default_collate(values)
        return inputs, self._call(inputs, name)

    def _try_padded(self, values: list[texts.Text]) -> list[torch.Tensor]:
        inputs = texts.padded(values, self._model)
        with Generators(0, self.device), torch.no_grad(), watching(self._modules) as seen:
            output = self._call(inputs, "a trial")
        for layer, calls in seen.calls.items():
            check_one_call(layer, calls)
        # Caches and attention maps, (texts, heads, tokens, any), grow with padding harmlessly.
        tokens = inputs[texts.MASK].shape[1]
        if not (results := [x for x in tensors_in(output) if x.shape[2:-1] != (tokens,)]):
            raise ValueError("The output hides its tensors, so padding cannot be cut from them.")
        return [*seen.values.values(), *results]

    def _call(self, inputs: Input, name: str) -> Any:
        """A dict goes in as keyword arguments, unless `forward` takes it whole."""

        def move(x: torch.Tensor) -> torch.Tensor:
            return x.to(self.device, self._dtype if x.is_floating_point() else None)

        inputs = map_tensors(inputs, move)
        try:
            if isinstance(inputs, dict):
                arguments = inspect.signature(self._model.forward).parameters.values()
                if any(a.name in inputs or a.kind is a.VAR_KEYWORD for a in arguments):
                    return self._model(**inputs)
            return self._model(inputs)
        except Enough:
            return None
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            form = map_tensors(inputs, lambda x: f"{x.dtype} {tuple(x.shape)}")
            raise ValueError(
                f"The model fails on a batch of {name}, {form}: {error}\nGive each example the "
                "shape, type and scale that it has in training, and a dict the names of the "
                "model's arguments. Only PIL images, paths and texts go through transform."
            ) from error
