"""How the processes of `gensweep train --shard` share one store."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import partial

from gensweep.errors import InputError
from gensweep.orchestrator.jobs.job import Job
from gensweep.orchestrator.jobs.plan import Plan, states_of
from gensweep.orchestrator.view.wording import counted
from gensweep.worker.config import Run
from gensweep.worker.store import Store
from gensweep.worker.store.heartbeat import BEAT_SECONDS, retry
from gensweep.worker.store.lease import REPORTING, hold, holders, new_launch, stop_requested
from gensweep.worker.store.manifest import check_fingerprints, read_manifest
from gensweep.worker.store.store import Damaged
from gensweep.worker.store.survey import RunState


def check_images(store: Store, fingerprints: Mapping[str, str]) -> None:
    """Against those of the shards that began since this one made its plan. The caller holds a lease with its own."""
    for lease in holders(store):  # first: a shard that ends meanwhile has written store.json by then
        check_fingerprints(store, lease.fingerprints.items(), fingerprints)
    with suppress(Damaged):
        check_fingerprints(store, (read_manifest(store) or {}).get("fingerprints", {}).items(), fingerprints)


def free_runs(plan: Plan) -> Iterator[Run]:
    """The missing runs, each when no overlapping shard has it. So this one takes over from a shard that dies."""
    job, waiting, passed_over = plan.job, deque(plan.missing), 0

    def state_of(run: Run) -> RunState:
        return retry(partial(states_of, job, [run.run_id]), job.options.patience)[run.run_id]

    while waiting and not retry(partial(stop_requested, job.store, job.options.launch), job.options.patience):
        if passed_over >= len(waiting):
            time.sleep(BEAT_SECONDS)
            passed_over = 0
        state = state_of(run := waiting.popleft())
        if state.completes(run):
            continue
        if state.is_active and state.attempt["launch"] != job.options.launch:
            waiting.append(run)
            passed_over += 1
            continue
        yield run
        if state_of(run).attempt.get("launch") != job.options.launch:  # the other began it at the same moment
            waiting.append(run)


def report_if_last(whole: Job, write_report: Callable[[], list[str]], say: Callable[[str], None]) -> list[str]:
    """Each shard looks after its own last commit, so at least one of them finds that every run has ended.

    That one returns what `write_report` does, the forms of the last screen.
    """
    states = retry(partial(states_of, whole, whole.runs), whole.options.patience)
    if left := sum(not (states[i].completes(run) or states[i].has_failed) for i, run in whole.runs.items()):
        say(f"Other shards have {counted(left, 'run')} to go; the last of them writes the report.")
        return []
    with ExitStack() as held:
        try:
            held.enter_context(hold(whole.store, new_launch(), REPORTING))
        except InputError:
            say("Another shard is writing the report.")
            return []
        return write_report()
