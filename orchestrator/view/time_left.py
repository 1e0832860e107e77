"""How long a launch still needs: its runs' likely seconds, shared among the devices that are seen at work."""

import heapq
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gensweep.orchestrator.costs.remainder import remainder
from gensweep.orchestrator.costs.runtime import estimate_each, seconds_taken
from gensweep.orchestrator.costs.sizes import epoch_work
from gensweep.orchestrator.costs.timings import Timing, timing_of, timings
from gensweep.orchestrator.jobs.plan import Plan
from gensweep.worker.store.survey import RunState

LOOKS = 60  # a device that is between two runs still counts for this many
SAMPLE = 500  # this many runs stand for all that wait, and as many for all that are timed
OVERDUE_SHARE = 0.2  # of its estimate, that a run is still given when it should have ended by now


class Left(NamedTuple):
    seconds: float
    is_upper_bound: bool  # no run has shown yet how many epochs it takes


class _Running(NamedTuple):
    since: float
    progress: tuple[int, ...]
    progressed_at: float


class TimeLeft:
    def __init__(self, plan: Plan) -> None:
        self._launch, self._is_imported = plan.job.options.launch, plan.job.is_imported
        self._runs = plan.job.runs | {run.run_id: run for run in plan.missing}  # with their origins
        self._at_start = plan.origin_states | plan.states
        needed = {run.config.dataset_spec for run in plan.missing}
        runs = [run for run in self._runs.values() if run.config.dataset_spec in needed and not self._is_imported]
        # Now, because this builds networks and loads data: beside a run, that would draw from its random numbers.
        self._work = {run.config: epoch_work(run.config, plan.job.options.data) for run in runs}
        self._timed = {timing.run.run_id: timing._replace(is_earlier=True) for timing in timings(runs, self._at_start)}
        self._to_do = {run.run_id for run in plan.missing}
        self._running: dict[str, _Running] = {}
        self._busy: deque[int] = deque(maxlen=LOOKS)  # how many devices were, at each of the last looks
        self._now, self._ended = 0.0, 0
        self._device_seconds = 0.0  # that have passed
        self._explained = 0.0  # those of them that the ended runs' timings account for

    def look(self, states: Mapping[str, RunState], unfinished: Sequence[str], now: float) -> Left | None:
        """Call it whenever the store has been read. None if there is nothing to go by, or no device is at work."""
        self._device_seconds += self._devices() * (now - self._now)
        to_do = {run_id for run_id in unfinished if not self._has_failed(states[run_id])}
        ended, self._to_do, self._now = self._to_do - to_do, to_do, now
        for run_id in ended:
            self._note_end(run_id, states[run_id])
        self._running = {i: self._note_running(i, states[i]) for i in to_do if states[i].is_active}
        self._busy.append(len(self._running) or min(len(ended), 1))  # a short run may fall between two looks
        return self._estimate(states) if self._devices() and (self._timed or self._ended) else None

    def _estimate(self, states: Mapping[str, RunState]) -> Left:
        waiting = self._to_do.difference(self._running)
        sample = heapq.nsmallest(SAMPLE, waiting)  # ids are hashes, so these are a fair sample
        seconds, lengths_are_known = self._likely_seconds([*self._running, *sample], states)
        speed, overhead = self._speed_and_overhead()
        of_running, of_waiting = np.split(seconds / speed, [len(self._running)])
        # The store shows nothing of an epoch or a measure until it is over.
        unseen = [self._now - running.progressed_at for running in self._running.values()]
        of_running, of_waiting = np.maximum(of_running - unseen, of_running * OVERDUE_SHARE), of_waiting + overhead
        total = of_running.sum() + (of_waiting.mean() * len(waiting) if waiting else 0)
        # At the end, devices stand idle beside the longest run.
        return Left(max(total / self._devices(), *of_running, *of_waiting), not lengths_are_known)

    def _likely_seconds(self, run_ids: list[str], states: Mapping[str, RunState]) -> tuple[np.ndarray, bool]:
        if not self._timed:  # as for imported runs; then all of a run's time counts as overhead
            return np.zeros(len(run_ids)), True
        with_origins = self._at_start | {run_id: states[run_id] for run_id in run_ids}
        remainders = [remainder(self._runs[run_id], with_origins) for run_id in run_ids]
        timed = heapq.nsmallest(SAMPLE, self._timed.values(), key=lambda timing: (timing.is_earlier, timing.run.run_id))
        seconds, lengths_are_known = estimate_each(remainders, timed, self._work.__getitem__)
        return seconds[:, 1], lengths_are_known

    def _speed_and_overhead(self) -> tuple[float, float]:
        """From the clock. Time that the timings do not explain is a cost of each run, such as starting its process.

        If they explain more time than has passed, more devices are at work than were seen, or faster ones.
        """
        if not self._ended:
            return 1, 0
        passed = self._device_seconds - sum(self._now - running.since for running in self._running.values())
        if 0 < passed < self._explained:
            return self._explained / passed, 0
        return 1, max(0, passed - self._explained) / self._ended

    def _devices(self) -> int:
        return min(max(self._busy, default=0), len(self._to_do))

    def _has_failed(self, state: RunState) -> bool:
        return state.has_failed and state.attempt.get("launch") == self._launch

    def _note_running(self, run_id: str, state: RunState) -> _Running:
        self._note_timing(run_id, state)
        measures = len(state.measures) + sum(map(len, state.snapshot_measures.values()))
        progress = (state.epoch, len(state.snapshots), measures)
        last = self._running.get(run_id) or _Running(self._now, progress, self._now)
        return last if last.progress == progress else _Running(last.since, progress, self._now)

    def _note_end(self, run_id: str, state: RunState) -> None:
        self._ended += 1
        if (timing := self._note_timing(run_id, state)) and timing.epochs:
            self._explained += seconds_taken(remainder(timing.run, self._at_start), timing)
        elif run_id in self._running and not self._is_imported:  # it failed or diverged, so its time was no overhead
            self._explained += self._now - self._running[run_id].since

    def _note_timing(self, run_id: str, state: RunState) -> Timing | None:
        timing = None if self._is_imported else timing_of(self._runs[run_id], state, self._at_start[run_id])
        if timing:
            self._timed[run_id] = timing
        return timing
