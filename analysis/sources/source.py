"""What every reader returns."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from gensweep.traits import Traits

STANDARD_ERROR = "_standard_error"  # follows a measure's name
REACHED = "milestone_reached"  # before `@loss=0.1`: 1 or 0, and empty for a run that lacks the snapshot
UNGROUPED = "all"  # the one group of a table that names none


def no_curves() -> pd.DataFrame:
    return pd.DataFrame(columns=["run_id", "epoch", "loss"]).astype({"epoch": int, "loss": float})


@dataclass(frozen=True)
class Source:
    """The runs as they were found, and the columns to use where the user names none."""

    runs: pd.DataFrame  # cells as they were read; always has `group`; the index is the row's number in messages
    axes: dict[str, list[str]]  # each group's hyper-parameters; empty unless the runs are a sweep's
    measures: list[str]
    heading: str  # a sentence that names the source
    notes: list[str]  # what it covers, and what it lacks
    is_store: bool
    provenance: dict[str, str] = field(default_factory=dict)  # what made the runs, as headings and plain text
    curves: pd.DataFrame = field(default_factory=no_curves)  # run_id, epoch, loss
    noise_curves: pd.DataFrame = field(default_factory=pd.DataFrame)  # run_id, sigma, kl, error_rise, and others
    settings: list[str] = field(default_factory=list)  # the columns known to shape a run, other than its seeds
    measure_settings: dict[str, dict[str, Any]] = field(default_factory=dict)  # by column; a store's only
    traits: dict[str, Traits | None] = field(default_factory=dict)  # likewise; None if the measure declares none
    complete: frozenset[str] = frozenset()  # a store's columns that were taken at every run's end, even if null
    in_appendix_scales: bool = False  # true of the published runs alone
    seeds: list[str] = field(default_factory=lambda: ["seed"])  # these and `states` may name a column that is absent
    states: list[str] = field(default_factory=lambda: ["state"])
    bookkeeping: list[str] = field(default_factory=list)  # a tracker's clocks, counters and names
    dtypes: dict[str, Any] = field(default_factory=dict)  # of the columns that came with a type
