from itertools import pairwise
from math import prod

from torch import nn


def mlp(shape: tuple[int, int, int], classes: int, width: int, depth: int) -> nn.Module:
    """The built-in `mlp`, with a bias in every layer."""
    sizes = [prod(shape), *[8 * width] * (depth + 1)]
    hidden = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(sizes[-1], classes))
