"""ResNet-18 on CIFAR-10, with generated images as a declared stand-in.

`python -m cavlab.networks.cifar` fetches and trains ahead of time.
"""

import argparse
import contextlib
import hashlib
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs
import safetensors.torch
import torch
from torch import nn
from torchvision import datasets

from cavlab.networks import hub, patience, shapes
from cavlab.networks.resnet import Enlarge, ThumbnailResNet, pretrained_resnet18, resnet18
from cavlab.networks.training import train

CLASSES = (
    "airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck",
)  # fmt: skip
# Each part's split of CIFAR-10, and which images of each class. The pool is never trained on.
PARTS = {"train": ("train", 0, 1200), "pool": ("train", 1200, 1800), "test": ("test", 0, 500)}
_RECIPE = ("one-cycle AdamW at 64 x 64", hub.RESNET)  # in the cache key: change with the method
_TRAINING: dict = {"epochs": 1, "rate": 0.002, "seed": 0}
_ARCHIVE_BYTES = 170_500_000


@dataclass(frozen=True, eq=False)
class Images:
    """Pictures (n, 3, 32, 32) in [0, 1] and their classes (n,)."""

    pictures: torch.Tensor
    labels: np.ndarray


@dataclass(frozen=True, eq=False)
class Bed:
    """A model and two sets of images that it has not seen. `missing` says why it is a stand-in."""

    name: str
    model: nn.Module
    classes: tuple[str, ...]
    pool: Images
    test: Images
    missing: str = ""


def blueness(pictures: torch.Tensor) -> np.ndarray:
    """Each picture's mean blue minus the mean of its red and green."""
    red, green, blue = pictures.mean(dim=(2, 3)).numpy().T
    return blue - (red + green) / 2


def cache_folder() -> Path:
    """Where downloads and the trained network are kept: CAVLAB_CACHE, or the user's cache."""
    return Path(os.environ.get("CAVLAB_CACHE") or platformdirs.user_cache_dir("cavlab"))


def images(part: str) -> Images:
    """The images of one of the PARTS, in a fixed shuffled order.

    Raises OSError when CIFAR-10 cannot be had, and ValueError when CAVLAB_CIFAR10 is wrong.
    """
    folder, (split, start, stop) = os.environ.get("CAVLAB_CIFAR10"), PARTS[part]
    source = _from_folder(Path(folder).expanduser(), split) if folder else _from_download(split)
    labels = np.array(source.targets)
    if (fewest := np.bincount(labels).min()) < stop:
        raise ValueError(f"{folder}/{split} needs {stop} images per class, but one has {fewest}.")
    rows = np.concatenate([np.flatnonzero(labels == k)[start:stop] for k in range(10)])
    rows = np.random.default_rng(0).permutation(rows)
    pixels = []
    for row in rows:
        try:
            pixels.append(np.asarray(source[row][0]))
        except OSError as error:
            raise ValueError(f"{source.samples[row][0]} cannot be read as an image.") from error
        if pixels[-1].shape != (32, 32, 3):
            raise ValueError(f"{source.samples[row][0]} is not 32 x 32, so it is not CIFAR-10.")
    pictures = torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2).contiguous()
    return Images(pictures / 255, labels[rows])


def _from_folder(folder: Path, split: str) -> datasets.ImageFolder:
    def is_image(path: str) -> bool:
        return datasets.folder.is_image_file(path) and not Path(path).name.startswith(".")

    expected = f"CAVLAB_CIFAR10={folder} must hold {split}/<class>/<image> for {', '.join(CLASSES)}"
    try:
        source = datasets.ImageFolder(folder / split, is_valid_file=is_image)
    except OSError as error:
        raise ValueError(f"{expected}: {error}") from error
    if tuple(source.classes) != CLASSES:
        raise ValueError(f"{expected}; found {', '.join(source.classes)}.")
    return source


