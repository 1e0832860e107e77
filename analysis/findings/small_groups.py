"""Groups with too few runs to judge. Their τ is luck, so it must not sway or dilute what the others show."""

import pandas as pd

from gensweep.analysis.statistics.power import tau_to_beat_chance
from gensweep.analysis.study import Group, Study
from gensweep.analysis.wording import counted, listed

_ALWAYS_ENOUGH = 20  # runs, for any number of tests


def too_small(statistics: pd.DataFrame, study: Study) -> list[Group]:
    """The groups in which not even a perfect measure could beat chance."""
    compared = sum(len(group.gap) > 1 for group in study.groups)

    def is_small(group: Group) -> bool:
        rows = statistics[statistics.group == group.name]
        tests = max(1, rows.tau_gap.count() * compared)
        return not rows.beats_chance.any() and tau_to_beat_chance(len(group.gap), tests) > 1

    return [group for group in study.groups if len(group.gap) < _ALWAYS_ENOUGH and is_small(group)]


def set_aside(statistics: pd.DataFrame, study: Study) -> list[Group]:
    """The groups that are too small, unless they are all that the study has."""
    small = too_small(statistics, study)
    return small if len(small) < len(study.groups) else []


def without(rows: pd.DataFrame, groups: list[Group]) -> pd.DataFrame:
    return rows[~rows.group.isin([group.name for group in groups])]


def describe_small(groups: list[Group], study: Study) -> str:
    """Of those that have runs, or else empty. The notes say what became of the others."""
    if not (groups := [group for group in groups if len(group.gap)]):
        return ""
    names, sizes = listed((group.name for group in groups), 6), {len(group.gap) for group in groups}
    runs = counted(max(sizes), "run")
    if len(groups) == 1:
        subject = f"The group {names}" if len(study.groups) > 1 else "The study"
        return f"{subject} is too small to judge: with {runs}, no measure could beat chance."
    each = f"{runs} each" if len(sizes) == 1 else f"at most {runs} each"
    return f"The groups {names} are too small to judge: with {each}, no measure could beat chance."
