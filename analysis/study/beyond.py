"""What --beyond names: the columns that `partial_rho` allows for besides the hyper-parameters."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.cells import is_missing, is_numeric, label, numbers
from gensweep.analysis.sources.columns import choose
from gensweep.analysis.study.held_out import restates
from gensweep.analysis.study.schema import Group
from gensweep.analysis.wording import counted

_INSTEAD = "give --beyond a column of numbers that is known without the test set, such as the final training loss"


def beyond_values(names: Sequence[str], runs: pd.DataFrame, gap: pd.Series) -> pd.DataFrame:
    """The columns as floats. `gap` has the runs that count and is named as its column."""
    columns = list(runs.columns)
    values = pd.DataFrame(index=runs.index)
    for name in choose("--beyond", names, columns, columns):
        if name == gap.name:
            raise AnalysisError(f"--beyond {name} is the gap itself, which would leave nothing to predict; {_INSTEAD}.")
        filled = [label(cell) for cell in runs.loc[gap.index, name] if not is_missing(cell)]
        if len(gap) and not filled:
            raise AnalysisError(f"--beyond {name} is empty in every run that counts; {_INSTEAD}.")
        if filled and not is_numeric(runs.loc[gap.index, name]):
            raise AnalysisError(
                f"--beyond {name} holds text, such as {filled[0][:40]!r}; name it in --hparams instead."
            )
        values[name] = numbers(runs.loc[gap.index, name])
    _refuse_the_gap(values.loc[gap.index], gap)
    return values


def _refuse_the_gap(values: pd.DataFrame, gap: pd.Series) -> None:
    """One of the gap's two columns may be allowed for, but not both, on whatever scale."""
    known = np.isfinite(values).all(axis="columns")
    design, target = np.column_stack([np.ones(known.sum()), values[known]]), gap[known].to_numpy()
    if values.columns.empty or len(np.unique(design, axis=0)) < design.shape[1] + 2:  # so few always fit
        return
    fitted = design @ np.linalg.lstsq(design, target, rcond=None)[0]
    if restates(pd.Series(fitted), pd.Series(target)):
        names = ",".join(values)
        raise AnalysisError(f"--beyond {names} amounts to the gap, and would leave nothing to predict; {_INSTEAD}.")


def describe_beyond(groups: Sequence[Group]) -> Iterator[str]:
    for name in groups[0].beyond if groups else []:
        if lacking := sum(int(np.isnan(group.beyond[name]).sum()) for group in groups):
            yield f"No value of {name}, which --beyond names: {counted(lacking, 'run')}."
