"""Compare a job with its store: what is missing, and may it start?"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from orchestrator.cost import most_work
from orchestrator.job import Job
from worker.config import Dataset, Options, Run
from worker.data.cache import describe, load_images
from worker.data.sources import SOURCES
from worker.data.training_set import clean_size
from worker.errors import InputError
from worker.store.manifest import check_fingerprints, read_manifest, write_manifest
from worker.store.store import Damaged
from worker.store.survey import RunState, survey

WEEKS_OF_WORK = 1e16  # multiply-adds forward, so 6·10¹⁶ operations: three weeks of a core that does 30 GFLOP/s


@dataclass(frozen=True)
class Plan:
    job: Job
    states: dict[str, RunState]
    missing: list[Run]  # the longest first, so that no device is left alone with a long run at the end
    recorded: frozenset[tuple[str, str]]  # the store's (data set, fingerprint) pairs

    @property
    def datasets(self) -> list[Dataset]:
        """Those whose images must be looked at: to train on them, or because the user named some."""
        runs = self.job.selected if self.job.options.data else self.missing
        return list(dict.fromkeys(run.config.images for run in runs))

    def refuse_weeks_without_gpu(self) -> None:
        work = sum(most_work(run.config, self.states[run.run_id], self.job.options.data) for run in self.missing)
        if work > WEEKS_OF_WORK and not self.job.may_take_weeks:
            raise InputError(
                f"There is no GPU in sight, and the {len(self.missing)} runs of {self.job.sweep.name} would take weeks "
                "without one; try `gensweep launch demo`, choose some runs with --only, or insist with --allow-cpu."
            )

    def begin(self, fingerprints: Mapping[str, str]) -> Options:
        """Record the sweep in the store, which the caller holds, and return the options for its runs."""
        store, sweep = self.job.store, self.job.sweep
        check_fingerprints(store, self.recorded, fingerprints)
        if self.job.options.may_train:
            known = dict(self.recorded) | dict(fingerprints)
            write_manifest(store, sweep.name, sweep.axes, sweep.runs, known, self.job.options.data)
        for state in self.states.values():
            for path in state.damaged:
                store.set_aside(path)
        return replace(self.job.options, fingerprints=dict(fingerprints))


def make_plan(job: Job) -> Plan:
    """Reads the store, and changes nothing."""
    recorded: set[tuple[str, str]] = set()
    with suppress(Damaged):  # it is written anew, and the runs know their images too
        recorded |= (read_manifest(job.store) or {}).get("fingerprints", {}).items()
    states = survey(job.store, job.runs)
    recorded |= {(state.row["dataset"], state.row["fingerprint"]) for state in states.values() if state.row}
    missing = [run for run_id, run in job.runs.items() if not states[run_id].completes(run)]
    for run in missing:
        if not (job.options.data and run.config.dataset in SOURCES):  # else the count is not known until a node looks
            clean_size(run.config, describe(run.config.images, job.options.data).train_examples)
    missing.sort(key=lambda run: (-most_work(run.config, states[run.run_id], job.options.data), run.config.lr))
    return Plan(job, states, missing, frozenset(recorded))


def fingerprints_here(datasets: Iterable[Dataset], options: Options) -> dict[str, str]:
    """Loads the images on this machine, which also leaves them decoded for the runs."""
    return {dataset.key: load_images(dataset, options.data)[1] for dataset in datasets}
