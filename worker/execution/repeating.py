"""Train a finished run again, for weights that it did not keep."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial

import torch

from gensweep.worker import plugins
from gensweep.worker.config import OFFERED, RunConfig
from gensweep.worker.data.loading import Data
from gensweep.worker.device import device_name
from gensweep.worker.precision import keeping_switches, use_repeatable_float32
from gensweep.worker.seeds import seeded
from gensweep.worker.store.course import Course, read_course
from gensweep.worker.store.heartbeat import Heartbeat, retry
from gensweep.worker.store.store import Result
from gensweep.worker.training.trainer import Trainer, Weights


class NotRepeatable(Exception):
    """Training again cannot give the stored run's weights."""


class Repetition:
    """Goes forward from the epoch that it was last asked for, and checks each loss against the stored one."""

    def __init__(self, config: RunConfig, result: Result, data: Data, heartbeat: Heartbeat) -> None:
        self.config, self.data, self.heartbeat = config, data, heartbeat
        self._row, self._losses = result["runs"][0], [epoch["loss"] for epoch in result["curves"]]
        self._trainer: Trainer | None = None
        self._failure: NotRepeatable | None = None

    def weights(self, epoch: int) -> Weights:
        if self._failure:
            raise self._failure
        with self._as_it_was_trained():
            if self._trainer is None or len(self._trainer.losses) > epoch:
                self._require_code()
                self._trainer = Trainer(self.config, self.data.train, self.data.info)
            while len(self._trainer.losses) < epoch:
                self.heartbeat.report(repeating=len(self._trainer.losses) + 1)
                torch.set_num_threads(self._threads_in(len(self._trainer.losses) + 1))
                self._trainer.train_epoch()
                self._check(self._trainer.losses)
        self.heartbeat.report(repeating=None)
        return self._trainer.weights["final" if epoch else "initial"]

    def close(self) -> None:
        """Give the device's memory back."""
        self._trainer = None

    @contextmanager
    def _as_it_was_trained(self) -> Iterator[None]:
        """A measure may be the caller, with random numbers and modes of its own."""
        threads, dtype, device = torch.get_num_threads(), torch.get_default_dtype(), self.data.train.device
        torch.set_num_threads(self._threads_in(1))
        torch.set_default_dtype(torch.float32)
        try:
            with (
                seeded(0, device),
                keeping_switches(),
                torch.autocast(device.type, enabled=False),
                torch.inference_mode(False),
                torch.enable_grad(),
            ):
                use_repeatable_float32()
                yield
        finally:
            torch.set_num_threads(threads)
            torch.set_default_dtype(dtype)

    def _threads_in(self, epoch: int) -> int:
        counts = [count for first, count in self.course.threads if first <= epoch]
        return counts[-1] if counts else self._row["threads"]

    @cached_property
    def course(self) -> Course:
        attempt = self.heartbeat.attempt
        read = partial(read_course, attempt.store, attempt.run_id, self._row["attempt"])
        return retry(read, self.heartbeat.patience) or Course()

    def _require_code(self) -> None:
        for slot in OFFERED:
            if (digest := self.config.arguments(slot).get("code")) and not plugins.is_admitted(digest):
                raise NotRepeatable(
                    f"it must be trained again for a snapshot, which needs its {slot} {getattr(self.config, slot)}; "
                    "give that file with --code"
                )

    def _check(self, losses: list[float]) -> None:
        found, stored = losses[-1], self._losses[len(losses) - 1]
        if found != stored:
            self._failure = NotRepeatable(
                f"it was trained again for a snapshot, and epoch {len(losses)} gave the loss {found!r} in place of "
                f"{stored!r}, so those are not its weights. Either the hardware or torch differs (it ended on "
                f"{self._row['device']} of {self._row['host']}, and this is {device_name(self.data.train.device)}), "
                "or your code does not repeat, or has state that a resume lost; use the first machine, or launch the "
                "sweep with its `snapshots` into a new store"
            )
            raise self._failure
