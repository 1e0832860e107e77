"""Follow a job in its store, and say what changes."""

import time
from collections.abc import Iterator

from gensweep.errors import StoreError
from gensweep.orchestrator.costs.runtime import can_converge
from gensweep.orchestrator.jobs.plan import Plan, states_of
from gensweep.orchestrator.view.time_left import TimeLeft
from gensweep.orchestrator.view.wording import counted, duration, label, progress
from gensweep.worker.imported import ImportedRun
from gensweep.worker.store.survey import RunState


class Progress:
    def __init__(self, plan: Plan) -> None:
        self.job = job = plan.job
        self.states = dict(plan.states)
        self._runs = job.runs | {run.run_id: run for run in plan.missing}  # with their origins
        self.unfinished = [run_id for run_id, run in job.runs.items() if not self.states[run_id].completes(run)]
        self._watched = self.unfinished
        self._damaged = job.store.damaged()
        self._said: set[tuple[str, str]] = set()
        self._time_left = TimeLeft(plan)

    @property
    def running(self) -> list[str]:
        return [run_id for run_id in self.unfinished if self.states[run_id].is_active]

    @property
    def failed(self) -> list[str]:
        """In this launch: an earlier one's failures are waiting for their next try."""
        return [i for i in self.unfinished if self.states[i].has_failed and self._is_ours(self.states[i])]

    def refresh(self) -> list[str]:
        """Read the store again, and return the news."""
        if self.job.store.is_local and not self.job.store.exists(""):
            raise StoreError(f"The store {self.job.store.location} is not there; the runs wait for it.")
        fresh, damaged = states_of(self.job, self._watched), self.job.store.damaged()
        self.states |= fresh
        self.unfinished = [run_id for run_id, state in fresh.items() if not state.completes(self._runs[run_id])]
        # A run's notes may follow its last measure.
        self._watched = list(dict.fromkeys([*self.unfinished, *(i for i, state in fresh.items() if state.is_active)]))
        news = [
            f"{was} was damaged, and is set aside as {now}." for now, was in damaged.items() if now not in self._damaged
        ]
        self._damaged = damaged
        for run_id, state in fresh.items():
            for event in self._events(run_id, state):
                if (run_id, event) not in self._said:
                    self._said.add((run_id, event))
                    news.append(f"{self.label(run_id)}: {event}")
        return news

    def summary(self) -> str:
        total, running, failed = len(self.job.runs), len(self.running), len(self.failed)
        done = "done" if self.job.options.may_train else "measured"
        line = f"{total - len(self.unfinished):,} of {counted(total, 'run')} {done}, {running} running, {failed} failed"
        if left := self._time_left.look(self.states, self.unfinished, time.monotonic()):
            line += f"; {'up to' if left.is_upper_bound else 'about'} {duration(left.seconds)} left"
        return line

    def running_lines(self) -> list[str]:
        if self.job.is_imported:
            return [f"  {self.label(i)}: measuring" for i in self.running]
        return [
            f"  {self.label(i)}: {progress(self.states[i].attempt, self.job.runs[i].config.settings())}"
            for i in self.running
        ]

    def label(self, run_id: str) -> str:
        run = self.job.runs[run_id]
        if isinstance(run, ImportedRun):
            return run.checkpoint
        return label(run.group, run.config.settings(), self.job.sweep.axes)

    def _is_ours(self, state: RunState) -> bool:
        return state.attempt.get("launch") == self.job.options.launch

    def _events(self, run_id: str, state: RunState) -> Iterator[str]:
        if self._is_ours(state):
            if reused := state.attempt.get("reused"):
                is_the_end = any(origin.epoch == reused and origin.is_the_end for origin in self._runs[run_id].origins)
                if is_the_end:
                    yield f"takes over the {counted(reused, 'epoch')} of an earlier run"
                else:
                    yield f"goes on after epoch {reused} of an earlier run"
            if state.attempt.get("starts_over"):
                yield "starts over, because the earlier run's files turned out not to be enough to go on from"
            if epoch := state.attempt.get("resumed_at"):
                yield f"resumed after epoch {epoch}"
            for note in (state.row.get("note") or state.attempt.get("note") or "").splitlines():
                yield f"warning: {note}"
            if state.has_failed:
                yield f"failed: {state.attempt['error']}"
        if state.completes(self.job.runs[run_id]) and not self.job.options.may_train:
            yield "measured"
        elif state.completes(self.job.runs[run_id]):
            ran_out = "missed its milestone" if can_converge(self.job.runs[run_id].config) else "ended"
            verb = ran_out if state.state == "max_epochs" else state.state
            accuracy = (
                "" if state.row.get("test_accuracy") is None else f", test accuracy {state.row['test_accuracy']:.1%}"
            )
            yield f"{verb} after {counted(state.epoch, 'epoch')}{accuracy}"
