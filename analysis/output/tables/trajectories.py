"""When each measure begins to predict, and its τ at each snapshot."""

from typing import Any

import pandas as pd

from gensweep.analysis.findings import remarks
from gensweep.analysis.findings.onsets import percent
from gensweep.analysis.output.tables.scores import estimate, interval
from gensweep.analysis.output.tables.table import Cell, Table, cell, is_missing
from gensweep.analysis.study.timed_columns import in_order


def onset_table(name: str, group: str, onsets: pd.DataFrame) -> Table:
    header = [
        "measure",
        "from epoch",
        "of training",
        "τ there",
        "95% interval",
        "stopped",
        "why there is no such epoch",
    ]
    rows = [[cell(row.measure), *_onset_cells(row)] for row in onsets.itertuples()]
    used = [place for place in range(len(header)) if any(row[place].text for row in rows)]
    sentence = (
        "The first epoch from which τ against the final gap stays beyond chance, with one sign; the share of all the "
        "runs' epochs that it takes to get there; and how many runs had stopped by then."
    )
    shown = [[row[place] for place in used] for row in rows]
    return Table(name, f"{group}: when each measure predicts", sentence, onsets, [header[k] for k in used], shown)


def _onset_cells(row: Any) -> list[Cell]:
    if is_missing(row.epoch):
        return [*[Cell("")] * 5, Cell(remarks(row.reason)["epoch"])]
    return [cell(row.epoch), share(row), cell(row.tau_gap), interval(row, "tau_gap"), cell(row.stopped), Cell("")]


def share(row: Any) -> Cell:
    return cell(None) if is_missing(row.share_of_training) else Cell(percent(row.share_of_training), True)


def snapshot_table(name: str, group: str, trajectories: pd.DataFrame) -> Table:
    found: dict[Any, dict[Any, Any]] = {}
    for row in trajectories.itertuples():
        found.setdefault(row.milestone or int(str(row.epoch)), {})[row.measure] = row
    snapshots = sorted(found, key=in_order)
    rows = [
        [
            cell(measure),
            *(estimate(found[at][measure], "tau_gap") if measure in found[at] else Cell("") for at in snapshots),
        ]
        for measure in trajectories.measure.unique()
    ]
    for label, column in (("runs that had stopped", "stopped"), ("runs that never reached it", "never_reached")):
        counts = [[n for row in found[at].values() if not is_missing(n := getattr(row, column))] for at in snapshots]
        if any(map(any, counts)):
            rows.append([Cell(f"({label})"), *(cell(max(each)) if each else Cell("") for each in counts)])
    rows.append([Cell("(share of training)"), *(share(next(iter(found[at].values()))) for at in snapshots)])
    sentence = (
        "τ against the final gap, at each epoch and milestone. A number in parentheses is within chance, allowing for "
        "all the snapshots, measures and groups."
    )
    return Table(name, f"{group}: τ at each snapshot", sentence, trajectories, ["measure", *map(str, snapshots)], rows)
