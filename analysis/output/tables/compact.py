"""A group's best measures in six columns: the table for a paper, a terminal or a notebook."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from gensweep.analysis.findings import Findings
from gensweep.analysis.findings.recommendation import most_reliable
from gensweep.analysis.output.chance import within_chance
from gensweep.analysis.output.rows import best_first, marked, of_group
from gensweep.analysis.output.tables.scores import HEADINGS, INTERVAL, KEY, estimate, interval, taken_beyond
from gensweep.analysis.output.tables.table import MARK, Cell, Table, cell, is_missing
from gensweep.analysis.study import Group, Study, describe_loss_gaps
from gensweep.analysis.wording import counted, listed

MOST_MEASURES = 12
ALL_HPARAMS, CEILING = "all hyper-parameters", "ceiling"
HELD_OUT = "[test] marks a measure that sees the test set, seems to, or restates the gap; it is never bold."
UNTESTED = f"The rows below the measures are not tested against chance, and never get a {MARK}."
_STATISTICS = ("tau_gap", "granulated_tau", "ncmi_min", "partial_rho")


def compact_table(name: str, study: Study, group: Group, findings: Findings, most: int = MOST_MEASURES) -> Table | None:
    """The `most` best measures, each column's best and the recommended one. None if no measure has a τ."""
    ranked = best_first(of_group(findings.statistics, group))
    if ranked.tau_gap.isna().all():
        return None
    usable = ranked[~ranked.measure.isin(study.held_out)]
    best = {statistic: _best_in(usable, statistic) for statistic in _STATISTICS}
    # A measure of modest τ may be the one that adds most to the hyper-parameters.
    column_bests = {names[0] for names in best.values() if names}
    recommended = set(most_reliable(findings.statistics.dropna(subset="tau_gap"), study).measure)
    first = set(ranked.measure[_is_spare(ranked, study).sort_values(kind="stable").index[:most]])
    shown = ranked[ranked.measure.isin(first | column_bests | recommended)]
    statistics = [statistic for statistic in _STATISTICS if shown[statistic].notna().any()]
    yardsticks = _yardsticks(findings, group)

    header = ["measure", *(HEADINGS[statistic] for statistic in statistics)]
    rows = [
        [_name(row, group, row.measure in study.held_out)._replace(bold=row.measure in best["tau_gap"])]
        + [estimate(row, each, ".2f")._replace(bold=row.measure in best[each]) for each in statistics]
        for row in shown.itertuples()
    ]
    foot = [
        [_name(row, group), cell(row.tau_gap, ".2f"), *(Cell("") for _ in statistics[1:])]
        for row in yardsticks.itertuples()
    ]
    if shown.tau_gap_low.notna().any():
        header.insert(2, INTERVAL)
        for cells, row in zip(rows, shown.itertuples(), strict=True):
            cells.insert(2, interval(row, "tau_gap"))
        for cells, row in zip(foot, yardsticks.itertuples(), strict=True):
            cells.insert(2, Cell("") if is_missing(row.tau_gap_low) else interval(row, "tau_gap"))

    columns = [*yardsticks.columns, *_STATISTICS[1:], *(f"{statistic}_p_adjusted" for statistic in _STATISTICS)]
    values = pd.concat([shown[columns].assign(is_measure=True), yardsticks.assign(is_measure=False)], ignore_index=True)
    caption = [*_caption(group, shown, rows, yardsticks), *describe_loss_gaps([group])]
    if shown.measure.isin(study.held_out).any():
        caption.append(HELD_OUT)
    if len(shown) < len(ranked):
        copies = copies_left_out(ranked, shown, study)
        kinds = [f"the {most} best by τ" + (" (near copies rank last)" if copies else "")]
        if column_bests - first:
            kinds.append("each column's best")
        if set(shown.measure) - first - column_bests:
            kinds.append("the recommended measure")
        left_out = f"{len(ranked) - len(shown)} of {len(ranked)} measures{copies}"
        caption.append(f"Shown: {listed(kinds)}. Left out: {left_out}.")
    sentence = " ".join(caption)
    return Table(name, f"{group.name}: the best measures", sentence, values, header, rows, foot, is_compact=True)


def shown_in(table: Table, statistics: pd.DataFrame) -> pd.DataFrame:
    """The rows of a group's statistics that its compact table has, in its order."""
    return best_first(statistics[statistics.measure.isin(table.values.measure[table.values.is_measure])])


def copies_left_out(statistics: pd.DataFrame, shown: pd.DataFrame, study: Study) -> str:
    """To follow the number of measures that are left out."""
    count = _is_spare(statistics[~statistics.measure.isin(shown.measure)], study).sum()
    if not count:
        return ""
    return ", including " + ("a near copy of a better one" if count == 1 else f"{count} near copies of better ones")


def _is_spare(statistics: pd.DataFrame, study: Study) -> pd.Series:
    """Near copies, but not those of a measure that sees the test set, which cannot take their place."""
    return ~statistics.near_copy_of.fillna("").isin({"", *study.held_out})


def _best_in(ranked: pd.DataFrame, statistic: str) -> list[str]:
    """The measures of the largest size among those beyond chance; several if they tie."""
    sizes = {
        str(row.measure): abs(getattr(row, statistic))
        for row in ranked.dropna(subset=statistic).itertuples()
        if not within_chance(row, statistic)
    }
    return [name for name, size in sizes.items() if size == max(sizes.values())]


def _yardsticks(findings: Findings, group: Group) -> pd.DataFrame:
    """What a measure's τ is to be read against, as rows like the measures'."""
    rows: list[tuple[Any, ...]] = [
        (ALL_HPARAMS, row.runs, row.tau_hparams, row.tau_hparams_low, row.tau_hparams_high)
        for row in of_group(findings.baselines, group).itertuples()
    ]
    rows += [(CEILING, len(group.gap), value, None, None) for value in of_group(findings.ceilings, group).ceiling]
    types = {"measure": str, "runs": int, "tau_gap": float, "tau_gap_low": float, "tau_gap_high": float}
    return pd.DataFrame(rows, columns=list(types)).astype(types).dropna(subset="tau_gap")


def _name(row: Any, group: Group, is_held_out: bool = False) -> Cell:
    name = marked(row.measure, is_held_out)
    return cell(f"{name} [n = {row.runs}]" if row.runs < len(group.gap) else name)


def _caption(group: Group, shown: pd.DataFrame, rows: list[list[Cell]], yardsticks: pd.DataFrame) -> Iterator[str]:
    fewer = ", or the n that have a value" if (pd.concat([shown.runs, yardsticks.runs]) < len(group.gap)).any() else ""
    yield f"Kendall's τ is against the gap, over {counted(len(group.gap), 'run')}{fewer}."
    if shown.partial_rho.notna().any():
        yield f"Partial ρ is beyond {taken_beyond(shown)}."
    if any(each.bold for row in rows for each in row):
        yield "Bold: a column's largest in size, of those beyond chance."
    if any(each.is_marked for row in rows for each in row):
        yield KEY
    if len(yardsticks):
        yield UNTESTED
    if (yardsticks.measure == ALL_HPARAMS).any():
        yield "The hyper-parameters together are fitted to the other runs' gaps, and a measure is not."
    if (yardsticks.tau_gap[yardsticks.measure == ALL_HPARAMS] <= 0).any():
        yield "At or below 0, they predict nothing."
    if (yardsticks.measure == CEILING).any():
        yield "The ceiling is the τ that a perfect measure could expect."
