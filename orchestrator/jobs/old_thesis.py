"""Recognise a store of the `thesis` sweep of gensweep 0.1.0, whose `mlp` runs had other settings and ids."""

from collections.abc import Iterable
from dataclasses import replace

from gensweep.format import layout
from gensweep.orchestrator.jobs.job import Job
from gensweep.worker.store.store import Row


def replaced_runs(job: Job, last_launched: Iterable[Row]) -> int:
    """How many of the store's runs the sweep replaces by a run that is yet to be trained.

    It counts beyond --only, since any launch makes the report follow the whole new sweep.
    """
    if not job.is_built_in_thesis:
        return 0
    trained = {name.removesuffix(".parquet") for name in job.store.names("runs")}
    stored = {*trained, *job.store.names(layout.ATTEMPTS), *(run["run_id"] for run in last_launched)}
    to_train = (run.config for run in job.sweep.runs if run.group == "mlp" and run.run_id not in trained)
    as_they_were = {replace(config, bias=False, input_scale=1.0).run_id for config in to_train}
    return len((as_they_were & stored) - {run.run_id for run in job.sweep.runs})
