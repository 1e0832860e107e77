"""The two residual networks: a stem, three stages of 2, 4 and 8 times `width` channels, and a linear head."""

import math
from collections import OrderedDict
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def skipinit(shape: tuple[int, ...], classes: int, width: int, depth: int, dropout: float) -> nn.Module:
    stem = _conv(shape[2], 2 * width)
    blocks = _stages(SkipInitBlock, width, depth)
    return nn.Sequential(
        OrderedDict(stem=stem, blocks=blocks, relu=nn.ReLU(), head=PooledLinear(8 * width, classes, dropout))
    )


def resnet(shape: tuple[int, ...], classes: int, width: int, depth: int, dropout: float) -> nn.Module:
    stem = nn.Sequential(_conv(shape[2], 2 * width), nn.BatchNorm2d(2 * width, affine=False), nn.ReLU())
    blocks = _stages(BatchNormBlock, width, math.ceil(1.5 * depth))
    return nn.Sequential(OrderedDict(stem=stem, blocks=blocks, head=PooledLinear(8 * width, classes, dropout)))


class SkipInitBlock(nn.Module):
    """x + α·conv(relu(conv(relu(x)))), with α starting at 0 (De and Smith 2020)."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = _conv(inputs, outputs, stride), _conv(outputs, outputs)
        self.alpha = nn.Parameter(torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        branch = self.conv2(self.conv1(x.relu()).relu())
        return _shortcut(x, branch) + self.alpha * branch


class BatchNormBlock(nn.Module):
    """relu(x + BN(conv(relu(BN(conv(x)))))), with no affine parameters (He et al. 2016)."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.norm1 = _conv(inputs, outputs, stride), nn.BatchNorm2d(outputs, affine=False)
        self.conv2, self.norm2 = _conv(outputs, outputs), nn.BatchNorm2d(outputs, affine=False)

    def forward(self, x: Tensor) -> Tensor:
        branch = self.norm2(self.conv2(self.norm1(self.conv1(x)).relu()))
        return (_shortcut(x, branch) + branch).relu()


class PooledLinear(nn.Module):
    def __init__(self, channels: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.dropout, self.linear = nn.Dropout(dropout), nn.Linear(channels, classes, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(self.dropout(x.mean((2, 3))))


def _stages(block: Callable[[int, int, int], nn.Module], width: int, blocks_a_stage: int) -> nn.Sequential:
    blocks, channels = [], 2 * width
    for outputs in (2 * width, 4 * width, 8 * width):
        for _ in range(blocks_a_stage):
            blocks.append(block(channels, outputs, 1 if outputs == channels else 2))
            channels = outputs
    return nn.Sequential(*blocks)


def _shortcut(x: Tensor, branch: Tensor) -> Tensor:
    """x itself, or where a stage begins, every second pixel of it with channels of zeros added."""
    added = branch.shape[1] - x.shape[1]
    return F.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 0, added)) if added else x


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
