"""What the page says of a group beside its tables: who leads, what limits τ, and where measures fail."""

import pandas as pd

from gensweep.analysis.findings import Findings
from gensweep.analysis.output.rows import best_first, of_group
from gensweep.analysis.study import Group
from gensweep.analysis.wording import first_few

_MOST_NAMES = 6  # in one sentence; statistics.csv has them all


def conclusions(findings: Findings, group: Group, held_out: frozenset[str]) -> list[str]:
    """The leaders, the ceiling and what to run next."""
    tables = [findings.ceilings, findings.next_runs]
    if of_group(findings.statistics, group).beats_chance.any():  # else a lead is luck
        leaders = findings.leaders
        tables.insert(0, leaders[~leaders.best.isin(held_out)])  # and a lead won by the test set is none
    return [sentence for rows in tables for sentence in of_group(rows, group).sentence if sentence]


def wrong_signs(statistics: pd.DataFrame, group: Group) -> list[str]:
    """A sentence a hyper-parameter."""
    ranked, sentences = best_first(statistics), []
    for hparam in group.hparams:
        # Not split at the commas, since a name may hold one.
        names = [str(row.measure) for row in ranked.itertuples() if f",{hparam}," in f",{row.wrong_sign_along},"]
        if names:
            sentences.append(f"Along {hparam}: {first_few(names, _MOST_NAMES)}.")
    return sentences


def near_copies(statistics: pd.DataFrame) -> list[str]:
    """A sentence for each measure that has copies, the best first."""
    ranked = best_first(statistics)
    sentences = []
    for original in ranked.measure:
        if names := list(ranked.measure[ranked.near_copy_of == original]):
            are = "is a near copy" if len(names) == 1 else "are near copies"
            sentences.append(f"{first_few(names, _MOST_NAMES)} {are} of {original}.")
    return sentences
