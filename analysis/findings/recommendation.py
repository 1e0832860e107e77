"""The first sentences: which measure to use, how good it is, and whether it adds to the hyper-parameters."""

import pandas as pd

from gensweep.analysis.findings.beyond import all_hparams
from gensweep.analysis.findings.leaders import compare
from gensweep.analysis.findings.sample import GroupArrays
from gensweep.analysis.findings.schema import Findings, remarks
from gensweep.analysis.findings.small_groups import set_aside, without
from gensweep.analysis.statistics.uncertainty import LEVEL
from gensweep.analysis.study import Study
from gensweep.analysis.study.schema import is_enough
from gensweep.analysis.wording import counted, listed

_LARGE = 0.5  # a correlation so high that a reader will ask why it does not count


def most_reliable(statistics: pd.DataFrame, study: Study) -> pd.DataFrame:
    """The rows of the measure that beats chance with one sign in the most groups; empty if none beats it.

    A measure that sees the test set is never chosen, and one that few runs have only if there is no other.
    """
    usable = without(statistics[~statistics.measure.isin(study.held_out)], set_aside(statistics, study))
    real = usable[usable.beats_chance]
    complete = real[most_runs_have(real, study)]
    real = complete if len(complete) else real

    def merit(rows: pd.DataFrame) -> tuple[int, float]:
        everywhere = usable.tau_gap[usable.measure == rows.measure.iloc[0]].sum()
        return len(rows), round(everywhere if rows.tau_gap.iloc[0] > 0 else -everywhere, 12)

    return max((rows for _, rows in real.groupby(["measure", real.tau_gap > 0])), key=merit, default=real)


def recommend(rows: pd.DataFrame, findings: Findings, study: Study) -> list[str]:
    """`rows` are those of `most_reliable`."""
    rows = rows.join(findings.ceilings.set_index("group").ceiling, on="group")
    sentences = [which_to_use(rows, findings, study), _how_good(rows, findings, study), f"{what_it_adds(rows)}."]
    return [*sentences, rival] if (rival := _against_all_hparams(rows, study)) else sentences


def target(study: Study) -> str:
    return "the gap" if study.options.gap == "gap" else f"the gap (here {study.options.gap})"


def beyond_what(row: pd.Series) -> str:
    return "the hyper-parameters" + (f" and {listed(row.beyond.split(','))}" if row.beyond else "")


def with_interval(row: pd.Series, name: str) -> str:
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return f"{row[name]:z.2f}" + (f" (95% interval {low:z.2f} to {high:z.2f})" if pd.notna(low) else "")


def which_to_use(rows: pd.DataFrame, findings: Findings, study: Study) -> str:
    small = set_aside(findings.statistics, study)
    scored = without(findings.statistics, small).dropna(subset="tau_gap")
    measure, groups = rows.measure.iloc[0], scored.group.nunique()
    usable = scored[~scored.measure.isin(study.held_out)]
    is_complete = most_runs_have(usable, study)
    conditions = []
    if usable.measure.nunique() < scored.measure.nunique():
        conditions.append("need no test set")
    if (usable.beats_chance & ~is_complete).any() and most_runs_have(rows, study).all():
        conditions.append("most runs have")
        usable = usable[is_complete]
    count = usable.measure.nunique()
    among = counted(count, "measure") + (f" that {' and that '.join(conditions)}" if conditions else "")
    way = f"{'rises' if rows.tau_gap.iloc[0] > 0 else 'falls'} as {target(study)} grows"
    if groups == 1:
        merit = f"is the best of the {among}" if count > 1 else "beats chance"
        where = f"in {rows.group.iloc[0]} " if small else ""
        return f"Use {measure}: {where}it {merit}, and it {way}.{_unsettled(rows.iloc[0], findings.next_runs)}"
    where = f"{len(rows)} of the {groups} groups ({listed(rows.group)})"
    if len(rows) == groups:
        where = "both groups" if groups == 2 else f"all {groups} groups"
    real = scored[(scored.measure == measure) & scored.beats_chance]
    if len(opposite := real.group[real.tau_gap * rows.tau_gap.iloc[0] < 0]):
        where += f", but does the opposite in {listed(opposite)}"
    best = f", the most reliable of the {among}" if count > 1 else ""
    return f"Use {measure}{best}: it {way}, beyond chance in {where}."


def _unsettled(row: pd.Series, next_runs: pd.DataFrame) -> str:
    """To follow the recommendation, since other seeds may well put the runner-up first."""
    open_leads = next_runs[next_runs.advice.isin(["run_more", "too_close"])]
    others = open_leads.other[(open_leads.group == row.group) & (open_leads.best == row.measure)]
    return f" But {others.iloc[0]} may be as good." if len(others) else ""


def most_runs_have(rows: pd.DataFrame, study: Study) -> pd.Series:
    sizes = {group.name: len(group.gap) for group in study.groups}
    return pd.Series([is_enough(row.runs, sizes[row.group]) for row in rows.itertuples()], rows.index, bool)


