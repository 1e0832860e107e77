"""The networks. Each built-in one is made from (image shape, classes, width, depth, dropout)."""

from collections.abc import Callable
from functools import cache

import torch
from torch import nn

from gensweep.worker.config import RunConfig
from gensweep.worker.data.cache import describe
from gensweep.worker.data.info import DatasetInfo
from gensweep.worker.networks.mlp import MLP, mlp, shallow
from gensweep.worker.networks.residual import resnet, skipinit
from gensweep.worker.networks.user_network import user_network
from gensweep.worker.networks.vgg import vgg
from gensweep.worker.seeds import derived_seed, seeded

CPU = torch.device("cpu")
NETWORKS: dict[str, Callable[[tuple[int, ...], int, int, int, float], nn.Module]] = {
    "skipinit": skipinit,
    "resnet": resnet,
    "mlp": mlp,
    "vgg": vgg,
    "shallow": shallow,
}


def build_network(config: RunConfig, device: torch.device, info: DatasetInfo | None = None) -> nn.Module:
    """The run's network at its initial weights, which are drawn on the CPU and so the same on every device."""
    info = info or describe(config.dataset_spec)
    if config.model not in NETWORKS:
        count_parameters(config, info)  # a first call may import modules that draw or seed, so it must not be a run's
    with seeded(derived_seed(config.seed, "init"), CPU):
        network = _construct(config, info)
        if config.settings()["init"] == "he":
            for layer in _weighted_layers(network):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        elif config.bias and config.model in NETWORKS:
            for layer in _weighted_layers(network):  # last, so that the weights are those of the run without biases
                bound = layer.weight[0].numel() ** -0.5
                nn.init.uniform_(layer.get_parameter("bias"), -bound, bound)
    if config.model not in NETWORKS:
        return network.to(device)
    if isinstance(network, MLP) and device.type == "cpu" and config.precision != "bf16":
        # Stored by input, a layer multiplies a small float32 batch up to four times as fast in MKL.
        for layer in _weighted_layers(network):
            layer.weight.data = layer.weight.data.T.contiguous().T
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def trainable(network: nn.Module) -> list[torch.Tensor]:
    """θ: a user's network may have frozen some of its weights."""
    return [weight for weight in network.parameters() if weight.requires_grad]


def architecture(config: RunConfig) -> RunConfig:
    """Only the settings that the network is built from, so that what is worked out for it can be cached."""
    return RunConfig(model=config.model, width=config.width, depth=config.depth, bias=config.bias, own=config.own)


def count_parameters(config: RunConfig, info: DatasetInfo | None = None) -> int:
    return _count(architecture(config), info or describe(config.dataset_spec))


@cache
def _count(config: RunConfig, info: DatasetInfo) -> int:
    with seeded(0, CPU), torch.device("meta" if config.model in NETWORKS else "cpu"):
        return sum(weight.numel() for weight in trainable(_construct(config, info)))


def _construct(config: RunConfig, info: DatasetInfo) -> nn.Module:
    if config.model not in NETWORKS:
        return user_network(config, info)
    network = NETWORKS[config.model](info.shape, info.classes, config.width, config.depth, config.dropout)
    if config.bias:
        for layer in _weighted_layers(network):
            layer.bias = nn.Parameter(layer.weight.new_zeros(len(layer.weight)))
    return network


def _weighted_layers(network: nn.Module) -> list[nn.Conv2d | nn.Linear]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
