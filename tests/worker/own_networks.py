"""Networks as users write them, and a finished run of any such network."""

import random

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from gensweep.worker.data.images import ImageExamples
from gensweep.worker.measures import TrainedRun
from tests.worker.samples import CPU, digits, small


class Net(nn.Module):
    """Two layers, with `between(self, hidden)` between them. `parts` are functions that make further attributes."""

    def __init__(self, between=lambda net, h: h, **parts):
        super().__init__()
        first, last = nn.Linear(64, 16, bias=False), nn.Linear(16, 10, bias=False)
        for name, make in parts.items():  # they are drawn last, but come first among the weights
            setattr(self, name, make())
        self.first, self.last, self.between = first, last, between

    def forward(self, images):
        return self.last(self.between(self, self.first(images.flatten(1)).relu()))


class Run(TrainedRun):
    """Its labels are the plain network's answers, so that the margin is positive. It builds each copy anew."""

    def __init__(self, make, count=12, device=CPU, at=None, **settings):
        self.make, self.at = make, at or {}
        train, test = digits(count, device)
        with torch.no_grad():
            labels = built(Net).to(device)(train.inputs).argmax(1)
        train = ImageExamples(train.inputs, labels, train.black)
        config = small(**settings)
        super().__init__(self.build, train, test, losses=[1.0], settings=config.settings(), seed=config.seed)

    def build(self, moment):
        return built(self.at.get(moment, self.make), seed=int(moment == "initial")).to(self.train.device)


def built(make, seed=0):
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        return make().eval()


def net(*arguments, **parts):
    return lambda: Net(*arguments, **parts)


class AlwaysTraining(nn.BatchNorm1d):
    def train(self, mode=True):
        return super().train(True)


def gated(value):
    return net(lambda net, h: h + net.gate * h.mean(0), gate=lambda: nn.Parameter(torch.tensor(value)))


def in_bf16(net, h):
    with torch.autocast("cpu", torch.bfloat16):
        return net.deep(h).float()


def deep():
    layers = [nn.Linear(16, 256), *(nn.Linear(256, 256) for _ in range(12)), nn.Linear(256, 16)]
    for layer in layers:
        nn.init.normal_(layer.weight, std=3 / layer.in_features**0.5)  # so that rounding grows from layer to layer
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.Tanh())))


def routed(net, h):
    """Each image goes to one of the experts, so their batches' sizes depend on the other images."""
    output, choices = torch.zeros_like(h), net.router(h).argmax(1)
    for number, expert in enumerate(net.experts):
        if (chosen := choices == number).any():
            output[chosen] = expert(h[chosen])
    return output


def linear(outputs=16):
    return lambda: nn.Linear(16, outputs)


def attention(batch_first):
    layer = lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=batch_first)  # noqa: E731
    return net(lambda net, h: net.layer(h.view(-1, 4, 4)).flatten(1), layer=layer)


def recurrent(batch_first):
    layer = lambda: nn.LSTM(4, 4, 2, dropout=0.5, batch_first=batch_first)  # noqa: E731
    return net(lambda net, h: net.layer(h.view(-1, 4, 4))[0].flatten(1), layer=layer)


ON_THE_BATCH = {
    "no running statistics": net(lambda n, h: n.norm(h), norm=lambda: nn.BatchNorm1d(16, track_running_stats=False)),
    "functional": net(lambda net, h: F.batch_norm(h, None, None, training=True)),
    "train() overridden": net(lambda net, h: net.norm(h), norm=lambda: AlwaysTraining(16)),
    "centred": net(lambda net, h: h - h.mean(0)),
    "slightly, and detached": net(lambda net, h: h - 0.001 * h.detach().mean(0)),
    "largest": net(lambda net, h: h / h.max()),
    "attention": attention(batch_first=False),
    "recurrent": recurrent(batch_first=False),
    "place": net(lambda net, h: h + torch.arange(len(h), device=h.device)[:, None] / 10),
    "size": net(lambda net, h: h / len(h)),
    "shut gate": gated(0.0),  # the gate's own gradient depends on the batch
    "beside a masked class": lambda: nn.Sequential(Net(lambda net, h: h - h.mean(0) / 100), Masked()),
}
ORDINARY = {
    "running statistics": net(lambda net, h: net.norm(h), norm=lambda: nn.BatchNorm1d(16)),
    "dropout": net(lambda net, h: F.dropout(h, 0.5, net.training)),
    "a draw that is not used": net(lambda net, h: 0 * h if torch.rand(()) < 0.5 and net.training else h),
    "attention": attention(batch_first=True),
    "recurrent": recurrent(batch_first=True),
    "experts": net(routed, router=linear(3), experts=lambda: nn.ModuleList(nn.Linear(16, 16) for _ in range(3))),
    "huge": net(lambda net, h: 1e8 * h),
    "dead": net(lambda net, h: 0 * h),
    "chaotic": net(lambda net, h: net.deep(h), deep=deep),
    "bf16": net(in_bf16, deep=deep),
}
RANDOM = {
    "dropout": net(lambda net, h: F.dropout(h, 0.5)),
    "numpy": net(lambda net, h: h * np.random.uniform(0.5, 1)),
    "now and then": net(lambda net, h: h if random.random() < 0.9 else h / 2),
}


class Masked(nn.Module):
    def forward(self, logits):
        return logits.masked_fill(torch.arange(10, device=logits.device) == 9, -1e9)


UNUSED = {
    "never called": net(spare=linear(1000)),
    "a bare weight": net(spare=lambda: nn.Parameter(torch.ones(7))),
    "only in training": net(lambda net, h: h + net.spare(h) if net.training else h, spare=linear()),
    "discarded": net(lambda net, h: (net.spare(h), h)[1], spare=linear()),
    "frozen and discarded": net(lambda net, h: (net.spare(h), h)[1], spare=lambda: linear()().requires_grad_(False)),
}


def tied():
    layers = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 16))
    layers[2].weight = layers[0].weight
    return layers


def listed():
    network = Net(lambda net, h: h @ net.plain_list[0], middle=lambda: nn.Parameter(torch.randn(16, 16)))
    network.plain_list = [network.middle]
    return network


class Checkpointed(Net):
    def forward(self, images):
        return checkpoint(self.last, self.first(images.flatten(1)).relu(), use_reentrant=True)


class Squeezing(Net):
    def forward(self, images):
        return super().forward(images).squeeze()


AWKWARD = {
    "checkpoint": Checkpointed,
    "checkpoint, not reentrant": net(lambda net, h: checkpoint(F.relu, h, use_reentrant=False)),
    "squeeze": net(lambda net, h: h[:, :, None].squeeze()),
    "squeeze, then an error": net(lambda net, h: h.squeeze().flatten(1)),
    "squeezed logits": Squeezing,
    "other logits alone": net(lambda net, h: h if len(h) > 1 else h + h),
}


class NoGradients(Net):
    def forward(self, images):
        with torch.set_grad_enabled(self.training):
            return super().forward(images)


class Float32(Net):
    def forward(self, images):
        return super().forward(images.float())


class Float64(Net):
    def __init__(self):
        super().__init__()
        self.double()

    def forward(self, images):
        return super().forward(images.double())


class Caching(Net):
    cached = None

    def forward(self, images):
        if self.training or self.cached is None:
            self.cached = self.first.weight.T.clone()
        return self.last((images.flatten(1) @ self.cached).relu())


def complex_weights():
    return Net(lambda net, h: (h * net.turn).real, turn=lambda: nn.Parameter(torch.ones((), dtype=torch.cfloat)))
