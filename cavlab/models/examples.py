"""Examples as people keep them, turned into batches that a model can take."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, IterableDataset

from cavlab.models.borrowing import raw_bytes
from cavlab.models.containers import LABELS, Raw, count_of, inputs_of
from cavlab.models.image_files import image_files, read_image, upright
from cavlab.models.outputs import map_tensors, tensors_in
from cavlab.models.texts import is_text

Input = torch.Tensor | dict[str, torch.Tensor]
Transform = Callable[[Any], Any]


@dataclass(frozen=True)
class Example:
    """What the model takes, and the file or the text that it was made from."""

    value: Input
    source: Path | str | None = None

    @property
    def shape(self) -> Any:
        return map_tensors(self.value, torch.Tensor.size)

    def digest(self) -> int:
        """Equal for equal examples within one process."""
        return hash(tuple(bytes(raw_bytes(x)) for x in tensors_in(self.value)))


class Examples:
    """A tensor, array, table, dict of tensors, dataset, loader, list or folder.

    `transform` turns images, files and texts into tensors; numbers are taken as they are.
    `count` is None when the number of examples is not known in advance.
    """

    def __init__(self, data: Any, name: str, transform: Transform | None = None) -> None:
        if isinstance(data, str | os.PathLike):
            data = image_files(Path(data))
        if not isinstance(data, Iterable | Dataset) or isinstance(data, Set):
            raise TypeError(f"{name} is a {type(data).__name__}; pass examples in a list.")
        self.name, self.count = name, count_of(data, name)
        self.columns = list(getattr(data, "columns", []))
        self.may_hold_batches = isinstance(data, Iterator | IterableDataset | tuple)
        self._data, self._transform = data, transform
        self._as_rgb = {"RGB": True, "P": True}  # by mode; a palette's indices are not pixels

    def seed(self) -> int:
        """For what is drawn on the fly: from the name, and from a dataset's first example."""
        data = self._data.dataset if isinstance(self._data, DataLoader) else self._data
        first = None
        with suppress(ValueError, TypeError):  # not numbers, or not yet
            if self.count and not isinstance(data, Iterable):
                first = self._tensors(next(inputs_of(data, self.name)))
        return crc32(b"".join([ascii(self.name).encode(), *map(raw_bytes, tensors_in(first))]))

    def batches(self, batch_size: int, run: Callable[[Input], Any]) -> Iterator[list[Example]]:
        """At most `batch_size` texts, or examples of one shape. `run` tries one on the model."""
        if batch_size < 1:
            raise ValueError(f"batch_size is {batch_size}; it must be at least 1.")
        batch: list[Example] = []
        untransformed: list[float] = []
        shape = None
        for item in inputs_of(self._data, self.name):
            if isinstance(item, Raw):
                value = self._transformed(item if isinstance(item, str) else self._image(item, run))
                example = Example(value, item if isinstance(item, Path | str) else None)
            else:
                example = Example(self._tensors(item))
                untransformed += _extremes(example.value) if self._transform else []
            before, shape = shape, list(example.value) if is_text(example.value) else example.shape
            if batch and (len(batch) == batch_size or shape != before):
                yield batch
                batch = []
            batch.append(example)
        if not batch:
            raise ValueError(f"{self.name} holds no examples.")
        if untransformed:
            self._check_scale(_scale(untransformed))
        yield batch

    def _image(self, source: Path | Image.Image, run: Callable[[Input], Any]) -> Image.Image:
        """In RGB, unless the model cannot take that."""
        image = upright(source)
        if image.mode not in self._as_rgb:
            self._as_rgb[image.mode] = False
            with suppress(ValueError):
                run(self._transformed(read_image(image)))
                self._as_rgb[image.mode] = True
        return read_image(image) if self._as_rgb[image.mode] else image

    def _transformed(self, item: str | Image.Image) -> Input:
        if self._transform is None:
            raise ValueError(
                f"{self.name} holds images or texts. Pass transform=, the function that turns one "
                "of them into the model's input, as in training."
            )
        try:
            value = self._tensors(self._transform(item))
        except Exception as error:
            raise ValueError(
                f"transform makes no input of {item!r:.200} in {self.name}: {error}\nIt gets a "
                "string as it is, and a pathlib.Path as a PIL image; it must return numbers."
            ) from error
        if isinstance(value, dict):  # Hugging Face processors return a batch of one
            return {k: x[0] if x.ndim in (2, 4) and len(x) == 1 else x for k, x in value.items()}
        return value

    def _tensors(self, item: Any) -> Any:
        if isinstance(item, Mapping):
            kept = (k for k in item if k not in LABELS and not isinstance(item[k], str))
            return {key: self._tensors(item[key]) for key in kept}
        if isinstance(item, torch.Tensor):
            return item.detach()
        array = np.array(item)  # a copy, which also serves read-only and reversed arrays
        if array.dtype.kind not in "fiubc" or isinstance(item, Image.Image):
            raise ValueError(f"{self.name} holds {item!r:.60}, where a tensor is needed.")
        return torch.from_numpy(array)

    def _check_scale(self, found: str) -> None:
        """Numbers skip the transform, so they must be on the scale that it gives a picture."""
        cards = Image.new("RGB", (256, 256)), Image.linear_gradient("L").convert("RGB")
        expected = "not made for pictures"
        with suppress(ValueError):
            expected = _scale([x for card in cards for x in _extremes(self._transformed(card))])
        if found != expected:
            raise ValueError(
                f"{self.name} holds numbers, which skip transform. They are {found}, and transform "
                f"is {expected}. Prepare them as it would; if every set is ready, leave it out."
            )


def _extremes(value: Input) -> list[float]:
    """The lowest and highest value of an input that may be a picture; token ids have none."""
    x = next(tensors_in(value), torch.tensor(0))
    return [*map(float, x.aminmax())] if x.is_floating_point() or x.dtype == torch.uint8 else []


def _scale(values: list[float]) -> str:
    low, high = min(values), max(values)
    if low > -0.25 and high < 1.25:  # bicubic resizing overshoots
        return "scaled 0 to 1"
    return "scaled 0 to 255" if low > -0.25 * high and high > 16 else "normalised"
