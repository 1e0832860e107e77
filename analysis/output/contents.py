"""The tables and figures of a report, by section."""

from dataclasses import dataclass, replace

import pandas as pd

from gensweep.analysis.findings import Findings
from gensweep.analysis.findings.capacity_tests import JOINT, RISE, RULES, Experiment, experiments
from gensweep.analysis.findings.onsets import earliest_first
from gensweep.analysis.output.appendix import Appendix
from gensweep.analysis.output.conclusions import conclusions, near_copies, wrong_signs
from gensweep.analysis.output.families import Family, by_family
from gensweep.analysis.output.figures.curves import curves
from gensweep.analysis.output.figures.experiment import against_axis, sharpness_against_kl
from gensweep.analysis.output.figures.figure import Figure, named
from gensweep.analysis.output.figures.heat_map import TITLES, heat_map
from gensweep.analysis.output.figures.intervals import intervals
from gensweep.analysis.output.figures.scatter import scatter
from gensweep.analysis.output.figures.tau_by_epoch import tau_by_epoch
from gensweep.analysis.output.figures.through_training import measures_through_training, scores_through_training
from gensweep.analysis.output.folder import file_stems
from gensweep.analysis.output.rows import of_group
from gensweep.analysis.output.tables.compact import compact_table
from gensweep.analysis.output.tables.runs import describe_group
from gensweep.analysis.output.tables.scores import by_hparam_table, footnotes, group_table, sign_error_table
from gensweep.analysis.output.tables.table import Table, plain_table
from gensweep.analysis.output.tables.trajectories import onset_table, snapshot_table
from gensweep.analysis.study import Group, Study, describe_loss_gaps
from gensweep.analysis.study.schema import is_enough

MOST_FOLLOWED = 9  # of a group's measures are drawn through training on the page; the others in files alone


@dataclass(frozen=True)
class GroupSection:
    name: str
    stem: str
    facts: str
    conclusions: list[str]
    wrong_signs: list[str]
    near_copies: list[str]
    footnotes: list[str]
    compact: Table | None
    families: list[Family]
    tables: list[Table]  # the full one first
    intervals: Figure | None
    scatter: Figure | None
    curves: Figure | None


@dataclass(frozen=True)
class CapacitySection:
    table: Table
    measures: Figure
    sharpness: Figure | None


@dataclass(frozen=True)
class TimeSection:
    name: str
    stem: str
    tables: list[Table]  # the onsets, then τ at each snapshot
    scores: Figure | None
    tau: Figure | None
    has_onset: bool
    measures: Figure | None
    more: list[Figure]  # of the measures that the page has no room for

    @property
    def figures(self) -> list[Figure]:
        return [figure for figure in (self.scores, self.tau, self.measures, *self.more) if figure]


@dataclass(frozen=True)
class Contents:
    capacity: list[CapacitySection]
    heat_maps: list[Figure]
    groups: list[GroupSection]
    time: list[TimeSection]
    appendix: Appendix

    @property
    def figures(self) -> list[Figure]:
        of_groups = [figure for group in self.groups for figure in (group.intervals, group.scatter, group.curves)]
        of_tests = [figure for test in self.capacity for figure in (test.measures, test.sharpness)]
        of_groups += [figure for group in self.time for figure in group.figures]
        return [figure for figure in (*of_tests, *self.heat_maps, *of_groups, *self.appendix.figures) if figure]

    @property
    def tables(self) -> list[Table]:
        of_groups = [table for group in self.groups for table in (group.compact, *group.tables)]
        of_groups += [table for group in self.time for table in group.tables]
        of_tests = [test.table for test in self.capacity]
        return [table for table in (*of_tests, *of_groups, *self.appendix.tables) if table]


def gather(study: Study, findings: Findings, appendix: Appendix | None) -> Contents:
    stems = file_stems(group.name for group in study.groups)
    remark = " ".join(describe_loss_gaps(study.groups))
    heat_maps = [named(f"heat-map-{name}", heat_map(findings.statistics, name), remark) for name in TITLES]
    stem_of = {group.name: stem for group, stem in zip(study.groups, stems, strict=True)}
    followed = [group for group in study.groups if group.trajectories.snapshots]
    return Contents(
        capacity=[_capacity(study, findings, each, stem_of[each.group.name]) for each in experiments(study)],
        heat_maps=[figure for figure in heat_maps if figure],
        groups=[_section(study, findings, group, stem) for group, stem in zip(study.groups, stems, strict=True)],
        time=[_time(study, findings, group, stem_of[group.name]) for group in followed],
        appendix=appendix or Appendix(),
    )


