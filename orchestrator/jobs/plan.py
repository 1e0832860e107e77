"""Compare a job with its store: what is missing, and may it start?"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from gensweep.errors import InputError
from gensweep.orchestrator.costs.remainder import Remainder, remainder
from gensweep.orchestrator.costs.runtime import most_work
from gensweep.orchestrator.jobs.job import Job
from gensweep.orchestrator.jobs.old_thesis import replaced_runs
from gensweep.orchestrator.jobs.origins import with_origins
from gensweep.worker.config import DatasetSpec, Options, Run
from gensweep.worker.data.cache import describe, load_images
from gensweep.worker.data.sources import SOURCES
from gensweep.worker.data.stored import DamagedCopy, StoredImages, images_at_hand, is_downloaded, tensors_for
from gensweep.worker.data.suitability import check_milestones
from gensweep.worker.data.training_set import clean_size
from gensweep.worker.store import layout
from gensweep.worker.store.attempt import Attempt
from gensweep.worker.store.heartbeat import retry
from gensweep.worker.store.manifest import (
    check_fingerprints,
    check_kind,
    read_manifest,
    record_digests,
    record_newest,
    record_traits,
    write_manifest,
)
from gensweep.worker.store.store import Damaged, Row
from gensweep.worker.store.survey import RunState, survey, survey_unsettled
from gensweep.worker.training.check import check_runs

WEEKS_OF_WORK = 1e16  # multiply-adds forward, so 6·10¹⁶ operations: three weeks of a core that does 30 GFLOP/s


@dataclass(frozen=True)
class Plan:
    job: Job
    states: dict[str, RunState]
    missing: list[Run]  # the longest first, so that no device is left alone with a long run at the end
    recorded: frozenset[tuple[str, str]]  # the store's (data set, fingerprint) pairs
    # For a run that starts over, though a stored one differs from it only in when it stops: why, as a clause.
    obstacles: dict[str, str] = field(default_factory=dict)
    replaced: int = 0  # runs of the store that an earlier `thesis` sweep had, and this one has not

    @property
    def datasets(self) -> list[DatasetSpec]:
        """Those whose images must be looked at: to train on them, or because the user named some."""
        runs = self.job.selected if self.job.options.data else self.missing
        return list(dict.fromkeys(run.config.dataset_spec for run in runs))

    @cached_property
    def origin_states(self) -> dict[str, RunState]:
        """Of the runs from which the missing ones go on."""
        ids = {run.origins[0].config.run_id for run in self.missing if run.origins}
        return survey_unsettled(self.job.store, ids, lambda _, state: bool(state.row)) if ids else {}

    @cached_property
    def remainders(self) -> list[Remainder]:
        states = self.origin_states | self.states
        return [remainder(run, states) for run in self.missing]

    def refuse_weeks_without_gpu(self) -> None:
        if self.job.options.allow_cpu:
            return
        work = sum(most_work(left, self.job.options.data) for left in self.remainders if left.most_epochs)
        if work > WEEKS_OF_WORK:
            raise InputError(
                f"There is no GPU in sight, and the {len(self.missing)} runs of {self.job.sweep.name} would take weeks "
                "without one; try `gensweep launch demo`, choose some runs with --only, or insist with --allow-cpu."
            )

    def fetch_images(self, say: Callable[[str], None], for_cluster: bool = True) -> None:
        """Bring the published data sets that the runs need to this machine: from the store, or else by download.

        `for_cluster` puts them into the store too, for the other nodes. A launch on one machine has no use for that.
        """
        for dataset in self.datasets:
            if is_downloaded(dataset, self.job.options.data):
                retry(partial(self._fetch, dataset, say, for_cluster), self.job.options.patience)

    def _fetch(self, dataset: DatasetSpec, say: Callable[[str], None], for_cluster: bool) -> None:
        stored, found, is_damaged = StoredImages(self.job.store, dataset.name), None, False
        try:
            found = images_at_hand(dataset, self.job.options)
        except DamagedCopy:
            say(f"The store's copy of {dataset.name} is damaged, and is made again.")
            is_damaged = True
        images, fingerprint = found or load_images(dataset, say=say)
        check_fingerprints(self.job.store, self.recorded, {dataset.key: fingerprint})
        if is_damaged or (for_cluster and not stored.is_whole(fingerprint)):
            say(f"Putting {dataset.name} into the store, from which the nodes take it.")
            stored.write(images, fingerprint)
        if for_cluster:
            stored.keep_mending(images, fingerprint)

    def begin(self, fingerprints: Mapping[str, str]) -> Options:
        """Record the sweep in the store, which the caller holds, and return the options for its runs."""
        check_fingerprints(self.job.store, self.recorded, fingerprints)
        retry(partial(self._record, fingerprints), self.job.options.patience)
        return replace(self.job.options, fingerprints=dict(fingerprints))

    def _record(self, fingerprints: Mapping[str, str]) -> None:
        store, sweep = self.job.store, self.job.sweep
        if self.job.options.may_train:
            check_kind(store, imported=False)  # an import may have come since the plan was made
        record_digests(store, self.job.digests)
        record_traits(store, self.job.options.plugins)
        record_newest(store, self.job.options.plugins)
        if self.job.options.may_train:
            known = dict(self.recorded) | dict(fingerprints)
            write_manifest(store, sweep.name, sweep.axes, sweep.runs, known, self.job.options.data)
        for state in self.states.values():
            for path in state.damaged:
                store.set_aside(path)
        complete = self.job.runs.keys() - {run.run_id for run in self.missing}
        for run_id in complete:
            if self.states[run_id].has_failed:  # in a measure that is no longer asked for
                Attempt(store, run_id, self.job.options.launch).write_status(state="done")
        if self.job.options.may_train:
            store.delete_checkpoints(complete)
        for pattern in () if self.job.shard else layout.WRITTEN:  # another shard may be writing
            store.delete_drafts(pattern)


def make_plan(job: Job, is_dry: bool = False) -> Plan:
    """Reads the store, and changes nothing. A dry plan is only shown, so it skips the attempts of complete runs."""
    manifest: Row = {}
    with suppress(Damaged):  # it is written anew, and the runs know their images too
        manifest = read_manifest(job.store) or {}
    if job.options.may_train and (not manifest or manifest.get("imported")):  # else it is known to be a sweep's
        check_kind(job.store, imported=False)
    recorded = set(manifest.get("fingerprints", {}).items())
    states = _dry_states(job) if is_dry else states_of(job, job.runs)
    if job.redo:  # as they will be once their values are removed
        states = {name: replace(state, measures=frozenset(), snapshot_measures={}) for name, state in states.items()}
    recorded |= {(state.row["dataset"], state.row["fingerprint"]) for state in states.values() if state.row}
    missing = [run for run_id, run in job.runs.items() if not states[run_id].completes(run)]
    obstacles: dict[str, str] = {}
    if job.options.may_train:
        missing, obstacles = with_origins(job.store, missing, states, manifest.get("runs", []))
    if not job.is_imported:
        _check_and_sort(job, missing, states)
    if not job.options.may_train:  # or a measure that fails on a few runs would stop early on those every time
        missing.sort(key=lambda run: states[run.run_id].attempt.get("updated", 0) * states[run.run_id].has_failed)
    return Plan(job, states, missing, frozenset(recorded), obstacles, replaced_runs(job, manifest.get("runs", [])))


def _check_and_sort(job: Job, missing: list[Run], states: Mapping[str, RunState]) -> None:
    for run in missing:
        if not (job.options.data and run.config.dataset in SOURCES):  # else the count is not known until a node looks
            clean_size(run.config, describe(run.config.dataset_spec, job.options.data).train_examples)
    for run in {(run.config.dataset_spec, run.snapshots): run for run in missing if run.snapshots}.values():
        check_milestones(run, describe(run.config.dataset_spec, job.options.data))
    to_train = [run.config for run in missing if job.options.may_train and not states[run.run_id].is_trained]
    check_runs(to_train, job.options.data, job.options.device)
    missing.sort(key=lambda run: (-most_work(remainder(run, states), job.options.data), run.config.lr))


def states_of(job: Job, run_ids: Iterable[str]) -> dict[str, RunState]:
    return _as_the_job_sees(job, survey(job.store, run_ids))


def _dry_states(job: Job) -> dict[str, RunState]:
    def is_complete(run_id: str, state: RunState) -> bool:
        return not state.lacks_weights and state.completes(job.runs[run_id])

    return _as_the_job_sees(job, survey_unsettled(job.store, job.runs, is_complete))


def _as_the_job_sees(job: Job, states: dict[str, RunState]) -> dict[str, RunState]:
    return {
        run_id: state.to_train_again() if state.lacks_weights and job.options.may_train else state
        for run_id, state in states.items()
    }


def fingerprints_here(datasets: Iterable[DatasetSpec], options: Options) -> dict[str, str]:
    """Loads the images on this machine, which also leaves them decoded for the runs."""
    # Until a launch has read its --data once, a failure there is most likely a mistyped address, and is told at once.
    patience = 0 if options.data and not options.fingerprints else options.patience
    return {dataset.key: retry(partial(tensors_for, dataset, options), patience)[1] for dataset in datasets}
