"""Pruned weights, which stay at zero whatever the optimiser."""

from collections.abc import Collection, Mapping
from functools import partial

import torch
from torch import Tensor, nn


class Masks:
    """Nothing is pruned until `prune`. The masks stay at one place on the device, so a captured step follows them.

    A pruned weight gets no gradient, so SAM's ascent, clipping and line searches do not see it. Noise and momentum move
    it even so, which `apply` takes back.
    """

    def __init__(self, network: nn.Module, names: Collection[str]) -> None:
        self._weights = {name: network.get_parameter(name) for name in names}
        self._masks = {name: torch.ones_like(weight) for name, weight in self._weights.items()}
        for name, weight in self._weights.items():
            weight.register_hook(partial(_masked, self._masks[name]))

    def prune(self, masks: Mapping[str, Tensor]) -> None:
        for name, mask in masks.items():
            self._masks[name].copy_(mask)
        self.apply()

    def apply(self, *_: object) -> None:
        """It can serve as a hook. Through `.data`, since a graph that awaits its backward pass must stay valid."""
        for name, weight in self._weights.items():
            weight.data.mul_(self._masks[name])


def _masked(mask: Tensor, gradient: Tensor | None) -> Tensor | None:
    return None if gradient is None else gradient * mask
