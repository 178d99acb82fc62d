"""Reading several layers of a model in one pass, and the gradients of logits at them."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import nn

from cavlab.models import rehearsal, texts
from cavlab.models.borrowing import Generators, borrowed
from cavlab.models.examples import Example, Examples, Input
from cavlab.models.hooks import Seen, check_one_call, find_module, watching
from cavlab.models.outputs import Target, logit_gradients, tensors_in
from cavlab.models.pooling import POOLS, Layout, Shape, to_rows
from cavlab.models.runner import Runner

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
        self._runner = Runner(model, self.modules)
        self._device, self._rounding = self._runner.device, self._runner.rounding
        self._firsts: dict[str, tuple[str, object]] = {}
        self._rehearsed: set[str] = set()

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
        mixed = examples.batches(batch_size, lambda value: self._runner.run([value], examples.name))
        batches = (part for batch in mixed for part in self._runner.passes(batch))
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

    def _watching(self, targets: Sequence[Target]) -> AbstractContextManager[Seen]:
        """Once the rehearsal has seen a whole pass, texts can skip the logits of a vocabulary."""
        return watching(self.modules, bool(targets), stop=bool(self._runner.pads and not targets))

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
                self._runner.run([value], "a trial")
                finished = True
            except ValueError:
                finished = False
        return {layer: tuple(x.shape[1:]) for layer, x in seen.values.items()}, finished

    def _rows_and_logits(self, batch: list[Example], targets: Sequence[Target], name: str) -> Rows:
        with Generators(0, self._device), self._watching(targets) as seen:
            logits, rows = self._forward(batch, targets[:1], seen, name)
        rows = {f"layer '{layer}'": x for layer, x in rows.items()}
        if targets:
            rows["the output"] = logits[0].float().numpy(force=True)
        return rows

    def _pass(
        self, batch: list[Example], targets: Sequence[Target], name: str, first: bool
    ) -> Reading:
        with self._watching(targets) as seen:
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
        inputs, output = self._runner.run([example.value for example in batch], name)
        mask, rows = texts.mask_of(inputs, self.pool), {}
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
        return [texts.logits_alone(output, inputs, k, len(batch)) for k in targets], rows


def _check_finite(reading: Reading, done: int, name: str) -> None:
    for k, by_layer in enumerate([reading.activations, *reading.gradients]):
        for layer, rows in by_layer.items():
            for i in np.flatnonzero(~np.isfinite(rows).all(axis=1)):
                source = reading.examples[i].source
                raise ValueError(
                    f"The {'gradient' if k else 'activation'} at layer '{layer}' is NaN or "
                    f"infinite for example {done + i}{f' ({source})' if source else ''} of {name}."
                )
