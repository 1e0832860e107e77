"""What to run next: to settle the best measure's lead, or for any measure to beat chance."""

import math
from typing import Any

import numpy as np

from gensweep.analysis.findings.leaders import compare, ranking
from gensweep.analysis.findings.limits import MOST_RUNS
from gensweep.analysis.findings.sample import LEAST_UNITS, GroupArrays, Sample
from gensweep.analysis.statistics.lead_forecast import (
    discounted,
    growth_in_seeds,
    growth_to_settle,
    seed_share_of_lead,
    standard_error,
)
from gensweep.analysis.statistics.near_copies import is_near_copy
from gensweep.analysis.statistics.power import USEFUL_TAU, configurations_to_show, rounded_up

Row = dict[str, Any]

LEAST_GROWTH = 2  # a lopsided interval can hold 0 though the lead is many standard errors
MOST_GROWTH = 20  # a study that is more times larger than this is no next step
MOST_GROWTH_IN_SEEDS = 10
SMALL_LEAD = 0.05  # in |τ|; a lead below it hardly matters
TAUS_TO_SHOW = (USEFUL_TAU, 0.3, 0.2)  # the first that the ceiling allows; a lower ceiling may well be 0


def plan_next_runs(
    arrays: GroupArrays, statistics: list[Row], measures: dict[str, np.ndarray], ceiling: Row, groups: int
) -> Row:
    """A row of NEXT_RUNS, from one group's rows of STATISTICS and CEILINGS."""
    group, names = ceiling["group"], ranking(statistics)
    row = {"group": group, "best": "", "other": "", "configurations": len(np.unique(arrays.configurations))}
    if not names:
        return row | _advice("no_forecast", "No measure could be scored, so there is nothing to forecast.")
    if groups == 1:
        group = "this study"  # a lone group is called "all", which reads badly
    if not any(each["beats_chance"] for each in statistics):
        covered = [each["configurations"] for each in statistics if "tau_gap" in each]
        return row | _to_beat_chance(group, row["configurations"], covered, len(measures), groups, ceiling)

    best, *others = names
    row["best"] = best
    if not others:
        return row | _advice(
            "no_forecast", f"In {group}, {best} has no other measure to lead, so there is nothing to settle."
        )
    other = next((name for name in others if not _does_as_well(arrays, measures[best], measures[name])), None)
    if other is None:
        sentence = f"In {group}, every other measure is a near copy of {best}, so use whichever costs least."
        return row | {"other": others[0]} | _advice("near_copy", sentence)
    start = f"In {group},"
    if other != others[0]:
        start += f" leaving aside the near copies of {best} that do about as well,"
    return row | {"other": other} | _to_settle(arrays, measures, best, other, start)


def _advice(advice: str, sentence: str, **numbers: float) -> Row:
    return {"advice": advice, "sentence": sentence, **numbers}


def _does_as_well(arrays: GroupArrays, best: np.ndarray, other: np.ndarray) -> bool:
    """Whether the other is a near copy, and the lead between them is unsettled or too small to matter."""
    if not is_near_copy(other, best):
        return False
    found = compare(arrays, best, other)
    return found["outcome"] == "undecided" or abs(found["difference"]) < SMALL_LEAD


def _to_beat_chance(
    group: str, configurations: int, covered: list[int], measures: int, groups: int, ceiling: Row
) -> Row:
    """`covered` is how many of the group's configurations each measure has values for."""
    tau = next((each for each in TAUS_TO_SHOW if each <= ceiling.get("ceiling", 1)), None)
    is_noisy = ceiling["noise_dominates"] or tau != USEFUL_TAU
    sentences = [_against_noise(group, ceiling)] if is_noisy else []
    if tau is None:
        return _advice("nothing_beats_chance", sentences[0])

    needed, most = rounded_up(configurations_to_show(tau, measures * groups)), max(covered)
    aim = f"a τ of {tau}"
    aim += f" among {measures:,} measures" if measures > 1 else ""
    aim += f" in one of {groups} groups" if groups > 1 else ""
    if most < needed:
        has = f"it has {configurations:,}"
        has += f", but no measure has values for more than {most:,}" if most < configurations else ""
        sentences.append(f"To show {aim}, {group} would need about {needed} configurations; {has}.")
    else:
        which = f"of {group}" if most == configurations else f"that a measure has values for in {group}"
        sentence = f"The {most:,} configurations {which} are enough to show {aim}"
        if short := sum(count < needed for count in covered):
            sentence += f", but {short:,} of the measures {'has' if short == 1 else 'have'} values for too few of them"
        elif not is_noisy:
            sentence += ", so other measures are more likely to help than more runs"
        sentences.append(f"{sentence}.")
    return _advice("nothing_beats_chance", " ".join(sentences), configurations_needed=needed, to_show=tau)


