"""The networks that the measures are timed on: plain PyTorch, briefly trained on CIFAR-10."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional as F

from gensweep.worker.data.cache import load_images
from gensweep.worker.data.examples import Examples
from gensweep.worker.data.images import to_device
from gensweep.worker.measures import MeasureConfig, TrainedRun, compute_measure, requests

BATCH = 32
Pair = tuple[Tensor, Tensor]


def convolutional(width: int = 16) -> nn.Module:
    def stage(before: int, after: int) -> list[nn.Module]:
        return [nn.Conv2d(before, after, 3, stride=2, padding=1), nn.ReLU()]

    stages = [*stage(3, width), *stage(width, 2 * width), *stage(2 * width, 4 * width)]
    return nn.Sequential(*stages, nn.Flatten(), nn.Linear(64 * width, 10))


class Transformer(nn.Module):
    """Two of torch's encoder layers, over 16 patches."""

    def __init__(self, size: int = 64) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, size, 8, stride=8)
        self.positions = nn.Parameter(0.02 * torch.randn(16, size))
        options: dict[str, Any] = {"dropout": 0.0, "activation": "gelu", "batch_first": True, "norm_first": True}
        self.layers = nn.Sequential(*(nn.TransformerEncoderLayer(size, 4, 2 * size, **options) for _ in range(2)))
        self.norm, self.head = nn.LayerNorm(size), nn.Linear(size, 10)

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.patches(images).flatten(2).transpose(1, 2) + self.positions
        return self.head(self.norm(self.layers(tokens).mean(1)))


# Each with its epochs of training.
NETWORKS: dict[str, tuple[Callable[[], nn.Module], int]] = {
    "convolutional": (convolutional, 30),
    "resnet18": (lambda: torchvision.models.resnet18(num_classes=10), 1),
    "transformer": (Transformer, 3),
}


@dataclass(frozen=True)
class Subject:
    name: str
    make: Callable[[], nn.Module]
    weights: dict[str, dict[str, Tensor]]  # by moment
    losses: list[float]
    train: Pair
    test: Pair

    def network(self, moment: str = "final") -> nn.Module:
        """A new copy, in evaluation mode."""
        network = self.make()
        network.load_state_dict(self.weights[moment])
        return network.eval()

    def first(self, count: int) -> Self:
        """With only the first training examples."""
        return replace(self, train=(self.train[0][:count], self.train[1][:count]))

    def run(self) -> TrainedRun:
        """As a sweep has it before its first measure: the network has been tried, and its training loss is known."""
        networks = cache(self.network)
        known: dict[str, Any] = {"losses": self.losses, "settings": {"batch_size": BATCH}}
        run = TrainedRun(lambda at: copy.deepcopy(networks(at)), Examples(*self.train), Examples(*self.test), **known)
        run.working_copy()
        assert not run.diverged
        return run


def take(run: TrainedRun, *names: str, **settings: Any) -> dict[str, dict[str, Any]]:
    """The measures' rows, by name."""
    return {request.name: compute_measure(request, run) for request in requests(MeasureConfig(names, **settings))}


def trained_subject(name: str, data: str | None, keep: Path | None = None) -> Subject:
    """`keep` is a folder that holds the trained weights for the next time."""
    (make, epochs), (train, test) = NETWORKS[name], _cifar10(data)
    file = keep and keep / f"{name}.pt"
    trained = torch.load(file, weights_only=True) if file and file.exists() else fit(make, epochs, train)
    if file and not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        torch.save(trained, file)
    return Subject(name, make, trained["weights"], trained["losses"], train, test)


def train_epoch(network: nn.Module, optimizer: torch.optim.Optimizer, examples: Pair) -> float:
    inputs, targets = examples
    batches, total = torch.randperm(len(targets)).split(BATCH), 0.0
    for index in batches:
        optimizer.zero_grad()
        loss = F.cross_entropy(network(inputs[index]), targets[index])
        loss.backward()
        optimizer.step()
        total += loss.item()
    return total / len(batches)


def fit(make: Callable[[], nn.Module], epochs: int, examples: Pair) -> dict[str, Any]:
    torch.manual_seed(0)
    network, losses = make(), []
    optimizer = torch.optim.SGD(network.parameters(), lr=0.04)
    weights = {"initial": copy.deepcopy(network.state_dict())}
    for _ in range(epochs):
        losses.append(train_epoch(network, optimizer, examples))
        weights["final"] = copy.deepcopy(network.state_dict())
        weights.setdefault("epoch1", weights["final"])
    return {"weights": weights, "losses": losses}


@cache
def _cifar10(data: str | None) -> list[Pair]:
    splits = to_device(load_images("cifar10", data)[0], torch.device("cpu"))
    return [(split.inputs.permute(0, 3, 1, 2).contiguous(), split.targets) for split in splits]
