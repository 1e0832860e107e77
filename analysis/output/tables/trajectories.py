"""When each measure begins to predict, and its τ at each snapshot."""

from typing import Any

import pandas as pd

from gensweep.analysis.findings import remarks
from gensweep.analysis.findings.onsets import final_gap, percent
from gensweep.analysis.output.tables.scores import INTERVAL, estimate, interval
from gensweep.analysis.output.tables.table import MARK, Cell, Table, cell, is_missing
from gensweep.analysis.study import Group
from gensweep.analysis.study.timed_columns import in_order

_MEANINGS = {
    "of training": "“Of training” is the share of all the runs' epochs that it takes to get there.",
    "runs": "“Runs” is how many have a value there.",
    "stopped": "“Stopped” is how many runs had stopped by then.",
}


def onset_table(name: str, group: Group, onsets: pd.DataFrame, gap: str) -> Table:
    header = ["measure", "from epoch", "of training", "τ there", INTERVAL, "runs", "stopped"]
    header.append("why there is no such epoch")
    rows = [[cell(row.measure), *_onset_cells(row, group)] for row in onsets.itertuples()]
    used = [place for place in range(len(header)) if any(row[place].text for row in rows)]
    header, rows = [header[place] for place in used], [[row[place] for place in used] for row in rows]
    onset = f"epoch from which τ against the {final_gap(gap)} stays beyond chance, with one sign."
    sentences = [f"The first {onset}" if onsets.epoch.notna().any() else f"No measure has an {onset}"]
    sentences += [_MEANINGS[column] for column in header if column in _MEANINGS]
    return Table(name, f"{group.name}: when each measure predicts", " ".join(sentences), onsets, header, rows)


def _onset_cells(row: Any, group: Group) -> list[Cell]:
    if is_missing(row.epoch):
        return [*[Cell("")] * 6, Cell(remarks(row.reason)["epoch"])]
    tau = [cell(row.tau_gap), interval(row, "tau_gap")]
    return [cell(row.epoch), share(row), *tau, some_runs(row, group), cell(row.stopped), Cell("")]


def some_runs(row: Any, group: Group) -> Cell:
    """Empty if the row has all of the group's."""
    return Cell(f"{row.runs} of {len(group.gap)}" if row.runs < len(group.gap) else "", True)


def _tau_cell(row: Any, group: Group) -> Cell:
    shown = Cell("passed over", muted=True) if row.passed_over else estimate(row, "tau_gap")
    return shown._replace(text=f"{shown.text} [n = {row.runs}]") if row.runs < len(group.gap) else shown


def share(row: Any) -> Cell:
    return cell(None) if is_missing(row.share_of_training) else Cell(percent(row.share_of_training), True)


def snapshot_table(name: str, group: Group, trajectories: pd.DataFrame, gap: str) -> Table:
    found: dict[Any, dict[Any, Any]] = {}
    for row in trajectories.itertuples():
        found.setdefault(row.milestone or int(str(row.epoch)), {})[row.measure] = row
    snapshots = sorted(found, key=in_order)
    rows = [
        [
            cell(measure),
            *(_tau_cell(found[at][measure], group) if measure in found[at] else Cell("") for at in snapshots),
        ]
        for measure in trajectories.measure.unique()
    ]
    foot = []
    for label, column in (("runs that had stopped", "stopped"), ("runs that never reached it", "never_reached")):
        counts = [[n for row in found[at].values() if not is_missing(n := getattr(row, column))] for at in snapshots]
        if any(map(any, counts)):
            foot.append([Cell(label), *(cell(max(each)) if each else Cell("") for each in counts)])
    foot.append([Cell("share of training"), *(share(next(iter(found[at].values()))) for at in snapshots)])
    sentence = (
        f"τ against the {final_gap(gap)}, at each epoch and milestone. {MARK} marks a number within chance, "
        "allowing for all the snapshots, measures and groups."
    )
    if (trajectories.runs < len(group.gap)).any():
        sentence += f" In brackets is how many runs have a value, where that is not all {len(group.gap)}."
    if trajectories.passed_over.any():
        sentence += " A snapshot is passed over if under three quarters of the runs that could have a value do."
    header = ["measure", *map(str, snapshots)]
    return Table(name, f"{group.name}: τ at each snapshot", sentence, trajectories, header, rows, foot)