def _against_noise(group: str, ceiling: Row) -> str:
    why = "noise dominates" if ceiling["noise_dominates"] else "the ceiling is low"
    remedy = "add seeds, which make a small τ easier to show"
    if ceiling["noise_from"] == "test_set":
        remedy = "use a larger test set"
    return f"Since {why} in {group}, first widen the grid so that the gaps differ more, or {remedy}."


def _to_settle(arrays: GroupArrays, measures: dict[str, np.ndarray], best: str, other: str, start: str) -> Row:
    found, sample = compare(arrays, measures[best], measures[other]), Sample(arrays, measures[best], measures[other])
    if sample.configurations < LEAST_UNITS:  # its interval, if it has one, holds for these configurations only
        sentence = (
            f"{start} it takes at least {LEAST_UNITS} configurations that have both to compare {best} with {other}."
        )
        return _advice("no_forecast", sentence)
    if "difference_low" not in found:
        return _advice("no_forecast", f"{start} {best} cannot be told apart from {other}: {found['why']}.")
    if found["outcome"] != "undecided":
        ahead, behind = (best, other) if found["outcome"] == "ahead" else (other, best)
        where = "" if sample.runs == len(arrays.gap) else f" on the {sample.runs:,} runs that have both"
        return _advice(
            "settled", f"{start} the lead of {ahead} over {behind}{where} is settled: it needs no more runs."
        )

    error = standard_error(found["difference_low"], found["difference_high"])
    lead = discounted(found["difference"], error)
    growth = max(LEAST_GROWTH, growth_to_settle(lead, error))
    if growth > MOST_GROWTH or growth * sample.runs > MOST_RUNS:
        return _too_close(found, sample, error, f"{start} {best} and {other} are too close to call")
    needed = rounded_up(growth * sample.configurations)
    sentence = (
        f"{start} it would take about {needed:,} configurations, up from {sample.configurations:,}, "
        f"to settle whether {best} is better than {other}."
    )
    numbers = {"configurations_needed": needed, "to_show": lead}
    if sample.runs >= 2 * sample.configurations:
        seeds = _seeds_needed(sample, growth)
        if seeds:
            numbers["seeds_needed"] = seeds
            sentence += f" About {seeds} seeds of each present configuration may do instead."
        else:
            sentence += " More seeds alone are unlikely to settle it."
    return _advice("run_more", sentence, **numbers)


def _seeds_needed(sample: Sample, growth: float) -> int | None:
    configurations = np.repeat(np.arange(len(sample.sizes)), sample.sizes)
    first, second = sample.columns
    factor = growth_in_seeds(growth, seed_share_of_lead(first, second, sample.gap, configurations))
    return rounded_up(factor * sample.runs / sample.configurations) if factor <= MOST_GROWTH_IN_SEEDS else None


def _too_close(found: Row, sample: Sample, error: float, start: str) -> Row:
    """The observed lead says too little of the true one to forecast from, so a lead that would matter stands in."""
    most = max(-found["difference_low"], found["difference_high"])
    growth = growth_to_settle(SMALL_LEAD, error)
    if most <= SMALL_LEAD or growth <= 1:
        bound = math.ceil(100 * most) / 100
        return _advice("too_close", f"{start}: they differ by at most {bound:.2f} in |τ|, so use whichever costs less.")
    needed = rounded_up(growth * sample.configurations)
    sentence = (
        f"{start}: it would take about {needed:,} configurations, up from {sample.configurations:,}, "
        f"to show a lead of {SMALL_LEAD} in |τ|."
    )
    return _advice("too_close", sentence, configurations_needed=needed, to_show=SMALL_LEAD)
