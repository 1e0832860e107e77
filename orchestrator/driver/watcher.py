"""What happens when a trial fails."""

import time
from collections import defaultdict
from functools import partial
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial

from orchestrator.driver.capacity import Capacity
from worker.config import Options
from worker.errors import InputError, StoreError
from worker.store import Store
from worker.store.attempt import Attempt
from worker.store.heartbeat import patiently

TRIES = 3  # of a run that raises or whose process dies; the loss of its node is not held against it
LOOK_SECONDS, IDLE_SECONDS = 2, 30  # a trial's process takes a while to start even on a free node


class Halt(BaseException):
    """Ends the Tuner at once, with an error or none. Tune would catch an Exception, and blame one trial for it."""


class Watcher(tune.Callback):
    """Tells a run's own failures from lost nodes, and records the failures that a dead process could not."""

    def __init__(self, options: Options, device: str, capacity: Capacity, total: int) -> None:
        self.options, self.device, self.capacity, self.total = options, device, capacity, total
        self.nodes: dict[str, str] = {}
        self.failed_on: dict[str, list[str | None]] = defaultdict(list)
        self.looked_at, self.busy_at = 0.0, time.monotonic()

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if len(trials) == self.total and all(trial.is_finished() for trial in trials):
            raise Halt  # Tune would go on to wait for its actors, even for those on nodes that are cut off
        if (now := time.monotonic()) - self.looked_at > LOOK_SECONDS:
            self.looked_at = now
            if is_busy := any(trial.status == Trial.RUNNING for trial in trials):
                self.busy_at = now
            is_idle = not is_busy and (now - self.busy_at > IDLE_SECONDS or not self.capacity.nodes(self.device))
            self.capacity.report_changes(self.device, is_idle)

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **info: Any) -> None:
        self.busy_at = time.monotonic()
        if "halt" in result:
            error = InputError if result["is_input"] else StoreError
            raise Halt(error(f"Node {result['hostname']}: {result['halt']}"))
        if "node" in result:
            self.nodes[trial.trial_id] = result["node"]

    def on_trial_recover(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        failures = self.failed_on[trial.trial_id]
        failures.append(self.nodes.pop(trial.trial_id, None))
        # Judged anew each time, because Ray may learn of a node's death after that of its trial.
        lost = {node["NodeID"] for node in ray.nodes() if not node["Alive"]}
        # A trial that died before it could name its node most likely went with one, if any were lost.
        own = sum(node not in lost for node in failures) - min(failures.count(None), len(lost))
        if own >= TRIES - 1:
            trial.max_failures = 0

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        try:
            patiently(partial(self._record_death, trial), self.options.patience)
        except StoreError as error:
            raise Halt(error) from error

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
