"""What the repeats in a table show, which the names of its columns do not.

Each mistake here would count one configuration as several pieces of evidence: a run logged at every step, a setting
under an unknown name, or a run's own label among its settings.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import pandas as pd

from analysis.cells import holds_numbers, label, level, numbers
from analysis.columns import folded
from analysis.design import are_many, codes_of, repeated_seeds, seed_codes
from analysis.names import CIRCUMSTANCES, OUTCOMES
from analysis.sources.roles import is_named_like_a_setting
from analysis.sources.source import Source
from analysis.trackers import without_prefix
from analysis.wording import counted, first_few

EARLIER_STEP = "an earlier step of its run"
_IDS = ("trial_id", "run_id", "run_uuid", "id", "name", "run_name", "run")
_STEPS = ("training_iteration", "_step", "global_step", "step", "epoch")
_COUNTER = re.compile(r"(run|trial)(_(id|idx|index|no|num|number))?")


def earlier_steps(source: Source, given: Sequence[str]) -> tuple[pd.Index, list[str]]:
    """The rows that a later one of the same run follows, as in Ray Tune's result.json, and a note."""
    runs, named = source.runs, {folded(without_prefix(name)): name for name in source.bookkeeping}
    ids = [named[name] for name in _IDS if name in named and all(map(label, runs[named[name]]))]
    steps = [named[name] for name in _STEPS if name in named and holds_numbers(runs[named[name]])]
    if not ids or not steps:
        return runs.index[:0], []
    known = [name for name in source.settings if without_prefix(name) != name or is_named_like_a_setting(name)]
    identity = codes_of(runs[list(dict.fromkeys([ids[0], *given, *known, *source.seeds]))])
    step = numbers(runs[steps[0]])
    starts = step.groupby(identity).min()
    if are_many(repeated_seeds(identity, step)) or 2 * starts.value_counts().max() <= len(starts):
        return runs.index[:0], []  # no log, but the step at which each run ended
    earlier = runs.index[step < step.groupby(identity).transform("max")]
    note = f"Rows with the same {ids[0]} are one run, taken at its last {steps[0]}: {counted(len(earlier), 'row')}"
    return earlier, [f"{note} left out."] if len(earlier) else []


def revise_settings(source: Source, rows: pd.Index, given: Sequence[str], scored: Collection[str]) -> Source:
    """`given` are the group's column and --hparams; `scored` are the gap's columns and those named in --measures."""
    runs = source.runs.loc[rows]
    if not source.seeds:
        source = _with_counter_as_seed(source, runs, given)
    seeds = seed_codes(runs, source.seeds)
    settings = [name for name in source.settings if name not in scored or is_named_like_a_setting(name)]
    labels = _labels(runs, settings, given, seeds)
    settings = [name for name in settings if name not in labels]
    reserved = {*settings, *given, *scored, *source.seeds, *source.states, *source.bookkeeping, *labels}
    outcomes = {*OUTCOMES, *CIRCUMSTANCES} - {"epochs", "train_examples"}  # which a table may well have varied
    others = [name for name in runs if name not in reserved and folded(without_prefix(name)) not in outcomes]
    found = _unnamed_settings(runs, [*given, *settings], others, seeds)
    notes = []
    if labels:
        notes.append(f"Taken as labels, not settings, as they differ between a configuration's seeds: {_few(labels)}.")
    if found:
        notes.append(f"Taken as settings, as only they set apart runs that share a seed: {_few(found)}.")
    return replace(
        source,
        settings=settings + found,
        measures=[name for name in source.measures if name not in found],
        bookkeeping=source.bookkeeping + labels,
        notes=source.notes + notes,
    )


def names_each_run(column: pd.Series) -> bool:
    """Whether it is text that hardly any two runs share."""
    return not holds_numbers(column) and len(column) > 2 and column.map(level).nunique() >= 0.9 * len(column)


def _with_counter_as_seed(source: Source, runs: pd.DataFrame, given: Sequence[str]) -> Source:
    """A column such as `trial` that starts again in each configuration."""
    named = [name for name in runs if name not in given and _COUNTER.fullmatch(folded(without_prefix(name)))]
    seeds = [name for name in named if _are_reused(codes_of(runs[[name]]))]
    settings, measures, bookkeeping = (
        [name for name in names if name not in seeds]
        for names in (source.settings, source.measures, source.bookkeeping)
    )
    return replace(source, seeds=seeds, settings=settings, measures=measures, bookkeeping=bookkeeping)


def _labels(runs: pd.DataFrame, settings: list[str], given: Sequence[str], seeds: pd.Series) -> list[str]:
    """Settings such as a folder or a job's number, which would make each run a configuration of its own."""
    unknown = [name for name in settings if name not in given and not is_named_like_a_setting(name)]
    texts = [name for name in unknown if names_each_run(runs[name])]
    kept = [name for name in dict.fromkeys([*given, *settings]) if name not in texts]
    before = codes_of(runs[kept])
    if not _are_reused(seeds) or _are_reused(before):
        return texts
    # Seeds recur, yet configurations do not. A setting whose loss makes no two runs alike tells nothing new.
    repeats = repeated_seeds(before, seeds).sum()
    cells = {name: codes_of(runs[[name]]) for name in unknown if name not in texts}
    varying = [name for name, codes in cells.items() if codes.nunique() > 1]
    for name in sorted(varying, key=lambda name: -cells[name].nunique()):
        fewer = [other for other in kept if other != name]
        if repeated_seeds(codes_of(runs[fewer]), seeds).sum() == repeats:
            kept = fewer
    after = codes_of(runs[kept])
    if not _are_reused(after):
        return texts
    return texts + [name for name in varying if cells[name].groupby(after).nunique().max() > 1]


def _unnamed_settings(runs: pd.DataFrame, known: list[str], others: list[str], seeds: pd.Series) -> list[str]:
    """The columns that leave each configuration with each seed once, if the known settings do not."""
    if not _are_reused(seeds) or not _clashes(runs, known, seeds):
        return []
    # Each value of a setting was tried with most of the seeds.
    found = [name for name in others if 2 * seeds.groupby(codes_of(runs[[name]])).nunique().min() > seeds.nunique()]
    if _clashes(runs, known + found, seeds):
        return []
    for name in found[::-1]:  # exports list settings before results, so of two that would do, the first stays
        fewer = [other for other in found if other != name]
        if not _clashes(runs, known + fewer, seeds):
            found = fewer
    return found


def _are_reused(codes: pd.Series) -> bool:
    return 1 < codes.nunique() <= len(codes) / 2


def _clashes(runs: pd.DataFrame, settings: Sequence[str], seeds: pd.Series) -> bool:
    return are_many(repeated_seeds(codes_of(runs[list(settings)]), seeds))


def _few(names: Sequence[str]) -> str:
    return first_few(names, 12)
