"""Plain SGD on a ReLU network without autograd, which on a CPU takes most of a small batch's time."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gensweep.worker.config import RunConfig
from gensweep.worker.data.examples import Examples
from gensweep.worker.data.images import ImageExamples
from gensweep.worker.networks.mlp import MLP

Layer = tuple[Tensor, Tensor | None]  # a weight, and its bias


def can_fuse(config: RunConfig, network: nn.Module, examples: Examples) -> bool:
    """Whether `fused_update` is this run's step."""
    is_plain_sgd = (config.optimizer, config.schedule) == ("sgd", "constant")
    has_extras = config.momentum or config.warmup_epochs or config.label_smoothing or config.objective
    is_plain_data = isinstance(examples, ImageExamples) and examples.task.is_softmax_classification
    is_plain_pass = examples.device.type == "cpu" and config.precision != "bf16" and config.views == 1
    return is_plain_sgd and not has_extras and is_plain_data and is_plain_pass and _is_plain_mlp(network)


def _is_plain_mlp(network: nn.Module) -> bool:
    """Linear layers and ReLUs, with no hook that the fused step would skip."""
    if type(network) is not MLP or network.dropout:
        return False
    if any(module._forward_pre_hooks or module._forward_hooks for module in network.modules()):
        return False
    is_all_trained = all(weight.requires_grad for weight in network.parameters())
    return is_all_trained and all(type(layer) is nn.Linear for layer in network.layers)


def layers_of(network: nn.Module) -> list[Layer]:
    linear = (module for module in network.modules() if isinstance(module, nn.Linear))
    return [(layer.weight.detach(), None if layer.bias is None else layer.bias.detach()) for layer in linear]


@torch.inference_mode()
def fused_update(layers: list[Layer], lr: float, kept: float, inputs: Tensor, labels: Tensor) -> Tensor:
    """Each gradient δᵀa is added to its weights as it is multiplied, and never stored."""
    activations = [inputs.permute(0, 1, 3, 4, 2).flatten(1)]
    for layer in layers[:-1]:
        activations.append(F.linear(activations[-1], *layer).relu_())
    log_probabilities = F.linear(activations[-1], *layers[-1]).log_softmax(1)
    loss = F.nll_loss(log_probabilities, labels)
    # e⁻⁵⁰ is lost in rounding anyway, and what is much smaller is subnormal, which a CPU multiplies very slowly.
    delta = log_probabilities.clamp_min_(-50).exp_().scatter_(1, labels[:, None], -1.0, reduce="add")
    step = -lr / len(labels)
    ones = delta.new_ones(len(labels))  # a bias is the weight of an input that is always 1

    def descend(layer: Layer, delta: Tensor, activation: Tensor) -> None:
        weight, bias = layer
        weight.addmm_(delta.T, activation, beta=kept, alpha=step)
        if bias is not None:
            bias.addmv_(delta.T, ones, beta=kept, alpha=step)

    for layer, activation in zip(layers[:0:-1], activations[:0:-1], strict=True):
        below = torch.ops.aten.threshold_backward.default(delta @ layer[0], activation, 0)
        descend(layer, delta, activation)
        delta = below
    descend(layers[0], delta, activations[0])
    return loss
