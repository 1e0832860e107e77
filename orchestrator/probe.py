"""--probe: time a few steps of each group's smallest and largest network, on this machine."""

import time
from collections import defaultdict
from collections.abc import Iterable
from statistics import median

import torch

from orchestrator.cost import Timing, epoch_work
from worker.config import Run
from worker.data.examples import Examples
from worker.data.sources import SOURCES
from worker.device import prepare_device
from worker.training.trainer import Trainer

BATCHES, SECONDS = 64, 1.0


def probe(runs: Iterable[Run]) -> list[Timing]:
    groups: dict[str, list[Run]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: epoch_work(run.config)):
        groups[run.group].append(run)
    return [_time(run) for group in groups.values() for run in dict.fromkeys([group[0], group[-1]])]


def _time(run: Run) -> Timing:
    """On random pixels, which cost what real ones do, and need no download."""
    source, device = SOURCES[run.config.dataset], prepare_device()
    count = min(BATCHES * run.config.batch_size, source.train_examples)
    images, labels = torch.randn(count, *source.shape), torch.randint(source.classes, (count,))
    examples = Examples(images.to(device), labels.to(device), torch.zeros(source.shape[2], device=device))
    steps = Trainer(run.config, examples).steps
    step = steps.replay or steps.step
    paces: list[float] = []
    deadline, batches = time.perf_counter() + SECONDS, 1
    while len(paces) < 2 or time.perf_counter() < deadline:
        steps.begin_epoch(1)
        started = time.perf_counter()
        for _ in range(batches):
            step()
        steps.loss_sum.item()  # which waits for a GPU
        paces.append((time.perf_counter() - started) / batches)
        batches = max(1, min(count // steps.batch_size, int(SECONDS / 5 / paces[-1])))
    return Timing(run, median(paces[1:]) * source.train_examples / steps.batch_size)
