"""Finding the logits in what a model returns, and their gradients."""

import copy
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.autograd.graph import GradientEdge

# A class, or a function from the model's output to one number per input.
Target = int | Callable[[Any], torch.Tensor]

_SQUASHES = ("SoftmaxBackward0", "LogSoftmaxBackward0", "SigmoidBackward0")
_PROBABILITIES = (
    "The model returns probabilities or their logarithms, and TCAV needs logits. Leave out its "
    "last step, or pass a function of the output as target."
)


def tensors_in(nest: Any) -> Iterator[torch.Tensor]:
    """A tensor itself, or those in a tuple, list or dict, at any depth."""
    if isinstance(nest, torch.Tensor):
        yield nest
    elif isinstance(nest, Mapping | tuple | list):
        for part in nest.values() if isinstance(nest, Mapping) else nest:
            yield from tensors_in(part)


def map_tensors(nest: Any, change: Callable[[torch.Tensor], Any]) -> Any:
    """The same kind of nest, with the change applied to each of its tensors."""
    if isinstance(nest, torch.Tensor):
        return change(nest)
    if next(tensors_in(nest), None) is None:
        return nest
    if isinstance(nest, Mapping):
        changed: Any = copy.copy(nest)
        for key, part in nest.items():
            changed[key] = map_tensors(part, change)
        return changed
    rebuild = getattr(nest, "_make", type(nest))  # named tuples have _make
    return rebuild([map_tensors(part, change) for part in nest])


def logits_of(output: Any, target: Target, size: int) -> torch.Tensor:
    """(size, classes): the output called `logits`, or the first if no other could be them."""

    def could_be(x: torch.Tensor) -> bool:
        axes = 1 - callable(target)  # besides the examples, which squeeze() hides if there is one
        return (size == 1 or x.shape[:1] == (size,)) and x.squeeze().ndim <= axes + (size > 1)

    names = output if isinstance(output, Mapping) else {"logits": getattr(output, "logits", output)}
    try:
        chosen = target(output) if callable(target) else names.get("logits", output)
    except IndexError as error:
        raise ValueError(
            f"target fails on the output for {size} inputs: {error}. It gets batches of any size, "
            "and texts without their padding, so output.logits[:, -1] is the last real token."
        ) from error
    found = [x for x in tensors_in(chosen) if x.is_floating_point()]
    headless = "last_hidden_state" in names and "logits" not in names and not callable(target)
    rivals = [x for x in found[1:] if x.ndim and could_be(x)]
    if headless or rivals or not (found and could_be(found[0])):
        raise ValueError(
            f"There are no logits, or several, among the shapes {[tuple(x.shape) for x in found]} "
            f"for {size} inputs. Pass as target a function from the model's output to one number "
            "per input, such as lambda output: output[1][:, 0] for class 0 of a second output."
        )
    return found[0].reshape(size, -1)


def logit_gradients(
    logits: torch.Tensor, target: Target, shifts: list[torch.Tensor], rounding: float | None
) -> tuple[torch.Tensor | None, ...]:
    """Eq. 14 by each shift. Given `rounding`, rows that sum to one are refused."""
    column, last = 0 if callable(target) else operator.index(target), max(logits.shape[1] - 1, 1)
    if not 0 <= column <= last:
        raise ValueError(f"target is {column}, but the model's logits are 0 to {last}.")
    if not logits.requires_grad:
        return (None,) * len(shifts)
    start: Any = logits
    weights = torch.zeros_like(logits)
    weights[:, column % logits.shape[1]] = 1  # a lone output answers to both 0 and 1
    if not callable(target):
        start, weights = _before_squash(logits, weights)
    if start is logits and rounding and logits.shape[1] > 1:
        values = logits.detach().float()
        for shares in (values, values / 100, values.exp()):
            if shares.min() >= 0 and (shares.sum(1) - 1).abs().max() < max(rounding, 0.01):
                raise ValueError(_PROBABILITIES)
    return _backward(start, shifts, weights)


def _before_squash(output: torch.Tensor, weights: torch.Tensor) -> tuple[Any, torch.Tensor]:
    """Where the output is a function of one entry of a softmax or sigmoid, start before that."""
    step: Any = output.grad_fn
    while step and step.name() not in _SQUASHES:
        earlier = [each for each, _ in step.next_functions if each]
        step = earlier[0] if len(earlier) == 1 else None
    if not step:
        return output, weights
    signs = _backward(output, [GradientEdge(step, 0)], weights)[0].nan_to_num().sign()
    if signs.numel() % len(output):
        return output, weights
    entries = signs.reshape(len(output), -1).count_nonzero(1)
    if entries.max() > 1:
        return output, weights
    if "Softmax" in step.name() and (entries.min() == 0 or signs.numel() != output.numel()):
        raise ValueError(_PROBABILITIES)  # clamped, or only some of them
    return GradientEdge(*step.next_functions[0]), signs


def _backward(start: Any, ends: list[Any], weights: torch.Tensor) -> Any:
    try:
        return torch.autograd.grad([start], ends, [weights], retain_graph=True, allow_unused=True)
    except RuntimeError as error:
        raise ValueError(
            f"The model cannot be differentiated: {error}\nIf it uses checkpoints, give them "
            "use_reentrant=False or switch them off."
        ) from error
