"""(a + b) mod p, and a one-layer transformer that learns it."""

import torch
from torch import nn
from torch.nn import functional as F


def sums(p=23, train_fraction=0.7):
    """Every pair once, as the tokens `a b =`, where = is token p. A fixed share is trained on, and the rest tested."""
    a, b = torch.cartesian_prod(torch.arange(p), torch.arange(p)).T
    tokens, answers = torch.stack([a, b, torch.full_like(a, p)], dim=1), (a + b) % p
    order = torch.randperm(p * p, generator=torch.Generator().manual_seed(0))
    train, test = order.tensor_split([round(train_fraction * p * p)])
    return tokens[train], answers[train], tokens[test], answers[test]


class Transformer(nn.Module):
    """Attention and an MLP, with no normalisation. The answer is read at the last token, so only that one attends."""

    def __init__(self, length, p, size, heads):
        super().__init__()
        self.tokens = nn.Parameter(torch.randn(p + 1, size) / size**0.5)
        self.positions = nn.Parameter(torch.randn(length, size) / size**0.5)
        self.attention = nn.MultiheadAttention(size, heads, bias=False, batch_first=True)
        self.mlp = nn.Sequential(nn.Linear(size, 4 * size), nn.ReLU(), nn.Linear(4 * size, size))
        self.answer = nn.Linear(size, p, bias=False)

    def forward(self, tokens):
        x = F.embedding(tokens, self.tokens) + self.positions
        last = x[:, -1:]
        last = last + self.attention(last, x, x)[0]
        last = last + self.mlp(last)
        return self.answer(last[:, 0])


def transformer(shape, classes, size=32, heads=4):
    return Transformer(shape[0], classes, size, heads)
