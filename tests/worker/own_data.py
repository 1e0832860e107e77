"""Small data sets that are not labelled images, with networks for them."""

from types import SimpleNamespace

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from gensweep.worker.config import RunConfig
from tests.worker.own_optimizers import own

TOKENS = 7


def run_on(dataset, model=None, functions=None, **settings):
    config = RunConfig(**{"model": "shallow", "lr": 0.05, "batch_size": 16, "max_epochs": 3, "milestone": 0} | settings)
    return own(config, dataset=dataset, **({"model": model} if model else {}), **functions or {})


def features():
    """Regression, in numpy's float64."""
    inputs = np.random.default_rng(0).normal(3, 2, size=(60, 5))
    targets = np.sin(inputs[:, 0]) + inputs[:, 1] / 4
    return inputs[:40], targets[:40], inputs[40:], targets[40:]


def labelled_features():
    inputs, targets, test_inputs, test_targets = features()
    return inputs, (targets > 0.7).astype(np.int32), test_inputs, (test_targets > 0.7).astype(np.int32)


def images_with_numbers():
    images = np.random.default_rng(0).integers(256, size=(30, 6, 4, 3), dtype=np.uint8)
    targets = images[:, 0, 0, :2] / 255
    return images[:20], targets[:20], images[20:], targets[20:]


def _tokens():
    return torch.randint(TOKENS, (50, 4), generator=torch.Generator().manual_seed(0))


def keywords():
    tokens = _tokens()
    inputs, labels = {"ids": tokens, "weight": (tokens > 1).double()}, tokens[:, 0] % 3
    return [({key: value[part] for key, value in inputs.items()}, labels[part]) for part in (slice(36), slice(36, 50))]


def next_tokens():
    """A Dataset and a DataLoader, with a target at each token, of which some do not count."""
    tokens = _tokens()
    targets = torch.where(tokens == 0, -100, (tokens + 1) % TOKENS)
    return TensorDataset(tokens[:36], targets[:36]), DataLoader(TensorDataset(tokens[36:], targets[36:]), 5)


class Bag(nn.Module):
    """It takes keywords, has a lazy layer, and returns an object."""

    def __init__(self, classes):
        super().__init__()
        self.embedding, self.head = nn.Embedding(TOKENS, 6), nn.LazyLinear(classes)

    def forward(self, ids, weight):
        return SimpleNamespace(logits=self.head((self.embedding(ids) * weight[..., None]).flatten(1)))


def bigram(classes):
    return nn.Sequential(nn.Embedding(TOKENS, 6), nn.Linear(6, classes))
