"""Tiny models and data sets of several kinds."""

from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import gensweep
from tests.library.plain import by_a_loop

COUNT = 12


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def mlp(outputs=3, bias=True):
    return nn.Sequential(nn.Linear(4, 8, bias), nn.ReLU(), nn.Dropout(0.5), nn.Linear(8, outputs, bias))


def features(count=COUNT):
    return torch.randn(count, 4), torch.arange(count) % 3


class Reader(nn.Module):
    """As a Hugging Face model: it takes keywords, and returns an object with logits."""

    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(7, 4), nn.Linear(4, 3)

    def forward(self, *, tokens, mask):
        return SimpleNamespace(logits=self.head((self.embedding(tokens) * mask[..., None]).sum(1).tanh()))


def texts(count=COUNT):
    return {"tokens": torch.randint(7, (count, 5)), "mask": torch.rand(count, 5) < 0.8}, torch.arange(count) % 3


def values(model, data, names, **arguments):
    table = gensweep.measure(model, data, names, **arguments)
    assert table.reason.isna().all(), table.reason.dropna().to_dict()
    return table.value.to_dict()


def assert_as_a_loop(model, given, plain, plain_loss=F.cross_entropy, **arguments):
    expected = by_a_loop(model, *plain, plain_loss)
    assert values(model, given, list(expected), **arguments) == pytest.approx(expected, rel=1e-4)
