"""Put one run into a merge's destination. Each step can be repeated, so after a kill the same command does the rest."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gensweep.format import layout
from gensweep.format.joining.results import Joined, join_result
from gensweep.orchestrator.merging.parts import Found, Part, checked_archive, find_result
from gensweep.worker.store.attempt import Attempt
from gensweep.worker.store.store import Row, Store, is_imported, parse_object

_OF_A_RESULT = re.compile(rf"(initial|final|epoch\d+)\.pt|{re.escape(layout.OPTIMIZER)}|course\.json")
_OF_A_CHECKPOINT = re.compile(rf"{layout.ATTEMPT_NAME}/epoch\d+\.pt")
_FAILURE = ("state", "host", "error", "traceback", "failed_measures")


@dataclass
class Outcome:
    joined: Joined | None = None
    is_new: bool = False  # the destination had no result of it
    has_changed: bool = False
    must_train_again: bool = False  # its result lacks weights or its curve
    has_checkpoint: bool = False  # from which it can resume
    copied_bytes: int = 0


class _Progress(NamedTuple):
    """How far one of a part's attempts got."""

    part: Part
    attempt: str
    status: Row
    losses: Row  # empty in a store from before these were written

    @property
    def epoch(self) -> int:
        """That of its checkpoint. The status only comes near it, since it also counts epochs that were not saved."""
        return self.losses.get("saved") or self.status.get("epoch") or 0


