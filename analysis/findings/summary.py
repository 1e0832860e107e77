"""The findings in a few plain sentences."""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from gensweep.analysis.wording import counted, first_few


def summarise(statistics: pd.DataFrame, leaders: pd.DataFrame, gap: str) -> list[str]:
    scored = statistics.dropna(subset="tau_gap")
    if scored.empty:
        return ["No measure could be scored: that takes two runs that differ in it and in the gap."]
    real = scored[scored.beats_chance]
    return [
        *_beyond_chance(scored, real),
        *_against_direction(scored, gap),
        *_leads(leaders[leaders.group.isin(real.group)]),
    ]


def _beyond_chance(scored: pd.DataFrame, real: pd.DataFrame) -> Iterator[str]:
    groups, measures = scored.group.nunique(), counted(scored.measure.nunique(), "measure")
    if real.empty:
        yield f"No measure ranks the gap better than chance, allowing for the {measures} tried."
        if scored.runs.max() < 20:
            yield f"With no more than {scored.runs.max()} runs in a group, even a good measure could go unnoticed."
    else:
        best = real.sort_values(["measure", "group"]).sort_values("tau_gap", key=lambda t: -t.abs(), kind="stable")
        top = best.iloc[0]
        bounds = f", 95% interval {top.tau_gap_low:.2f} to {top.tau_gap_high:.2f}" if pd.notna(top.tau_gap_low) else ""
        yield (
            f"Beyond chance{' in some group' if groups > 1 else ''}, allowing for the number tried: "
            f"{real.measure.nunique()} of {measures}. The strongest against the gap is {top.measure}"
            f"{f' in {top.group}' if groups > 1 else ''} (τ = {top.tau_gap:.2f}{bounds})."
        )
    if groups > 1 and len(real):
        yield _across(scored, real)
    if lucky := int((~scored.beats_chance & (scored.tau_gap_p <= 0.05)).sum()):
        yield (
            f"{counted(lucky, 'result')} with p ≤ 0.05 may be luck: "
            f"of {counted(len(scored), 'test')}, noise alone would pass about {0.05 * len(scored):.1f}."
        )


def _across(scored: pd.DataFrame, real: pd.DataFrame) -> str:
    agreeing = real.groupby(["measure", real.tau_gap > 0]).size().groupby("measure").max()
    steadiest = first_few(agreeing.index[agreeing == agreeing.max()], 3)
    sentence = f"Beyond chance with one sign in the most groups, {agreeing.max()} of {scored.group.nunique()}: "
    barren = [group for group in scored.group.unique() if group not in set(real.group)]
    return f"{sentence}{steadiest}." + (f" No measure beats chance in {first_few(barren, 4)}." if barren else "")


def _against_direction(scored: pd.DataFrame, gap: str) -> Iterator[str]:
    """Measures that go the wrong way in the same groups share a sentence."""
    alike: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for measure, rows in scored[scored.against_direction].groupby("measure", sort=False):
        alike[rows.direction.iloc[0], tuple(rows.group)].append(str(measure))
    target = "the gap" if gap == "gap" else f"the gap (here {gap})"
    for (direction, groups), measures in alike.items():
        meant, found = ("rise", "falling") if direction == "rises" else ("fall", "rising")
        are, beat = ("is", "beats") if len(measures) == 1 else ("are", "beat")
        where = f" in {first_few(groups, 6)}" if scored.group.nunique() > 1 else ""
        names = first_few(measures, 12)
        yield f"{names} {are} meant to {meant} as {target} grows, but {beat} chance by {found}{where}."


def _leads(leaders: pd.DataFrame) -> Iterator[str]:
    for against, other in (("second", "the second"), ("rival", "the best single hyper-parameter")):
        rows = leaders[leaders.against == against]
        if len(rows) == 1:
            yield rows.sentence.iloc[0]
        elif len(rows):
            ahead, behind = (list(rows.group[rows.outcome == outcome]) for outcome in ("ahead", "behind"))
            where = f"{len(ahead) or 'none'} of the {len(rows)} groups where a measure beats chance"
            yield (
                f"The best measure is clearly ahead of {other} in {where}"
                + (f" ({first_few(ahead, 4)})" if ahead else "")
                + (f", and clearly behind it in {first_few(behind, 4)}." if behind else ".")
            )
