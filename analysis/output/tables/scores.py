"""A group's statistics as tables, and the footnotes that say why a number is missing."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from gensweep.analysis.findings import remarks
from gensweep.analysis.output.chance import within_chance
from gensweep.analysis.output.rows import best_first
from gensweep.analysis.output.tables.table import MARK, Cell, Table, cell, is_missing, number
from gensweep.analysis.wording import first_few, printable

KEY = f"{MARK} marks a number within chance."
INTERVAL = "95% interval"
HEADINGS = {  # of the statistics, and of the topics in a `reason`, wherever a person reads them
    "tau_gap": "τ",
    "granulated_tau": "granulated τ",
    "ncmi": "NCMI",
    "ncmi_min": "least NCMI",
    "ncmi_mean": "mean NCMI",
    "partial_rho": "partial ρ",
    "tau_tse_ema": "τ with tse_ema",
    "sign_error": "sign error",
}
_MOST_NAMES = 6  # in a footnote
_NOT_IN_COMPACT = ("sign_error", *(f"{name}_interval" for name in HEADINGS if name != "tau_gap"))
HEADINGS |= {f"{name}_interval": f"interval of {heading}" for name, heading in HEADINGS.items()}


def estimate(row: Any, statistic: str, form: str = ".3f") -> Cell:
    plain = cell(getattr(row, statistic), form)
    return Cell(plain.text + MARK, True, True) if plain.is_number and within_chance(row, statistic) else plain


def interval(row: Any, statistic: str) -> Cell:
    low, high = getattr(row, f"{statistic}_low"), getattr(row, f"{statistic}_high")
    if is_missing(low) or is_missing(high):
        return cell(None)
    return Cell(f"[{number(low, '.2f')}, {number(high, '.2f')}]", True)


def taken_beyond(statistics: pd.DataFrame) -> str:
    """What partial ρ allows for."""
    columns = max(statistics["beyond"], key=len, default="").replace(",", ", ")
    return f"the hyper-parameters and {columns}" if columns else "the hyper-parameters"


def group_table(name: str, group: str, statistics: pd.DataFrame, rivals: pd.DataFrame) -> Table:
    values = pd.concat([statistics.assign(is_rival=False), rivals.assign(is_rival=True)], ignore_index=True)
    rows = [*best_first(values[~values.is_rival]).itertuples(), *best_first(values[values.is_rival]).itertuples()]

    def estimates(statistic: str) -> dict[str, list[Cell]]:
        return {HEADINGS[statistic]: [estimate(row, statistic) for row in rows]}

    always = {
        "measure": [cell(f"{row.measure} (rival)" if row.is_rival else row.measure) for row in rows],
        "runs": [cell(row.runs) for row in rows],
        **estimates("tau_gap"),
    }
    others = {
        INTERVAL: [interval(row, "tau_gap") for row in rows],
        "chance level": [cell(row.tau_gap_chance, ".2f") for row in rows],
        "p, corrected": [_p_value(row.tau_gap_p_adjusted) for row in rows],
        **estimates("granulated_tau"),
        **estimates("ncmi_min"),
        "interval of least NCMI": [interval(row, "ncmi_min") for row in rows],
        **estimates("ncmi_mean"),
        **estimates("partial_rho"),
        "interval of partial ρ": [interval(row, "partial_rho") for row in rows],
    }
    columns = always | {heading: cells for heading, cells in others.items() if any(each.is_number for each in cells)}
    sentences = ["τ is against the gap, and the best comes first.", KEY]
    if HEADINGS["partial_rho"] in columns:
        sentences.append(f"Partial ρ is beyond {taken_beyond(statistics)}.")
    if len(rivals):
        sentences.append(
            "A rival is a hyper-parameter, scored as if it were a measure; given itself it explains nothing, so its "
            "least NCMI is no yardstick."
        )
    cells = list(map(list, zip(*columns.values(), strict=True)))
    body, foot = cells[: len(statistics)], cells[len(statistics) :]
    return Table(name, f"{group}: all statistics", " ".join(sentences), values, list(columns), body, foot)


def _p_value(value: float) -> Cell:
    return Cell("<0.001", True) if value < 0.001 else cell(value)


def by_hparam_table(name: str, group: str, by_hparam: pd.DataFrame, statistics: pd.DataFrame) -> Table | None:
    if by_hparam.empty:
        return None
    found = {(row.measure, row.hparam): row for row in by_hparam.itertuples()}
    labels = {"ncmi": "NCMI given", "granulated_tau": "τ along"}
    columns = [(statistic, hparam) for statistic in labels for hparam in dict.fromkeys(by_hparam["hparam"])]
    rows = [
        [cell(measure), *(estimate(found[measure, h], s) if (measure, h) in found else cell(None) for s, h in columns)]
        for measure in best_first(statistics[statistics.measure.isin(by_hparam.measure)]).measure
    ]
    header = ["measure", *(f"{labels[statistic]} {printable(hparam)}" for statistic, hparam in columns)]
    sentence = f"NCMI holds one hyper-parameter fixed; τ along it takes the pairs that differ in it alone. {KEY}"
    return Table(name, f"{group}: by hyper-parameter", sentence, by_hparam, header, rows)


def sign_error_table(name: str, group: str, statistics: pd.DataFrame) -> Table | None:
    columns = ["measure", "environments", "sign_error_mean", "sign_error_p90", "sign_error_max"]
    if statistics["sign_error_mean"].isna().all():
        return None
    rows = [list(map(cell, row)) for row in best_first(statistics)[columns].itertuples(index=False)]
    sentence = "How often the measure orders two neighbouring configurations wrongly: 0 is best, and 0.5 is a coin."
    header = ["measure", "environments", "mean", "90th percentile", "worst"]
    return Table(name, f"{group}: robust sign error", sentence, statistics[columns], header, rows)


def footnotes(statistics: pd.DataFrame, hidden: Sequence[str] = (), is_compact: bool = False) -> Iterable[str]:
    """Each remark once, with the measures that it is about. A compact table has only τ's interval."""
    measures: dict[tuple[str, str], list[str]] = defaultdict(list)
    for row in best_first(statistics).itertuples():
        about: dict[str, list[str]] = defaultdict(list)
        for topic, remark in remarks(row.reason).items():
            if topic.removesuffix("_interval") not in hidden and not (is_compact and topic in _NOT_IN_COMPACT):
                about[remark].append(topic)
        if "tau_tse_ema" not in hidden and not is_missing(row.tau_tse_ema) and row.runs_tse_ema < row.runs:
            about[f"from the {row.runs_tse_ema} runs that have both"].append("tau_tse_ema")
        for remark, topics in about.items():
            measures[", ".join(HEADINGS.get(topic, topic) for topic in topics), remark].append(str(row.measure))
    for (topics_text, remark), affected in measures.items():
        yield f"{topics_text}{_which(affected, list(statistics.measure))}: {remark}."


def _which(affected: list[str], measures: list[str]) -> str:
    others = [name for name in measures if name not in affected]
    if not others:
        return ""
    if len(others) <= _MOST_NAMES < len(affected):
        return f" of all but {', '.join(others)}"
    return f" of {first_few(affected, _MOST_NAMES)}"
