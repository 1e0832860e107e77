"""A rerun beside the thesis, as tables."""

import pandas as pd

from gensweep.analysis.against import Comparison
from gensweep.analysis.output.tables.scores import interval
from gensweep.analysis.output.tables.sheet import Sheet, cell, plain_sheet


def comparison_sheet(comparison: Comparison) -> Sheet:
    values = comparison.summary
    sentence = (
        "Medians are in the appendix's scales, the ratio is this study's over the published one, and τ is between "
        "the two, run by run. Its ceiling is the most that ties among the published values allow."
    )
    shown = values.drop(columns="reason")
    if any(values["reason"]):
        shown["reason"] = values["reason"]
    return plain_sheet(
        "against-thesis", "Beside the thesis's runs", sentence, shown, {"median": ".5g", "median_published": ".5g"}
    )


def scores_sheets(comparison: Comparison) -> list[Sheet]:
    return [_scores_sheet(str(group), rows) for group, rows in comparison.statistics.groupby("group", sort=False)]


def _scores_sheet(group: str, values: pd.DataFrame) -> Sheet:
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
    return Sheet(f"against-thesis-{group}", f"{group}: beside the thesis's statistics", sentence, values, header, rows)
