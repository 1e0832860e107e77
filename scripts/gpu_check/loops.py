"""Runs that train in one process, for a few steps at a time."""

import time
from contextlib import nullcontext

import torch

from gensweep.worker.training.steps import Steps
from scripts.benchmark.timing import seconds
from scripts.gpu_check.setup import Scale


class Loop:
    """Several `Steps` each have a stream, so that their kernels can overlap. That is a prototype for networks that
    draw no random numbers: graphs share the device's generator."""

    def __init__(self, *members: Steps) -> None:
        self.members = members
        self.streams = [torch.cuda.Stream() for _ in members] if len(members) > 1 else [None]

    def fit_one_batch(self, scale: Scale) -> list[tuple[float, float]]:
        """Each run's mean loss in a first and a second round of steps, all on the same batch.

        There it falls at once and by learning alone, so how far it falls tells one learning rate from another.
        """
        rounds, count = [], scale.fitting_steps
        for epoch in (1, 2):
            for steps in self.members:
                steps.begin_epoch(epoch)
                steps.order.copy_(torch.arange(len(steps.order)) % steps.batch_size)
            self._step(count)
            rounds.append(torch.cat([steps.loss_sum.view(-1) / count for steps in self.members]).tolist())
        return list(zip(*rounds, strict=True))

    def pace(self, scale: Scale) -> float:
        """Seconds for a step of every run."""
        for steps in self.members:
            steps.begin_epoch(3)
        most = len(self.members[0].order) // self.members[0].batch_size
        deadline, taken, count = time.perf_counter() + scale.timed_seconds, 0.0, 0
        while count < most and (not count or time.perf_counter() < deadline):
            count += (some := min(scale.timed_steps, most - count))
            taken += self._step(some)
        return taken / count

    def _step(self, count: int) -> float:
        def work() -> None:
            for _ in range(count):
                for steps, stream in zip(self.members, self.streams, strict=True):
                    with torch.cuda.stream(stream) if stream else nullcontext():
                        (steps.replay or steps.step)()

        return seconds(work)  # which waits for every stream, before and after
