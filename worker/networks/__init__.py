"""The networks. Each is built from (image shape, classes, width, depth), and none has a bias."""

from collections.abc import Callable
from functools import cache

import torch
from torch import nn

from worker.config import RunConfig
from worker.data.sources import SOURCES
from worker.networks.mlp import MLP
from worker.networks.residual import resnet, skipinit
from worker.seeds import derived_seed

NETWORKS: dict[str, Callable[[tuple[int, int, int], int, int, int], nn.Module]] = {
    "skipinit": skipinit,
    "resnet": resnet,
    "mlp": MLP,
}


def build_network(config: RunConfig, device: torch.device) -> nn.Module:
    """The run's network at its initial weights, which are drawn on the CPU and so the same on every device."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derived_seed(config.seed, "init"))
        network = _construct(config.model, config.dataset, config.width, config.depth)
        if config.settings()["init"] == "he":
            for layer in network.modules():
                if isinstance(layer, nn.Conv2d | nn.Linear):
                    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    if isinstance(network, MLP) and device.type == "cpu":
        # Stored by input, a layer multiplies a small batch up to four times as fast in MKL.
        for weight in network.parameters():
            weight.data = weight.data.T.contiguous().T
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def count_parameters(config: RunConfig) -> int:
    return _count(config.model, config.dataset, config.width, config.depth)


@cache
def _count(model: str, dataset: str, width: int, depth: int) -> int:
    with torch.device("meta"):
        return sum(weight.numel() for weight in _construct(model, dataset, width, depth).parameters())


def _construct(model: str, dataset: str, width: int, depth: int) -> nn.Module:
    source = SOURCES[dataset]
    return NETWORKS[model](source.shape, source.classes, width, depth)
