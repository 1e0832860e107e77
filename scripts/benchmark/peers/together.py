"""All measures that need no retraining, in one go: beside their cost one by one, and beside training."""

import time
from collections import Counter
from collections.abc import Iterator
from statistics import median
from typing import Any

import torch

from gensweep.worker.measures import MEASURES, MeasureConfig, compute_measure, free_passes, requests
from scripts.benchmark.peers.race import Race
from scripts.benchmark.peers.subjects import Subject, train_epoch
from scripts.benchmark.timing import seconds

EXAMPLES = {"convolutional": 50_000, "transformer": 10_000}  # resnet18 is too slow for some 80 fresh starts
EXAMPLES_A_DRAW = 500  # as at the default of 100 draws over CIFAR-10, so that a noisy pass is one pass at any size
EPOCHS = 40


def races(subject: Subject, repeats: int) -> Iterator[Race]:
    """One turn, whatever `repeats` is: it takes minutes."""
    if not (count := EXAMPLES.get(subject.name)):
        return
    subject, settings = subject.first(count), {"noise_draws": count // EXAMPLES_A_DRAW}
    each = seconds_of(subject, "all", **settings)
    total, epoch = each.total(), epoch_seconds(subject)
    alone = sum(seconds_of(subject, name, **settings).total() for name in each if name in MEASURES)
    costliest = ", ".join(f"`{name}` {taken / total:.0%}" for name, taken in each.most_common(5))
    yield Race("`all`", subject.name, count, "one by one", [total], [alone], costliest)
    in_epochs = f"{total / epoch:.0f} epochs; `cheap` {seconds_of(subject, 'cheap', **settings).total() / epoch:.1f}"
    yield Race("`all`", subject.name, count, f"{EPOCHS} epochs of training", [total], [EPOCHS * epoch], in_epochs)


def seconds_of(subject: Subject, name: str, **settings: Any) -> Counter[str]:
    """By measure, from a fresh start, as one call of `gensweep.measure` takes them."""
    started = time.perf_counter()
    run, waiting = subject.run(), list(requests(MeasureConfig((name,), **settings)))
    taken: Any = Counter({"the training loss": time.perf_counter() - started})
    while waiting:
        row = compute_measure(waiting.pop(0), run)
        free_passes(run, waiting)
        taken[row["measure"]] = row["seconds"]
    return taken


def epoch_seconds(subject: Subject) -> float:
    """Of plain SGD on the same examples, with no check of a milestone."""
    network = subject.network().train()
    optimizer = torch.optim.SGD(network.parameters(), lr=0.01)
    return median(seconds(lambda: train_epoch(network, optimizer, subject.train)) for _ in range(3))
