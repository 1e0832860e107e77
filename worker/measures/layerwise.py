"""Sums of the gᵢ from one ordinary backward pass, given each layer's input a and the gradient δ at its output.

For the built-in networks only: it trusts that each layer is called once, has no bias, and keeps its output.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gensweep.worker.data.examples import Examples
from gensweep.worker.inputs import averaged_outputs
from gensweep.worker.memory import fitting_batch
from gensweep.worker.networks.mlp import MLP
from gensweep.worker.networks.residual import SkipInitBlock

Seen = dict[nn.Module, tuple[Tensor, Tensor]]  # each layer's input and output
IMAGES = {"cpu": 16, "cuda": 256}  # the most at a time; 64 times as many where there is no convolution
COPIES = 4  # of a backward pass's activations: with them go each layer's output, its δ, and one layer's patches


class Sums(NamedTuple):
    squares: Tensor  # each example's ‖gᵢ‖²
    total: Tensor  # Σgᵢ, flat, in the order of the network's weights
    along: Tensor  # each example's θ·gᵢ


def layerwise_sums(network: nn.Module, examples: Examples, index: Tensor) -> Iterator[Sums]:
    """For one chunk of `index` after another."""
    most = IMAGES[examples.device.type] * (64 if isinstance(network, MLP) else 1)
    size = fitting_batch(network, examples, most, backward=True, copies=COPIES)
    layers, seen = [layer for layer in network.modules() if type(layer) in RULES], Seen()
    hooks = [layer.register_forward_hook(lambda m, a, z: seen.update({m: (a[0].detach(), z)})) for layer in layers]
    try:
        for inputs, labels in examples.batches(size, index):
            loss = examples.task.losses(averaged_outputs(network, inputs), labels).sum()
            deltas = torch.autograd.grad(loss, [seen[layer][1] for layer in layers])
            with torch.no_grad():
                parts = [RULES[type(m)](m, seen, delta, len(labels)) for m, delta in zip(layers, deltas, strict=True)]
            squares, totals, along = zip(*parts, strict=True)
            total = torch.cat([part.flatten() for part in totals])
            yield Sums(torch.stack(squares).sum(0), total, torch.stack(along).double().sum(0))
    finally:
        for hook in hooks:
            hook.remove()


def _linear(layer: nn.Linear, seen: Seen, delta: Tensor, count: int) -> Sums:
    """gᵢ = Σ δaᵀ over the views, so ‖gᵢ‖² = Σ (δ·δ′)(a·a′) over pairs of views, and gᵢ is never formed."""
    inputs, outputs = seen[layer]
    squares = (_products(delta, count) * _products(inputs, count)).sum((1, 2))
    return Sums(squares, delta.T @ inputs, (delta * outputs).reshape(count, -1).sum(1))


def _products(rows: Tensor, count: int) -> Tensor:
    if len(rows) == count:
        return rows.norm(dim=1).double().square().view(count, 1, 1)
    views = rows.reshape(count, -1, 1, rows.shape[1])
    return (views * views.transpose(1, 2)).sum(3).double()


def _convolution(layer: Any, seen: Seen, delta: Tensor, count: int) -> Sums:
    """gᵢ = Σ δ·patchᵀ over the positions and views."""
    (height, width), (down, right), (top, left) = layer.kernel_size, layer.stride, layer.padding
    padded = F.pad(seen[layer][0].permute(0, 2, 3, 1), (0, 0, left, left, top, top))
    patches = padded.unfold(1, height, down).unfold(2, width, right).permute(0, 1, 2, 4, 5, 3)
    deltas = delta.permute(0, 2, 3, 1).reshape(count, -1, layer.out_channels)
    gradients = deltas.mT @ patches.reshape(count, deltas.shape[1], -1)
    total = gradients.sum(0).view(layer.out_channels, height, width, -1).permute(0, 3, 1, 2)
    along = gradients.flatten(1) @ layer.weight.permute(0, 2, 3, 1).flatten()
    return Sums(gradients.norm(dim=2).double().square().sum(1), total, along)


def _alpha(block: SkipInitBlock, seen: Seen, delta: Tensor, count: int) -> Sums:
    gradients = (delta * seen[block.conv2][1]).sum((1, 2, 3)).view(count, -1).sum(1)
    return Sums(gradients.double().square(), gradients.sum(), block.alpha * gradients)


RULES: dict[type, Callable[[Any, Seen, Tensor, int], Sums]] = {
    nn.Linear: _linear,
    nn.Conv2d: _convolution,
    SkipInitBlock: _alpha,
}
