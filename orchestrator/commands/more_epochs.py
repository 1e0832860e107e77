"""The command that gives more epochs to runs that missed their milestone, and what it would do."""

import json
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from gensweep.errors import InputError, StoreError
from gensweep.orchestrator.costs.runtime import can_converge
from gensweep.orchestrator.jobs.job import Job
from gensweep.orchestrator.jobs.plan import Plan, make_plan
from gensweep.orchestrator.sweep.settings import RUN_SETTINGS
from gensweep.orchestrator.view.wording import counted
from gensweep.worker.config import Run
from gensweep.worker.store.survey import RunState

MOST_EPOCHS = RUN_SETTINGS["max_epochs"].metadata["le"]
_OUTDATED = ("run_id", "max_epochs")  # keys of --only that would match none of the longer runs


def offer_more_epochs(job: Job, states: Mapping[str, RunState]) -> Iterator[str]:
    """Lines that end with the command; none if no run that could have reached its milestone missed it."""
    missed = [run for run in job.runs.values() if states[run.run_id].state == "max_epochs" and can_converge(run.config)]
    if not missed:
        return
    yield f"{counted(len(missed), 'run')} missed {'its' if len(missed) == 1 else 'their'} milestone."
    if "max_epochs" in job.sweep.excluded_by:  # --set would change which runs it leaves out
        yield "To give them more epochs, raise max_epochs in the sweep's file, both where it is set and in `exclude`."
        return
    raised = _raised(job.sweep.runs, missed)
    if all(raised[run.config.max_epochs] == run.config.max_epochs for run in missed):
        return
    longer = [
        replace(run, config=replace(run.config, max_epochs=raised[run.config.max_epochs])) for run in job.selected
    ]
    try:
        plan = make_plan(replace(job, selected=tuple(longer)))
    except (InputError, StoreError) as error:  # as when the user's schedule has no factor for the new epochs
        yield f"A launch with more epochs would not start: {error}"
        return
    values = sorted(set(raised.values()))
    setting = f"max_epochs={values[0] if len(values) == 1 else json.dumps(values, separators=(',', ':'))}"
    yield f"With {setting}:"
    yield from (f"  {outcome}." for outcome in _outcomes(plan))
    yield "To give them more epochs:"
    yield f"  {_command(job.command, setting, longer)}"


def _raised(runs: Sequence[Run], missed: Sequence[Run]) -> dict[int, int]:
    """Each max_epochs of the sweep -> its new value. --set holds for every group, and must lower none."""
    by_others: dict[tuple[str, str], set[int]] = defaultdict(set)
    for run in runs:
        by_others[run.group, replace(run.config, max_epochs=1).run_id].add(run.config.max_epochs)
    present = set.union(*by_others.values())
    # One value, or an axis that stays one. As an axis, sampled or listed values would be crossed with every run.
    if all(values == present for values in by_others.values()):
        return {value: min(2 * value, MOST_EPOCHS) for value in present}
    doubled = min(2 * max(run.config.max_epochs for run in missed), MOST_EPOCHS)
    return dict.fromkeys(present, max(doubled, *present))


def _outcomes(plan: Plan) -> Iterator[str]:
    to_train = [left for left in plan.remainders if left.to_train]
    if going_on := sum(bool(left.done) for left in to_train):
        yield f"{counted(going_on, 'run')} would go on and train only the new epochs"
    for reason, count in Counter(plan.obstacles.get(left.run.run_id) for left in to_train if not left.done).items():
        yield f"{counted(count, 'run')} would start over" + (f", because {reason}" if reason else "")
    if ended := len(plan.remainders) - len(to_train):
        yield f"{counted(ended, 'run')} would need no training"
    if done := len(plan.job.runs) - len(plan.remainders):
        yield f"{counted(done, 'run')} would be found in the store, already done"


def _command(typed: str, setting: str, longer: Sequence[Run]) -> str:
    words = shlex.split(typed)
    end = words.index("--") if "--" in words else len(words)  # what follows that is no flag
    flags, added = _without(words[:end], "--set", ["max_epochs"]), ["--set", setting]
    if (kept := _without(flags, "--only", _OUTDATED)) != flags:
        added += ["--only", f"run_id={','.join(dict.fromkeys(run.run_id for run in longer))}"]
    return shlex.join([*kept, *added, *words[end:]])


def _without(words: Sequence[str], flag: str, keys: Collection[str]) -> list[str]:
    """Without each `flag KEY=…` and `flag=KEY=…` of these keys."""
    kept, rest = [], iter(words)
    for word in rest:
        name, equals, value = word.partition("=")
        given = [word]
        if name == flag and not equals:
            given.append(value := next(rest))
        if not (name == flag and value.partition("=")[0].strip() in keys):
            kept += given
    return kept
