"""What each column of a manifest is for."""

import re
from collections.abc import Callable

import pandas as pd

from gensweep.analysis.sources.cells import is_numeric
from gensweep.analysis.sources.columns import folded
from gensweep.analysis.sources.source import STANDARD_ERROR, Source
from gensweep.analysis.sources.trackers import without_prefix
from gensweep.errors import InputError
from gensweep.format.columns import CIRCUMSTANCES, OUTCOMES
from gensweep.worker.config import MEASURING_SLOTS
from gensweep.worker.imported import is_argument
from gensweep.worker.measures import MEASURES

KNOWN = ("checkpoint", "initial", "group", "seed", "batch_size")  # in any letter case
# Hyper-parameters whose names mean something else in a store. They are kept as `training_NAME`.
TAKEN = ("epochs", "alpha", *MEASURING_SLOTS)
_WHEN = r"train|training|test|val|valid|validation|eval|dev|best|final|last|top_?\d|\d|generali[sz]ation|gen"
_SCORE = re.compile(rf"(({_WHEN})_)*(acc\d?|accuracy|loss|err|error|gap|f1|auc|mse|ppl|perplexity)(_({_WHEN}))*")


def name_columns(table: Source, manifest: str, say: Callable[[str], None]) -> dict[str, str]:
    """The columns that are used, by the name that each has in the store. The others are told."""
    used: dict[str, str] = {}
    results, labels = [], []
    for column in table.runs:
        if is_argument(folded(column)):
            slot, _, argument = column.partition(".")
            name = f"{folded(slot)}.{argument.strip()}"
        elif folded(column) in KNOWN:
            name = folded(column)
        elif _is_result(table.runs[column]):
            results.append(column)
            continue
        elif column in table.bookkeeping and not is_numeric(table.runs[column]):
            labels.append(column)
            continue
        elif folded(column) in TAKEN:
            name = f"training_{folded(column)}"
            say(f"The column {column} is called {name} in the store, which has its own {folded(column)}.")
        else:
            name = column
        if name in used:
            raise InputError(f"The columns {used[name]!r} and {column!r} of {manifest} both mean {name}; keep one.")
        used[name] = column
    if "checkpoint" not in used:
        raise InputError(
            f"{manifest} has no column `checkpoint`; give that name to the one with each network's file of weights."
        )
    if "seed" not in used and (seeds := [name for name, column in used.items() if column in table.seeds]):
        seed = seeds[0]
        used["seed"] = used[seed] if is_argument(seed) else used.pop(seed)
        say(f"The column {seed} is taken as the seed.")
    if results:
        say(f"Left out, as results and not hyper-parameters: {', '.join(results)}. Rename any that is one.")
    if labels:
        say(f"Left out, as names and remarks: {', '.join(labels)}. Rename any that is a hyper-parameter.")
    return used


def plain_name(column: str) -> str:
    """`test_acc`, of `metrics/Test Acc`."""
    return re.sub(r"[\W_]+", "_", folded(without_prefix(column))).strip("_")


def _is_result(column: pd.Series) -> bool:
    """Whether a report has a result of its own under that name, or it is a score such as `val_acc`."""
    name = folded(str(column.name))
    if name in ("run_id", "error", *OUTCOMES, *CIRCUMSTANCES, *MEASURES) or name.endswith(STANDARD_ERROR):
        return name not in TAKEN
    return bool(_SCORE.fullmatch(plain_name(name))) and is_numeric(column)