def _how_good(rows: pd.DataFrame, findings: Findings, study: Study) -> str:
    first, start = rows.iloc[0], "Its τ is "
    if findings.statistics.group.nunique() > 1:
        start = "There its τ is " if len(rows) == 1 else "In those groups its τ is "
    start += with_interval(first, "tau_gap") if len(rows) == 1 else _range(rows.tau_gap)
    size = sum(len(group.gap) for group in study.groups if group.name in set(rows.group))
    if rows.runs.sum() < size:
        start += f" on the {rows.runs.sum()} of {size} runs that have it"
    ceilings = findings.ceilings[findings.ceilings.group.isin(rows.group)]
    known = ceilings.dropna(subset="ceiling")
    if known.empty:
        return f"{start}; the ceiling that noise puts on it is unknown, as {_why_no_ceiling(ceilings.iloc[0])}."
    where = f" in {listed(known.group)}" if len(known) < len(rows) else ""
    ceiling = "the ceiling for a perfect measure" + ("'s |τ|" if first.tau_gap < 0 else "")
    sentence = f"{start}, and {ceiling} is {_range(known.ceiling)}{where}"
    has_seeds = (known.noise_from == "seeds").all()
    if (rows.tau_gap.abs().round(2) > rows.ceiling.round(2)).any():
        why = "a measure may see part of each seed's luck" if has_seeds else "it rests on the test set's size alone"
        return f"{sentence}; that is an estimate and can be passed, as {why}."
    return f"{sentence}, " + ("given how much seeds differ." if has_seeds else "given the size of the test set.")


def _why_no_ceiling(row: pd.Series) -> str:
    reasons = remarks(row.reason)
    if "--test-size" in reasons.get("test_set_share", "") and "seed_share" in reasons:
        return "that takes several seeds of each configuration, or --test-size"
    return reasons["ceiling"]


def what_it_adds(rows: pd.DataFrame, name: str = "") -> str:
    """With a `name`, the sentence can stand apart from the recommendation."""
    first, tested, adding = rows.iloc[0], rows.dropna(subset="partial_rho_p"), rows[rows.adds_to_hparams]
    if f",{first.measure}," in f",{first.beyond},":
        return f"{name or 'It'} is named in --beyond, so the question is whether another measure adds to it"
    if tested.empty:
        why = remarks(first.reason)["partial_rho"].rpartition("not tested, as ")[2]
        return f"Whether {name or 'it'} adds to {beyond_what(first)} cannot be tested, as {why}"
    shown = adding if len(adding) else tested
    figure = with_interval(shown.iloc[0], "partial_rho") if len(shown) == 1 else _range(shown.partial_rho)
    evidence = f"beyond them its correlation with the gap is {figure}"
    if adding.empty:
        if (tested.partial_rho_p <= LEVEL).any():
            evidence += ", which among so many tests could be chance"
        elif (tested.partial_rho.abs() >= _LARGE).any():
            evidence += ", but chance or a closer fit of them could explain that"
        return f"{name or 'It'} is not shown to add to {beyond_what(first)}: {evidence}"
    if (adding.partial_rho * adding.tau_gap < 0).all():
        evidence += ", which is the opposite sign to its τ"
    where = f" in {listed(adding.group)} only" if len(adding) < len(rows) else ""
    return f"{name or 'It'} adds to {beyond_what(first)}{where}: {evidence}"


def _against_all_hparams(rows: pd.DataFrame, study: Study) -> str:
    """On the runs that have the measure. It need not be a group's best, so `leaders` may lack the comparison."""
    found = []
    for group in (group for group in study.groups if group.name in set(rows.group)):
        arrays = GroupArrays.of(group)
        if (predictions := all_hparams(arrays)[1]) is not None:
            values = group.measures[rows.measure.iloc[0]].to_numpy(float)
            found.append(compare(arrays, values, predictions, "all_hparams") | {"group": group.name})
    leads = pd.DataFrame([lead for lead in found if "tau_other" in lead])
    if leads.empty:
        return ""
    where = f"In {listed(leads.group)}, the" if len(leads) < len(rows) else "The"
    sizes = {group.name: len(group.gap) for group in study.groups}
    runs = " on the runs that have the measure" if (leads.runs < leads.group.map(sizes)).any() else ""
    clauses = []
    for outcome, words in ("behind", "clearly better"), ("ahead", "clearly worse"):
        if len(groups := leads.group[leads.fair_outcome == outcome]):
            clauses.append(f"{words} than it" + (f" in {listed(groups)}" if len(groups) < len(leads) else ""))
    verdict = " and ".join(clauses) or "neither clearly better nor worse than it"
    return (
        f"{where} hyper-parameters together score τ {'= ' if leads.tau_other.round(2).nunique() == 1 else ''}"
        f"{_range(leads.tau_other)}{runs}, {verdict}; they are fitted to the other runs' gaps, and a measure is not."
    )


def _range(values: pd.Series) -> str:
    """Over groups. Not "a to b", which would read as an interval."""
    low, high = f"{values.min():z.2f}", f"{values.max():z.2f}"
    return low if low == high else f"between {low} and {high}"
