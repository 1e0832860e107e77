import numpy as np
import torch
from first_layer import RATE as FIRST_RATE
from first_layer import SLOPE as FIRST_SLOPE
from first_layer import W as FIRST
from second_layer import RATE as SECOND_RATE
from second_layer import SLOPE as SECOND_SLOPE
from second_layer import W as SECOND
from torch import nn


def stripes():
    labels = np.arange(64) % 3
    images = (np.arange(64 * 4).reshape(64, 2, 2) * 37 % 101 + 50 * labels[:, None, None]).astype(np.uint8)
    return images[:24], labels[:24], images[24:], labels[24:]


def network(classes, kernel=(1, 1)):
    first = [nn.Conv2d(1, FIRST, kernel), nn.LeakyReLU(FIRST_SLOPE), nn.Dropout(FIRST_RATE), nn.Flatten()]
    second = [nn.LazyLinear(SECOND), nn.LeakyReLU(SECOND_SLOPE), nn.Dropout(SECOND_RATE)]
    return nn.Sequential(*first, *second, nn.Linear(SECOND, classes))


def descent(weights, lr):
    return torch.optim.SGD(weights, lr, momentum=0.5)


def size(run, powers=(1, 2)):
    return FIRST / SECOND * sum(weight.abs().pow(p).sum() for weight in run.network().parameters() for p in powers)
