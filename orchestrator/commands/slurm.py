"""`--slurm`: stop a command when its Slurm job is about to end, and have the job run again."""

import signal
from collections.abc import Callable
from contextlib import suppress

from gensweep.errors import StoreError
from gensweep.orchestrator.commands.launch import launch_here
from gensweep.orchestrator.commands.summary import INTERRUPTED, interrupt_on_signals
from gensweep.orchestrator.jobs.job import Job
from gensweep.orchestrator.jobs.plan import states_of
from gensweep.orchestrator.slurm.allocation import ray_across_allocation
from gensweep.orchestrator.slurm.queue import requeue, why_ending
from gensweep.worker.store.survey import RunState

Reach = tuple[bool, int, int]  # whether a run has its result; its epoch; how many measures and snapshots it has


def launch_in_slurm(job: Job) -> int:
    def launch() -> int:
        with ray_across_allocation() as cluster:
            return launch_here(job, cluster)

    return requeued_until_done(job, launch)


def requeued_until_done(job: Job, command: Callable[[], int]) -> int:
    """The command's exit status. `scancel`, `gensweep stop` and runs that fail do not requeue the job."""
    before, was_warned = _reach(job), False

    def stop(*_: object) -> None:
        nonlocal was_warned
        was_warned = True
        signal.raise_signal(signal.SIGTERM)

    interrupt_on_signals()
    signal.signal(signal.SIGUSR1, stop)  # the batch file asks for it, shortly before the time limit
    try:
        status = command()
    except KeyboardInterrupt:
        status = INTERRUPTED
    for number in (signal.SIGTERM, signal.SIGUSR1):  # requeueing sends the first
        signal.signal(number, signal.SIG_IGN)
    if status != INTERRUPTED or not (cause := why_ending() or (was_warned and "out of time")):
        return status
    if cause == "out of time" and not _got_further(job, before):
        _say("The job is out of time, and no run got further, so it is not requeued. Submit it with a longer --time.")
        return 1
    _say(f"The job is {'being requeued' if cause == 'requeued' else f'{cause}, and requeues itself'}.")
    if cause != "requeued" and (refusal := requeue()):
        _say(f"Slurm refuses ({refusal}); submit the job again, and it resumes.")
    return status


def _got_further(job: Job, before: dict[str, Reach]) -> bool:
    with suppress(StoreError):
        return any(reach > before[run_id] for run_id, reach in _reach(job).items())
    return True


def _reach(job: Job) -> dict[str, Reach]:
    def taken(state: RunState) -> int:
        return len(state.measures) + len(state.snapshots) + sum(map(len, state.snapshot_measures.values()))

    return {i: (bool(state.row), state.epoch, taken(state)) for i, state in states_of(job, job.runs).items()}


def _say(line: str) -> None:
    print(line, flush=True)
