"""Optimisers in the shapes that people write, and a network on which an extra evaluation shows."""

import functools
import itertools
import sys

import numpy as np
import torch
from torch import nn
from torch.nn.utils import clip_grad_norm_, parameters_to_vector, vector_to_parameters
from torch.optim import LBFGS, SGD, Optimizer, RMSprop

from gensweep.worker import plugins
from gensweep.worker.config import OFFERED, RunConfig
from tests.worker.samples import small

_numbers = itertools.count()


def own(config=None, **functions):
    """`config`, or a small one, with these functions as its dataset, model or optimizer."""
    settings = (config or small()).settings()
    for slot, function in functions.items():
        name = f"part_{next(_numbers)}"
        setattr(sys.modules[__name__], name, function)
        plugins.admit([plugins.Plugin(f"mine.py:{name}", name, plugins.Code(__name__, {}))])
        settings |= {slot: f"mine.py:{slot}", f"{slot}.code": name}
        for offered in OFFERED[slot]:
            settings.pop(offered, None)
    return RunConfig.from_settings(settings)


def noisy_network():
    return nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Dropout(0.3), nn.Flatten(), nn.Linear(144, 10))


def weights_of(optimizer):
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def rmsprop(weights, lr):
    return RMSprop(weights, lr / 10, momentum=0.5)


def lbfgs(weights, lr):
    return LBFGS(weights, lr, max_iter=3, history_size=4)


def lbfgs_with_line_search(weights, lr):
    return LBFGS(weights, lr, max_iter=3, line_search_fn="strong_wolfe")


def on_a_plateau(weights, lr):
    optimizer = torch.optim.SGD(weights, lr)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=4)
    optimizer.register_step_post_hook(lambda *_: scheduler.step(1.0))
    return optimizer


class SharpnessAware(Optimizer):
    """It wraps another optimiser, shares its groups, and expects gradients to be there."""

    radius = 0.5

    def __init__(self, weights, lr):
        super().__init__(weights, {"lr": lr})
        self.base = SGD(self.param_groups, lr, momentum=0.9)
        self.param_groups = self.base.param_groups

    @torch.no_grad()
    def step(self, closure=None):
        weights = weights_of(self)
        scale = self.radius / torch.stack([weight.grad.norm() for weight in weights]).norm()
        for weight in weights:
            self.state[weight]["home"] = weight.data.clone()
            weight.add_(scale * weight.grad)
        self.zero_grad()
        closure()
        for weight in weights:
            weight.data = self.state[weight]["home"]
        self.base.step()


class SharpnessAwareAtRadiusZero(SharpnessAware):
    radius = 0.0


class Uphill(SGD):
    """It moves the weights through `.data`, and trains as SGD if it gets no closure."""

    def __init__(self, weights, lr):
        super().__init__(weights, lr)

    def step(self, closure=None):
        self.descend(closure)

    def descend(self, closure):
        if closure:
            moves = [0.1 * weight.grad for weight in weights_of(self)]
            for weight, move in zip(weights_of(self), moves, strict=True):
                weight.data += move
            closure()
            for weight, move in zip(weights_of(self), moves, strict=True):
                weight.data -= move
        SGD.step(self)


class Required(Uphill):
    def step(self, evaluate):
        self.descend(evaluate)


class SecondArgument(Uphill):
    def step(self, scaler=None, closure=None):
        assert scaler is None
        self.descend(closure)


class FromArgs(Uphill):
    def step(self, *args, **kwargs):
        self.descend(args[0] if args else None)


class FromKwargs(Uphill):
    def step(self, *args, **kwargs):
        self.descend(kwargs.get("closure"))


def bare(step):
    return lambda *args, **kwargs: step(*args, **kwargs)


def positional(step):
    return functools.wraps(step)(lambda *args: step(*args))


class BareDecorator(Uphill):
    step = bare(Uphill.step)


class PositionalDecorator(Uphill):
    step = positional(Uphill.step)


class LateUphill(Uphill):
    """Plain steps at first. It counts them in an attribute."""

    count = 0

    def step(self, *args, **kwargs):
        self.count += 1
        self.descend(kwargs["closure"] if self.count > 2 else None)


class NoArgument(Uphill):
    def step(self):
        SGD.step(self)


class DecoratedNoArgument(Uphill):
    step = bare(NoArgument.step)


class OtherArgument(Uphill):
    def step(self, twice=False):
        for _ in range(2 if twice else 1):
            SGD.step(self)


class Langevin(Uphill):
    """It ignores the closure, draws noise, and keeps a numpy number."""

    def step(self, closure=None):
        for weight in weights_of(self):
            self.state[weight]["scale"] = np.sqrt(1e-6)
            weight.data += self.state[weight]["scale"] * torch.randn_like(weight) - 0.05 * weight.grad


class Clipping(Uphill):
    def step(self, closure=None):
        clip_grad_norm_(weights_of(self), 0.1)
        return SGD.step(self, closure)


class LookingAhead(Uphill):
    """It moves the weights first, and needs no gradient for that."""

    @torch.no_grad()
    def step(self, closure=None):
        for weight in weights_of(self):
            weight.data.mul_(0.9)
        closure()
        SGD.step(self)


class ClearingFirst(Uphill):
    def step(self, closure=None):
        self.zero_grad(set_to_none=False)
        closure()
        SGD.step(self)


class Flat(Uphill):
    def step(self):
        weights = weights_of(self)
        gradient = torch.cat([weight.grad.view(-1) for weight in weights])
        vector_to_parameters(parameters_to_vector(weights).detach() - 0.05 * gradient, weights)
