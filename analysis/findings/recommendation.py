"""The first three sentences: which measure to use, how good it is, and whether it adds to the hyper-parameters."""

import numpy as np
import pandas as pd

from gensweep.analysis.findings.schema import Findings, remarks
from gensweep.analysis.study import Study
from gensweep.analysis.study.schema import is_enough
from gensweep.analysis.wording import counted, listed


def most_reliable(statistics: pd.DataFrame, study: Study) -> pd.DataFrame:
    """The rows of the measure that beats chance with one sign in the most groups; empty if none beats it.

    A measure that sees the test set is never chosen, and one that few runs have only if there is no other.
    """
    usable = statistics[~statistics.measure.isin(study.held_out)]
    real = usable[usable.beats_chance]
    sizes = {group.name: len(group.gap) for group in study.groups}
    complete = real.loc[[is_enough(row.runs, sizes[row.group]) for row in real.itertuples()]]
    real = complete if len(complete) else real

    def merit(rows: pd.DataFrame) -> tuple[int, float]:
        everywhere = usable.tau_gap[usable.measure == rows.measure.iloc[0]].sum()
        return len(rows), round(everywhere if rows.tau_gap.iloc[0] > 0 else -everywhere, 12)

    return max((rows for _, rows in real.groupby(["measure", real.tau_gap > 0])), key=merit, default=real)


def recommend(rows: pd.DataFrame, findings: Findings, study: Study) -> list[str]:
    """`rows` are those of `most_reliable`."""
    scored = findings.statistics.dropna(subset="tau_gap")
    rows = rows.join(findings.ceilings.set_index("group").ceiling, on="group")
    rows = rows.join(findings.baselines.set_index("group").tau_hparams, on="group")
    return [_which(rows, scored, study), _how_good(rows, findings, study), _what_it_adds(rows)]


def target(study: Study) -> str:
    return "the gap" if study.options.gap == "gap" else f"the gap (here {study.options.gap})"


def beyond_what(row: pd.Series) -> str:
    return "the hyper-parameters" + (f" and {listed(row.beyond.split(','))}" if row.beyond else "")


def with_interval(row: pd.Series, name: str) -> str:
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return f"{row[name]:z.2f}" + (f" (95% interval {low:z.2f} to {high:z.2f})" if pd.notna(low) else "")


def _which(rows: pd.DataFrame, scored: pd.DataFrame, study: Study) -> str:
    measure, groups = rows.measure.iloc[0], scored.group.nunique()
    usable = set(scored.measure) - study.held_out
    among = counted(len(usable), "measure") + (
        " that need no test set" if len(usable) < scored.measure.nunique() else ""
    )
    way = f"{'rises' if rows.tau_gap.iloc[0] > 0 else 'falls'} as {target(study)} grows"
    if groups == 1:
        best = f"is the best of the {among}" if len(usable) > 1 else "beats chance"
        return f"Use {measure}: it {best}, and it {way}."
    where = f"{len(rows)} of the {groups} groups ({listed(rows.group)})"
    if len(rows) == groups:
        where = "both groups" if groups == 2 else f"all {groups} groups"
    real = scored[(scored.measure == measure) & scored.beats_chance]
    opposite = real.group[real.tau_gap * rows.tau_gap.iloc[0] < 0]
    if len(opposite):
        where += f", but does the opposite in {listed(opposite)}"
    best = f", the most reliable of the {among}" if len(usable) > 1 else ""
    return f"Use {measure}{best}: it {way}, beyond chance in {where}."


def _how_good(rows: pd.DataFrame, findings: Findings, study: Study) -> str:
    first = rows.iloc[0]
    start = f"{'There its' if findings.statistics.group.nunique() > 1 else 'Its'} τ is "
    start += with_interval(first, "tau_gap") if len(rows) == 1 else _range(rows.tau_gap)
    size = sum(len(group.gap) for group in study.groups if group.name in set(rows.group))
    if rows.runs.sum() < size:
        start += f" on the {rows.runs.sum()} of {size} runs that have it"
    ceilings = findings.ceilings[findings.ceilings.group.isin(rows.group)]
    known = ceilings.dropna(subset="ceiling")
    if known.empty:
        size_is_unknown = "--test-size" in remarks(ceilings.reason.iloc[0]).get("test_set_share", "")
        remedy = "several seeds of each configuration" + (", or --test-size" if size_is_unknown else "")
        return f"{start}; to say how high a τ the noise allows would take {remedy}."
    noise = "the spread between seeds" if (known.noise_from == "seeds").all() else "the test set's size"
    where = f" in {listed(known.group)}" if len(known) < len(rows) else ""
    ceiling = _range(known.ceiling * np.sign(first.tau_gap))
    return f"{start}, where the ceiling that {noise} puts on a perfect measure is {ceiling}{where}."


def _what_it_adds(rows: pd.DataFrame) -> str:
    first, tested, adding = rows.iloc[0], rows.dropna(subset="partial_rho_p"), rows[rows.adds_to_hparams]
    if tested.empty:
        why = remarks(first.reason)["partial_rho"].rpartition("not tested, as ")[2]
        return f"Whether it adds to {beyond_what(first)} cannot be tested, as {why}{_rival(rows)}."
    if len(rows) == 1:
        start = "It adds to" if len(adding) else "It is not shown to add to"
        evidence = f"beyond them its correlation with the gap is {with_interval(first, 'partial_rho')}"
        if len(adding) and first.partial_rho * first.tau_gap < 0:
            evidence += ", which is the opposite sign to its τ"
        elif not len(adding) and first.partial_rho_p <= 0.05:
            evidence += ", which is within chance for the number of measures and groups tried"
        return f"{start} {beyond_what(first)}: {evidence}{_rival(rows)}."
    if adding.empty:
        evidence = f"beyond them its correlation with the gap is {_range(tested.partial_rho)}, within chance"
        return f"It is not shown to add to {beyond_what(first)}: {evidence}{_rival(rows)}."
    where = "in each of those groups" if len(adding) == len(rows) else f"in {listed(adding.group)} only"
    evidence = f"beyond them its correlation with the gap is {_range(adding.partial_rho)}"
    return f"It adds to {beyond_what(first)} {where}: {evidence}{_rival(rows)}."


def _rival(rows: pd.DataFrame) -> str:
    known = rows.dropna(subset="tau_hparams")
    if known.empty:
        return ""
    ahead = known[known.tau_hparams.round(2) > known.tau_gap.abs().round(2)]
    if ahead.empty:
        return f", and the τ of the hyper-parameters together is {_range(known.tau_hparams)}"
    where = f" in {listed(ahead.group)}" if len(ahead) < len(rows) else ""
    return f", and the hyper-parameters together order the gap better{where} (τ {_range(ahead.tau_hparams)})"


def _range(values: pd.Series) -> str:
    """Over groups. Not "a to b", which would read as an interval."""
    low, high = f"{values.min():z.2f}", f"{values.max():z.2f}"
    return low if low == high else f"between {low} and {high}"
