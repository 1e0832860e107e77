"""The fully connected network."""

import math
from itertools import pairwise

from torch import Tensor, nn


class MLP(nn.Module):
    """The pixels to 8·width units, `depth` more layers of as many, then the classes."""

    def __init__(self, shape: tuple[int, int, int], classes: int, width: int, depth: int) -> None:
        super().__init__()
        sizes = [math.prod(shape), *[8 * width] * (depth + 1), classes]
        self.layers = nn.ModuleList(nn.Linear(inputs, outputs, bias=False) for inputs, outputs in pairwise(sizes))

    def forward(self, images: Tensor) -> Tensor:
        *hidden, last = self.layers
        x = images.permute(0, 2, 3, 1).flatten(1)  # the order in which the pixels lie in memory
        for layer in hidden:
            x = layer(x).relu()
        return last(x)
