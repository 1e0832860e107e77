"""--dry-run: what a job would do."""

import json
from collections import Counter, defaultdict
from typing import Literal

from rich.table import Table

from gensweep.orchestrator.commands.forecast import cost_of_measures, forecast
from gensweep.orchestrator.commands.small_grids import warn_of_small_grids
from gensweep.orchestrator.commands.summary import opening_lines
from gensweep.orchestrator.costs.sizes import parameters
from gensweep.orchestrator.jobs.job import Job
from gensweep.orchestrator.jobs.plan import Plan, make_plan
from gensweep.orchestrator.view.wording import plain_console
from gensweep.worker.config import Run
from gensweep.worker.store.store import Row

Output = Literal["table", "probe", "json"]


def show_plan(job: Job, output: Output) -> int:
    plan = make_plan(job, is_dry=True)
    if output == "json":
        print(json.dumps(_rows(plan), indent=1))
        return 0
    console = plain_console()
    console.print(opening_lines(plan))
    console.print(_table(plan), soft_wrap=False)
    for path in (path for state in plan.states.values() for path in state.damaged):
        console.print(f"{path} is damaged. It is made again, without training if the run's sealed result is whole.")
    if plan.missing:
        console.print(*cost_of_measures(plan), sep="\n")
    if plan.missing and not job.is_imported:
        console.print(*forecast(plan, with_probe=output == "probe"), sep="\n")
        for line in warn_of_small_grids(plan):
            console.print(line)
    return 0


def _rows(plan: Plan) -> list[Row]:
    reused = {left.run.run_id: left.reused for left in plan.remainders}
    return [
        {"run_id": run.run_id, "group": run.group, "state": plan.states[run.run_id].state}
        | {"parameters": _parameters(plan, run), "reused_epochs": reused.get(run.run_id, 0), **run.config.settings()}
        for run in plan.job.selected
    ]


def _table(plan: Plan) -> Table:
    groups: dict[str, list[Run]] = defaultdict(list)
    for run in plan.job.selected:
        groups[run.group].append(run)
    needs = {left.run.run_id: "train" if left.to_train else "measure" for left in plan.remainders}
    table = Table("group", "runs", "done", "to train", "to measure", "parameters", box=None, pad_edge=False)
    for group, runs in groups.items():
        count = Counter(needs.get(run.run_id, "done") for run in runs)
        sizes = sorted({_parameters(plan, run) for run in runs})
        span = " to ".join(f"{size:,}" for size in dict.fromkeys([sizes[0], sizes[-1]]))
        table.add_row(group, *(f"{n:,}" for n in (len(runs), count["done"], count["train"], count["measure"])), span)
    return table


def _parameters(plan: Plan, run: Run) -> int:
    if (row := plan.states[run.run_id].row) or plan.job.is_imported:
        return row.get("parameters", 0)
    return parameters(run.config, plan.job.options.data)
