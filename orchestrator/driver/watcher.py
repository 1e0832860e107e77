"""What happens when a trial fails."""

import time
from collections import defaultdict
from contextlib import suppress
from functools import partial
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial

from gensweep.errors import InputError, StoreError
from gensweep.orchestrator.driver.checks import Unfit, reaches_store
from gensweep.orchestrator.driver.health import NodeHealth
from gensweep.orchestrator.driver.placement import Placement
from gensweep.orchestrator.driver.resources import resource_of, share_of
from gensweep.orchestrator.jobs.early_stop import EarlyStop
from gensweep.worker.config import Options
from gensweep.worker.store import Store
from gensweep.worker.store.attempt import Attempt
from gensweep.worker.store.heartbeat import retry

TRIES = 3  # of a run that raises or whose process dies; a node that is lost or unfit is not held against it
CHECK_SECONDS, IDLE_SECONDS = 2, 30  # a trial's process takes a while to start even on a free node


class StopTuner(BaseException):
    """Ends the Tuner at once, with an error or none. Tune would catch an Exception, and blame one trial for it."""


class Watcher(tune.Callback):
    """Tells a run's own failures from those of its nodes, and records the failures that a dead process could not."""

    def __init__(self, options: Options, health: NodeHealth, total: int) -> None:
        self.options, self.health, self.total = options, health, total
        self.nodes: dict[str, str] = {}  # of the trials that have passed their node's checks
        self.failed_on: dict[str, list[str | None]] = defaultdict(list)
        self.turned_away: set[str] = set()  # the trials that are about to fail because their node is unfit
        self.disturbed = 0  # how many more may fail to start, having been placed before their node was set aside
        self.checked_at, self.busy_at = 0.0, time.monotonic()
        self.early_stop = EarlyStop(options)

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if len(trials) == self.total and all(trial.is_finished() for trial in trials):
            raise StopTuner  # Tune would go on to wait for its actors, even for those on nodes that are cut off
        if time.monotonic() - self.checked_at > CHECK_SECONDS:
            self.health.resources.report_changes(resource_of(self.options), self.health.unfit)
            self._update_health()
            self._report_wait(any(trial.status == Trial.RUNNING for trial in trials))
            self.checked_at = time.monotonic()

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **info: Any) -> None:
        self.busy_at, node = time.monotonic(), result["node"]
        if "unfit" in result:
            self._turn_away(trial, node, result["unfit"])
        elif "halt" not in result:
            self.nodes[trial.trial_id] = node
            self.health.note_trial()
            trial.max_failures = 0 if self._own_failures(trial) >= TRIES - 1 else -1
        elif result["cut_off"] and self.health.can_do_without(node) and reaches_store(self.options):
            self._turn_away(trial, node, StoreError(result["halt"]))
        else:
            error = InputError if result["is_input"] else StoreError
            raise StopTuner(error(f"Node {result['hostname']}: {result['halt']}"))

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        with suppress(StoreError):  # the runs wait for the store, and tell if it stays away
            if self.early_stop.is_due_after(trial.config["run_id"]):
                raise StopTuner

    def on_trial_recover(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        node = self.nodes.pop(trial.trial_id, None)
        if trial.trial_id in self.turned_away:
            self.turned_away.remove(trial.trial_id)
        elif not node and self.disturbed:
            self.disturbed -= 1
        elif node or not self.health.has_newcomers():  # one of which may be unable to start a trial at all
            self.failed_on[trial.trial_id].append(node)
            if self._own_failures(trial) >= TRIES:  # its process never gets as far as the checks
                trial.max_failures = 0

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        try:
            retry(partial(self._record_death, trial), self.options.patience)
        except StoreError as error:
            raise StopTuner(error) from error

    def _turn_away(self, trial: Trial, node: str, unfit: Unfit) -> None:
        self.turned_away.add(trial.trial_id)
        trial.max_failures = -1
        self.health.record_check(node, unfit)
        self._update_health()

    def _update_health(self) -> None:
        try:
            self.health.update()
        except (InputError, StoreError) as error:
            raise StopTuner(error) from error
        self.disturbed += Placement.avoid(self.health.unfit)

    def _report_wait(self, is_busy: bool) -> None:
        resources, device, unfit = self.health.resources, resource_of(self.options), self.health.unfit
        has_fit_node = any(node["NodeID"] not in unfit for node in resources.nodes(device))
        if is_busy:
            self.busy_at = time.monotonic()
            resources.end_wait()
        elif not has_fit_node or time.monotonic() - self.busy_at > IDLE_SECONDS:
            resources.report_wait(device, share_of(self.options), unfit)
        if not has_fit_node:  # the wait for a process begins when a node comes
            self.busy_at = time.monotonic()

    def _own_failures(self, trial: Trial) -> int:
        """Judged anew each time, because a node's death or fault may be learnt of after that of its trial."""
        failures, lost = self.failed_on[trial.trial_id], {node["NodeID"] for node in ray.nodes() if not node["Alive"]}
        excused = lost | self.health.unfit
        # A trial that died before it could name its node most likely went with one, if any were lost.
        return sum(node not in excused for node in failures) - min(failures.count(None), len(lost))

    def _record_death(self, trial: Trial) -> None:
        store, run_id = Store(self.options.store), trial.config["run_id"]
        last = store.status(run_id, max(store.attempts(run_id), default=""))
        if (last.get("state"), last.get("launch")) != ("failed", self.options.launch):
            Attempt(store, run_id, self.options.launch).write_status(
                **{key: last[key] for key in ("epoch", "loss", "host") if key in last},
                state="failed",
                error="its process died, which most often means that the node ran out of memory",
                traceback=str(trial.get_error()),
            )
