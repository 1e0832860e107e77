"""A study's findings, from start to end."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from gensweep.analysis.findings import leaders
from gensweep.analysis.findings.beyond import add_partial_rho, all_hparams
from gensweep.analysis.findings.capacity_tests import judge_capacity
from gensweep.analysis.findings.ceilings import find_ceiling
from gensweep.analysis.findings.corrections import correct, is_beyond_chance
from gensweep.analysis.findings.estimates import Estimates
from gensweep.analysis.findings.limits import require_manageable
from gensweep.analysis.findings.next_runs import plan_next_runs
from gensweep.analysis.findings.onsets import find_onset
from gensweep.analysis.findings.sample import GroupArrays
from gensweep.analysis.findings.schema import (
    BASELINES,
    BY_HPARAM,
    CAPACITY_TESTS,
    CEILINGS,
    LEADERS,
    NEXT_RUNS,
    ONSETS,
    STATISTICS,
    TRAJECTORIES,
    VERDICTS,
    Findings,
    frame,
)
from gensweep.analysis.findings.scoring import TOPICS, score
from gensweep.analysis.findings.summary import summarise
from gensweep.analysis.findings.trajectories import follow
from gensweep.analysis.findings.weak_spots import mark_near_copies, mark_wrong_signs
from gensweep.analysis.study import Group, Study
from gensweep.analysis.study.schema import is_enough
from gensweep.format.columns import OUTCOMES
from gensweep.traits import Traits

RowsByField = dict[str, list[dict[str, Any]]]  # by field of Findings


def examine(study: Study, progress: Callable[[int, int], None] | None = None) -> Findings:
    """Every statistic but the thesis's. `progress` is called with the steps done and their total.

    A study past the size limit raises AnalysisError before any work.
    """
    require_manageable(study)
    report = progress or (lambda done, total: None)
    total = sum(len(group.measures.columns) + len(_varying(group)) + 1 for group in study.groups)
    total += sum(len(group.trajectories.measures) for group in study.groups)
    all_arrays = [GroupArrays.of(group) for group in study.groups]
    rows: RowsByField = defaultdict(list)
    done, groups = 0, sum(len(group.gap) > 1 for group in study.groups)
    report(done, total)
    # The matrices are small, and numpy's and scipy's threads would get in each other's way.
    with threadpool_limits(1, "blas"):
        for group, arrays in zip(study.groups, all_arrays, strict=True):
            for _ in _examine_group(study, group, arrays, groups, rows):
                done += 1
                report(done, total)

    findings = Findings(
        statistics=_with_traits(frame(rows["statistics"], STATISTICS), study),
        rivals=frame(rows["rivals"], STATISTICS),
        by_hparam=frame(rows["by_hparam"], BY_HPARAM),
        leaders=frame(rows["leaders"], LEADERS),
        tables=[],
        verdicts=frame([], VERDICTS),
        capacity_tests=frame(list(judge_capacity(study)), CAPACITY_TESTS),
        summary=[],
        trajectories=frame(rows["trajectories"], TRAJECTORIES),
        onsets=frame(rows["onsets"], ONSETS),
        baselines=frame(rows["baselines"], BASELINES),
        ceilings=frame(rows["ceilings"], CEILINGS),
        next_runs=frame(rows["next_runs"], NEXT_RUNS),
    )
    return replace(findings, summary=summarise(findings, study))


def _examine_group(study: Study, group: Group, arrays: GroupArrays, groups: int, rows: RowsByField) -> Iterator[None]:
    """Add the group's rows, and yield after each step."""
    as_published = study.options.as_published
    measures = {str(name): values.to_numpy(float) for name, values in group.measures.items()}
    scored, parts = {}, []
    for name, values in measures.items():
        scored[name], by_hparam = score(arrays, values, len(measures) * groups, as_published)
        add_partial_rho(scored[name], arrays, values)
        parts += [part.finished() | {"group": group.name, "measure": name} for part in by_hparam]
        yield

    hparams, rivals = {}, {}
    for name in _varying(group):
        column = group.raw_hparams[name]
        if (ordered := as_numbers(column)) is None:
            rivals[name] = _unordered(group)
        else:
            hparams[name] = ordered
            rivals[name], _ = score(arrays, ordered, len(group.raw_hparams.columns) * groups, as_published)
            if not pd.api.types.is_numeric_dtype(column):
                rivals[name].remark("tau_gap", "its sign takes {!r} as below {!r}".format(*sorted(set(column))))
        rivals[name].remark("partial_rho", "it is one of the hyper-parameters")
        yield

    own, others = (_finish(family, group, as_published, groups) for family in (scored, rivals))
    rows["statistics"] += own
    rows["rivals"] += others
    correct(parts, ("ncmi", "granulated_tau"), groups)
    rows["by_hparam"] += parts
    baseline, predictions = all_hparams(arrays)
    rows["baselines"].append(baseline | {"group": group.name})
    called = group.name if len(study.groups) > 1 else "this study"
    compared = leaders.of_group(arrays, called, own, others, measures, hparams, predictions, study.held_out)
    rows["leaders"] += [row | {"group": group.name} for row in compared]
    mark_wrong_signs(own, parts)
    mark_near_copies(own, measures)
    usable = [row for row in own if row["measure"] not in study.held_out] or own
    ceiling = find_ceiling(study, group, usable, baseline)
    rows["ceilings"].append(ceiling)
    rows["next_runs"].append(plan_next_runs(arrays, usable, measures, ceiling, groups))
    yield

    finals = {row["measure"]: row for row in own if is_enough(row["runs"], len(group.gap))}
    for each, path in zip(group.trajectories.measures, follow(group, arrays, groups), strict=True):
        rows["trajectories"] += path
        rows["onsets"].append(find_onset(path, finals.get(each.final_column)))
        yield


