"""The study's 270 runs, and how long each is likely to train."""

import csv
import math
from functools import cache
from typing import NamedTuple

import yaml

from gensweep.orchestrator.cluster.identity import ROOT
from gensweep.worker.config import RunConfig

EXAMPLES, FIRST_LOSS = 50_000, math.log(10)


class StudyRun(NamedTuple):
    group: str
    config: RunConfig
    epochs: float


@cache
def study() -> list[StudyRun]:
    """The thesis gives no run's length, but its sum of losses, as √(sum/N).

    A loss that falls exponentially from ln 10 to the milestone m has the mean (ln 10 − m)/ln(ln 10/m).
    """
    sweep, runs = yaml.safe_load((ROOT / "orchestrator/sweep/builtin/thesis.yaml").read_text()), []
    for row in csv.DictReader((ROOT / "analysis/data/thesis_runs.csv").read_text().splitlines()):
        point = {"lr": float(row["lr"]), "width": int(row["width"]), "depth": int(row["depth"])}
        config = RunConfig(**sweep["base"] | sweep["groups"][row["group"]] | point)
        epochs = float(row["sotl"]) ** 2 * EXAMPLES / _mean_loss(config)
        runs.append(StudyRun(row["group"], config, min(epochs, config.max_epochs)))
    return runs


def share_checked(config: RunConfig) -> float:
    """Of the training set, by a milestone check, over a run: it stops at milestone/loss of it."""
    return (1 - config.milestone / FIRST_LOSS) / math.log(FIRST_LOSS / config.milestone)


def _mean_loss(config: RunConfig) -> float:
    return FIRST_LOSS * share_checked(config)
