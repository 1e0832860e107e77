"""Frozen batch norms, such as torchvision's. They never call `F.batch_norm`, but compute x·scale + shift themselves."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

PRODUCTS = {torch.mul, Tensor.mul, Tensor.mul_}
SUMS = {torch.add, Tensor.add, Tensor.add_, torch.sub, Tensor.sub, Tensor.sub_}


def has_statistics(layer: nn.Module) -> bool:
    """Whether it is a batch norm, frozen or not. The frozen ones have no class in common."""
    return all(isinstance(getattr(layer, name, None), Tensor) for name in ("running_mean", "running_var"))


class NormConstants:
    """The tensors that a forward pass makes of batch norms' buffers alone. Call `follow` for each call of torch."""

    def __init__(self, network: nn.Module) -> None:
        norms = list(filter(has_statistics, network.modules()))
        # The tensors are kept, so that no other gets their ids.
        self._constants = {id(buffer): buffer for norm in norms for buffer in norm.buffers(recurse=False)}
        self._of_variance = {id(norm.running_var) for norm in norms}

    def __contains__(self, tensor: Tensor) -> bool:
        return id(tensor) in self._constants

    def follow(self, given: Sequence[Tensor], made: Sequence[Tensor]) -> None:
        if given and all(tensor in self for tensor in given):
            self._constants |= {id(tensor): tensor for tensor in made}
            if self._has_variance(given):
                self._of_variance.update(map(id, made))

    def is_scaling(self, function: object, given: Sequence[Tensor]) -> bool:
        """Whether this call applies a batch norm's variance to something other than a constant."""
        return function not in SUMS and self._has_variance(given) and not all(tensor in self for tensor in given)

    def _has_variance(self, tensors: Sequence[Tensor]) -> bool:
        return not self._of_variance.isdisjoint(map(id, tensors))
