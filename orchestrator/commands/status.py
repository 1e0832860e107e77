"""`gensweep status`."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from rich.table import Table

from gensweep.format.states import IMPORTED, TRAINED
from gensweep.orchestrator.view.wording import counted, label, plain_console, progress, tally
from gensweep.worker.store import Store
from gensweep.worker.store.lease import REPORTING, Lease, holders
from gensweep.worker.store.listed import lacking_of
from gensweep.worker.store.manifest import require_manifest
from gensweep.worker.store.store import Row
from gensweep.worker.store.survey import RunState, survey

UNFINISHED = ("running", "pending", "failed")


def show_status(location: str, as_json: bool) -> None:
    store = Store(location)
    manifest = require_manifest(store)
    states = survey(store, (run["run_id"] for run in manifest["runs"]))
    if as_json:
        print(json.dumps([_row(run, states[run["run_id"]]) for run in manifest["runs"]], indent=1))
        return
    console, leases, is_imported = plain_console(), holders(store), bool(manifest.get("imported"))
    without_measures, without_snapshots = _incomplete(manifest["runs"], states)
    headline = _headline(list(states.values()), len(without_measures | without_snapshots))
    console.print(f"{manifest['name']}: {headline}. Store: {store.location}")
    by_shard = sorted(leases, key=lambda lease: (len(lease.shard), lease.shard))
    console.print("\n".join(map(_doing, by_shard)) or "No launch is under way.")
    results = (IMPORTED, "diverged") if is_imported else TRAINED
    console.print(_table(manifest["runs"], states, (*results, *UNFINISHED)), soft_wrap=False)
    for run in manifest["runs"]:
        for line in _remarks(run, states[run["run_id"]], manifest):
            console.print(line)
    for what, run_ids in {"Measures": without_measures, "Snapshots": without_snapshots}.items():
        if run_ids:
            remedy = "" if leases else ", and launching again adds them"
            console.print(f"{what} are missing for {counted(len(run_ids), 'trained run')}; --json names them{remedy}.")
    if lost := sum(state.lacks_weights for state in states.values()):
        remedy = "importing again brings them back" if is_imported else "a launch makes them by training again"
        console.print(f"The weights of {counted(lost, 'run')} are not here; {remedy}.")
    if any(state.has_failed for state in states.values()):
        console.print("--json has the tracebacks. The command that failed tries these runs again.")


def _doing(lease: Lease) -> str:
    doing = {"": "launching it", REPORTING: "writing the report"}.get(lease.shard, f"training shard {lease.shard}")
    return f"Process {lease.pid} on {lease.host} is {doing}."


def _incomplete(runs: list[Row], states: dict[str, RunState]) -> tuple[set[str], set[str]]:
    """The runs with a result that lack measures, and those that lack snapshots."""
    lacking = [(run["run_id"], lacking_of(run, state)) for run in runs if (state := states[run["run_id"]]).row]
    without_measures = {run_id for run_id, lacks in lacking if lacks.measures}
    return without_measures, {run_id for run_id, lacks in lacking if lacks.snapshots}


def _headline(states: list[RunState], incomplete: int) -> str:
    failed = [state for state in states if state.has_failed]
    if any(state.row for state in failed):
        return tally(states, failed)
    done = f"{sum(bool(state.row) for state in states) - incomplete:,} of {counted(len(states), 'run')} done"
    return f"{done}, and {incomplete:,} only trained" if incomplete else done


def _remarks(run: Row, state: RunState, manifest: Row) -> Iterator[str]:
    if not (state.is_active or state.has_failed or state.damaged):
        return
    is_imported = bool(manifest.get("imported"))
    name = run["checkpoint"] if is_imported else label(run["group"], run["settings"], manifest["axes"])
    if state.is_active:
        doing = "measuring" if is_imported else progress(state.attempt, run["settings"])
        yield f"{name}: {doing}, on {state.attempt['host']}"
    elif state.has_failed:
        yield f"{name} ({run['run_id']}) failed on {state.attempt['host']}: {state.attempt['error']}"
    for path in state.damaged:
        command = "import" if is_imported else "launch"
        yield f"{name}: {path} is damaged; the next {command} sets it aside, and makes it again."


def _table(runs: list[Row], states: dict[str, RunState], shown: tuple[str, ...]) -> Table:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for run in runs:
        counts[run["group"]][states[run["run_id"]].state] += 1
    table = Table("group", *shown, box=None, pad_edge=False)
    for group, count in counts.items():
        table.add_row(group, *(f"{count[state]:,}" for state in shown))
    return table


def _row(run: Row, state: RunState) -> dict[str, Any]:
    loss = state.row["train_loss"] if state.row else state.attempt.get("loss")
    lacking = lacking_of(run, state) if state.row else None
    row = {
        "run_id": run["run_id"],
        "group": run["group"],
        "state": state.state,
        "epoch": None if "checkpoint" in run else state.epoch,
        "loss": loss if loss is not None and math.isfinite(loss) else None,
        "test_accuracy": state.row.get("test_accuracy"),
        "host": (state.row or state.attempt).get("host"),
        "error": state.attempt.get("error"),
        "traceback": state.attempt.get("traceback"),
        "missing_measures": lacking and lacking.measures,
        "missing_snapshots": lacking and lacking.snapshots,
    }
    files = {key: run[key] for key in ("checkpoint", "initial") if key in run}
    # A setting may have the name of one of those, and an imported run's may have any.
    renamed = {key: f"training_{key}" for key in row} | {"loss": "loss_function"}
    return row | files | {renamed.get(key, key): value for key, value in run["settings"].items()}
