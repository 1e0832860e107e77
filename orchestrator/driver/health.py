"""Which nodes are fit. One that is not is named and set aside, and looked at again in case it has been mended."""

import time
from dataclasses import dataclass, replace
from functools import partial

import ray

from gensweep.errors import InputError, StoreError
from gensweep.orchestrator.driver.checks import (
    Fingerprints,
    OtherStore,
    Unfit,
    check_node,
    other_images,
    reaches_store,
)
from gensweep.orchestrator.driver.nodes import Node, answer_of, node_name, start_on
from gensweep.orchestrator.driver.resources import Resources, resource_of
from gensweep.orchestrator.jobs.plan import Plan, fingerprints_here

FIRST_PAUSE_SECONDS = 10
NFS_SECONDS = 75  # it remembers for up to a minute that a file is missing


@dataclass
class NodeState:
    node: Node
    check: ray.ObjectRef | None = None  # the examination under way
    unfit: Unfit | None = None
    unfit_since: float = 0
    checked_at: float = 0  # when the last examination ended, if one has
    pause: float = FIRST_PAUSE_SECONDS / 2


class NodeHealth:
    def __init__(self, plan: Plan, resources: Resources) -> None:
        self.plan, self.resources, self.options = plan, resources, plan.job.options
        self._entries: dict[str, NodeState] = {}
        self._has_run_a_trial = False
        self._none_fit_since: float | None = None

    @property
    def unfit(self) -> set[str]:
        return {node_id for node_id, entry in self._entries.items() if entry.unfit}

    def check_all(self) -> Fingerprints:
        """Before the first trial. Returns the fingerprints of the sweep's images."""
        for entry in self._live():
            self._start_check(entry, with_gpus=True)
        answers = {node_id: answer_of(entry.check) for node_id, entry in self._entries.items() if entry.check}
        answers = {node_id: answers[node_id] for node_id in self._live_ids() if node_id in answers}
        found = [answer for answer in answers.values() if isinstance(answer, dict)]
        wanted = self._agreed_images(found) if found else {}
        for node_id, answer in answers.items():
            self._record(self._entries[node_id], other_images(answer, wanted) if isinstance(answer, dict) else answer)
        self._raise_if_no_fit_node()
        for entry in self._entries.values():
            self._name_if_unfit(entry)
        wanted = wanted if found else fingerprints_here(self.plan.datasets, self.options)
        self.options = replace(self.options, fingerprints=wanted)
        return wanted

    def update(self) -> None:
        """Examine the nodes that are due, without waiting for any. Raises if the sweep has no node to hope for."""
        live = self._live()
        is_urgent = all(entry.unfit for entry in live)
        for entry in live:
            if entry.check and ray.wait([entry.check], timeout=0)[0]:
                answer = answer_of(entry.check)
                self.record_check(entry.node["NodeID"], None if isinstance(answer, dict) else answer)
            elif not entry.check and self._is_due(entry, is_urgent):
                # On a newcomer, trials are trying their own GPUs already, and may have them exclusively.
                self._start_check(entry, with_gpus=bool(entry.unfit))
        self._raise_if_no_fit_node()

    def record_check(self, node_id: str, unfit: Unfit | None) -> None:
        if node_id not in self._live_ids():
            return
        entry = self._entries[node_id]
        was_unfit = entry.unfit
        self._record(entry, unfit)
        if not was_unfit:
            self._name_if_unfit(entry)
        elif not unfit:
            self.resources.say(f"Node {node_name(entry.node)} passes its checks now, and gets runs again.")

    def note_trial(self) -> None:
        """One has passed its node's checks."""
        self._has_run_a_trial, self._none_fit_since = True, None

    def has_newcomers(self) -> bool:
        return any(not entry.checked_at for entry in self._live())

    def can_do_without(self, node_id: str) -> bool:
        return bool(self._live_ids() - self.unfit - {node_id}) or self.resources.autoscaler.can_add_a_node()

    def _live(self) -> list[NodeState]:
        nodes = self.resources.nodes(resource_of(self.options))
        return [self._entries.setdefault(node["NodeID"], NodeState(node)) for node in nodes]

    def _live_ids(self) -> set[str]:
        return {entry.node["NodeID"] for entry in self._live()}

    def _is_due(self, entry: NodeState, is_urgent: bool) -> bool:
        """The pauses double: each look counts as work, and an autoscaler removes only nodes that stay idle."""
        pause = FIRST_PAUSE_SECONDS if is_urgent and isinstance(entry.unfit, StoreError) else entry.pause
        return not entry.checked_at or (bool(entry.unfit) and time.monotonic() - entry.checked_at > pause)

    def _start_check(self, entry: NodeState, with_gpus: bool) -> None:
        gpus = int(entry.node["Resources"].get("GPU", 0)) if with_gpus else 0
        options = replace(self.options, patience=0) if entry.unfit else self.options
        examine = partial(check_node, options, self.plan.datasets, gpus)
        # A process that has touched all of a node's GPUs must not go on to be a trial's, and one that has loaded the
        # wrong code would not see it mended.
        entry.check = start_on(entry.node, examine, ends_process=options.device == "gpu" or bool(entry.unfit))

    def _record(self, entry: NodeState, unfit: Unfit | None) -> None:
        now = time.monotonic()
        if unfit and not entry.unfit:
            entry.unfit_since = now
        if unfit and (entry.check or not entry.unfit):  # not for each of the trials that report it at once
            entry.pause *= 2
        entry.check, entry.unfit, entry.checked_at = None, unfit, now

    def _name_if_unfit(self, entry: NodeState) -> None:
        if entry.unfit:
            self.resources.say(f"Node {node_name(entry.node)} is set aside: {entry.unfit}")

    def _agreed_images(self, found: list[Fingerprints]) -> Fingerprints:
        """Where nodes differ, the store's record decides, and for new images the driver's own machine."""
        if all(images == found[0] for images in found):
            return found[0]
        recorded = {key: fingerprint for key, fingerprint in self.plan.recorded if key in found[0]}
        try:
            return fingerprints_here([d for d in self.plan.datasets if d.key not in recorded], self.options) | recorded
        except InputError as error:
            raise InputError(
                f"The nodes' images differ, and the driver has none to tell which are right ({error}) Copy the same "
                "--data to every node."
            ) from error

    def _raise_if_no_fit_node(self) -> None:
        live, now, patience = self._live(), time.monotonic(), self.options.patience
        if not live or not all(entry.unfit for entry in live):
            return
        self._none_fit_since = self._none_fit_since or now
        # For a limited time: an autoscaler would replace unfit nodes with their like for ever.
        if self.resources.autoscaler.can_add_a_node() and now - self._none_fit_since < patience:
            return
        if any(now - entry.unfit_since < self._time_to_mend(entry) for entry in live):
            return
        is_store_down = all(isinstance(entry.unfit, StoreError) for entry in live) and not reaches_store(self.options)
        reasons = [f"Node {node_name(entry.node)}: {entry.unfit}" for entry in self._entries.values() if entry.unfit]
        raise (StoreError if is_store_down else InputError)("\n".join(reasons))

    def _time_to_mend(self, entry: NodeState) -> float:
        if isinstance(entry.unfit, OtherStore) and not self._has_run_a_trial:  # most likely it was never mounted
            return min(self.options.patience, NFS_SECONDS)
        return self.options.patience if isinstance(entry.unfit, StoreError) else 0
