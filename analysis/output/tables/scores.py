"""A group's statistics as tables, and the footnotes that say why a number is missing."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from gensweep.analysis.findings import remarks
from gensweep.analysis.output.chance import within_chance
from gensweep.analysis.output.tables.table import Cell, Table, cell, is_missing, number
from gensweep.analysis.wording import first_few, printable

_MARK = "A number in parentheses is within chance."


def estimate(row: Any, statistic: str) -> Cell:
    plain = cell(getattr(row, statistic))
    return Cell(f"({plain.text})", True, True) if plain.is_number and within_chance(row, statistic) else plain


def interval(row: Any, statistic: str) -> Cell:
    low, high = getattr(row, f"{statistic}_low"), getattr(row, f"{statistic}_high")
    if is_missing(low) or is_missing(high):
        return cell(None)
    return Cell(f"[{number(low, '.2f')}, {number(high, '.2f')}]", True)


def group_table(name: str, group: str, statistics: pd.DataFrame, rivals: pd.DataFrame) -> Table:
    values = pd.concat([statistics.assign(is_rival=False), rivals.assign(is_rival=True)], ignore_index=True)
    rows = list(values.itertuples())
    columns = [
        ("measure", [cell(f"{row.measure} (rival)" if row.is_rival else row.measure) for row in rows]),
        ("runs", [cell(row.runs) for row in rows]),
        ("τ", [estimate(row, "tau_gap") for row in rows]),
        ("95% interval", [interval(row, "tau_gap") for row in rows]),
        ("chance", [cell(row.tau_gap_chance, ".2f") for row in rows]),
        ("p, corrected", [_p_value(row.tau_gap_p_adjusted) for row in rows]),
        ("least NCMI", [estimate(row, "ncmi_min") for row in rows]),
        ("95% interval", [interval(row, "ncmi_min") for row in rows]),
        ("mean NCMI", [estimate(row, "ncmi_mean") for row in rows]),
        ("granulated τ", [estimate(row, "granulated_tau") for row in rows]),
    ]
    columns = columns[:3] + [column for column in columns[3:] if any(shown.is_number for shown in column[1])]
    header, cells = zip(*columns, strict=True)
    sentence = (
        f"τ is against the gap. {_MARK} A rival is a hyper-parameter, scored as if it were a measure; "
        "given itself it explains nothing, so its least NCMI is no yardstick."
    )
    return Table(
        name, f"{group}: statistics", sentence, values, list(header), list(map(list, zip(*cells, strict=True)))
    )


def _p_value(value: float) -> Cell:
    return Cell("<0.001", True) if value < 0.001 else cell(value)


def by_hparam_table(name: str, group: str, by_hparam: pd.DataFrame) -> Table | None:
    if by_hparam.empty:
        return None
    found = {(row.measure, row.hparam): row for row in by_hparam.itertuples()}
    labels = {"ncmi": "NCMI given", "granulated_tau": "τ along"}
    columns = [(statistic, hparam) for statistic in labels for hparam in dict.fromkeys(by_hparam["hparam"])]
    rows = [
        [cell(measure), *(estimate(found[measure, h], s) if (measure, h) in found else cell(None) for s, h in columns)]
        for measure in dict.fromkeys(by_hparam["measure"])
    ]
    header = ["measure", *(f"{labels[statistic]} {printable(hparam)}" for statistic, hparam in columns)]
    sentence = f"NCMI holds one hyper-parameter fixed; τ along it takes the pairs that differ in it alone. {_MARK}"
    return Table(name, f"{group}: by hyper-parameter", sentence, by_hparam, header, rows)


def sign_error_table(name: str, group: str, statistics: pd.DataFrame) -> Table | None:
    columns = ["measure", "environments", "sign_error_mean", "sign_error_p90", "sign_error_max"]
    if statistics["sign_error_mean"].isna().all():
        return None
    rows = [list(map(cell, row)) for row in statistics[columns].itertuples(index=False)]
    sentence = "How often the measure orders two neighbouring configurations wrongly: 0 is best, and 0.5 is a coin."
    header = ["measure", "environments", "mean", "90th percentile", "worst"]
    return Table(name, f"{group}: robust sign error", sentence, statistics[columns], header, rows)


def footnotes(statistics: pd.DataFrame, hidden: Sequence[str] = ()) -> Iterable[str]:
    """Each remark once, with the measures that it is about."""
    measures: dict[tuple[str, str], list[str]] = defaultdict(list)
    for row in statistics.itertuples():
        about: dict[str, list[str]] = defaultdict(list)
        for topic, remark in remarks(row.reason).items():
            if topic not in hidden:
                about[remark].append(topic)
        if "tau_tse_ema" not in hidden and not is_missing(row.tau_tse_ema) and row.runs_tse_ema < row.runs:
            about[f"from the {row.runs_tse_ema} runs that have both"].append("tau_tse_ema")
        for remark, topics in about.items():
            measures[", ".join(topics), remark].append(row.measure)
    for (topics_text, remark), affected in measures.items():
        which = "" if len(affected) == len(statistics) else f" of {first_few(affected, 8)}"
        yield f"{topics_text}{which}: {remark}."