class RunMerger:
    """The caller holds the destination, which is the first of `parts` if it is a store already."""

    def __init__(self, run_id: str, parts: Sequence[Part], destination: Store, launch: str, is_dry_run: bool) -> None:
        self.run_id, self.parts, self.destination = run_id, parts, destination
        self._launch, self._is_dry_run, self._outcome = launch, is_dry_run, Outcome()
        self._copied: set[str] = set()  # in a dry run, those that would be

    def merge(self) -> Outcome:
        found = [result for part in self.parts if (result := find_result(part, self.run_id))]
        self._require_sources()
        if found:
            self._merge_result(found)
        if not found or self._outcome.must_train_again:
            self._merge_checkpoint()
        if not found and not self._outcome.has_checkpoint:
            self._merge_failure()
        return self._outcome

    def _merge_result(self, found: list[Found]) -> None:
        outcome = self._outcome
        outcome.joined = joined = join_result([each.copy for each in found])
        kept = [each for copy in joined.kept for each in found if each.copy is copy]
        first = kept[0]
        folder = layout.weights_folder(self.run_id, joined.row["attempt"])  # never the path that the row names
        for each in kept:
            if not each.part.is_destination:
                source = layout.weights_folder(self.run_id, each.copy.row["attempt"])
                self._copy_weights(each.part, source, folder, _OF_A_RESULT)
        self._require_sources()
        curve = next((each.curve for each in kept if each.curve), [])
        has_curve = bool(curve) or is_imported(joined.row)
        outcome.must_train_again = not (has_curve and self._has_weights(joined.row, folder))
        outcome.is_new = not first.part.is_destination
        if outcome.is_new or first.needs_seal or (joined.rows, curve) != (first.copy.rows, first.curve):
            outcome.has_changed = True
            if not self._is_dry_run:
                self._commit(joined, joined.row | {"weights": folder}, curve, first)

    def _has_weights(self, row: Row, folder: str) -> bool:
        paths = self._copied.union(f"{folder}/{name}" for name in self.destination.names(folder))
        needed = ("final",) if is_imported(row) else layout.MOMENTS
        return row["state"] == "diverged" or paths >= {layout.weights_file(folder, moment) for moment in needed}

    def _commit(self, joined: Joined, row: Row, curve: list[Row], first: Found) -> None:
        """The run's row comes last. Until then the destination has no result, or the one that it had."""
        result = {"runs": [row], "curves": curve, "measures": joined.rows["measures"]}
        has_more_values = joined.rows != first.copy.rows
        failure = {} if has_more_values else _failure_in(first.part, self.run_id)
        attempt = Attempt(self.destination, self.run_id, self._launch)
        for data_set in layout.SNAPSHOT_SCHEMAS:
            if rows := joined.rows[data_set]:
                attempt.commit_snapshot_rows(data_set, rows, result)
        if not self._outcome.must_train_again:
            attempt.commit(result)
        else:  # a commit would delete the checkpoints, which that training can use
            if curve or is_imported(row):  # a launch takes a sealed result to be whole
                self.destination.write_json(layout.attempt_file(self.run_id, attempt.name, layout.SEAL), result)
            self.destination.publish(self.run_id, result)
        attempt.write_status(**failure or {"state": "done"})

    def _merge_checkpoint(self) -> None:
        """The furthest of all. A run resumes from its latest attempt's, so it goes into a new attempt."""
        saved = [
            self._progress(part, name)
            for part in self.parts
            for name, kinds in reversed(part.store.attempts(self.run_id).items())
            if layout.CHECKPOINT in kinds
        ]
        for each in sorted(saved, key=lambda each: -each.epoch):
            path = layout.attempt_file(self.run_id, each.attempt, layout.CHECKPOINT)
            if content := each.part.whole(path, checked_archive):
                self._outcome.has_checkpoint = True
                if not each.part.is_destination:
                    self._copy_checkpoint(each, content)
                return

    def _progress(self, part: Part, attempt: str) -> _Progress:
        losses = part.whole(layout.attempt_file(self.run_id, attempt, layout.LOSSES), parse_object)
        return _Progress(part, attempt, part.store.status(self.run_id, attempt), losses or {})

    def _copy_checkpoint(self, progress: _Progress, content: bytes) -> None:
        part, folder = progress.part, f"{layout.WEIGHTS}/{self.run_id}"
        self._copy_weights(part, folder, folder, _OF_A_CHECKPOINT)  # its snapshots so far, which it names by path
        self._outcome.copied_bytes += len(content)
        if self._is_dry_run:
            return
        earlier = self.destination.attempts(self.run_id)
        attempt = Attempt(self.destination, self.run_id, self._launch)
        attempt.write_checkpoint(content)
        if progress.losses:
            self.destination.write_json(layout.attempt_file(self.run_id, attempt.name, layout.LOSSES), progress.losses)
        ending = {"state": "stopped", "error": None, "traceback": None} | _failure_in(part, self.run_id)
        attempt.write_status(**progress.status | ending | {"launch": self._launch})
        for name, kinds in earlier.items():
            for kind in kinds & {layout.CHECKPOINT, layout.LOSSES}:
                self.destination.delete(layout.attempt_file(self.run_id, name, kind))

    def _merge_failure(self) -> None:
        """So that `status` and the report still say why the run has no result."""
        failure = next(filter(None, (_failure_in(part, self.run_id) for part in self.parts)), None)
        if failure and not self._is_dry_run and not self.destination.attempts(self.run_id):
            Attempt(self.destination, self.run_id, self._launch).write_status(**failure)

    def _copy_weights(self, part: Part, source: str, target: str, wanted: re.Pattern[str]) -> None:
        """Those that the destination lacks. A file there is whole, since it appears only once it is written."""
        present = self.destination.entries(target, recursive=True)
        for name, info in part.store.entries(source, recursive=True).items():
            if name in present or f"{target}/{name}" in self._copied or not wanted.fullmatch(name):
                continue
            if not self._is_dry_run:
                # A damaged course.json must stay so, since it may have said that no run can go on from this one.
                content = part.whole(f"{source}/{name}", bytes if name.endswith(".json") else checked_archive)
                if content is None:
                    continue
                self.destination.write(f"{target}/{name}", content)
            self._copied.add(f"{target}/{name}")
            self._outcome.has_changed = True
            self._outcome.copied_bytes += info.size or 0

    def _require_sources(self) -> None:
        for part in self.parts:
            part.require_presence()


def _failure_in(part: Part, run_id: str) -> Row:
    """Empty unless the run's latest attempt there has failed."""
    status = part.store.status(run_id, max(attempts)) if (attempts := part.store.attempts(run_id)) else {}
    return {key: status[key] for key in _FAILURE if key in status} if status.get("state") == "failed" else {}
