"""Train a finished run again, for weights that it did not keep."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from gensweep.worker import plugins
from gensweep.worker.config import OFFERED, RunConfig
from gensweep.worker.data.loading import Data
from gensweep.worker.device import device_name
from gensweep.worker.seeds import seeded
from gensweep.worker.store.heartbeat import Heartbeat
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
                self._trainer.train_epoch()
                self._check(self._trainer.losses)
        self.heartbeat.report(repeating=None)
        return self._trainer.weights["final" if epoch else "initial"]

    def close(self) -> None:
        """Give the device's memory back."""
        self._trainer = None

    @contextmanager
    def _as_it_was_trained(self) -> Iterator[None]:
        """A measure may be the caller, with its own random numbers and without gradients."""
        threads = torch.get_num_threads()
        torch.set_num_threads(self._row["threads"] or threads)
        try:
            with seeded(0, self.data.train.device), torch.inference_mode(False), torch.enable_grad():
                yield
        finally:
            torch.set_num_threads(threads)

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
                f"{stored!r}, so those are not its weights. It was first trained on {self._row['device']} of "
                f"{self._row['host']}, and now on {device_name(self.data.train.device)}; use the same kind of machine "
                "and version of torch, or launch the sweep with its `snapshots` into a new store"
            )
            raise self._failure