def _from_download(split: str) -> datasets.CIFAR10:
    cache, official = cache_folder(), datasets.CIFAR10
    with contextlib.suppress(RuntimeError):  # absent or damaged
        return official(cache, train=split == "train")
    if os.environ.get("CAVLAB_DOWNLOAD") == "0":
        raise OSError("CIFAR-10 is not on this computer and CAVLAB_DOWNLOAD=0 forbids the download")
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            archive = os.path.join(scratch, official.filename)
            statement = f"import urllib.request as r; r.urlretrieve{official.url, archive}"
            patience.download(statement, name="CIFAR-10", folder=Path(scratch), size=_ARCHIVE_BYTES)
            if not datasets.utils.check_md5(archive, official.tgz_md5):
                raise OSError("the archive has the wrong checksum")
            datasets.utils.extract_archive(archive, cache)
    except OSError as error:
        raise OSError(f"CIFAR-10 is not on this computer and {patience.ADVICE}") from error
    return official(cache, train=split == "train")


def adapted_resnet18(data: Images) -> nn.Module:
    """ResNet-18 fine-tuned on `data`, or its cached copy for just these images and this recipe."""
    key = hashlib.sha256(repr((_RECIPE, _TRAINING)).encode())
    key.update(data.pictures.numpy().data)
    key.update(data.labels.data)
    path = cache_folder() / f"resnet18-{key.hexdigest()[:16]}.safetensors"
    try:
        model = resnet18(10, ThumbnailResNet)
        model.load_state_dict(safetensors.torch.load_file(path))
        return model.eval()
    except (FileNotFoundError, safetensors.SafetensorError):
        pass  # absent or cut short: train again

    def build() -> nn.Module:
        pretrained = pretrained_resnet18(ThumbnailResNet)
        pretrained.fc = nn.Linear(512, 10)
        return pretrained

    labels = torch.tensor(data.labels)
    model = train(build, data.pictures, labels, description="Adapting ResNet-18", **_TRAINING)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        safetensors.torch.save_file(model.state_dict(), Path(scratch) / path.name)
        os.replace(Path(scratch) / path.name, path)
    return model


def load() -> Bed:
    """ResNet-18 on CIFAR-10; without the data or the weights, a small CNN on generated images."""
    try:
        model = adapted_resnet18(images("train"))
        return Bed("ResNet-18 on CIFAR-10", model, CLASSES, images("pool"), images("test"))
    except OSError as error:
        return _stand_in(shapes.network(), error)


def load_frozen() -> Bed:
    """As `load`, but the model only makes features: ImageNet's ResNet-18, up to `layer3`.

    The stand-in is an untrained CNN with an output of the same shape.
    """
    try:
        stages = list(pretrained_resnet18().children())[:-3]
        model = nn.Sequential(Enlarge(), *stages).eval().requires_grad_(False)
        return Bed("Frozen ResNet-18 on CIFAR-10", model, CLASSES, images("pool"), images("test"))
    except OSError as error:
        return _stand_in(shapes.random_features(), error)


def _stand_in(model: nn.Module, reason: OSError) -> Bed:
    scenes = shapes.sample(6000, seed=0), shapes.sample(5000, seed=1)
    pool, test = (Images(each.images(), each.shape) for each in scenes)
    name = "Stand-in: small CNN on generated images"
    return Bed(name, model, shapes.CLASSES, pool, test, missing=str(reason))


def main() -> None:
    parser = argparse.ArgumentParser(description="Fetch data and models, and adapt ResNet-18.")
    parser.add_argument("--require", action="store_true", help="fail if any cannot be had")
    required = parser.parse_args().require
    for name in [*hub.FILES, "CIFAR-10"]:
        try:
            for filename in hub.FILES.get(name, []):
                hub.fetch(name, filename)
            if name == "CIFAR-10":
                adapted_resnet18(images("train"))
            print(f"{name} is ready.")
        except (OSError, ValueError) as error:
            if required or isinstance(error, ValueError):
                sys.exit(f"{error}\n{error.__cause__ or ''}".strip())
            print(f"The book will use a stand-in: {error}")


if __name__ == "__main__":
    main()
