"""A user's network, optimisers and measure, written as a user would write them."""

import torch
from torch import nn
from torch.nn import functional as F


def network(shape, classes):
    return nn.Sequential(nn.Conv2d(shape[0], 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.LazyLinear(classes))


def adam(weights, lr):
    return torch.optim.Adam(weights, lr)


def lbfgs(weights, lr):
    return torch.optim.LBFGS(weights, lr, max_iter=2)


def held_out_loss(run):
    images, labels = next(run.batches("test"))
    return F.cross_entropy(run.network()(images), labels)
