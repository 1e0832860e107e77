"""Take what a finished run lacks, and commit each value as it is done."""

import time
import traceback
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from gensweep.errors import StoreError
from gensweep.format.layout import SCORES
from gensweep.format.snapshots import FINAL, Snapshot
from gensweep.worker.config import MeasureRequest, Run
from gensweep.worker.data.loading import Data
from gensweep.worker.debugger import is_quit
from gensweep.worker.execution.repeating import NotRepeatable
from gensweep.worker.execution.snapshots import StoredWeights, WeightsLost
from gensweep.worker.imported import ImportedRun, imported_run
from gensweep.worker.measures import TrainedRun, compute_measure, free_passes
from gensweep.worker.results import final_scores, with_measures
from gensweep.worker.store.attempt import Superseded
from gensweep.worker.store.heartbeat import Heartbeat, Stopped, retry
from gensweep.worker.store.lacking import Holdings, measures_by_epoch, snapshot_epochs
from gensweep.worker.store.store import Result, Row
from gensweep.worker.sweep_run import sweep_run
from gensweep.worker.tracebacks import describe_error
from gensweep.worker.training.trainer import Weights


class MeasureFailed(Exception):
    """Its cause holds every failed measure's traceback."""


class Measuring:
    """What fails is left out, and is raised once all the rest has been committed."""

    def __init__(self, run: Run, result: Result, loaded: dict[str, Weights], data: Data, heartbeat: Heartbeat) -> None:
        self.run, self.result, self.data, self.heartbeat = run, result, data, heartbeat
        self.weights = StoredWeights(run.config, result, loaded, data, heartbeat)
        self._rows: dict[str, list[Row]] = {"snapshots": [], "snapshot_measures": []}
        self._errors: dict[str, BaseException] = {}  # by measure
        self._lost: WeightsLost | NotRepeatable | None = None
        self._current, self._trainings = "", 0  # the measure in hand, and the trainings that it has begun

    def complete(self) -> None:
        self.heartbeat.report(measuring=True)
        if self.run.snapshots:
            for name in self._rows:
                read = partial(self.heartbeat.attempt.snapshot_rows, name, self.result)
                self._rows[name] = retry(read, self.heartbeat.patience)
        self._measure_at_end()
        if self.run.snapshots:
            try:
                self._measure_snapshots()
            except (WeightsLost, NotRepeatable) as error:
                self._lost = error
            self._measure_at_end()  # a milestone may have turned out to be the last epoch
        self._raise_failures()

    def _holdings(self) -> Holdings:
        row = self.result["runs"][0]
        final = frozenset(MeasureRequest(value["measure"], value["settings"]) for value in self.result["measures"])
        measures = {**measures_by_epoch(self._rows["snapshot_measures"]), FINAL: final}
        kept = self.weights.epochs_kept() if self.run.snapshots else set()
        return Holdings(
            row["epochs"], row["state"] == "diverged", kept, snapshot_epochs(self._rows["snapshots"]), measures
        )

    def _measure_at_end(self) -> None:
        def commit(value: Row) -> None:
            self.result = with_measures(self.result, [value], trained.notes)
            retry(partial(self.heartbeat.attempt.commit_measures, self.result), self.heartbeat.patience)

        lacking = self._holdings().lacking_measures(self.run).get(FINAL, [])
        if requests := [request for request in lacking if request.name not in self._errors]:
            trained = self._trained()
            self._measure(requests, trained, commit)

    def _measure_snapshots(self) -> None:
        held = self._holdings()
        made = self._make(held.lacking_snapshots(self.run), dict(held.snapshots))
        unscored: dict[int | None, list[Snapshot]] = defaultdict(list)
        for name in (name for name in made if name not in held.snapshots):
            unscored[made[name]].append(name)
        self._add_scores(unscored.pop(None, []), None, {})
        self._add_scores(unscored.pop(self.weights.last, []), self.weights.last, self.result["runs"][0])
        lacking = replace(held, snapshots={**held.snapshots, **made}).lacking_measures(self.run)
        for epoch in sorted({each for each in (*unscored, *lacking) if isinstance(each, int)}):
            self.heartbeat.report()
            trained, started = self._trained(epoch), time.perf_counter()
            if epoch in unscored:
                scores = final_scores(trained, "running", self.run.config.confusion_size)
                self._add_scores(unscored[epoch], epoch, scores, time.perf_counter() - started)
            self._measure(lacking.get(epoch, []), trained, partial(self._add, "snapshot_measures", epoch), epoch)

    def _make(self, lacking: list[Snapshot], known: dict[Snapshot, int | None]) -> dict[Snapshot, int | None]:
        """The epochs of those whose weights are there now."""
        try:
            return self.weights.make(lacking, known) if lacking else {}
        except NotRepeatable as error:
            self._lost, kept = error, self.weights.epochs_kept()
            return {epoch: epoch for epoch in lacking if isinstance(epoch, int) and epoch in kept}

    def _add_scores(self, names: list[Snapshot], epoch: int | None, scores: Row, seconds: float = 0) -> None:
        row = {column: scores.get(column) for column in SCORES} | {"seconds": seconds}
        if rows := [row | {"milestone": name if isinstance(name, str) else None} for name in names]:
            self._add("snapshots", epoch, *rows)

    def _add(self, data_set: str, epoch: int | None, *rows: Row) -> None:
        self._rows[data_set] += [row | {"epoch": epoch} for row in rows]
        commit = partial(self.heartbeat.attempt.commit_snapshot_rows, data_set, self._rows[data_set], self.result)
        retry(commit, self.heartbeat.patience)

    def _trained(self, epoch: int | None = None) -> TrainedRun:
        """As it was after `epoch`, with nothing that came later; by default as it ended."""
        run, data, weights = self.run, self.data, self.weights
        if isinstance(run, ImportedRun):
            return imported_run(run.settings, weights.at, bool(run.initial), data)
        losses = [row["loss"] for row in self.result["curves"][:epoch]]
        if epoch is None:
            state = self.result["runs"][0]["state"]
            return sweep_run(run.config, losses, weights.at, data.train, data.test, state, data.info, self._retraining)

        def weights_at(moment: str) -> Weights:
            return weights.after(epoch) if moment == "final" else weights.at(moment)

        return sweep_run(run.config, losses, weights_at, data.train, data.test, "running", data.info, self._retraining)

    def _retraining(self, epoch: int, epochs: int) -> None:
        """Tells `status` how far a measure is that trains again, and raises if the launch must stop."""
        if epoch == 1:
            self._trainings += 1
        progress = {"measure": self._current, "training": self._trainings, "epoch": epoch, "epochs": epochs}
        self.heartbeat.report(retraining=progress)

    def _measure(
        self,
        requests: list[MeasureRequest],
        trained: TrainedRun,
        commit: Callable[[Row], None],
        epoch: int | None = None,
    ) -> None:
        for done, request in enumerate(requests, start=1):
            self.heartbeat.report()
            self._current, self._trainings = request.name, 0
            try:
                value = compute_measure(request, trained)
            except (WeightsLost, NotRepeatable) as error:
                self._lost = error
            except (Exception, SystemExit) as error:
                if is_quit(error) or isinstance(error, StoreError | Stopped | Superseded):
                    raise
                if epoch is not None:
                    error.add_note(f"It was measuring the snapshot of epoch {epoch}.")
                self._errors.setdefault(request.name, error)
            else:
                commit(value)
            if self._trainings:
                self.heartbeat.report(retraining=None)
            free_passes(trained, requests[done:])

    def _raise_failures(self) -> None:
        if errors := self._errors:
            self.heartbeat.report(failed_measures={name: _traceback(error) for name, error in errors.items()})
            name, first = next(iter(errors.items()))
            others = f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""
            cause = BaseExceptionGroup(", ".join(errors), list(errors.values()))
            raise MeasureFailed(f"the measure {name}{others} raised {describe_error(first)}") from cause
        if self._lost:
            raise self._lost


def _traceback(error: BaseException) -> str:
    """From the first call that is not gensweep's, if there is one."""
    calls = error.__traceback__
    while calls and calls.tb_frame.f_globals.get("__name__", "").startswith("gensweep."):
        calls = calls.tb_next
    return "".join(traceback.format_exception(type(error), error, calls or error.__traceback__))
