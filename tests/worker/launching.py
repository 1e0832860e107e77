"""One run at a time into a store, planned and carried out as a launch does, but in this process."""

import itertools
import os
import signal
from typing import NamedTuple
from unittest.mock import patch

import pandas as pd
import torch

from gensweep.format.snapshots import FINAL
from gensweep.orchestrator.jobs.origins import with_origins
from gensweep.worker.config import Options, Run
from gensweep.worker.files import Folder
from gensweep.worker.measures import MeasureConfig, requests
from gensweep.worker.run import execute
from gensweep.worker.store import Store
from gensweep.worker.store.survey import survey
from gensweep.worker.training.trainer import Trainer

INCIDENTAL = ["run_id", "attempt", "weights", "seconds", "train_seconds", "measure_seconds", "finished_at"]


class Launched(NamedTuple):
    epochs: list  # those that were trained, in order
    reused: int  # as planned
    obstacle: str | None


def run_of(config, snapshots=(), measures=("sotl", "margin"), own=()):
    """It is measured at the end and at every snapshot."""
    built_in = requests(MeasureConfig(measures=tuple(measures), noise_draws=2))
    return Run(config, "all", (*built_in, *own), tuple(snapshots), (FINAL, *snapshots))


def state_of(folder, run):
    return survey(Store(str(folder)), [run.run_id])[run.run_id]


def plan(folder, run):
    folder.mkdir(exist_ok=True)
    (planned,), obstacles = with_origins(Store(str(folder)), [run], {run.run_id: state_of(folder, run)}, [])
    return planned, obstacles.get(run.run_id)


def launch(folder, run, stop_before=None, **options):
    """`stop_before` is an epoch at which it is interrupted."""
    (planned, obstacle), epochs, train_epoch = plan(folder, run), [], Trainer.train_epoch

    def noting(trainer):
        if len(trainer.losses) + 1 == stop_before:
            raise KeyboardInterrupt
        epochs.append(len(trainer.losses) + 1)
        train_epoch(trainer)

    with patch.object(Trainer, "train_epoch", noting):
        try:
            execute(planned, Options(str(folder), "launch", patience=0, **options))
            assert state_of(folder, run).completes(run)
        except KeyboardInterrupt:
            assert stop_before
    return Launched(epochs, planned.origins[0].epoch if planned.origins else 0, obstacle)


def table(folder, data_set, run):
    file = folder / data_set / f"{run.run_id}.parquet"
    return pd.read_parquet(file) if file.exists() else pd.DataFrame()


def outcome(folder, run, data_sets=("runs", "curves", "measures", "snapshots", "snapshot_measures")):
    """Every number of a run, to the last bit: its rows, and under "weights" its files of those."""
    found = {}
    for data_set in data_sets:
        rows = table(folder, data_set, run).drop(columns=INCIDENTAL, errors="ignore")
        found[data_set] = sorted(map(repr, rows.to_dict("records")))
    files = (folder / table(folder, "runs", run).weights[0]).glob("*.pt")
    weights = {file.stem: torch.load(file, weights_only=True) for file in files}
    found["weights"] = {key: [each.numpy().tobytes() for each in state.values()] for key, state in weights.items()}
    return found


def die_after(changes):
    """Have this process killed after so many writes and deletions. A write is killed with its draft on disk."""
    count = itertools.count()

    def fatal(change):
        def wrapper(*arguments):
            if next(count) == changes:
                os.kill(os.getpid(), signal.SIGKILL)
            return change(*arguments)

        return wrapper

    os.replace, Folder.delete = fatal(os.replace), fatal(Folder.delete)
