"""A rerun beside the thesis, as tables."""

import pandas as pd

from gensweep.analysis.against import Comparison
from gensweep.analysis.output.tables.scores import interval
from gensweep.analysis.output.tables.table import Table, cell, plain_table


def comparison_table(comparison: Comparison) -> Table:
    values = comparison.summary
    sentence = (
        "Medians are in the appendix's scales, the ratio is this study's over the published one, and τ is between "
        "the two, run by run. Its ceiling is the most that ties among the published values allow."
    )
    shown = values.drop(columns="reason")
    if any(values["reason"]):
        shown["reason"] = values["reason"]
    return plain_table(
        "against-thesis", "Beside the thesis's runs", sentence, shown, {"median": ".5g", "median_published": ".5g"}
    )


def scores_tables(comparison: Comparison) -> list[Table]:
    return [_scores_table(str(group), rows) for group, rows in comparison.statistics.groupby("group", sort=False)]


def _scores_table(group: str, values: pd.DataFrame) -> Table:
    header = ["measure", "statistic", "rerun", "95% interval", "appendix", "95% interval", "printed"]
    rows = [
        [cell(row.measure), cell(row.statistic)]
        + [shown for side in ("rerun", "appendix") for shown in (cell(getattr(row, side)), interval(row, side))]
        + [cell(row.printed)]
        for row in values.itertuples()
    ]
    sentence = (
        "Rerun and appendix are scored alike, on the configurations that both have. Printed is the thesis's own table: "
        "all 45 runs before rounding, and an NCMI that it defines differently."
    )
    return Table(f"against-thesis-{group}", f"{group}: beside the thesis's statistics", sentence, values, header, rows)