def _section(study: Study, findings: Findings, group: Group, stem: str) -> GroupSection:
    statistics, rivals = of_group(findings.statistics, group), of_group(findings.rivals, group)
    tables = [
        group_table(f"statistics-{stem}", group.name, statistics, rivals) if len(statistics) else None,
        by_hparam_table(f"by-hparam-{stem}", group.name, of_group(findings.by_hparam, group), statistics),
        sign_error_table(f"sign-error-{stem}", group.name, statistics),
    ]
    remark = " ".join(describe_loss_gaps([group]))
    gap_name = "test loss − train loss" if group.gap_is_loss else study.options.gap
    return GroupSection(
        name=group.name,
        stem=stem,
        facts=describe_group(study, group),
        conclusions=conclusions(findings, group),
        wrong_signs=wrong_signs(statistics, group),
        near_copies=near_copies(statistics),
        compact=compact_table(f"compact-{stem}", group, findings),
        families=by_family(study, statistics),
        footnotes=list(footnotes(statistics, hidden=[] if study.shows_tse_ema(group) else ["tau_tse_ema"])),
        tables=[_remarked(table, remark) for table in tables if table],
        intervals=named(f"intervals-{stem}", intervals(group.name, statistics, rivals), remark),
        scatter=named(f"scatter-{stem}", scatter(group, gap_name)),
        curves=named(f"curves-{stem}", curves(study, group)),
    )


def _time(study: Study, findings: Findings, group: Group, stem: str) -> TimeSection:
    onsets, rows = earliest_first(of_group(findings.onsets, group)), of_group(findings.trajectories, group)
    remark, gap = " ".join(describe_loss_gaps([group])), study.options.gap
    judged = rows[~rows.passed_over].dropna(subset="epoch")
    by_name = {each.name: each for each in group.trajectories.measures}
    scored = of_group(findings.statistics, group).dropna(subset="tau_gap")
    scored = scored.loc[[is_enough(runs, len(group.gap)) for runs in scored.runs]]
    statistics = {row.measure: row for row in scored.itertuples()}
    finals = {name: statistics.get(each.final_column) for name, each in by_name.items()}

    def figures(prefix: str, some: pd.DataFrame) -> tuple[Figure | None, Figure | None]:
        timed = some[some.epochs_looked_at > 0]
        tau = tau_by_epoch(group.name, judged, timed, finals, gap) if len(timed) else None
        measures = measures_through_training(group, [by_name[name] for name in some.measure])
        return named(f"{prefix}tau-by-epoch-{stem}", tau, remark), named(f"{prefix}measures-by-epoch-{stem}", measures)

    tables = []
    if len(rows):
        tables = [
            onset_table(f"onsets-{stem}", group, onsets, gap),
            snapshot_table(f"snapshots-{stem}", group, rows, gap),
        ]
    tau, measures = figures("", onsets[:MOST_FOLLOWED])
    return TimeSection(
        name=group.name,
        stem=stem,
        tables=[_remarked(table, remark) for table in tables],
        scores=named(f"scores-by-epoch-{stem}", scores_through_training(group)),
        tau=tau,
        has_onset=bool(onsets.epoch.notna().any()),
        measures=measures,
        more=[figure for figure in figures("more-", onsets[MOST_FOLLOWED:]) if figure],
    )


def _capacity(study: Study, findings: Findings, experiment: Experiment, stem: str) -> CapacitySection:
    test, rows = experiment.test, of_group(findings.capacity_tests, experiment.group)
    rows = rows[rows["test"] == test].drop(columns=["group", "test"])
    sentence = f"{RULES[test]} Only runs that reached their milestone count."
    sharpness = None
    if JOINT in experiment.measures:
        sentence += f" {JOINT} is the KL at which noise raises the expected training error by {RISE}."
        sharpness = sharpness_against_kl(experiment, study.runs["run_id"], study.noise_curves)
    return CapacitySection(
        plain_table(f"test-{test}-{stem}", f"The {test} test, in {experiment.group.name}", sentence, rows),
        Figure(f"test-{test}-{stem}", against_axis(experiment)),
        named(f"sharpness-{test}-{stem}", sharpness),
    )


def _remarked(table: Table, remark: str) -> Table:
    return replace(table, sentence=f"{table.sentence} {remark}") if remark else table
