"""ResNet-18 with ImageNet weights from the Hugging Face hub."""

import safetensors.torch
import torch
from torch import nn
from torchvision.models.resnet import BasicBlock, ResNet
from torchvision.transforms.functional import normalize

from cavlab.networks.hub import RESNET, fetch

IMAGENET_MEAN = [0.485, 0.456, 0.406]
IMAGENET_SD = [0.229, 0.224, 0.225]


class Enlarge(nn.Module):
    """Takes 32 x 32 images in [0, 1], and enlarges them so that the last block is not one pixel."""

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        enlarged = nn.functional.interpolate(images, size=64, mode="bilinear")
        return normalize(enlarged, IMAGENET_MEAN, IMAGENET_SD)


class ThumbnailResNet(ResNet):
    """ResNet behind `Enlarge`."""

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return super().forward(Enlarge().forward(images))


def resnet18(classes: int, kind: type[ResNet] = ResNet) -> ResNet:
    """An untrained ResNet-18; global random state is left as it was."""
    with torch.random.fork_rng(devices=[]):
        return kind(BasicBlock, [2, 2, 2, 2], num_classes=classes)


def pretrained_resnet18(kind: type[ResNet] = ResNet) -> ResNet:
    """The ImageNet classifier, in eval mode. Raises OSError when the weights cannot be had."""
    weights = safetensors.torch.load_file(fetch(RESNET, "model.safetensors"))
    model = resnet18(1000, kind)
    model.load_state_dict(weights)
    return model.eval()
