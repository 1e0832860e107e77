"""Whether a study has the thesis's groups. A name such as `control` or `resnet` is too common to tell by itself."""

from collections.abc import Sequence

import pandas as pd

from gensweep.analysis.data import THESIS_GROUPS, THESIS_HPARAMS, THESIS_MEASURES
from gensweep.analysis.sources.cells import level
from gensweep.analysis.sources.columns import variants
from gensweep.analysis.sources.trackers import without_prefix
from gensweep.analysis.study.schema import Group


def has_thesis_groups(runs: pd.DataFrame, groups: Sequence[Group], is_sweep: bool) -> bool:
    """Most of the groups must be the thesis's, so that one may be added to its sweep, or only one be run."""
    has_measure = any(variants(name, list(runs)) for name in THESIS_MEASURES)
    if not set(THESIS_HPARAMS) <= set(runs) or not (is_sweep or has_measure):
        return False
    return 2 * sum(_is_thesis_group(runs, group) for group in groups) > len(groups)


def _is_thesis_group(runs: pd.DataFrame, group: Group) -> bool:
    """It has the name, the axes (or some, or more) and, as far as the columns say, the network and training."""
    axes = {without_prefix(str(name)) for name in group.hparams}
    if group.name not in THESIS_GROUPS or not (axes <= set(THESIS_HPARAMS) or axes >= set(THESIS_HPARAMS)):
        return False
    members = runs.loc[group.gap.index.union(group.left_out.index)]
    design = {name: value for name, value in THESIS_GROUPS[group.name].items() if name in members}
    return all(str(level(cell)).lower() in ("", str(value)) for name, value in design.items() for cell in members[name])
