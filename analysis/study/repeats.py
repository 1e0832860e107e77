"""What the repeats in a table show, which the names of its columns do not.

Each mistake here would count one configuration as several pieces of evidence: a run logged at every step, a setting
under an unknown name, or a run's own label among its settings.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import pandas as pd

from gensweep.analysis.sources.cells import holds_numbers, label, level, numbers
from gensweep.analysis.sources.columns import folded
from gensweep.analysis.sources.roles import is_named_like_a_learning_rate, is_named_like_a_setting
from gensweep.analysis.sources.source import Source
from gensweep.analysis.sources.trackers import without_prefix
from gensweep.analysis.study.design import are_many, codes_of, counts_up, repeated_seeds, seed_codes
from gensweep.analysis.wording import counted, first_few
from gensweep.format.columns import CIRCUMSTANCES, OUTCOMES

EARLIER_STEP = "an earlier step of its run"
_IDS = ("trial_id", "run_id", "run_uuid", "id", "name", "run_name", "run")
_STEPS = ("training_iteration", "_step", "global_step", "step", "epoch")
_NUMBERED = r"[\s_]*(id|idx|index|no\.?|num|number|#)?"
_RUN_NUMBER = re.compile(rf"(run|trial){_NUMBERED}")
_OTHER_COUNTER = re.compile(rf"(rep|repeat|restart|attempt|iteration|split|(cv_?|k_?)?fold){_NUMBERED}")


def earlier_steps(source: Source, given: Sequence[str]) -> tuple[pd.Index, list[str]]:
    """The rows that a later one of the same run follows, as in Ray Tune's result.json, and a note."""
    runs, named = source.runs, {folded(without_prefix(name)): name for name in source.bookkeeping}
    ids = [named[name] for name in _IDS if name in named and all(map(label, runs[named[name]]))][:1]
    steps = step_columns(source)
    seeds = [name for name in source.seeds if name in runs]
    if not steps or not (ids or seeds):
        return runs.index[:0], []
    known = [name for name in source.settings if without_prefix(name) != name or is_named_like_a_setting(name)]
    identity = codes_of(runs[list(dict.fromkeys([*ids, *given, *known, *seeds]))])
    step = numbers(runs[steps[0]])
    # With no name for a run, two rows of it may as well be two values of a setting that we do not know.
    if not _is_log(identity, step) or (not ids and identity.value_counts().median() < 3):
        return runs.index[:0], []
    earlier = runs.index[step < step.groupby(identity).transform("max")]
    note = (
        f"Rows with the same {ids[0] if ids else 'settings and seed'} are one run, taken at its last {steps[0]}: "
        f"{counted(len(earlier), 'row')} left out. If {steps[0]} is a setting, name it in --hparams."
    )
    return earlier, [note] if len(earlier) else []


def step_columns(source: Source) -> list[str]:
    named = {folded(without_prefix(name)): name for name in source.bookkeeping}
    return [named[name] for name in _STEPS if name in named and holds_numbers(source.runs[named[name]])]


def _is_log(identity: pd.Series, step: pd.Series) -> bool:
    """A log has each step of a run once, and most runs from the same step on. The steps at which runs ended do not."""
    starts = step.groupby(identity).min()
    return not are_many(repeated_seeds(identity, step)) and 2 * starts.value_counts().max() > len(starts)


def revise_settings(source: Source, rows: pd.Index, given: Sequence[str], scored: Collection[str]) -> Source:
    """`given` are the group's column and --hparams; `scored` are the gap's columns and those named in --measures."""
    runs = source.runs.loc[rows]
    source = _with_revised_seeds(source, runs, given, scored)
    seeds = seed_codes(runs, source.seeds)
    settings = [name for name in source.settings if name not in scored or is_named_like_a_setting(name)]
    labels = _labels(runs, settings, given, seeds)
    settings = [name for name in settings if name not in labels]
    reserved = {*settings, *given, *scored, *source.seeds, *source.states, *source.bookkeeping, *labels}
    outcomes = {*OUTCOMES, *CIRCUMSTANCES} - {"epochs", "train_examples"}  # which a table may well have varied
    others = [name for name in runs if name not in reserved and folded(without_prefix(name)) not in outcomes]
    found = _unnamed_settings(runs, [*given, *settings], others, seeds)
    fixed = [name for name in _fixed_settings(source, runs) if name not in reserved]
    notes = []
    if labels:
        notes.append(f"Taken as labels, not settings, as they differ between a configuration's seeds: {_few(labels)}.")
    if found:
        notes.append(f"Taken as settings, as only they set apart runs that share a seed: {_few(found)}.")
    return replace(
        source,
        settings=settings + found + fixed,
        measures=[name for name in source.measures if name not in found + fixed],
        bookkeeping=source.bookkeeping + labels,
        notes=source.notes + notes,
    )


