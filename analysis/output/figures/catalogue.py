"""Which figures a study has, under which names. Nothing is drawn here."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from gensweep.analysis.findings import Findings
from gensweep.analysis.findings.capacity_tests import JOINT, Experiment, experiments
from gensweep.analysis.findings.onsets import earliest_first, final_gap
from gensweep.analysis.findings.small_groups import set_aside, without
from gensweep.analysis.output.chance import within_chance
from gensweep.analysis.output.figures.curves import curves
from gensweep.analysis.output.figures.experiment import against_axis, sharpness_against_kl, telling
from gensweep.analysis.output.figures.heat_map import TITLES, heat_map
from gensweep.analysis.output.figures.intervals import intervals
from gensweep.analysis.output.figures.layout import ReportFigure
from gensweep.analysis.output.figures.plot import Plot
from gensweep.analysis.output.figures.scatter import scatter
from gensweep.analysis.output.figures.tau_by_epoch import tau_by_epoch
from gensweep.analysis.output.figures.through_training import (
    measures_through_training,
    run_paths,
    scores_through_training,
    shown_runs,
)
from gensweep.analysis.output.folder import file_stems
from gensweep.analysis.output.rows import marked, of_group
from gensweep.analysis.output.tables.scores import taken_beyond
from gensweep.analysis.sources.cells import level
from gensweep.analysis.study import Group, Study, describe_loss_gaps
from gensweep.analysis.study.schema import is_enough
from gensweep.analysis.wording import listed
from gensweep.format.states import NO_RESULT

# How many measures a figure has on the page, and in each further file.
ROWS, PANELS = (24, 60), (12, 24)
MOST_FOLLOWED = 9  # through training on the page; the others share one file


def followed_groups(study: Study, findings: Findings) -> list[Group]:
    """Those that are shown through training."""
    small = {group.name for group in set_aside(findings.statistics, study)}
    return [group for group in study.groups if group.trajectories.snapshots and group.name not in small]


def catalogue(study: Study, findings: Findings) -> dict[str, Plot]:
    stems = dict(zip((group.name for group in study.groups), file_stems(g.name for g in study.groups), strict=True))
    plots, followed = list(_heat_maps(study, findings)), {group.name for group in followed_groups(study, findings)}
    for group in study.groups:
        plots += _of_group(study, findings, group, stems[group.name])
        plots += _curves(study, group, stems[group.name])
        if group.name in followed:
            plots += _through_time(study, findings, group, stems[group.name])
    for experiment in experiments(study):
        plots += _of_experiment(study, experiment, f"{experiment.test}-{stems[experiment.group.name]}")
    return {each.name: each for plot in plots for each in (plot, *plot.more)}


def _best_first(statistics: pd.DataFrame, statistic: str) -> list[str]:
    """The measures that beat chance in the most groups come first, and among those the largest."""
    beyond = [not within_chance(row, statistic) for row in statistics.itertuples()]
    scores = statistics.assign(beyond_chance=beyond, size=statistics[statistic].abs())
    totals = scores.groupby("measure")[["beyond_chance", "size"]].sum(min_count=1)
    return totals.sort_values(["beyond_chance", "size"], ascending=False).index.tolist()


def _marked(statistics: pd.DataFrame, study: Study) -> pd.DataFrame:
    """As in the tables, since a figure is used without them."""
    return statistics.assign(measure=[marked(name, name in study.held_out) for name in statistics["measure"]])


def _in_parts(
    name: str,
    title: str,
    draw: Callable[[list[str]], ReportFigure],
    measures: list[str],
    room: tuple[int, int],
    colour_by: pd.DataFrame | None = None,
    remark: str = "",
) -> Plot:
    """The first measures for the page, and the others as `more-NAME`, `more-2-NAME` and so on."""
    starts = [0, *range(room[0], len(measures), room[1])]
    parts = []
    for number, (start, end) in enumerate(zip(starts, [*starts[1:], len(measures)], strict=True)):
        prefix = "" if number == 0 else "more-" if number == 1 else f"more-{number}-"
        which = f" ({start + 1}–{end} of {len(measures)})" if len(starts) > 1 else ""
        draw_part = partial(draw, measures[start:end])
        parts.append(Plot(prefix + name, title + which, draw_part, colour_by, remark, on_page=number == 0))
    return replace(parts[0], more=parts[1:])


def _heat_maps(study: Study, findings: Findings) -> Iterator[Plot]:
    small = set_aside(findings.statistics, study)
    statistics = _marked(without(findings.statistics, small), study)
    for name, title in TITLES.items():
        if statistics[name].notna().any():
            remarks = list(describe_loss_gaps(study.groups))
            if name == "partial_rho":
                remarks.append(f"Beyond {taken_beyond(statistics)}.")
            if small:
                remarks.append(f"Left out as too small to judge: {listed((group.name for group in small), 6)}.")
            draw, remark = partial(heat_map, statistics, name), " ".join(remarks)
            yield _in_parts(f"heat-map-{name}", title, draw, _best_first(statistics, name), ROWS, remark=remark)


def _of_group(study: Study, findings: Findings, group: Group, stem: str) -> Iterator[Plot]:
    statistics = of_group(findings.statistics, group)
    order, by_name = _best_first(statistics, "tau_gap"), _marked(statistics, study).set_index(statistics["measure"])
    rivals = of_group(findings.rivals, group).dropna(subset="tau_gap")
    rival = rivals.sort_values("tau_gap", key=abs, ascending=False, kind="stable").head(1)
    # The greatest of one row, or NaN of none.
    limits = (
        of_group(findings.baselines, group)["tau_hparams"].max(),
        of_group(findings.ceilings, group)["ceiling"].max(),
    )
    if statistics["tau_gap"].notna().any():
        yield _in_parts(
            f"intervals-{stem}",
            f"{group.name}: 95% intervals",
            lambda names: intervals(by_name.loc[names], rival, *limits),
            order,
            ROWS,
            remark=" ".join(describe_loss_gaps([group])),
        )
    gap_name = "test loss − train loss" if group.gap_is_loss else study.options.gap
    taken = [name for name in order if group.measures[name].notna().any()]
    if len(group.gap) > 1 and taken:
        yield _in_parts(
            f"scatter-{stem}",
            f"{group.name}: each measure against {gap_name}",
            lambda names: scatter(group.measures[names].rename(columns=by_name.measure.to_dict()), group.gap, gap_name),
            taken,
            PANELS,
            group.raw_hparams,
        )


def _curves(study: Study, group: Group, stem: str) -> Iterator[Plot]:
    """Of the runs that were left out too."""
    if study.curves.empty:
        return
    runs = study.runs.loc[group.gap.index.union(group.left_out.index)]
    losses = study.curves[study.curves["run_id"].isin(runs["run_id"]) & np.isfinite(study.curves["loss"])]
    if len(losses):
        runs = runs[runs["run_id"].isin(losses["run_id"])]
        hparams = runs.reindex(columns=group.raw_hparams.columns).map(level)
        unfinished = runs.index[runs["state"].isin(NO_RESULT)] if "state" in runs else runs.index[:0]
        title = f"{group.name}: training loss" + (f" (dashed: {len(unfinished)} unfinished)" if len(unfinished) else "")
        yield Plot(f"curves-{stem}", title, partial(curves, runs["run_id"], losses, unfinished), hparams)


def _through_time(study: Study, findings: Findings, group: Group, stem: str) -> Iterator[Plot]:
    runs, gap_name = shown_runs(group), "final gap"
    while gap_name in group.raw_hparams:
        gap_name += "_"
    hparams, gap = group.raw_hparams.loc[runs], group.gap[runs].rename(gap_name)
    some = f" ({len(runs)} of {len(group.gap)} runs)" if len(runs) < len(group.gap) else ""
    scores = [(s, each.name, paths) for s, each in group.trajectories.scores if (paths := run_paths(group, each, runs))]
    if scores:
        title = f"{group.name}: training and test scores through training{some}"
        colour_by = pd.concat([hparams, gap], axis="columns")
        yield Plot(f"scores-by-epoch-{stem}", title, partial(scores_through_training, scores), colour_by)

    onsets, rows = earliest_first(of_group(findings.onsets, group)), of_group(findings.trajectories, group)
    judged = rows[~rows.passed_over].dropna(subset="epoch")
    by_name = {each.name: each for each in group.trajectories.measures}
    scored = of_group(findings.statistics, group).dropna(subset="tau_gap").itertuples()
    statistics = {row.measure: row for row in scored if is_enough(row.runs, len(group.gap))}
    finals = {name: statistics.get(each.final_column) for name, each in by_name.items()}
    remark, colour_by = " ".join(describe_loss_gaps([group])), pd.concat([gap, hparams], axis="columns")
    for prefix, part in (("", onsets[:MOST_FOLLOWED]), ("more-", onsets[MOST_FOLLOWED:])):
        if len(timed := part[part.epochs_looked_at > 0]):
            title = f"{group.name}: τ against the {final_gap(study.options.gap)}, by epoch"
            draw = partial(tau_by_epoch, judged, timed, finals)
            yield Plot(f"{prefix}tau-by-epoch-{stem}", title, draw, remark=remark, on_page=not prefix)
        if measures := {name: paths for name in part.measure if (paths := run_paths(group, by_name[name], runs))}:
            title = f"{group.name}: each measure through training{some}"
            draw = partial(measures_through_training, measures)
            yield Plot(f"{prefix}measures-by-epoch-{stem}", title, draw, colour_by, on_page=not prefix)


def _of_experiment(study: Study, experiment: Experiment, stem: str) -> Iterator[Plot]:
    runs, group = experiment.runs, experiment.group.name
    measures = experiment.measures.loc[runs.index].dropna(axis="columns", how="all")
    yield _in_parts(
        f"test-{stem}",
        f"{group}: each measure against {experiment.axis}",
        lambda names: against_axis(experiment, pd.concat([runs.test_error, measures[names]], axis="columns")),
        list(measures.columns),
        (23, 23),  # the test error fills the sixth row
    )
    if JOINT in experiment.measures:
        run_ids = study.runs["run_id"][runs.index[runs.fits]]
        points = study.noise_curves[study.noise_curves["run_id"].isin(run_ids)]
        if len(telling(points)):
            draw = partial(sharpness_against_kl, run_ids[run_ids.isin(points["run_id"])], points)
            colour_by = pd.DataFrame({"random_labels": runs.noise, experiment.axis: runs.x})[runs.fits]
            yield Plot(f"sharpness-{stem}", f"{group}: expected sharpness against KL", draw, colour_by)
