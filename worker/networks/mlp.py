"""The fully connected networks."""

import math
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F


def mlp(shape: tuple[int, ...], classes: int, width: int, depth: int, dropout: float) -> nn.Module:
    """The pixels to 8·width units, `depth` more layers of as many, then the classes."""
    return MLP([math.prod(shape), *[8 * width] * (depth + 1), classes], dropout)


def shallow(shape: tuple[int, ...], classes: int, width: int, depth: int, dropout: float) -> nn.Module:
    """One hidden layer of `width` units."""
    return MLP([math.prod(shape), width, classes], dropout)


class MLP(nn.Module):
    def __init__(self, sizes: list[int], dropout: float) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(inputs, outputs, bias=False) for inputs, outputs in pairwise(sizes))
        self.dropout = dropout

    def forward(self, inputs: Tensor) -> Tensor:
        *hidden, last = self.layers
        # Images in the order in which their pixels lie in memory.
        x = inputs.permute(0, 2, 3, 1).flatten(1) if inputs.ndim == 4 else inputs.reshape(len(inputs), -1)
        for layer in hidden:
            x = F.dropout(layer(x).relu(), self.dropout, self.training)
        return last(x)
