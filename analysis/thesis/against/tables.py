"""A rerun beside the thesis, as tables."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from gensweep.analysis.output.appendix import Printed
from gensweep.analysis.output.tables.scores import HEADINGS, interval
from gensweep.analysis.output.tables.table import Table, cell, plain_table
from gensweep.analysis.thesis.against import Comparison

_HEADINGS = {"median_published": "published", "tau": "τ", "tau_ceiling": "ceiling"}


def comparison_table(comparison: Comparison) -> Table:
    values = comparison.summary
    sentence = (
        "Medians are in the appendix's scales, the ratio is this study's over the published one, and τ is between "
        "the two, run by run. Its ceiling is the most that ties among the published values allow."
    )
    shown = values.drop(columns="reason")
    if any(values["reason"]):
        shown["reason"] = values["reason"]
    forms = {"median": ".5g", "median_published": ".5g"}
    table = plain_table("against-thesis", "Beside the thesis's runs", sentence, shown, forms)
    return replace(table, header=[_HEADINGS.get(name, name) for name in table.header])


def scores_tables(comparison: Comparison) -> list[Table]:
    return [_scores_table(str(group), rows) for group, rows in comparison.statistics.groupby("group", sort=False)]


def _scores_table(group: str, values: pd.DataFrame) -> Table:
    header = ["measure", "statistic", "rerun", "rerun's 95% interval", "appendix", "appendix's 95% interval", "printed"]
    rows = [
        [cell(row.measure), cell(HEADINGS[str(row.statistic)])]
        + [shown for side in ("rerun", "appendix") for shown in (cell(getattr(row, side)), interval(row, side))]
        + [cell(row.printed)]
        for row in values.itertuples()
    ]
    sentence = (
        "Rerun and appendix are scored alike, on the configurations that both have. Printed is the thesis's own table: "
        "all 45 runs before rounding, and an NCMI that it defines differently."
    )
    return Table(f"against-thesis-{group}", f"{group}: beside the thesis's statistics", sentence, values, header, rows)


def printed(comparison: Comparison) -> Iterator[Printed]:
    """The same tables, cut to fit a terminal of 80 columns."""
    table = comparison_table(comparison)
    header = [name for name in table.header if name != "reason"]
    reasons = [f"{row.group}, {row.quantity}: {row.reason}." for row in comparison.summary.itertuples() if row.reason]
    rows = [row[: len(header)] for row in table.rows]
    yield Printed(table.title, [(header, rows)], 2, [table.sentence, *reasons, *comparison.notes])
    for table in scores_tables(comparison):
        by_statistic = defaultdict(list)
        for name, statistic, *rest in table.rows:
            by_statistic[statistic.text].append(
                [name, *(each._replace(text=each.text.replace(" ", "")) for each in rest)]
            )
        tables = [([statistic, *table.header[2:]], rows) for statistic, rows in by_statistic.items()]
        yield Printed(table.title, tables, 1, [table.sentence])
