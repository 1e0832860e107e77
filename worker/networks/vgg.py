"""A plain VGG-style network (Simonyan and Zisserman 2015): no shortcuts, and no batch norm."""

import math

from torch import nn


def vgg(shape: tuple[int, ...], classes: int, width: int, depth: int, dropout: float) -> nn.Module:
    """Three stages of `depth` convolutions and a max-pool, of 2, 4 and 8 times `width` channels; two linear layers."""
    layers: list[nn.Module] = []
    channels = shape[2]
    for outputs in (2 * width, 4 * width, 8 * width):
        for _ in range(depth):
            layers += [nn.Conv2d(channels, outputs, 3, padding=1, bias=False), nn.ReLU()]
            channels = outputs
        layers.append(nn.MaxPool2d(2, ceil_mode=True))
    features, hidden = channels * math.ceil(shape[0] / 8) * math.ceil(shape[1] / 8), 16 * width
    head = [
        nn.Linear(features, hidden, bias=False),
        nn.ReLU(),
        nn.Dropout(dropout),
        nn.Linear(hidden, classes, bias=False),
    ]
    return nn.Sequential(*layers, nn.Flatten(), *head)
