"""The tables and figures of a report, by section."""

from dataclasses import dataclass, replace

from gensweep.analysis.findings import Findings
from gensweep.analysis.findings.capacity_tests import JOINT, RISE, RULES, Experiment, experiments
from gensweep.analysis.findings.onsets import earliest_first
from gensweep.analysis.output.appendix import Appendix
from gensweep.analysis.output.conclusions import conclusions, near_copies, wrong_signs
from gensweep.analysis.output.families import Family, by_family
from gensweep.analysis.output.figures.catalogue import catalogue, followed_groups
from gensweep.analysis.output.figures.heat_map import TITLES
from gensweep.analysis.output.figures.plot import Plot
from gensweep.analysis.output.folder import file_stems
from gensweep.analysis.output.rows import of_group
from gensweep.analysis.output.tables.compact import compact_table, shown_in
from gensweep.analysis.output.tables.runs import describe_group
from gensweep.analysis.output.tables.scores import by_hparam_table, footnotes, group_table, sign_error_table
from gensweep.analysis.output.tables.table import Table, plain_table
from gensweep.analysis.output.tables.trajectories import onset_table, snapshot_table
from gensweep.analysis.study import Group, Study, describe_loss_gaps


@dataclass(frozen=True)
class GroupSection:
    name: str
    stem: str
    facts: str
    conclusions: list[str]
    wrong_signs: list[str]
    near_copies: list[str]
    footnotes: list[str]  # of the compact table
    full_footnotes: list[str]
    compact: Table | None
    families: list[Family]
    tables: list[Table]  # the full one first
    intervals: Plot | None
    scatter: Plot | None
    curves: Plot | None


@dataclass(frozen=True)
class CapacitySection:
    table: Table
    measures: Plot
    sharpness: Plot | None


@dataclass(frozen=True)
class TimeSection:
    name: str
    stem: str
    tables: list[Table]  # the onsets, then τ at each snapshot
    scores: Plot | None
    tau: Plot | None
    has_onset: bool
    measures: Plot | None
    more: list[Plot]  # of the measures that the page has no room for


@dataclass(frozen=True)
class Contents:
    capacity: list[CapacitySection]
    heat_maps: dict[str, Plot | None]  # by statistic
    groups: list[GroupSection]
    time: list[TimeSection]
    appendix: Appendix
    figures: list[Plot]  # all of them, on the page or not

    @property
    def tables(self) -> list[Table]:
        of_groups = [table for group in self.groups for table in (group.compact, *group.tables)]
        of_groups += [table for group in self.time for table in group.tables]
        of_tests = [test.table for test in self.capacity]
        return [table for table in (*of_tests, *of_groups, *self.appendix.tables) if table]


def gather(study: Study, findings: Findings, appendix: Appendix) -> Contents:
    stems = file_stems(group.name for group in study.groups)
    plots = catalogue(study, findings)
    stem_of = {group.name: stem for group, stem in zip(study.groups, stems, strict=True)}
    followed = followed_groups(study, findings)
    return Contents(
        capacity=[_capacity(study, findings, plots, each, stem_of[each.group.name]) for each in experiments(study)],
        heat_maps={name: plots.get(f"heat-map-{name}") for name in TITLES},
        groups=[_section(study, findings, plots, group, stem) for group, stem in zip(study.groups, stems, strict=True)],
        time=[_time(study, findings, plots, group, stem_of[group.name]) for group in followed],
        appendix=appendix,
        figures=[*plots.values(), *appendix.figures],
    )


def _section(study: Study, findings: Findings, plots: dict[str, Plot], group: Group, stem: str) -> GroupSection:
    statistics, rivals = of_group(findings.statistics, group), of_group(findings.rivals, group)
    tables = [
        group_table(f"statistics-{stem}", group.name, statistics, rivals) if len(statistics) else None,
        by_hparam_table(f"by-hparam-{stem}", group.name, of_group(findings.by_hparam, group), statistics),
        sign_error_table(f"sign-error-{stem}", group.name, statistics),
    ]
    remark = " ".join(describe_loss_gaps([group]))
    compact = compact_table(f"compact-{stem}", study, group, findings)
    shown = shown_in(compact, statistics) if compact else statistics
    return GroupSection(
        name=group.name,
        stem=stem,
        facts=describe_group(study, group),
        conclusions=conclusions(findings, group, study.held_out),
        wrong_signs=wrong_signs(statistics, group),
        near_copies=near_copies(statistics),
        compact=compact,
        families=by_family(study, statistics),
        footnotes=list(footnotes(shown, hidden=["tau_tse_ema"], is_compact=True)),
        full_footnotes=list(footnotes(statistics, hidden=[] if study.shows_tse_ema(group) else ["tau_tse_ema"])),
        tables=[_remarked(table, remark) for table in tables if table],
        intervals=plots.get(f"intervals-{stem}"),
        scatter=plots.get(f"scatter-{stem}"),
        curves=plots.get(f"curves-{stem}"),
    )


def _time(study: Study, findings: Findings, plots: dict[str, Plot], group: Group, stem: str) -> TimeSection:
    onsets, rows = earliest_first(of_group(findings.onsets, group)), of_group(findings.trajectories, group)
    remark, gap = " ".join(describe_loss_gaps([group])), study.options.gap
    tables = []
    if len(rows):
        tables = [
            onset_table(f"onsets-{stem}", group, onsets, gap),
            snapshot_table(f"snapshots-{stem}", group, rows, gap),
        ]
    return TimeSection(
        name=group.name,
        stem=stem,
        tables=[_remarked(table, remark) for table in tables],
        scores=plots.get(f"scores-by-epoch-{stem}"),
        tau=plots.get(f"tau-by-epoch-{stem}"),
        has_onset=bool(onsets.epoch.notna().any()),
        measures=plots.get(f"measures-by-epoch-{stem}"),
        more=[plot for kind in ("tau", "measures") if (plot := plots.get(f"more-{kind}-by-epoch-{stem}"))],
    )


def _capacity(
    study: Study, findings: Findings, plots: dict[str, Plot], experiment: Experiment, stem: str
) -> CapacitySection:
    test, rows = experiment.test, of_group(findings.capacity_tests, experiment.group)
    rows = rows[rows["test"] == test].drop(columns=["group", "test"])
    sentence = f"{RULES[test]} Only runs that reached their milestone count."
    if JOINT in experiment.measures:
        sentence += f" {JOINT} is the KL at which noise raises the expected training error by {RISE}."
    return CapacitySection(
        plain_table(f"test-{test}-{stem}", f"The {test} test, in {experiment.group.name}", sentence, rows),
        plots[f"test-{test}-{stem}"],
        plots.get(f"sharpness-{test}-{stem}"),
    )


def _remarked(table: Table, remark: str) -> Table:
    return replace(table, sentence=f"{table.sentence} {remark}") if remark else table
