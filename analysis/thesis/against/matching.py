"""Each run of a rerun beside the published run that it repeats, in the scales of the appendix."""

from collections.abc import Callable, Iterable

import pandas as pd

from gensweep.analysis.data import (
    THESIS_GROUPS,
    THESIS_HPARAMS,
    THESIS_RUNS,
    THESIS_TEST_EXAMPLES,
    THESIS_TRAIN_EXAMPLES,
)
from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.cells import label, level, numbers
from gensweep.analysis.sources.columns import variants
from gensweep.analysis.study import Study
from gensweep.analysis.wording import counted, first_few

_GAMMA = 0.95
_KEYS = list(THESIS_HPARAMS)
_SCALES: dict[str, Callable[[pd.Series], pd.Series]] = {
    "test_accuracy": lambda x: x,
    "gap": lambda x: x,
    "sotl": lambda x: (x / THESIS_TRAIN_EXAMPLES) ** 0.5,
    "sotl_e50": lambda x: (x / THESIS_TRAIN_EXAMPLES) ** 0.5,
    "tse_ema": lambda x: x * (1 - _GAMMA) / _GAMMA,
    "pac_bayes_sharpness": lambda x: (x**0.5 / THESIS_TRAIN_EXAMPLES) ** 0.5,
    "value_sensitivity": lambda x: (x / THESIS_TRAIN_EXAMPLES) ** 0.5,
    "initial_grad_variance": lambda x: x,
    "final_grad_variance": lambda x: x,
}
QUANTITIES = tuple(_SCALES)
# Under other values a measure is another quantity.
_MEASURED_WITH = {"ema_gamma": _GAMMA, "pac_bayes_error": 0.1, "pac_bayes_target": "rise", "sensitivity_sigma": 0.01}
_TRAINED_WITH = {"batch_size": 32, "momentum": 0, "weight_decay": 0}  # gensweep's choices: the thesis states none
_TRAINED_WITH |= {"label_smoothing": 0, "warmup_epochs": 0}


def match(study: Study) -> tuple[pd.DataFrame, list[str]]:
    """Match each run that counts with the thesis's run of the same group, lr, width and depth. Also gives notes."""
    if absent := [key for key in _KEYS if key not in study.runs]:
        raise AnalysisError(f"--against thesis matches runs by lr, width and depth, and there is no {absent[0]!r}.")
    published = pd.read_csv(THESIS_RUNS)
    rows = {(run.group, *(_key(getattr(run, key)) for key in _KEYS)): run.Index for run in published.itertuples()}
    parts, unmatched = [], []
    for group in study.groups:
        matches = {}
        for number, run in study.runs.loc[group.gap.index].iterrows():
            key = (group.name, *(_key(run[name]) for name in _KEYS))
            if why := _mismatch(group.name, run) or ("" if key in rows else "another lr, width or depth"):
                unmatched.append(why)
            else:
                matches[number] = rows[key]
        if matches:
            parts.append(_side_by_side(study, published.loc[list(matches.values())].set_axis(list(matches))))
    reasons = first_few((f"{why} ({count})" for why, count in pd.Series(unmatched).value_counts().items()), 4, "; ")
    if not parts:
        raise AnalysisError(
            f"No run repeats one of the thesis's: {reasons or 'none has a result'}; "
            "run the thesis sweep, or leave out --against."
        )
    runs = pd.concat(parts, ignore_index=True)
    notes = [f"Matched with the thesis: {counted(len(runs), 'run')}."]
    if unmatched:
        notes.append(f"Not matched: {reasons}.")
    return runs, [*notes, *_caveats(study)]


def _key(cell: object) -> float | str:
    value = level(cell)
    return float(f"{value:.6g}") if isinstance(value, float) else value.lower()  # 0.001 may have been a float32


def _mismatch(group: str, run: pd.Series) -> str:
    dataset = label(run.get("dataset"))
    if dataset and "".join(filter(str.isalnum, dataset.lower())) != "cifar10":
        return f"trained on {dataset}, not CIFAR-10"
    for name, size in (("train_examples", THESIS_TRAIN_EXAMPLES), ("test_examples", THESIS_TEST_EXAMPLES)):
        if level(run.get(name)) not in ("", size):
            return f"{name} is {label(run[name])}, not {size}"
    if group not in THESIS_GROUPS:
        return f"the thesis has no group {group!r}"
    for name, value in THESIS_GROUPS[group].items():
        if _key(run.get(name)) not in ("", value):
            return f"{name} is {label(run[name])}, unlike the thesis's {group}"
    return ""


def _side_by_side(study: Study, published: pd.DataFrame) -> pd.DataFrame:
    ours = study.runs.loc[published.index]
    table = published[["group", *_KEYS]].copy()
    table.insert(1, "run_id", ours["run_id"] if "run_id" in ours else [f"row-{number}" for number in ours.index])
    for quantity, to_appendix in _SCALES.items():
        if column := _column(study, quantity):
            values = numbers(ours[column])
            table[quantity] = values if study.in_appendix_scales else to_appendix(values)
            table[f"{quantity}_published"] = published[quantity]
    return table


def _column(study: Study, quantity: str) -> str | None:
    """The user's column for one of the appendix's, if there is exactly one that was measured in the same way."""
    if quantity == "gap" and not variants("gap", list(study.runs)):
        return study.options.gap if study.options.gap.lower().count("acc") == 2 else None
    alike = [
        name
        for name in variants(quantity, list(study.runs.columns))
        if all(_MEASURED_WITH.get(key, value) == value for key, value in study.measure_settings.get(name, {}).items())
    ]
    return alike[0] if len(alike) == 1 else None


def _caveats(study: Study) -> Iterable[str]:
    columns = list(study.runs.columns)
    if "dataset" not in columns and not study.in_appendix_scales:
        yield "The table has no 'dataset' column; its runs are taken to be on CIFAR-10, and in gensweep's scales."
    if unlike := [name for name in _SCALES if variants(name, columns) and not _column(study, name)]:
        yield f"Not compared, as no one column was measured with the thesis's settings: {', '.join(unlike)}."
    for name, usual in _TRAINED_WITH.items():
        if name in columns and set(study.runs[name].drop(study.unchosen.index).map(level)) - {"", usual}:
            yield f"Some runs have another {name} than the thesis sweep's {usual}, and are matched all the same."
    mlps = [run for _, run in study.runs.drop(study.unchosen.index).iterrows() if _key(run.get("model")) == "mlp"]
    if any(_key(run.get("bias")) not in ("true", 1.0) for run in mlps):  # an older store has no such column
        yield "Some mlp runs do not have `bias: true`, unlike the thesis sweep's, and are matched all the same."
    yield (
        "The appendix's scales were inferred from its numbers, and that of the gradient variances is unknown, so trust "
        "τ over the ratio."
    )
