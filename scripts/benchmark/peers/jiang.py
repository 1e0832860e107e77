"""The whole `jiang` family, beside two plain searches for σ and σ′: 15 halvings of 10 draws over the training set."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from scripts.benchmark.peers.race import Race, taking_turns
from scripts.benchmark.peers.subjects import Subject, take
from scripts.benchmark.timing import seconds

HALVINGS, DRAWS, REFERENCE_DRAWS = 15, 10, 100
RIVAL = "two plain searches"
# Examples, and our draws. resnet18 gets only the rival's number of draws, to keep the benchmark short.
SIZES = {"convolutional": (50_000, 100), "resnet18": (4_000, DRAWS), "transformer": (50_000, 100)}
SEARCHED_IN_FULL = 2_000  # examples of the convolutional network
Deviation = Callable[[Tensor, float], Tensor | float]  # of the noise on a weight, at a σ
NOISES: dict[str, Deviation] = {
    "σ": lambda weight, sigma: sigma,
    "σ′": lambda weight, sigma: (sigma**2 * weight**2 + 1e-6).sqrt(),
}
FLATNESS = {"σ": "pacbayes_flatness", "σ′": "pacbayes_mag_flatness"}


def races(subject: Subject, repeats: int) -> Iterator[Race]:
    count, draws = SIZES[subject.name]
    yield _scaled_race(subject.first(count), draws, repeats)
    if subject.name == "convolutional":
        yield _full_race(subject.first(SEARCHED_IN_FULL))


def _scaled_race(subject: Subject, draws: int, repeats: int) -> Race:
    plain = PlainSearch(subject)
    rows: dict[str, Any] = {}

    def one_draw_of_each() -> None:
        for deviation in NOISES.values():
            plain.error(deviation, 0.01, draw=0)

    ours, theirs = taking_turns(repeats, partial(_our_turn, subject, draws, rows), lambda: one_draw_of_each)
    found = " and ".join(f"{name} = {_our_sigma(subject, rows, name)}" for name in NOISES)
    remark = (
        f"ours with {draws} draws: {found}; the rival is timed on 2 of its {2 * HALVINGS * DRAWS} passes and scaled"
    )
    scaled = [turn * HALVINGS * DRAWS for turn in theirs]
    return Race("the `jiang` family", subject.name, len(subject.train[1]), RIVAL, ours, scaled, remark)


def _full_race(subject: Subject) -> Race:
    """On few examples, where the rival can be run to its end, and slices save little."""
    plain = PlainSearch(subject)
    rows: dict[str, Any] = {}
    sigmas: dict[str, float] = {}

    def both_searches() -> None:
        sigmas.update({name: plain.sigma(deviation) for name, deviation in NOISES.items()})

    ours, theirs = taking_turns(1, partial(_our_turn, subject, 100, rows), lambda: both_searches)
    found = (
        f"{name} = {_our_sigma(subject, rows, name)}, its {sigmas[name]:.3g}, "
        f"and {plain.refined(deviation, sigmas[name]):.3g} from {REFERENCE_DRAWS} plain draws"
        for name, deviation in NOISES.items()
    )
    remark = f"the rival run in full, once: our {'; our '.join(found)}"
    return Race("the `jiang` family", subject.name, len(subject.train[1]), RIVAL, ours, theirs, remark)


def _our_turn(subject: Subject, draws: int, rows: dict[str, Any]) -> Callable[[], None]:
    run = subject.run()
    return lambda: rows.update(take(run, "jiang", noise_draws=draws))


def _our_sigma(subject: Subject, rows: dict[str, Any], name: str) -> str:
    row = rows[FLATNESS[name]]
    return f"{1 / (row['value'] * len(subject.train[1]) ** 0.5):.3g} ±{row['standard_error'] / row['value']:.1%}"


class PlainSearch:
    """It gets the network in the layout that we found fastest, and its best batch size."""

    def __init__(self, subject: Subject) -> None:
        self.inputs, self.targets = subject.train
        self.network = subject.first(16).run().working_copy()
        self.clean = [weight.detach().clone() for weight in self.network.parameters()]
        self.batch = min((128, 256, 512), key=lambda size: seconds(partial(self._wrong, size, 1024)))
        self.allowed = self._wrong(self.batch) / len(self.targets) + 0.1

    def sigma(self, deviation: Deviation) -> float:
        low, high = math.log(1e-5), math.log(2)
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            is_tolerated = self._errors(deviation, math.exp(middle)).mean() <= self.allowed
            low, high = (middle, high) if is_tolerated else (low, middle)
        return math.exp(low)

    def refined(self, deviation: Deviation, sigma: float) -> float:
        """One Newton step from the search's σ, with many more draws."""
        here, below = self._errors(deviation, sigma, REFERENCE_DRAWS), self._errors(deviation, 0.9 * sigma)
        slope = (here[:DRAWS] - below).mean().item() / (0.1 * sigma)
        return sigma + (self.allowed - here.mean().item()) / slope

    @torch.no_grad()
    def error(self, deviation: Deviation, sigma: float, draw: int) -> float:
        draws = torch.Generator().manual_seed(draw)
        for weight, clean in zip(self.network.parameters(), self.clean, strict=True):
            weight.copy_(clean + deviation(clean, sigma) * torch.randn(clean.shape, generator=draws))
        return self._wrong(self.batch) / len(self.targets)

    def _errors(self, deviation: Deviation, sigma: float, draws: int = DRAWS) -> Tensor:
        return torch.tensor([self.error(deviation, sigma, draw) for draw in range(draws)])

    @torch.no_grad()
    def _wrong(self, size: int, count: int | None = None) -> int:
        batches = zip(self.inputs[:count].split(size), self.targets[:count].split(size), strict=True)
        return sum(int((self.network(inputs).argmax(1) != targets).sum()) for inputs, targets in batches)
