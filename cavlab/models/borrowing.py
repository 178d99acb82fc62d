"""Use someone's model and hand it back as it was."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any
from zlib import crc32

import numpy as np
import torch
from torch import nn


def placement(model: nn.Module) -> tuple[torch.device | None, torch.dtype | None]:
    """The device and floating-point type of the model's first weights; None if it has none."""
    weights = (x for x in chain(model.parameters(), model.buffers()) if x.is_floating_point())
    first = next(weights, None)
    return (None, None) if first is None else (first.device, first.dtype)


def raw_bytes(x: torch.Tensor) -> memoryview:
    """The bytes of a tensor of any type, on any device."""
    return x.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data


def weights_digest(model: nn.Module) -> dict[str, int]:
    """Checksums, the same on every device: one of the parameters, one of each saved buffer."""
    saved = {id(x) for x in model.state_dict(keep_vars=True).values()}
    digest, preceding = {"parameters": 0}, 0
    for parameter in model.parameters():
        digest["parameters"] = crc32(raw_bytes(parameter), digest["parameters"])
    for module in model.modules():
        preceding += len(module._parameters)  # unlike a module's name, no wrapper changes this
        for name, x in module.named_buffers(recurse=False):
            if id(x) in saved and name != "num_batches_tracked":
                key = f"{preceding} {name} {list(x.shape)}"
                digest[key] = crc32(raw_bytes(x), digest.get(key, 0))
    return digest


def changed_weights(model: nn.Module, digest: dict[str, int]) -> set[tuple[str, int]]:
    """The model's checksums that contradict `digest`. A buffer that it lacks may be a cache."""
    return {(key, x) for key, x in weights_digest(model).items() if digest.get(key, x) != x}


@contextmanager
def hookable() -> Iterator[None]:
    """No compiler and no fused attention: both skip hooks, and the latter nests its tensors."""
    with ExitStack() as undo:
        if "torch._dynamo" in sys.modules:  # slow to import, and loaded if anything is compiled
            undo.enter_context(torch.compiler.set_stance("force_eager"))
        attention = torch.backends.mha
        undo.callback(attention.set_fastpath_enabled, attention.get_fastpath_enabled())
        attention.set_fastpath_enabled(False)
        yield


@contextmanager
def borrowed(model: nn.Module) -> Iterator[None]:
    """Eval mode, frozen weights and no compiler; all is put back, come what may."""
    with ExitStack() as undo:

        def change(owner: object, attribute: str, value: object) -> None:
            undo.callback(setattr, owner, attribute, getattr(owner, attribute))
            setattr(owner, attribute, value)

        undo.enter_context(torch.inference_mode(False))
        undo.enter_context(hookable())
        if any(isinstance(module, nn.RNNBase) for module in model.modules()):
            change(torch.backends.cudnn, "enabled", False)  # it has no backward in eval mode
        for module in model.modules():
            if module._buffers:  # a cache goes back together with the attributes that describe it
                undo.callback(vars(module).update, dict(vars(module)))
            change(module, "training", False)
            for key, buffer in list(module._buffers.items()):
                change(module, key, buffer if buffer is None else buffer.clone())
            for key, weight in list(module.named_parameters(recurse=False, remove_duplicate=False)):
                if weight.is_inference():  # autograd takes only a copy of these
                    change(module, key, nn.Parameter(weight.clone()))
                change(getattr(module, key), "requires_grad", False)
        yield


class Generators:
    """Seeded states that stand in for the global generators, and carry on at the next `with`."""

    def __init__(self, seed: int, device: torch.device | None) -> None:
        self._places: list[tuple[Any, Any]] = [
            (random.getstate, random.setstate),
            (np.random.get_state, np.random.set_state),  # noqa: NPY002
            (torch.get_rng_state, torch.set_rng_state),
        ]
        self._states: list[Any] = [
            random.Random(seed).getstate(),
            np.random.RandomState([seed]).get_state(),
            torch.Generator().manual_seed(seed).get_state(),
        ]
        if device and device.type not in ("cpu", "meta"):
            on = torch.get_device_module(device)
            self._places += [
                (lambda: on.get_rng_state(device), lambda x: on.set_rng_state(x, device))
            ]
            self._states += [torch.Generator(device).manual_seed(seed).get_state()]

    def _swap(self, *error: object) -> None:
        states, self._states = self._states, [get() for get, _ in self._places]
        for (_, put), state in zip(self._places, states, strict=True):
            put(state)

    __enter__ = __exit__ = _swap
