"""A network and a data set, as a project without gensweep has them."""

import torch
from sklearn.datasets import load_digits
from torch import nn

TRAIN_EXAMPLES = 300


def network(width=32):
    return nn.Sequential(nn.Flatten(), nn.Linear(64, width), nn.ReLU(), nn.Linear(width, 10))


def data():
    """Training inputs, training targets, test inputs and test targets, with the pixels from -1 to 1."""
    digits = load_digits()
    order = torch.randperm(len(digits.target), generator=torch.Generator().manual_seed(0))
    inputs = torch.tensor(digits.images, dtype=torch.float32)[order] / 8 - 1
    targets = torch.tensor(digits.target)[order]
    return inputs[:TRAIN_EXAMPLES], targets[:TRAIN_EXAMPLES], inputs[TRAIN_EXAMPLES:], targets[TRAIN_EXAMPLES:]
