"""The built-in `skipinit` as a user would write it, with classes of its own and torch's usual layout."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.zeros(()))
        self.first = nn.Conv2d(inputs, outputs, 3, outputs // inputs, padding=1, bias=False)
        self.second = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.added = outputs - inputs

    def forward(self, x: Tensor) -> Tensor:
        out = self.alpha * self.second(F.relu(self.first(F.relu(x)), inplace=True))
        out += F.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 0, self.added)) if self.added else x
        return out


class Twin(nn.Module):
    def __init__(self, colours: int, channels: list[int], classes: int) -> None:
        super().__init__()
        self.stem = nn.Conv2d(colours, channels[0], 3, padding=1, bias=False)
        self.blocks = nn.ModuleList(map(Block, channels, channels[1:]))
        self.head = nn.Linear(channels[-1], classes, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        for block in self.blocks:
            x = block(x)
        return self.head(F.adaptive_avg_pool2d(F.relu(x), 1).view(len(x), -1))


def twin_of(ours: Any) -> nn.Module:
    """With the same weights, on the same device, in evaluation mode."""
    channels = [ours.stem.out_channels, *(block.conv2.out_channels for block in ours.blocks)]
    twin = Twin(ours.stem.in_channels, channels, ours.head.linear.out_features)
    twin.load_state_dict(dict(zip(twin.state_dict(), ours.state_dict().values(), strict=True)))
    return twin.to(ours.stem.weight.device).eval()
