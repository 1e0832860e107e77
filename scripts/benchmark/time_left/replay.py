"""Give a recording's runs to devices as a launch would, and show the estimator what the store would then say."""

import heapq
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gensweep.orchestrator.costs.remainder import remainder
from gensweep.orchestrator.costs.runtime import most_work
from gensweep.orchestrator.jobs.job import Job
from gensweep.orchestrator.jobs.plan import Plan
from gensweep.orchestrator.view.time_left import TimeLeft
from gensweep.worker.config import Options, Run
from gensweep.worker.store.survey import RunState
from scripts.benchmark.time_left.recordings import Cost, Recording
from scripts.benchmark.time_left.scores import Look


class Setting(NamedTuple):
    devices: int = 1
    gap: float = 0  # seconds before each run, in which its device is not seen to be busy
    done_before: float = 0  # the share of the runs that an earlier launch finished
    earlier_slowness: float = 1  # how many times as long that launch's hardware took


SETTINGS = {
    "one device": Setting(),
    "two, 2 s between runs": Setting(devices=2, gap=2),
    "four": Setting(devices=4),
    "resumed on a faster one": Setting(done_before=0.3, earlier_slowness=5),
}


def replay(recording: Recording, setting: Setting, looks: int = 200) -> Iterator[Look]:
    plan = plan_of(recording, setting)
    spans = _schedule(plan, recording, setting)
    time_left, end = TimeLeft(plan), max(stop for _, stop in spans.values())
    for now in np.linspace(0, end, looks, endpoint=False).tolist():
        states = plan.states | {
            run.run_id: _state(run, recording.costs[run], plan.states[run.run_id], now - start)
            for run, (start, _) in spans.items()
            if start <= now
        }
        unfinished = [run.run_id for run, (_, stop) in spans.items() if now < stop]
        left = time_left.look(states, unfinished, now)
        yield Look(1 - len(unfinished) / len(spans), now / end, left.seconds / (end - now) if left else np.nan)


def plan_of(recording: Recording, setting: Setting) -> Plan:
    states = {run.run_id: RunState() for run in recording.costs}
    for run_id, (run, cost) in (recording.trained or {}).items():
        states[run_id] = _state(run, cost, RunState(), np.inf)
    runs = sorted(recording.costs, key=lambda run: (-most_work(remainder(run, states)), run.config.lr))
    count = round(setting.done_before * len(runs))
    for run in runs[:count]:
        epochs, *seconds = recording.costs[run]
        slower = Cost(epochs, *(each * setting.earlier_slowness for each in seconds))
        states[run.run_id] = _state(run, slower, states[run.run_id], np.inf)
    job = Job(Options("nowhere", "replay"), "", selected=tuple(recording.costs))
    return Plan(job, states, runs[count:], frozenset())


def _schedule(plan: Plan, recording: Recording, setting: Setting) -> dict[Run, tuple[float, float]]:
    """When each run starts and stops."""
    free_at, spans = [0.0] * setting.devices, {}
    for run in plan.missing:
        start = heapq.heappop(free_at) + setting.gap
        spans[run] = start, start + sum(recording.costs[run][1:])
        heapq.heappush(free_at, spans[run][1])
    return spans


def _state(run: Run, cost: Cost, before: RunState, seconds: float) -> RunState:
    """That long after its start. Its measures and snapshots appear all at once, at its end."""
    if seconds < cost.train_seconds:
        epoch = int(cost.epochs * seconds / cost.train_seconds)
        return RunState(attempt={"epoch": epoch, "seconds": cost.train_seconds * epoch / cost.epochs}, is_active=True)
    row = before.row or {
        "state": "max_epochs" if cost.epochs == run.config.max_epochs else "converged",
        "epochs": cost.epochs,
        "train_seconds": cost.train_seconds,
        "measure_seconds": 0,
        "device": "cpu",
    }
    epochs = [epoch for epoch in range(2, cost.epochs) if run.snapshots]
    weights = frozenset(["initial.pt", "epoch1.pt", "final.pt", *(f"epoch{epoch}.pt" for epoch in epochs)])
    trained = replace(before, row=row, weights=weights)
    if seconds < sum(cost[1:]):
        return replace(trained, is_active=True)
    row = row | {"measure_seconds": row["measure_seconds"] + cost.measure_seconds}
    return replace(trained, row=row, measures=before.measures.union(run.measures))
