"""Watching layers during one pass, and adding a zero to them that gradients are taken by."""

import difflib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from cavlab.models.outputs import map_tensors, tensors_in

# A layer's activations, which of their steps are real, and how to add a shift to its output.
Opened = tuple[Tensor | None, Tensor | None, Callable[[Tensor], Any]]


class Enough(Exception):
    """Ends a pass whose remaining layers nobody will read."""


@dataclass
class Seen:
    """What a pass showed, by layer."""

    calls: Counter[str] = field(default_factory=Counter)
    values: dict[str, Tensor] = field(default_factory=dict)
    masks: dict[str, Tensor | None] = field(default_factory=dict)
    shifts: dict[str, Tensor] = field(default_factory=dict)


def find_module(model: nn.Module, layer: str) -> nn.Module:
    """By its name, with or without the prefix that `torch.compile` adds."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"model is a {type(model).__name__}; it must be a torch.nn.Module.")
    if not isinstance(layer, str):
        raise TypeError(f"A layer is given by its name, not as a {type(layer).__name__}.")
    modules = dict(model.named_modules(remove_duplicate=False))
    modules = {name.replace("_orig_mod.", ""): each for name, each in modules.items()} | modules
    name, _, call = layer.partition("#")
    if name not in modules or (call and not call.isdecimal()):
        near = difflib.get_close_matches(name, modules, n=5, cutoff=0.3) or list(modules)[1:6]
        raise ValueError(
            f"The model has no layer '{layer}'. Near names: {near}. "
            "model.named_modules() lists them all."
        )
    if isinstance(modules[name], torch.jit.ScriptModule):
        raise TypeError(f"Layer '{layer}' is TorchScript, which takes no hooks. Pass the original.")
    return modules[name]


def check_one_call(layer: str, calls: int) -> None:
    """A module that runs more than once in a pass needs the number of a call."""
    if calls > 1 and "#" not in layer:
        raise ValueError(
            f"Layer '{layer}' runs {calls} times in one pass. Choose a call, from '{layer}#1' to "
            f"'{layer}#{calls}', or name the block around it."
        )


@contextmanager
def watching(
    modules: Mapping[str, nn.Module], shift: bool = False, stop: bool = False
) -> Iterator[Seen]:
    """Keep the block open for the backward pass, in which a checkpoint runs its layers again.

    stop: raise `Enough` once every layer has been seen.
    """
    seen = Seen()

    def hook(layer: str, module: nn.Module, args: Any, output: Any) -> Any:
        seen.calls[layer] += 1
        x, mask, add = open_output(module, output)
        if x is None or ("#" in layer and seen.calls[layer] != int(layer.partition("#")[2] or 1)):
            return None
        seen.values[layer] = x.detach().clone()
        if mask is not None:
            seen.masks[layer] = mask
        if stop and len(seen.values) == len(modules):
            raise Enough
        if not (shift and x.is_floating_point()):
            return None
        # Differentiating by an added zero is safe from whatever is done in place afterwards.
        zero = x.new_zeros(()).expand_as(x).requires_grad_()
        seen.shifts.setdefault(layer, zero)
        with torch.enable_grad():
            return add(zero)

    with ExitStack() as hooks:
        for layer, module in modules.items():
            hooks.enter_context(module.register_forward_hook(partial(hook, layer)))
        yield seen


def open_output(module: nn.Module, output: Any) -> Opened:
    """A layer is read, and changed, at the first tensor of its output."""
    x = next(tensors_in(output), None)
    if isinstance(module, nn.RNNBase) and getattr(output[0], "ndim", 3) == 3:  # or packed
        return _open_recurrent(module, *output)
    return x, None, lambda shift: _replace(output, x, x + shift)


def _open_recurrent(rnn: nn.RNNBase, steps: Any, state: Any) -> Opened:
    """The final state repeats the last step of each direction, so a shift must move both."""
    packed = isinstance(steps, PackedSequence)
    if packed:
        x, lengths = pad_packed_sequence(steps, batch_first=True)
    else:
        x = steps if rnn.batch_first else steps.transpose(0, 1)
        lengths = torch.full([len(x)], x.shape[1])

    def add(shift: Tensor) -> Any:
        final = next(tensors_in(state))
        width, moved = final.shape[2], torch.zeros_like(final)
        moved[-1 - rnn.bidirectional] = shift[range(len(x)), lengths - 1, :width]
        if rnn.bidirectional:
            moved[-1] = shift[:, 0, width:]
        if packed:
            order = range(len(x)) if steps.sorted_indices is None else steps.sorted_indices.cpu()
            data = steps.data + pack_padded_sequence(shift[order], lengths[order], True).data
            return steps._replace(data=data), _replace(state, final, final + moved)
        shift = shift if rnn.batch_first else shift.transpose(0, 1)
        return steps + shift, _replace(state, final, final + moved)

    return x, torch.arange(x.shape[1]) < lengths[:, None] if packed else None, add


def _replace(output: Any, old: Any, new: Tensor) -> Any:
    """The same kind of output, with `new` wherever it held `old`."""
    return map_tensors(output, lambda x: new if x is old else x)
