"""Global magnitude pruning: the smallest weights go first, in whichever layer they are."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd

from gensweep.errors import Undefined
from gensweep.worker.networks import trainable


def prunable(network: nn.Module) -> list[Tensor]:
    """The trainable matrices and kernels, so neither biases nor a normalisation's gains."""
    layers = (layer for layer in network.modules() if isinstance(layer, nn.Linear | _ConvNd | nn.Embedding))
    if any(not isinstance(layer.weight, nn.Parameter) and trainable(layer) for layer in layers):
        raise Undefined("a layer's weights are computed from others, as by weight norm, so none can be pruned alone")
    if not (weights := [weight for weight in trainable(network) if weight.ndim > 1]):
        raise Undefined("the network has no trainable matrix or kernel")
    return weights


def magnitude_ranks(weights: Sequence[Tensor]) -> list[Tensor]:
    """Each entry's place among all, from the least magnitude up. So the mask `rank >= count` prunes exactly `count`."""
    order = torch.cat([weight.detach().abs().flatten() for weight in weights]).argsort(stable=True)
    ranks = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=order.device))
    parts = ranks.split([weight.numel() for weight in weights])
    return [part.view(weight.shape) for part, weight in zip(parts, weights, strict=True)]
