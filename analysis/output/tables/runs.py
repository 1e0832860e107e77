"""Every run with what became of it, and a group in a line."""

from collections import Counter

import pandas as pd

from gensweep.analysis.output.tables.table import Cell, Table, cell, is_missing
from gensweep.analysis.sources.cells import level
from gensweep.analysis.sources.source import UNGROUPED
from gensweep.analysis.study import LOSS_GAP, Group, Study
from gensweep.analysis.wording import counted, printable
from gensweep.format.settings import SEEDS


def all_runs(study: Study) -> pd.DataFrame:
    runs, options = study.runs.copy(), study.options
    runs["left_out"] = "listed twice"  # what remains is a shared run's second row, when --group joins its groups
    runs.loc[study.unchosen.index, "left_out"] = study.unchosen
    for group in study.groups:
        runs.loc[group.gap.index, "left_out"] = ""
        runs.loc[group.left_out.index, "left_out"] = group.left_out
    # `group` and `gap` are always what the statistics used; what had those names is kept beside them.
    for name, chosen in (("group", options.group or "group"), ("gap", options.gap)):
        if chosen != name:
            if name in runs and any(runs[name] != UNGROUPED):
                runs[f"source_{name}"] = study.runs[name]
            runs[name] = study.runs[chosen]
    if "run_id" not in runs:
        runs["run_id"] = [f"row-{number}" for number in runs.index]
    own = [name for name in runs if name not in study.copies]
    promised = ["run_id", "group", *own, "state", "epochs", "test_accuracy"]
    return runs.reindex(columns=list(dict.fromkeys(promised))).join(study.set_aside)


def run_tables(study: Study, runs: pd.DataFrame) -> tuple[Table, Table]:
    """The runs that were left out or missed their milestone, and all of them."""
    hparams = [name for group in study.groups for name in group.hparams]
    measures = [name for group in study.groups for name in group.measures]
    losses = ["train_loss", "test_loss"] if any(group.gap_is_loss for group in study.groups) else []
    wanted = ["run_id", "group", *hparams, *SEEDS, "state", "left_out", "epochs", "test_accuracy", *losses, "gap"]
    troubled = runs[(runs["left_out"] != "") | (runs["state"] == "max_epochs")]
    return (
        _table("Runs that were left out or missed their milestone", troubled, [*wanted, "error"]),
        _table("All runs", runs, [*wanted, *measures]),
    )


def _table(title: str, runs: pd.DataFrame, wanted: list[str]) -> Table:
    columns = {name: [_cell(name, value) for value in runs[name].tolist()] for name in wanted if name in runs}
    shown = {printable(name): cells for name, cells in columns.items() if any(each.text for each in cells)}
    return Table("runs", title, "", runs, list(shown), list(map(list, zip(*shown.values(), strict=True))))


def _cell(column: str, value: object) -> Cell:
    if is_missing(value):
        return Cell("")
    if isinstance(value, str) and column not in ("run_id", "group"):
        value = level(value)  # a table's numbers are still text
    return cell(value, ".0f" if isinstance(value, float) and value.is_integer() and abs(value) < 1e10 else ".4g")


def describe_group(study: Study, group: Group) -> str:
    facts = [f"{len(group.gap)} of {counted(len(group.gap) + len(group.left_out), 'run')}"]
    if len(group.left_out):
        facts[0] += f" (left out: {', '.join(f'{count} {why}' for why, count in Counter(group.left_out).items())})"
    if varying := [name for name, values in group.hparams.items() if values.nunique() > 1]:
        facts.append(f"over {', '.join(varying)}")
    if "test_accuracy" in study.runs and len(group.gap):
        accuracies = study.runs.loc[group.gap.index, "test_accuracy"].map(level)
        if all(isinstance(accuracy, float) for accuracy in accuracies):
            facts.append(f"mean test accuracy {accuracies.mean():.3f}")
    if group.gap_is_loss:
        facts.append(f"the gap is {LOSS_GAP}")
    return "; ".join(facts)
