"""Plain SGD on a ReLU network without autograd, which on a CPU takes most of a small batch's time."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gensweep.worker.config import RunConfig
from gensweep.worker.data.examples import Examples
from gensweep.worker.data.images import ImageExamples
from gensweep.worker.networks.mlp import MLP


def can_fuse(config: RunConfig, network: nn.Module, examples: Examples) -> bool:
    """Whether `fused_update` is this run's step."""
    is_plain_sgd = (config.optimizer, config.schedule) == ("sgd", "constant")
    has_extras = config.momentum or config.warmup_epochs or config.label_smoothing or config.objective
    is_plain_data = isinstance(examples, ImageExamples) and examples.task.is_softmax_classification
    is_plain_pass = examples.device.type == "cpu" and config.precision != "bf16" and config.views == 1
    return is_plain_sgd and not has_extras and is_plain_data and is_plain_pass and _is_plain_mlp(network)


def _is_plain_mlp(network: nn.Module) -> bool:
    """Linear layers without biases and ReLUs, with no hook that the fused step would skip."""
    if type(network) is not MLP or network.dropout:
        return False
    if any(module._forward_pre_hooks or module._forward_hooks for module in network.modules()):
        return False
    return all(
        type(layer) is nn.Linear and layer.bias is None and layer.weight.requires_grad for layer in network.layers
    )


@torch.inference_mode()
def fused_update(weights: list[Tensor], lr: float, kept: float, inputs: Tensor, labels: Tensor) -> Tensor:
    """Each gradient δᵀa is added to its weights as it is multiplied, and never stored."""
    activations = [inputs.permute(0, 1, 3, 4, 2).flatten(1)]
    for weight in weights[:-1]:
        activations.append(F.linear(activations[-1], weight).relu_())
    log_probabilities = F.linear(activations[-1], weights[-1]).log_softmax(1)
    loss = F.nll_loss(log_probabilities, labels)
    # e⁻⁵⁰ is lost in rounding anyway, and what is much smaller is subnormal, which a CPU multiplies very slowly.
    delta = log_probabilities.clamp_min_(-50).exp_().scatter_(1, labels[:, None], -1.0, reduce="add")
    step = -lr / len(labels)
    for weight, activation in zip(weights[:0:-1], activations[:0:-1], strict=True):
        below = torch.ops.aten.threshold_backward.default(delta @ weight, activation, 0)
        weight.addmm_(delta.T, activation, beta=kept, alpha=step)
        delta = below
    weights[0].addmm_(delta.T, activations[0], beta=kept, alpha=step)
    return loss
