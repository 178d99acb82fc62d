"""Moving a layer's output along a CAV while a model runs (chapters 14 and 15)."""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from cavlab.core import checks
from cavlab.core.cav import CAV
from cavlab.models.borrowing import hookable, placement
from cavlab.models.hooks import check_one_call, find_module, open_output
from cavlab.models.pooling import Layout

# From a layer's output x and the vector, shaped to lie along the given axes of x, to what is added.
Shift = Callable[[Tensor, Tensor, tuple[int, ...]], Tensor]


def steer(
    model: nn.Module,
    layer: str,
    cav: CAV | ArrayLike,
    *,
    strength: float = 1.0,
    pool: str | None = None,
) -> AbstractContextManager[None]:
    """Within a `with` block, add `strength * cav.vector` to the layer's output.

    cav: a CAV or a vector (d,). A pooled one is added at every position, whatever its pooling.
    pool: the CAV's pooling, needed only if the layer's shape leaves open where its features are.
    The model may generate or train in the block, and afterwards runs as before.
    """
    if not (np.ndim(strength) == 0 and math.isfinite(strength)):
        raise ValueError(f"strength must be one finite number, but is {strength}.")
    step = float(strength) * checks.direction("cav", cav)
    return _editing(model, layer, step, pool, lambda x, step, axes: step.expand_as(x))


def erase(
    model: nn.Module,
    layer: str,
    cav: CAV | ArrayLike,
    *,
    reference: ArrayLike,
    pool: str | None = None,
) -> AbstractContextManager[None]:
    """Within a `with` block, move the layer's output along the CAV until level with `reference`.

    That is `x - u u'(x - m)`, for the unit CAV u and the mean m of `reference`: (n, d) activations
    without the concept, pooled like the CAV. Otherwise as `steer`.
    """
    vector = checks.direction("cav", cav)
    unit = vector / np.linalg.norm(vector)
    mean = checks.matrix("reference", reference, width=len(unit)).mean(axis=0, dtype=np.float64)
    level = float(mean @ unit)

    def shift(x: Tensor, u: Tensor, axes: tuple[int, ...]) -> Tensor:
        return u * (level - (x * u).sum(axes, keepdim=True))

    return _editing(model, layer, unit, pool, shift)


@contextmanager
def _editing(
    model: nn.Module, layer: str, vector: np.ndarray, pool: str | None, shift: Shift
) -> Iterator[None]:
    module, call = find_module(model, layer), layer.partition("#")[2]
    layout, (device, dtype) = Layout(model, layer, pool), placement(model)
    exact = torch.promote_types(dtype or torch.float64, torch.float32)
    on_device = torch.tensor(vector, dtype=exact, device=device)
    calls: int | None = None  # in this pass; None if a part of the model is run by itself
    mask: Any = None
    ran = edited = False

    def begin(model: nn.Module, args: Any, keywords: dict[str, Any]) -> None:
        nonlocal calls, mask, ran
        calls, mask, ran = 0, keywords.get("attention_mask"), True

    def end(*_: Any) -> None:
        nonlocal calls, mask
        calls = mask = None

    def edit(module: nn.Module, args: Any, output: Any) -> Any:
        nonlocal calls, edited
        if calls is not None:
            check_one_call(layer, calls := calls + 1)
        elif call:
            raise ValueError(f"Layer '{layer}' ran outside a call of the model, so has no number.")
        x, _, add = open_output(module, output)
        if x is None or not x.is_floating_point() or (call and calls != int(call)):
            return None
        axes = layout.axes(tuple(x.shape[1:]), len(vector))
        if len(axes) > 1 and isinstance(mask, Tensor) and not mask.all():
            raise ValueError(f"A flattened CAV does not fit padded texts at '{layer}'. Pool it.")
        shape = [side if axis in axes else 1 for axis, side in enumerate(x.shape)]
        edited = True
        return add(shift(x, on_device.to(x.device).view(shape), axes).to(x.dtype))

    with hookable(), ExitStack() as hooks:
        hooks.enter_context(model.register_forward_pre_hook(begin, with_kwargs=True))
        hooks.enter_context(module.register_forward_hook(edit))
        # Edits go first, in their order, so that hooks which record the layer see them.
        in_order = cast(OrderedDict[int, Any], module._forward_hooks)
        for key, hook in reversed(list(in_order.items())):
            if getattr(hook, "__code__", None) is edit.__code__:
                in_order.move_to_end(key, last=False)
        hooks.enter_context(model.register_forward_hook(end, always_call=True))
        yield
    if ran and not edited:
        raise ValueError(
            f"The model ran, but layer '{layer}' gave no activations, so nothing was changed. Name "
            "a module that the model calls."
        )
