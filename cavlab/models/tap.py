"""Reading several layers of a model in one pass, and the gradients of logits at them."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import default_collate

from cavlab.models import rehearsal, texts
from cavlab.models.borrowing import Generators, borrowed, placement
from cavlab.models.examples import Example, Examples, Input
from cavlab.models.hooks import Seen, check_one_call, find_module, watching
from cavlab.models.outputs import Target, logit_gradients, logits_of, map_tensors, tensors_in
from cavlab.models.pooling import POOLS, Layout, Shape, to_rows

Rows = dict[str, np.ndarray]  # by layer


@dataclass(frozen=True)
class Reading:
    """A batch of examples with its rows by layer; `gradients` has an entry for each target."""

    examples: list[Example]
    activations: Rows
    gradients: list[Rows]
    masks: dict[str, torch.Tensor | None]


class Tap:
    """Reads layers of a model, which is borrowed for the length of a `with` block.

    "name#2" is the second call of a module that runs more than once in a pass.
    `shapes` holds what a row of each layer stands for; a batch that differs is refused.
    `lone_output` says whether a class was asked of a model with one number per input.
    """

    def __init__(self, model: nn.Module, layers: Sequence[str], pool: str | None) -> None:
        if pool is not None and pool not in POOLS:
            raise ValueError(f"pool is {pool!r}; it must be None or one of {list(POOLS)}.")
        if not layers or len(set(layers)) < len(layers):
            raise ValueError(f"layers is {list(layers)}; name at least one layer, each once.")
        self.model, self.pool, self.lone_output = model, pool, False
        self.modules = {layer: find_module(model, layer) for layer in layers}
        self.shapes: dict[str, Shape] = {}
        self._device, self._dtype = placement(model)
        self._rounding = max(1e-3, 4 * torch.finfo(self._dtype or torch.float32).eps)
        self._firsts: dict[str, tuple[str, object]] = {}
        self._rehearsed: set[str] = set()
        self._may_pad: bool | None = None

    def __enter__(self) -> "Tap":
        self._undo = ExitStack()
        self._undo.enter_context(borrowed(self.model))
        return self

    def __exit__(self, *error: object) -> None:
        self._undo.close()

    def read(
        self, examples: Examples, batch_size: int, targets: Sequence[Target] = ()
    ) -> Iterator[Reading]:
        """Each example goes forward once, and backward once per target, besides the rehearsal."""
        if getattr(self.model, "can_generate", bool)():  # its classes are next tokens
            targets = [k if callable(k) else texts.next_token(k) for k in targets]
        with Generators(0, self._device):
            generators = Generators(examples.seed(), self._device)
        mixed = examples.batches(batch_size, lambda value: self._run([value], examples.name))
        batches = (part for batch in mixed for part in self._parts(batch))
        done = 0
        while True:
            with generators, torch.set_grad_enabled(bool(targets)):
                if not (batch := next(batches, None)):
                    return
                if not done:
                    self._check_set(examples, batch[0].value)
                reading = self._pass(batch, targets, examples.name, first=not done)
                _check_finite(reading, done, examples.name)
                self._rehearse(batch, targets, examples.name)
            done += len(batch)
            yield reading

    def _parts(self, batch: list[Example]) -> list[list[Example]]:
        """Texts share a pass if the model ignores padding, and else only those of one shape do."""
        values: list[Any] = [example.value for example in batch]
        if not texts.is_text(values[0]):
            return [batch]
        alike = [list(part) for _, part in groupby(batch, lambda example: example.shape)]
        if self._may_pad is None and (alike[1:] or not all(x[texts.MASK].all() for x in values)):
            shortest = min(values, key=lambda x: max(int(x[texts.MASK].count_nonzero()), 16))
            self._may_pad = rehearsal.ignores_padding(self._padded_pass, shortest, self._rounding)
        return [batch[run] for run in texts.similar_lengths(values)] if self._may_pad else alike

    def _padded_pass(self, values: list[texts.Text]) -> list[torch.Tensor]:
        with Generators(0, self._device), torch.no_grad(), watching(self.modules) as seen:
            output = self._call(texts.padded(values, self.model), "a trial")
        if not (results := list(tensors_in(output))):
            raise ValueError("The output hides its tensors, so padding cannot be cut from them.")
        return [*seen.values.values(), *results]

    def _check_set(self, examples: Examples, value: Input) -> None:
        """Every set must have the form of the first."""
        if examples.may_hold_batches:
            rehearsal.check_not_batches(self._attempt, value, examples.name)
        axes = max((x.ndim for x in tensors_in(value)), default=0)
        for what, own in [("columns", examples.columns), ("number of axes", axes)]:
            name, first = self._firsts.setdefault(what, (examples.name, own)) if own else ("", own)
            if own != first:
                raise ValueError(
                    f"The examples of {name} and {examples.name} differ in their {what}: {first} "
                    f"and {own}. Give every set as the model takes it, one example to a row."
                )

    def _rehearse(self, batch: list[Example], targets: Sequence[Target], name: str) -> None:
        """Each question is asked once, of the first batch that can answer it."""
        if self.pool and "pooling" not in self._rehearsed:
            layouts = {layer: Layout(self.model, layer) for layer in self.modules}
            rehearsal.check_pooling(self._attempt, batch[0].value, self.pool, layouts)
            self._rehearsed.add("pooling")
        if ("logits" if targets else "layers") not in self._rehearsed:
            first = batch[0].digest()
            if other := next((each for each in batch[:0:-1] if each.digest() != first), None):
                rows = partial(self._rows_and_logits, targets=targets, name=name)
                rehearsal.check_independence(rows, batch[0], other, self._rounding)
                self._rehearsed |= {"layers", "logits"} if targets else {"layers"}

    def _attempt(self, value: Input) -> tuple[dict[str, Shape], bool]:
        with Generators(0, self._device), watching(self.modules) as seen:
            try:
                self._run([value], "a trial")
                finished = True
            except ValueError:
                finished = False
        return {layer: tuple(x.shape[1:]) for layer, x in seen.values.items()}, finished

    def _rows_and_logits(self, batch: list[Example], targets: Sequence[Target], name: str) -> Rows:
        with Generators(0, self._device), watching(self.modules) as seen:
            logits, rows = self._forward(batch, targets[:1], seen, name)
        rows = {f"layer '{layer}'": x for layer, x in rows.items()}
        if targets:
            rows["the output"] = logits[0].float().numpy(force=True)
        return rows

    def _pass(
        self, batch: list[Example], targets: Sequence[Target], name: str, first: bool
    ) -> Reading:
        with watching(self.modules, shift=bool(targets)) as seen:
            by_target, rows = self._forward(batch, targets, seen, name)
            reading = Reading(batch, rows, [], seen.masks)
            for target, logits in zip(targets, by_target, strict=True):
                self.lone_output |= logits.shape[1] == 1 and not callable(target)
                shifts = list(seen.shifts.values())
                slopes = logit_gradients(logits, target, shifts, self._rounding if first else None)
                found = dict(zip(seen.shifts, slopes, strict=True))
                reading.gradients.append({})
                for layer in rows:
                    if (slope := found.get(layer)) is None:
                        raise ValueError(
                            f"Layer '{layer}' does not reach the logit: its first tensor is on a "
                            "side branch, or detach(), no_grad() or a checkpoint without "
                            "use_reentrant=False cuts it off. Choose a layer that the output needs."
                        )
                    mask = seen.masks.get(layer)
                    if callable(target) and mask is not None:
                        texts.check_padding_unread(slope, mask)
                    reading.gradients[-1][layer] = to_rows(slope, self.pool, mask, mean=False)[0]
        return reading

    def _forward(
        self, batch: list[Example], targets: Sequence[Target], seen: Seen, name: str
    ) -> tuple[list[torch.Tensor], Rows]:
        """The logits for each target, and the rows of each layer."""
        inputs = self._collated([example.value for example in batch])
        output, rows = self._call(inputs, name), {}
        mask = texts.mask_of(inputs, self.pool)
        for layer in self.modules:
            x, calls = seen.values.get(layer), seen.calls[layer]
            if x is None:
                raise ValueError(
                    f"Layer '{layer}' gave no tensor: its module ran {calls} times in a pass. Name "
                    "a module that the model calls."
                )
            check_one_call(layer, calls)
            if x.shape[:1] != (len(batch),):
                raise ValueError(
                    f"Layer '{layer}' gives shape {tuple(x.shape)} for {len(batch)} examples. "
                    "Choose a layer whose first axis is the examples (batch_first=True)."
                )
            rows[layer], shape = to_rows(x, self.pool, seen.masks.setdefault(layer, mask), True)
            if self.shapes.setdefault(layer, shape) != shape:
                raise ValueError(
                    f"Layer '{layer}' gives rows of shape {shape} for {name}, where "
                    f"{self.shapes[layer]} was expected. CAVs need one width: use the same model "
                    "and one input size, or pool='space' or pool='tokens'."
                )
        alone = texts.one_by_one(output, inputs) if any(map(callable, targets)) else []
        return [
            torch.cat([logits_of(each, target, 1) for each in alone])
            if alone and callable(target)
            else logits_of(output, target, len(batch))
            for target in targets
        ], rows

    def _collated(self, values: list[Any]) -> Input:
        if self._may_pad and texts.is_text(values[0]):
            return texts.padded(values, self.model)
        return default_collate(values)

    def _run(self, values: list[Input], name: str) -> Any:
        return self._call(self._collated(values), name)

    def _call(self, inputs: Input, name: str) -> Any:
        """A dict goes in as keyword arguments, unless `forward` takes it whole."""

        def move(x: torch.Tensor) -> torch.Tensor:
            return x.to(self._device, self._dtype if x.is_floating_point() else None)

        inputs = map_tensors(inputs, move)
        try:
            if isinstance(inputs, dict):
                arguments = inspect.signature(self.model.forward).parameters.values()
                if any(a.name in inputs or a.kind is a.VAR_KEYWORD for a in arguments):
                    return self.model(**inputs)
            return self.model(inputs)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            form = map_tensors(inputs, lambda x: f"{x.dtype} {tuple(x.shape)}")
            raise ValueError(
                f"The model fails on a batch of {name}, {form}: {error}\nGive each example the "
                "shape, type and scale that it has in training, and a dict the names of the "
                "model's arguments. Only PIL images, paths and texts go through transform."
            ) from error


def _check_finite(reading: Reading, done: int, name: str) -> None:
    for k, by_layer in enumerate([reading.activations, *reading.gradients]):
        for layer, rows in by_layer.items():
            for i in np.flatnonzero(~np.isfinite(rows).all(axis=1)):
                source = reading.examples[i].source
                raise ValueError(
                    f"The {'gradient' if k else 'activation'} at layer '{layer}' is NaN or "
                    f"infinite for example {done + i}{f' ({source})' if source else ''} of {name}."
                )
