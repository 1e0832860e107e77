"""The findings in the fewest words: what predicts the gap, whether it adds to the hyper-parameters, and from when."""

from typing import NamedTuple

import pandas as pd

from gensweep.analysis.findings.capacity_tests import experiments, summarise_capacity
from gensweep.analysis.findings.leaders import compare
from gensweep.analysis.findings.onsets import earliest_first
from gensweep.analysis.findings.recommendation import most_reliable, most_runs_have, what_it_adds, which_to_use
from gensweep.analysis.findings.sample import GroupArrays
from gensweep.analysis.findings.schema import Findings
from gensweep.analysis.findings.small_groups import describe_small, too_small, without
from gensweep.analysis.findings.summary import nothing_to_use
from gensweep.analysis.study import Group, Study
from gensweep.analysis.wording import counted, listed

_MOST_NAMES = 4  # in a sentence
_BEST_MEASURES, _BEST_GROUPS = 4, 6  # how many are shown


class Headline(NamedTuple):
    """Sentences, each empty if there is nothing to say."""

    finding: str
    best: pd.DataFrame  # the few best rows of the statistics, all beyond chance: one group's, or each group's first
    group: Group | None  # the only one that is large enough to judge; None if there are several, or none
    more: str  # whether the best add to the hyper-parameters; without any, what it would take to find one
    capacity: str
    when: str
    small_groups: str


def headline(findings: Findings, study: Study) -> Headline:
    small = too_small(findings.statistics, study)
    judged = [group for group in study.groups if group.name not in {each.name for each in small}]
    group = judged[0] if len(judged) == 1 else None
    scored = without(findings.statistics, small).dropna(subset="tau_gap")
    best, chosen = _usable(scored, study), most_reliable(scored, study)
    if small and not judged:
        finding, more = f"No finding. {describe_small(small, study) or 'No run has a result to score.'}", ""
    elif scored.empty:
        finding, more = "No measure could be scored at the end of training.", ""
    elif best.empty:
        finding, *advice = nothing_to_use(scored, findings, study)
        more = " ".join(advice)
    elif group:
        finding, more = _predicting(best, scored, group, study), _beyond_hparams(best[:_BEST_MEASURES], group)
    else:
        best = best.drop_duplicates("group")
        finding, more = which_to_use(chosen, findings, study), f"{what_it_adds(chosen, chosen.measure.iloc[0])}."
    aside = describe_small(small, study) if judged else ""
    best = best[: _BEST_MEASURES if group else _BEST_GROUPS]
    return Headline(finding, best, group, more, _capacity(findings, study), _when(best, findings, study), aside)


def _usable(scored: pd.DataFrame, study: Study) -> pd.DataFrame:
    """The rows that `most_reliable` chooses among, the best first."""
    real = scored[scored.beats_chance & ~scored.measure.isin(study.held_out)]
    complete = real[most_runs_have(real, study)]
    rows = (complete if len(complete) else real).sort_values("measure")
    return rows.sort_values("tau_gap", key=lambda tau: -tau.abs(), kind="stable")


def _predicting(best: pd.DataFrame, scored: pd.DataFrame, group: Group, study: Study) -> str:
    tried = scored[~scored.measure.isin(study.held_out)]
    conditions = ["need no test set"] if len(tried) < len(scored) else []
    if tried.beats_chance.sum() > len(best):
        conditions.append("most runs have")
        tried = tried[most_runs_have(tried, study)]
    among = counted(len(tried), "measure") + (f" that {' and that '.join(conditions)}" if conditions else "")
    runs = counted(len(group.gap), "run") + (f" of the group {group.name}" if len(study.groups) > 1 else "")
    claim = f"the generalisation gap beyond chance, in the {runs}."
    if len(best) > 1:
        return f"Of {among}, {listed(best.measure, 3)} predict {claim} {_lead(best, group)}"
    return (f"Of {among}, only " if len(tried) > 1 else "") + f"{best.measure.iloc[0]} predicts {claim}"


def _lead(best: pd.DataFrame, group: Group) -> str:
    """Runs that share one seed share its luck, for which the interval of a lead does not allow."""
    first, second = best.measure[:2]
    lead = compare(GroupArrays.of(group), *(group.measures[name].to_numpy(float) for name in (first, second)))
    if lead["outcome"] != "ahead":
        return "There is no clear winner."
    if (group.seeds.nunique() > 1).any():
        return f"{first} is clearly ahead of {second}."
    return "Naming a winner takes more than one seed."


def _beyond_hparams(best: pd.DataFrame, group: Group) -> str:
    varying = [str(name) for name, values in group.hparams.items() if values.nunique() > 1]
    hparams = "the hyper-parameters" + (f" ({listed(varying, _MOST_NAMES)})" if varying else "")
    if len(adding := best.measure[best.adds_to_hparams]):
        knows, follows = ("knows", "follows") if len(adding) == 1 else ("know", "follow")
        return f"{listed(adding, _MOST_NAMES)} {knows} more than {hparams}, or {follows} an interaction between them."
    if best.partial_rho_p.isna().all():
        return f"Whether {'it knows' if len(best) == 1 else 'these know'} more than {hparams} cannot be tested."
    return f"{'It is' if len(best) == 1 else 'These are'} not shown to know more than {hparams}."


def _when(best: pd.DataFrame, findings: Findings, study: Study) -> str:
    """Of the best measures, or if there are none, of any that needs no test set."""
    onsets = findings.onsets[~findings.onsets.measure.isin(study.held_out)].dropna(subset="epoch")
    if len(best):
        onsets = onsets.merge(best[["group", "measure"]])
    if onsets.empty:
        return ""
    first = earliest_first(onsets).iloc[0]
    where = f" in {first.group}" if len(study.groups) > 1 and best.group.nunique() != 1 else ""
    return f"{first.measure} already predicts the final gap{where} from epoch {first.epoch} on."


def _capacity(findings: Findings, study: Study) -> str:
    """Of the groups that are a capacity test and nothing else. For any other, the test is a side result."""
    tests = [
        each.group.name
        for each in experiments(study)
        if all(
            name in (each.axis, "random_labels") or cells.nunique() == 1 for name, cells in each.group.hparams.items()
        )
    ]
    results = findings.capacity_tests
    return " ".join(summarise_capacity(results[results.group.isin(tests)], _MOST_NAMES))
