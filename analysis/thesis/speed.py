"""Each measure's τ against tse_ema, by which the thesis asks whether it follows the speed of training."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gensweep.analysis.findings.estimates import Estimates
from gensweep.analysis.findings.examination import as_numbers
from gensweep.analysis.findings.sample import LEAST_UNITS, GroupArrays, Sample
from gensweep.analysis.statistics.counts import UndefinedStatistic
from gensweep.analysis.statistics.kendall import tau_of
from gensweep.analysis.study import Group
from gensweep.analysis.thesis.verdicts import column_of

_COLUMNS = ("tau_tse_ema", "tau_tse_ema_low", "tau_tse_ema_high", "runs_tse_ema")


def with_tau_tse_ema(rows: pd.DataFrame, groups: Sequence[tuple[Group, GroupArrays]], are_rivals: bool) -> pd.DataFrame:
    """The statistics, or the rivals, with those columns filled in and a `reason` for any null."""
    by_name = {group.name: (group, arrays, column_of(group, "tse_ema")) for group, arrays in groups}
    found = []
    for name, measure in zip(rows["group"], rows["measure"], strict=True):
        group, arrays, speed = by_name[name]
        row = Estimates(runs_tse_ema=0)
        with row.attempt("tau_tse_ema"):
            _against_speed(
                row, arrays, as_numbers((group.raw_hparams if are_rivals else group.measures)[measure]), speed
            )
        found.append(row.finished())
    columns = {name: [row.get(name) for row in found] for name in _COLUMNS}
    columns["reason"] = [
        "; ".join(filter(None, (why, row["reason"]))) for why, row in zip(rows["reason"], found, strict=True)
    ]
    return rows.assign(**{name: pd.Series(cells, rows.index, rows[name].dtype) for name, cells in columns.items()})


def _against_speed(
    row: Estimates, arrays: GroupArrays, values: np.ndarray | None, speed: np.ndarray | UndefinedStatistic
) -> None:
    if values is None:
        raise UndefinedStatistic("its values are text, which has no order")
    if isinstance(speed, UndefinedStatistic):
        raise UndefinedStatistic(str(speed))
    sample = Sample(arrays, values, speed)
    measure, target = sample.columns
    row.values["runs_tse_ema"] = sample.runs
    sample.require_order(measure, target, "tse_ema")
    row.values["tau_tse_ema"] = float(tau_of(sample.counts(measure, target))[0])
    if np.array_equal(values, speed, equal_nan=True):  # against itself nothing is uncertain
        row.values["tau_tse_ema_low"] = row.values["tau_tse_ema_high"] = row.values["tau_tse_ema"]
    elif sample.can_resample:
        row.interval("tau_tse_ema", "tau_tse_ema", tau_of(sample.resampled(measure, target, sample.whole)))
    elif (~np.isnan(values)).sum() >= LEAST_UNITS:
        row.remark("tau_tse_ema", f"no interval from fewer than {LEAST_UNITS} runs")
