"""Measures that only some of a group's runs have. Those are seldom a fair sample: they are often the fastest."""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

import pandas as pd

from gensweep.analysis.sources.cells import label
from gensweep.analysis.sources.source import Source
from gensweep.analysis.study.schema import Group, in_group, is_enough
from gensweep.analysis.wording import counted, first_few
from gensweep.format.versions import CODE, VERSION


def describe_coverage(source: Source, groups: Sequence[Group], measures: list[str]) -> Iterator[str]:
    """`measures` are the columns that were to be scored."""
    yield from _passed_over(groups)
    yield from _nothing_to_stand_with(source, groups)
    unscored = {name: tuple(group.name for group in groups if name not in group.measures) for name in measures}
    for where, names in _alike(unscored).items():
        yield (
            f"No final row for {first_few(names, 8)}{in_group(first_few(where, 6), groups)}: only runs that stand with "
            f"their final value at a snapshot have one. {_final_remedy(source, names)}"
        )


def warn_of_subsets(source: Source, groups: Sequence[Group]) -> Iterator[str]:
    """Of final values that too few runs have, or only those that converged, as after a sweep went on."""
    subsets: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for group in groups:
        states = source.runs.get("state", pd.Series("", source.runs.index))
        converged = states[group.gap.index].map(label) == "converged"
        for name, values in group.measures.items():
            has_value = values.notna()
            only_converged = converged[has_value].all() and not converged.all()
            if has_value.sum() > 1 and (only_converged or not is_enough(has_value.sum(), len(values))):
                which = ", all of which converged" if only_converged else ""
                subsets[str(name)] += (f"{has_value.sum()} of {len(values)} runs{in_group(group.name, groups)}{which}",)
    for counts, names in _alike(subsets).items():
        sentence = (
            f"{first_few(names, 8)} {'is' if len(names) == 1 else 'are'} scored on only {first_few(counts, 6, '; ')}. "
            "That may be no fair sample, so do not compare it with measures that all runs have."
        )
        if source.axes and not source.complete.issuperset(names):
            followed = {each.name for group in groups for each in group.trajectories.measures}
            command = _command(source, names, "snapshots" if followed.issuperset(names) else "final")
            sentence += f" If the others were not measured yet, {command} completes it."
        yield sentence


def _passed_over(groups: Sequence[Group]) -> Iterator[str]:
    places: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for group in groups:
        for each in group.trajectories.measures:
            counts = {str(at): each.at[at].count() for at in group.trajectories.passed_over(each)}
            for count, times in _alike(counts).items():
                where = in_group(group.name, groups)
                places[each.name] += (f"at {first_few(times, 12)}{where} ({count} of {len(group.gap)} runs)",)
    if listed := [f"{first_few(names, 8)} {first_few(where, 6)}" for where, names in _alike(places).items()]:
        yield (
            "Passed over, as under three quarters of the runs have a value, and so neither making nor breaking an "
            f"onset: {first_few(listed, 8, '; ')}."
        )


def _nothing_to_stand_with(source: Source, groups: Sequence[Group]) -> Iterator[str]:
    lacking: dict[str, int] = defaultdict(int)
    for group in groups:
        for each in group.trajectories.measures:
            epochs = [at for at in each.at if isinstance(at, int)]
            if epochs and each.name not in source.complete:  # or another note says why they are null
                had_stopped = group.trajectories.lengths <= epochs[-1]
                lacking[each.name] += (had_stopped & each.at[epochs[-1]].isna() & each.final.isna()).sum()
    for count, names in _alike(lacking).items():
        yield (
            f"Stopped by the last epoch of {first_few(names, 8)}, with no final value to stand with: "
            f"{counted(count, 'run')}. {_final_remedy(source, names)}"
        )


def _final_remedy(source: Source, names: list[str]) -> str:
    if source.axes:
        return f"{_command(source, names, 'final')} adds the final values."
    return f"Give each run's final value in a column {names[0]!r}."


def _command(source: Source, columns: list[str], at: str) -> str:
    store = source.provenance.get("source", "STORE") if source.is_store else "STORE"
    files = {name: "FILE.py:" if CODE in source.measure_settings.get(name, {}) else "" for name in columns}
    measures = dict.fromkeys(file + name.partition("[")[0] for name, file in files.items())
    return f"`{shlex.join(['gensweep', 'measure', store, *measures, *_settings(source, columns), '--at', at])}`"


def _settings(source: Source, columns: list[str]) -> Iterator[str]:
    """As flags. Without them `measure` would take the defaults, and make another column."""
    values: dict[str, dict[str, None]] = defaultdict(dict)
    for name in columns:
        settings = source.measure_settings.get(name, {})
        prefix = f"{name.partition('[')[0]}." if CODE in settings else ""
        for key in sorted(settings.keys() - {CODE, VERSION}):
            values[prefix + key][json.dumps(settings[key])] = None
    for key, found in values.items():
        listed = ",".join(found)
        yield from ("--set", f"{key}={listed}" if len(found) == 1 else f"{key}=[{listed}]")


def _alike(facts: dict) -> dict:
    """The names that share each fact, so that they can share a sentence. An empty fact is none."""
    names = defaultdict(list)
    for name, fact in facts.items():
        if fact:
            names[fact].append(name)
    return names
