"""A prototype: runs that differ only in their learning rate, as one network of grouped convolutions.

They share a seed, and so their initial weights and their batches. It knows the two residual networks under plain SGD.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gensweep.worker.config import RunConfig
from gensweep.worker.data.examples import Examples
from gensweep.worker.networks import build_network
from gensweep.worker.networks.residual import SkipInitBlock
from gensweep.worker.precision import autocast
from gensweep.worker.training.optimizers import SGD
from gensweep.worker.training.steps import Steps


def stacked_steps(config: RunConfig, rates: Sequence[float], examples: Examples) -> Steps:
    """Its `loss_sum` has an entry for each of `rates`."""
    network = StackedNetwork(build_network(config, torch.device("cpu")), len(rates))
    steps = Steps(config, network.to(examples.device, memory_format=torch.channels_last), examples)  # type: ignore[call-overload]
    weights, optimizer = list(network.parameters()), steps.optimizer
    assert isinstance(optimizer, SGD)
    shares = torch.tensor([rate / config.lr for rate in rates], device=examples.device)

    def update(inputs: Tensor, labels: Tensor) -> Tensor:
        with autocast(config.precision, inputs.device):
            logits = network(inputs[:, 0])
        losses = F.cross_entropy(logits.float(), labels[:, None].expand(-1, len(rates)), reduction="none").mean(0)
        # No weight is shared, so to scale a run's loss is to scale its learning rate.
        optimizer.step(torch.autograd.grad((losses * shares).sum(), weights))
        return losses.detach()

    steps.update, steps.loss_sum = update, steps.loss_sum.repeat(len(rates))
    return steps


class StackedNetwork(nn.Module):
    """Each run has a stretch of the channels. Gives logits as (images, classes, runs)."""

    def __init__(self, single: Any, runs: int) -> None:
        super().__init__()
        self.runs, self.has_norms = runs, isinstance(single.stem, nn.Sequential)
        self.stem = _stacked(single.stem[0] if self.has_norms else single.stem, runs, groups=1)  # one input for all
        self.norm = nn.BatchNorm2d(self.stem.out_channels, affine=False) if self.has_norms else None
        self.blocks = nn.Sequential(*(StackedBlock(block, runs) for block in single.blocks))
        self.head = nn.Parameter(single.head.linear.weight.detach().repeat(runs, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        x = self.stem(images)
        x = self.blocks(self.norm(x).relu()) if self.norm else self.blocks(x).relu()
        features = x.mean((2, 3)).unflatten(1, (self.runs, -1))
        return (self.head @ features.permute(1, 2, 0)).permute(2, 1, 0)


class StackedBlock(nn.Module):
    def __init__(self, single: Any, runs: int) -> None:
        super().__init__()
        self.runs, self.is_skipinit = runs, isinstance(single, SkipInitBlock)
        self.conv1, self.conv2 = _stacked(single.conv1, runs, runs), _stacked(single.conv2, runs, runs)
        if self.is_skipinit:
            self.alpha = nn.Parameter(single.alpha.detach().repeat(runs, 1))
        else:
            self.norm1, self.norm2 = (nn.BatchNorm2d(self.conv2.out_channels, affine=False) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        if self.is_skipinit:
            branch = self._by_run(self.conv2(self.conv1(x.relu()).relu()))
            branch = self.alpha.to(branch.dtype) * branch
        else:
            branch = self._by_run(self.norm2(self.conv2(self.norm1(self.conv1(x)).relu())))
        shortcut = self._by_run(x)
        if added := branch.shape[-1] - shortcut.shape[-1]:
            shortcut = F.pad(shortcut[:, ::2, ::2], (0, added))
        total = (shortcut + branch).flatten(3).movedim(3, 1)
        return total if self.is_skipinit else total.relu()

    def _by_run(self, x: Tensor) -> Tensor:
        """(images, height, width, runs, channels), which is how they lie in memory."""
        return x.movedim(1, 3).unflatten(3, (self.runs, -1))


def _stacked(single: Any, runs: int, groups: int) -> nn.Conv2d:
    inputs, outputs = single.in_channels * groups, single.out_channels * runs
    layer = nn.Conv2d(inputs, outputs, single.kernel_size, single.stride, single.padding, groups=groups, bias=False)
    layer.weight = nn.Parameter(single.weight.detach().repeat(runs, 1, 1, 1))
    return layer
