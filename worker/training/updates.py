"""One update of the weights from one batch. It returns the batch's loss from before the update."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F

from gensweep.worker.config import FULLY_CONNECTED, RunConfig
from gensweep.worker.inputs import averaged_outputs
from gensweep.worker.networks import NETWORKS, trainable
from gensweep.worker.precision import autocast
from gensweep.worker.training.optimizers import OPTIMIZERS, Optimizer
from gensweep.worker.training.user_optimizer import UserOptimizer

Forward = Callable[[Tensor], Tensor]
Update = Callable[[Tensor, Tensor], Tensor]


def make_update(config: RunConfig, network: nn.Module, examples: int) -> tuple[Optimizer, Update]:
    if config.optimizer not in OPTIMIZERS:
        forward = _with_contiguous_weights(network) if config.model in NETWORKS else network
        own = UserOptimizer(network, config, examples)
        return own, lambda inputs, labels: own.minimise(partial(batch_loss, config, forward, inputs, labels))
    weights = trainable(network)
    optimizer = OPTIMIZERS[config.optimizer]([weight.detach() for weight in weights], config, examples)
    if weights[0].is_cpu and config.precision != "bf16" and _is_plain_mlp(config):
        return optimizer, partial(_fused_mlp_update, optimizer.weights, config.lr, 1 - config.lr * config.weight_decay)
    gradients = partial(torch.autograd.grad, materialize_grads=True) if config.model in NETWORKS else _by_backward

    def update(inputs: Tensor, labels: Tensor) -> Tensor:
        before = batch_loss(config, network, inputs, labels)
        optimizer.step(gradients(before, weights))
        return before.detach()

    return optimizer, update


def batch_loss(config: RunConfig, network: Forward, inputs: Tensor, labels: Tensor) -> Tensor:
    def logits(images: Tensor) -> Tensor:
        with autocast(config.precision, images.device):
            return network(images).to(images.dtype)  # so that views are averaged, and the loss is taken, in float32

    return F.cross_entropy(averaged_outputs(logits, inputs), labels)


def _by_backward(loss: Tensor, weights: list[Tensor]) -> list[Tensor | None]:
    """Reentrant checkpoints, and hooks on `.grad`, work only under `backward`."""
    loss.backward()
    gradients = [weight.grad for weight in weights]
    for weight in weights:
        weight.grad = None
    return gradients


def _with_contiguous_weights(network: nn.Module) -> Forward:
    """Make a built-in network's weights contiguous, as a user's optimiser expects them.

    The forward pass that this returns computes with copies in the old layout, which is faster and rounds as before.
    """
    weights = {name: weight for name, weight in network.named_parameters() if not weight.is_contiguous()}
    strides = {name: weight.stride() for name, weight in weights.items()}
    for weight in weights.values():
        weight.data = weight.data.contiguous()

    def forward(images: Tensor) -> Tensor:
        copies = {name: w.new_empty_strided(w.shape, strides[name]).copy_(w) for name, w in weights.items()}
        return functional_call(network, copies, images)

    return forward


def _is_plain_mlp(config: RunConfig) -> bool:
    plain = (config.optimizer, config.momentum, config.schedule, config.dropout, config.views)
    return config.model in FULLY_CONNECTED and plain == ("sgd", 0, "constant", 0, 1)


@torch.inference_mode()
def _fused_mlp_update(weights: list[Tensor], lr: float, kept: float, inputs: Tensor, labels: Tensor) -> Tensor:
    """Plain SGD without autograd. Each gradient δᵀa is added to its weights as it is multiplied, and never stored."""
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
