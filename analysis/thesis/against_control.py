"""The thesis's tables 4.4 and 4.6: each group's configurations, set beside the same ones of the control."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from gensweep.analysis.findings.schema import ThesisTable
from gensweep.analysis.statistics import UndefinedStatistic, restore_ties
from gensweep.analysis.study import Group, Study
from gensweep.analysis.thesis.verdicts import column_of
from gensweep.analysis.wording import counted

_GAP = {-1: "better gap", 1: "worse gap", 0: "tied gap"}
_SHARPNESS = {1: "sharper", -1: "flatter", 0: "tied"}


def against_control(study: Study) -> Iterator[ThesisTable]:
    control = next((group for group in study.groups if group.name == "control"), None)
    for number, group in enumerate(study.groups, 1):
        if control is None or group is control or set(group.raw_hparams) != set(control.raw_hparams):
            continue
        if group.gap_is_loss != control.gap_is_loss:
            continue
        ours, theirs = _configurations(group), _configurations(control)
        shared = [key for key in ours if key in theirs]
        if not shared or group.raw_hparams.columns.empty:
            continue
        mine, other = (np.array([side[key] for key in shared]) for side in (ours, theirs))
        mine[:, 0], other[:, 0] = np.split(restore_ties(np.concatenate([mine[:, 0], other[:, 0]])), 2)
        gap, sharpness = ((mine > other).astype(int) - (mine < other)).T
        counts = {
            heading: [int(((gap == column) & (sharpness == row)).sum()) for row in _SHARPNESS]
            for column, heading in _GAP.items()
        }
        frame = pd.DataFrame({"pac_bayes_sharpness": list(_SHARPNESS.values()), **counts})
        reading = (
            f"Of {counted(len(shared), 'configuration')} matched with the control's, {group.name} has the better gap "
            f"in {(gap < 0).sum()} and the worse in {(gap > 0).sum()}; it is sharper in {(sharpness > 0).sum()}, "
            f"flatter in {(sharpness < 0).sum()} and tied in {(sharpness == 0).sum()}."
        )
        yield ThesisTable(
            f"against_control_{number}", f"Gap and sharpness of {group.name} against control", frame, reading
        )


def _configurations(group: Group) -> dict[tuple[str, ...], np.ndarray]:
    """The median gap and sharpness over each configuration's seeds."""
    sharpness = column_of(group, "pac_bayes_sharpness")
    if isinstance(sharpness, UndefinedStatistic):
        return {}
    runs = defaultdict(list)
    settings = group.raw_hparams[sorted(group.raw_hparams)].to_numpy(object)
    for setting, gap, value in zip(settings, group.gap, sharpness, strict=True):
        if not np.isnan(value):
            runs[tuple(map(str, setting))].append((gap, value))
    return {key: np.median(values, axis=0) for key, values in runs.items()}
