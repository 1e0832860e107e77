"""Each measure's τ against the final gap, at each snapshot."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import compress
from typing import Any

import numpy as np

from gensweep.analysis.findings.conditional import Draws
from gensweep.analysis.findings.corrections import is_beyond_chance
from gensweep.analysis.findings.estimates import Estimates
from gensweep.analysis.findings.sample import GroupArrays, Sample
from gensweep.analysis.findings.scoring import remark_on_draws
from gensweep.analysis.statistics.kendall import shuffled_taus, tau_of
from gensweep.analysis.statistics.uncertainty import p_of_the_largest
from gensweep.analysis.study import Group
from gensweep.analysis.study.schema import Trajectories
from gensweep.format.snapshots import Snapshot


def follow(group: Group, arrays: GroupArrays, groups: int) -> Iterator[list[dict[str, Any]]]:
    """The rows of one measure after another. `groups` is how many the study compares."""
    time = group.trajectories
    # Not Holm's steps: a measure that is real at one epoch may still be noise at another, so it stays in the count.
    tests = groups * sum(any(values.nunique() > 1 for values in each.at.values()) for each in time.measures)
    for each in time.measures:
        columns = {snapshot: values.to_numpy(float) for snapshot, values in each.at.items()}
        rows = score_snapshots(arrays, columns, tests, time.passed_over(each))
        for snapshot, row in rows.items():
            row.values |= {"group": group.name, "measure": each.name}
            _place_in_time(row, time, snapshot, ~np.isnan(columns[snapshot]))
        yield [row.finished() for row in rows.values()]


def score_snapshots(
    arrays: GroupArrays, columns: dict[Snapshot, np.ndarray], tests: int, passed_over: Collection[Snapshot]
) -> dict[Snapshot, Estimates]:
    """One measure, among so many `tests`. Snapshots that have the same runs are shuffled together."""
    alike: dict[bytes, list[Snapshot]] = defaultdict(list)
    for snapshot, values in columns.items():
        alike[np.isnan(values).tobytes()].append(snapshot)
    rows = {snapshot: Estimates(beats_chance=False, passed_over=snapshot in passed_over) for snapshot in columns}
    tested: list[Snapshot] = []
    blocks = []
    for snapshots in alike.values():
        sample = Sample(arrays, *(columns[snapshot] for snapshot in snapshots))
        measures = {}
        for snapshot, measure in zip(snapshots, sample.columns, strict=True):
            rows[snapshot].values |= {"runs": sample.runs, "configurations": sample.configurations}
            with rows[snapshot].attempt("tau_gap"):
                sample.require_order(measure, sample.gap)
                measures[snapshot] = measure
        if not measures:
            continue
        taus = shuffled_taus(np.array(list(measures.values())), sample.gap, sample.orders)
        # What is passed over can never beat chance, so the others need not allow for it.
        if any(judged := [snapshot not in passed_over for snapshot in measures]):
            tested += compress(measures, judged)
            blocks.append(taus[judged])
        for (snapshot, measure), shuffled in zip(measures.items(), taus, strict=True):
            resampled = tau_of(sample.resampled(measure, sample.gap, sample.whole)) if sample.can_resample else None
            rows[snapshot].estimate("tau_gap", Draws(shuffled, resampled), sample.tests_to_survive(tests))
            remark_on_draws(rows[snapshot], sample)
    for snapshot in passed_over:
        rows[snapshot].remark("chance", "not judged, as under three quarters of the runs have a value")
    for snapshot, p in zip(tested, p_of_the_largest(blocks, tests), strict=True):
        adjusted = min(1.0, max(p, rows[snapshot].values["tau_gap_p"]) * tests)
        rows[snapshot].values |= {"tau_gap_p_adjusted": adjusted, "beats_chance": bool(is_beyond_chance(adjusted))}
    return rows


def _place_in_time(row: Estimates, time: Trajectories, snapshot: Snapshot, has_value: np.ndarray) -> None:
    lengths = time.lengths.to_numpy(float)
    until = np.full(len(lengths), np.nan)
    if isinstance(snapshot, int):
        row.values |= {"epoch": snapshot, "milestone": ""}
        until[:] = snapshot
        if not np.isnan(lengths).all():
            row.values["stopped"] = int((has_value & (lengths < snapshot)).sum())
    else:
        row.values["milestone"] = snapshot
        if snapshot in time.reached:
            missed = time.missed[snapshot] & ~has_value
            row.values["never_reached"] = int(missed.sum())
            until = time.reached[snapshot].mask(missed, np.inf).to_numpy(float)
    if np.isnan(lengths).any() or not lengths.any():
        row.remark("share_of_training", "it needs a column `epochs` with every run's length")
    elif np.isnan(until).any():
        row.remark(
            "share_of_training", f"it needs a column `epochs@{snapshot}` with the epoch of each run that reached it"
        )
    else:
        row.values["share_of_training"] = float(np.minimum(until, lengths).sum() / lengths.sum())