def names_each_run(column: pd.Series) -> bool:
    """Whether it is text that hardly any two runs share."""
    return not holds_numbers(column) and len(column) > 2 and column.map(level).nunique() >= 0.9 * len(column)


def _with_revised_seeds(source: Source, runs: pd.DataFrame, given: Sequence[str], scored: Collection[str]) -> Source:
    """Beside a seed, a `fold` in --hparams is a setting. Where no seed varies, a counter such as `trial` is one."""
    seeds = [name for name in source.seeds if name not in given or "seed" in folded(name)] or source.seeds
    if seed_codes(runs, seeds).nunique() <= 1:
        seeds = seeds + [name for name in runs if name not in {*given, *scored, *seeds} and _is_counter(runs[name])]
    settings, measures, bookkeeping = (
        [name for name in names if name not in seeds]
        for names in (source.settings, source.measures, source.bookkeeping)
    )
    return replace(source, seeds=seeds, settings=settings, measures=measures, bookkeeping=bookkeeping)


def _is_counter(column: pd.Series) -> bool:
    """Whether it numbers the runs of each configuration anew. A `split` of 0.8 or 0.9 does not."""
    name = folded(without_prefix(str(column.name)))
    is_named = _RUN_NUMBER.fullmatch(name) or (_OTHER_COUNTER.fullmatch(name) and counts_up(column))
    return bool(is_named) and _are_reused(codes_of(column.to_frame()))


def _fixed_settings(source: Source, runs: pd.DataFrame) -> list[str]:
    """The CSV from a tracker's page gives no prefix to settings such as num_classes, which are the same in all runs."""
    if not source.bookkeeping or len(runs) < 3:
        return []
    fixed = [name for name in source.measures if runs[name].map(level).nunique() == 1]
    return fixed if fixed != source.measures else []


def _labels(runs: pd.DataFrame, settings: list[str], given: Sequence[str], seeds: pd.Series) -> list[str]:
    """Settings such as a folder or a job's number, which would make each run a configuration of its own."""
    doubtful = [name for name in settings if name not in given and not is_named_like_a_setting(name)]
    texts = [name for name in doubtful if names_each_run(runs[name])]
    kept = [name for name in dict.fromkeys([*given, *settings]) if name not in texts]
    if not _are_reused(seeds) or _are_reused(codes_of(runs[kept])):
        return texts
    # Seeds recur, yet configurations do not. Of two learning rates, one may be where a schedule ended.
    if len(rates := [name for name in kept if is_named_like_a_learning_rate(name)]) > 1:
        doubtful += [name for name in rates if name not in given]
    cells = {name: codes_of(runs[[name]]) for name in doubtful if name not in texts}
    varying = sorted((name for name in cells if cells[name].nunique() > 1), key=lambda name: -cells[name].nunique())
    configurations = codes_of(runs[_needed(runs, kept, varying, seeds)])
    if not _are_reused(configurations):
        return texts
    return texts + [name for name, codes in cells.items() if codes.groupby(configurations).nunique().max() > 1]


def _needed(runs: pd.DataFrame, settings: list[str], doubtful: list[str], seeds: pd.Series) -> list[str]:
    """The settings, less each doubtful one without which no further runs would share their settings and seed."""
    repeats = repeated_seeds(codes_of(runs[settings]), seeds).sum()
    for name in doubtful:
        fewer = [other for other in settings if other != name]
        if repeated_seeds(codes_of(runs[fewer]), seeds).sum() == repeats:
            settings = fewer
    return settings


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