def _with_traits(statistics: pd.DataFrame, study: Study) -> pd.DataFrame:
    traits = [study.traits.get(name, Traits()) for name in statistics.measure]
    direction = pd.Series([each.direction or "" for each in traits], dtype=statistics.direction.dtype)
    is_reversed = np.where(statistics.tau_gap > 0, direction == "falls", direction == "rises")
    is_gap = study.options.gap == "gap" or study.options.gap not in OUTCOMES  # no direction speaks of `epochs`, say
    return statistics.assign(
        direction=direction,
        against_direction=statistics.beats_chance & is_reversed & is_gap,
        sees_test_set=np.array([each.sees_test_set for each in traits], bool),
    )


def _varying(group: Group) -> list[str]:
    return [str(name) for name, values in group.raw_hparams.items() if values.nunique(dropna=False) > 1]


def as_numbers(column: pd.Series) -> np.ndarray | None:
    """Text has no order. With two values that is no loss: the other order only changes the sign."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float)
    return (column == max(column)).to_numpy(float) if column.nunique() == 2 else None


def _unordered(group: Group) -> Estimates:
    row = Estimates(runs=len(group.gap), configurations=group.configurations.nunique(), runs_tse_ema=0, environments=0)
    row.values["hparams"] = ",".join(str(name) for name, values in group.hparams.items() if values.nunique() > 1)
    for topic in TOPICS:
        row.remark(topic, "its values are text, which has no order")
    return row


def _finish(scored: dict[str, Estimates], group: Group, as_published: bool, groups: int) -> list[dict[str, Any]]:
    shared = {"group": group.name, "ncmi_method": "as_published" if as_published else "ordered_pairs", "direction": ""}
    shared |= {"beyond": ",".join(group.beyond), "wrong_sign_along": "", "near_copy_of": ""}
    rows = [row.finished() | shared | {"measure": name} for name, row in scored.items()]
    correct(rows, ("tau_gap", "ncmi_min", "ncmi_mean", "granulated_tau", "partial_rho"), groups)
    for row in rows:
        row["beats_chance"] = bool(is_beyond_chance(row["tau_gap_p_adjusted"]))
        row["adds_to_hparams"] = bool(is_beyond_chance(row["partial_rho_p_adjusted"]))
    return rows
