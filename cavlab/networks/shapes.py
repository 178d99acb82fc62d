"""Generated images whose shape, colour and texture are known, and a small CNN for them."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from cavlab.networks.training import train

ATTRIBUTES = {
    "shape": ("circle", "square", "triangle"),
    "colour": ("red", "green", "blue"),
    "texture": ("plain", "striped", "dotted"),
}
CLASSES = ATTRIBUTES["shape"]
LAYERS = ("conv1", "conv2", "conv3", "hidden")
SIDE = 32
_PAINTS = np.array([[0.85, 0.25, 0.2], [0.2, 0.7, 0.3], [0.2, 0.35, 0.9]], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Scenes:
    """The descriptions of n images. Each attribute is an (n,) array of indices into ATTRIBUTES."""

    shape: np.ndarray
    colour: np.ndarray
    texture: np.ndarray
    seed: int  # fixes all the rest: place, size, tilt, shade, background and noise

    def changed(self, **attributes: str) -> "Scenes":
        """The same scenes with, say, `colour="blue"`, and everything else as it was."""
        changes: dict = {
            name: np.full(len(self.shape), _index(name, value))
            for name, value in attributes.items()
        }
        return replace(self, **changes)

    def has(self, attribute: str, value: str) -> np.ndarray:
        """Which scenes have, say, `"texture", "striped"`: (n,) booleans."""
        wanted = _index(attribute, value)
        return getattr(self, attribute) == wanted

    def images(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """Draw the scenes: (n, 3, 32, 32) in [0, 1]."""
        rng, n = np.random.default_rng(self.seed), len(self.shape)

        def uniform(low: float, high: float, channels: int = 1) -> Tensor:
            return torch.tensor(rng.uniform(low, high, (n, channels, 1, 1)), dtype=dtype)

        def among(choice: np.ndarray, first: Tensor, second: Tensor, third: Tensor) -> Tensor:
            which = torch.tensor(choice).view(n, 1, 1, 1)
            return torch.where(which == 0, first, torch.where(which == 1, second, third))

        pixels = torch.arange(SIDE) - (SIDE - 1) / 2
        right, down = pixels - uniform(-4, 4), pixels[:, None] - uniform(-4, 4)
        tilt, radius = uniform(-0.3, 0.3), uniform(8, 11)
        x, y = right * tilt.cos() + down * tilt.sin(), down * tilt.cos() - right * tilt.sin()
        distance = among(
            self.shape,
            torch.hypot(x, y),
            torch.maximum(x.abs(), y.abs()) / 0.88,
            torch.maximum(y, 0.87 * x.abs() - 0.5 * y) / 0.66,
        )
        inside = (radius - distance + 0.5).clamp(0, 1)
        ink = among(
            self.texture,
            torch.zeros(()),
            torch.sin(1.1 * (x + y)).mul(2).clamp(0, 1),
            (torch.cos(1.2 * x) + torch.cos(1.2 * y) - 0.7).mul(2).clamp(0, 1),
        )
        paint = torch.tensor(_PAINTS[self.colour]).view(n, 3, 1, 1) + uniform(-0.2, 0.2, 3)
        background = uniform(0.55, 0.85) + uniform(-0.12, 0.12, 3)
        noise = torch.from_numpy(rng.standard_normal((n, 1, SIDE, SIDE), dtype=np.float32))
        picture = torch.lerp(background, paint * (1 - 0.7 * ink), inside)
        return picture.add_(noise, alpha=0.04).clamp_(0, 1)


def _index(attribute: str, value: str) -> int:
    if value not in ATTRIBUTES.get(attribute, ()):
        raise ValueError(f"There is no {attribute}={value!r}; the attributes are {ATTRIBUTES}.")
    return ATTRIBUTES[attribute].index(value)


def sample(n: int, *, seed: int, **allowed: str | Sequence[str]) -> Scenes:
    """n random scenes. `colour="red"` or `colour=["red", "green"]` restricts an attribute."""
    rng = np.random.default_rng(seed)
    drawn = {}
    for name, values in (ATTRIBUTES | allowed).items():
        indices = [_index(name, v) for v in ([values] if isinstance(values, str) else values)]
        drawn[name] = rng.choice(indices, n)
    return Scenes(seed=int(rng.integers(2**63)), **drawn)


def random_features() -> nn.Module:
    """Three frozen blocks with random weights, from an image to (256, 4, 4)."""
    blocks: list[nn.Module] = []
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        for sizes in (3, 32), (32, 64), (64, 256):
            convolution = nn.Conv2d(*sizes, 3, 2, padding=1, bias=False, padding_mode="replicate")
            convolution.weight.sub_(convolution.weight.mean((1, 2, 3), keepdim=True)).mul_(3)
            blocks += [convolution, nn.ReLU()]
    return nn.Sequential(*blocks).eval().requires_grad_(False)


def network(*, shortcut: float = 0.7, seed: int = 0) -> nn.Module:
    """A CNN that names the shape, trained in seconds.

    A share `shortcut` of its training images is painted by shape (red circles, green squares, blue
    triangles) and the rest at random, so it learns to use colour too. Texture tells it nothing.
    """
    # In float32, rounding that differs between CPUs and thread counts grows into another network.
    exact: dict = {"dtype": torch.float64}

    def block(channels_in: int, channels_out: int) -> nn.Module:
        convolution = nn.Conv2d(channels_in, channels_out, 3, stride=2, padding=1, **exact)
        return nn.Sequential(convolution, nn.BatchNorm2d(channels_out, **exact), nn.ReLU())

    def build() -> nn.Module:
        hidden = nn.Sequential(nn.Flatten(), nn.Linear(512, 64, **exact), nn.ReLU())
        blocks = [
            block(3, 8),
            block(8, 16),
            block(16, 32),
            hidden,
            nn.Linear(64, len(CLASSES), **exact),
        ]
        return nn.Sequential(OrderedDict(zip([*LAYERS, "logits"], blocks, strict=True)))

    scenes = sample(5000, seed=1_000_000 + seed)  # far from the seeds that readers will type
    painted = np.arange(5000) < shortcut * 5000
    scenes = replace(scenes, colour=np.where(painted, scenes.shape, scenes.colour))
    images, labels = scenes.images(**exact), torch.tensor(scenes.shape)
    return train(build, images, labels, epochs=4, rate=0.01, seed=seed).float()
