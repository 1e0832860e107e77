"""Groups that only gather the seeds of one configuration, as W&B's often do."""

from collections.abc import Sequence
from dataclasses import replace

from gensweep.analysis.sources.cells import label
from gensweep.analysis.sources.source import UNGROUPED, Source
from gensweep.analysis.study.design import are_many, codes_of, repeated_seeds, seed_codes
from gensweep.analysis.study.repeats import names_each_run

_FEWEST_GROUPS = 4  # fewer or larger ones are more likely data sets or architectures, each trained many times
_MOST_SEEDS = 10


def pool_groups_of_seeds(source: Source, hparams: Sequence[str]) -> Source:
    """The runs as one group, if their settings vary only between the groups. No group could be scored by itself."""
    runs = source.runs
    groups = runs["group"].map(label)
    if groups.nunique() < _FEWEST_GROUPS or groups.value_counts().median() > _MOST_SEEDS:
        return source
    settings = [name for name in source.settings if not names_each_run(runs[name])]
    configurations = codes_of(runs[[name for name in [*hparams, *settings] if name not in source.seeds]])
    in_mixed_group = configurations.groupby(groups).transform("nunique") > 1
    if configurations.nunique() == 1 or are_many(in_mixed_group):  # a few may be a run put in the wrong group
        return source
    if source.seeds and are_many(repeated_seeds(groups, seed_codes(runs, source.seeds))):
        return source  # a setting of unknown name varies within the groups
    pooled = runs.assign(Group=runs.get("Group", groups), group=UNGROUPED)
    notes = ["The groups gather the seeds of a configuration, so they are pooled; --group group keeps them apart."]
    if not source.seeds and not groups.is_unique:
        pooled["seed"] = groups.groupby(groups).cumcount()
        notes.append("The table has no seed, so each run's place in its group stands for one.")
    return replace(source, runs=pooled, seeds=source.seeds or ["seed"], notes=source.notes + notes)
