"""For each run that is still to be trained, the stored runs from which it can go on, or why it cannot."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from gensweep.format import layout
from gensweep.worker.config import Origin, Run, RunConfig
from gensweep.worker.store.course import Course, read_course
from gensweep.worker.store.store import Row, Store
from gensweep.worker.store.survey import RunState, survey_unsettled
from gensweep.worker.training.going_on import converges_too, has_only_weights, old_checkpoints_obstacle, why_not_passed
from gensweep.worker.training.stopping import STOPPING_SETTINGS


def with_origins(
    store: Store, missing: list[Run], states: Mapping[str, RunState], last_launched: Iterable[Row]
) -> tuple[list[Run], dict[str, str]]:
    """The runs with their origins, and for each that has to start over, why."""
    if all(states[run.run_id].row for run in missing):
        return missing, {}
    stored = {run_id for run_id in store.names(layout.ATTEMPTS) if re.fullmatch(layout.RUN_ID, run_id)}
    stored |= {name.removesuffix(".parquet") for name in store.names("runs") if name.endswith(".parquet")}
    known = {**survey_unsettled(store, stored - states.keys(), lambda _, state: bool(state.row), whole=False), **states}
    rules = _rules([known[run_id] for run_id in stored], last_launched)
    planned, obstacles = [], {}
    for run in missing:
        state = states[run.run_id]
        relatives = [] if state.row else [each for each in _under(rules, run.config) if each.run_id in stored]
        relatives.sort(key=lambda each: (known[each.run_id].epoch, bool(known[each.run_id].row)), reverse=True)
        judged = {each.run_id: _origin_or_obstacle(store, run.config, each, known[each.run_id]) for each in relatives}
        origins = tuple(each for each in judged.values() if isinstance(each, Origin))
        # Of a run of this very sweep, nobody expects that another goes on from it.
        reasons = [each for run_id, each in judged.items() if isinstance(each, str) and run_id not in states]
        if reasons and not origins and not state.epoch:
            obstacles[run.run_id] = reasons[0]
        planned.append(replace(run, origins=origins) if origins else run)
    return planned, obstacles


def _rules(states: list[RunState], last_launched: Iterable[Row]) -> list[dict[str, Any]]:
    """Every rule for stopping that a stored run may have. The first release recorded none in a run's status."""
    found = [run["settings"] for run in last_launched]
    found += [json.loads(state.row["settings"]) if state.row else state.attempt.get("stopping") for state in states]
    rules = {tuple(each.get(name, getattr(RunConfig, name)) for name in STOPPING_SETTINGS) for each in found if each}
    return [dict(zip(STOPPING_SETTINGS, rule, strict=True)) for rule in sorted(rules)]


def _under(rules: list[dict[str, Any]], config: RunConfig) -> Iterator[RunConfig]:
    for rule in rules:
        if any(getattr(config, name) != value for name, value in rule.items()):
            yield replace(config, **rule)


def _origin_or_obstacle(store: Store, config: RunConfig, earlier: RunConfig, state: RunState) -> Origin | str | None:
    """None if the earlier run has left nothing to go on from."""
    if not state.row and not (state.epoch and _has_checkpoint(store, earlier.run_id)):
        return None
    if state.row and any(f"{moment}.pt" not in state.weights for moment in layout.MOMENTS):
        return "the earlier run's weights are gone"
    is_the_end = state.epoch == config.max_epochs or state.state == "diverged"
    is_the_end |= state.state == "converged" and converges_too(config, earlier)
    has_state = layout.OPTIMIZER in state.weights
    if (is_the_end or has_state) and not why_not_passed(config, earlier, state.epoch, {}):
        return Origin(earlier, state.epoch, is_the_end)  # the usual case, for which no more files are read
    if state.row:
        course = read_course(store, earlier.run_id, state.row["attempt"]) or Course()
    else:
        course = Course.from_json(state.attempt.get("course") or {"obstacle": old_checkpoints_obstacle(config)})
        has_state = True
    if obstacle := why_not_passed(config, earlier, state.epoch, course.floors):
        return obstacle
    if not is_the_end and (course.obstacle or not (has_state or has_only_weights(config))):
        return course.obstacle or "the store does not have the earlier run's optimiser state"
    return Origin(earlier, state.epoch, is_the_end)


def _has_checkpoint(store: Store, run_id: str) -> bool:
    return any(layout.CHECKPOINT in kinds for kinds in store.attempts(run_id).values())
