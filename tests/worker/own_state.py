"""Users' schedules, optimisers, networks and objectives that keep state, in a checkpoint or beside it."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from tests.worker.own_networks import Net
from tests.worker.own_optimizers import weights_of


def halving(epoch):
    return 0.5**epoch


def linear(epoch, max_epochs):
    return 1 - (epoch - 1) / max_epochs


def scheduled(weights, lr):
    optimizer = torch.optim.SGD(weights, lr)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer)
    optimizer.register_step_post_hook(lambda *_: scheduler.step())
    return optimizer


class Lookahead(torch.optim.SGD):
    def __init__(self, weights, lr):
        super().__init__(weights, lr)
        self.slow = [weight.detach().clone() for weight in weights]

    @torch.no_grad()
    def step(self):
        super().step()
        for slow, weight in zip(self.slow, weights_of(self), strict=True):
            weight.copy_(slow.lerp_(weight, 0.5))


def ramped(network, hidden):
    network.counts["steps"] += network.training
    return F.dropout(hidden, min(0.5, network.counts["steps"] / 20), network.training)


def counting_in_a_dict():
    return Net(ramped, counts=lambda: {"steps": 0})


class Counting(nn.Linear):
    """Its training depends on how often it has been called, in evaluation mode too."""

    calls = 0

    def __init__(self):
        super().__init__(64, 10)

    def forward(self, images):
        self.calls += 1
        return super().forward(F.dropout(images.flatten(1), self.calls % 7 / 10, self.training))


def stashing(network, hidden):
    network.hidden, network.count = hidden.detach(), len(hidden)
    return hidden


def with_a_stash():
    return Net(stashing)


def freezing(network, hidden):
    network.steps += network.training
    if network.steps == 5:
        network.first.requires_grad_(False)
    return hidden


def frozen_later():
    return Net(freezing, steps=int)


def anchored_in_a_list(network, inputs, targets, loss):
    anchors = vars(network).setdefault("anchors", [weight.detach().clone() for weight in network.parameters()])
    moved = map(torch.sub, network.parameters(), anchors)
    return loss(network(inputs), targets).mean() + sum(each.square().sum() for each in moved)


def anchored_on_the_weights(network, inputs, targets, loss):
    moved = (weight - vars(weight).setdefault("anchor", weight.detach().clone()) for weight in network.parameters())
    return loss(network(inputs), targets).mean() + sum(each.square().sum() for each in moved)


class Fading(torch.optim.SGD):
    factor = np.float32(1)

    def step(self):
        self.factor *= np.float32(0.95)
        for weight in weights_of(self):
            weight.grad *= float(self.factor)
        super().step()


def with_library_layers():
    def between(network, hidden):
        tokens = network.encoder(network.recurrent(hidden.view(-1, 4, 4))[0])
        return network.normed(tokens.flatten(1))

    return Net(
        between,
        recurrent=lambda: nn.LSTM(4, 4, batch_first=True),
        encoder=lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=True),
        normed=lambda: nn.utils.spectral_norm(nn.Linear(16, 16)),
    )


def of_torch(name):
    return lambda weights, lr: getattr(torch.optim, name)(weights, lr=lr / 10)
