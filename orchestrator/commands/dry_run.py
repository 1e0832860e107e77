"""--dry-run: what a job would do."""

import json
from collections import Counter, defaultdict
from typing import Literal

from rich.table import Table

from gensweep.orchestrator.commands.forecast import forecast
from gensweep.orchestrator.commands.summary import opening_line
from gensweep.orchestrator.jobs.job import Job
from gensweep.orchestrator.jobs.plan import make_plan
from gensweep.orchestrator.view.wording import plain_console
from gensweep.worker.config import Run
from gensweep.worker.data.cache import describe
from gensweep.worker.networks import count_parameters

Output = Literal["table", "probe", "json"]


def show_plan(job: Job, output: Output) -> int:
    def parameters(run: Run) -> int:
        if job.is_imported:
            return plan.states[run.run_id].row.get("parameters", 0)
        return count_parameters(run.config, describe(run.config.dataset_spec, job.options.data))

    plan = make_plan(job)
    if output == "json":
        rows = [
            {"run_id": run.run_id, "group": run.group, "state": plan.states[run.run_id].state}
            | {"parameters": parameters(run), **run.config.settings()}
            for run in job.selected
        ]
        print(json.dumps(rows, indent=1))
        return 0
    groups: dict[str, list[Run]] = defaultdict(list)
    for run in job.selected:
        groups[run.group].append(run)
    table = Table("group", "runs", "done", "to train", "to measure", "parameters", box=None, pad_edge=False)
    for group, runs in groups.items():
        states = [(run, plan.states[run.run_id]) for run in runs]
        needs = Counter("done" if s.completes(run) else "measure" if s.row else "train" for run, s in states)
        sizes = sorted({parameters(run) for run in runs})
        counts = (len(runs), needs["done"], needs["train"], needs["measure"])
        span = " to ".join(f"{size:,}" for size in dict.fromkeys([sizes[0], sizes[-1]]))
        table.add_row(group, *(f"{count:,}" for count in counts), span)
    console = plain_console()
    console.print(opening_line(plan))
    console.print(table, soft_wrap=False)
    for path in (path for state in plan.states.values() for path in state.damaged):
        console.print(f"{path} is damaged. It is made again, without training if the run's sealed result is whole.")
    if plan.missing and not job.is_imported:
        console.print(*forecast(plan, with_probe=output == "probe"), sep="\n")
    return 0
