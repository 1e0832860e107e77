"""One update of the weights from one batch. It returns the batch's objective from before the update."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.func import functional_call

from gensweep.worker.config import RunConfig
from gensweep.worker.data.examples import Examples
from gensweep.worker.inputs import Inputs, Network, copy_of
from gensweep.worker.networks import NETWORKS, trainable
from gensweep.worker.task import Task
from gensweep.worker.training.fused import can_fuse, fused_update, layers_of
from gensweep.worker.training.objective import Objective, batch_loss, user_objective
from gensweep.worker.training.optimizers import OPTIMIZERS, Gradients, Optimizer, reaches_every_weight
from gensweep.worker.training.sam import SharpnessAware
from gensweep.worker.training.user_optimizer import UserOptimizer

Update = Callable[[Inputs, Tensor], Tensor]


def make_update(config: RunConfig, network: nn.Module, examples: Examples) -> tuple[Optimizer, Update]:
    objective = _objective(config, network, examples.task)
    if config.optimizer not in OPTIMIZERS:
        own = UserOptimizer(network, config, len(examples))
        return own, lambda inputs, targets: own.minimise(partial(objective, inputs, targets))
    weights = trainable(network)
    optimizer = OPTIMIZERS[config.optimizer]([weight.detach() for weight in weights], config, len(examples))
    if can_fuse(config, network, examples):
        return optimizer, partial(fused_update, layers_of(network), config.lr, 1 - config.lr * config.weight_decay)
    differentiate = partial(torch.autograd.grad, materialize_grads=True) if reaches_every_weight(config) else _backward
    sam = SharpnessAware(network, optimizer.weights, config.sam_rho) if config.optimizer == "sam" else None

    def evaluate(inputs: Inputs, targets: Tensor) -> tuple[Tensor, Gradients]:
        value = objective(inputs, targets)
        return value.detach(), differentiate(value, weights)

    def update(inputs: Inputs, targets: Tensor) -> Tensor:
        before, gradients = sam(lambda: evaluate(copy_of(inputs), targets)) if sam else evaluate(inputs, targets)
        optimizer.step(gradients)
        return before

    return optimizer, update


def _objective(config: RunConfig, network: nn.Module, task: Task) -> Objective:
    """Users' objectives and optimisers expect contiguous weights, which a built-in network's are not."""
    forward: Network = network
    if config.model in NETWORKS and (config.objective or config.optimizer not in OPTIMIZERS):
        forward = _with_contiguous_weights(network)
    if config.objective:
        return partial(user_objective, config, network, task=task)
    return partial(batch_loss, config, forward, task=task)


def _backward(loss: Tensor, weights: list[Tensor]) -> list[Tensor | None]:
    """Reentrant checkpoints, and hooks on `.grad`, work only under `backward`."""
    loss.backward()
    gradients = [weight.grad for weight in weights]
    for weight in weights:
        weight.grad = None
    return gradients


def _with_contiguous_weights(network: nn.Module) -> Network:
    """Make a built-in network's weights contiguous.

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
