"""Training speed, from Lₜ, the mean batch loss of epoch t = 1…T."""

import math
from typing import Annotated

from gensweep.worker.measures.registry import ANY_SCALE, Setting, measure
from gensweep.worker.measures.trained_run import TrainedRun

RU = "Ru et al. 2021"


@measure("thesis", RU, needs=("losses",), survives=ANY_SCALE)
def sotl(run: TrainedRun) -> float:
    """Σ Lₜ, the sum over training losses."""
    return math.fsum(run.losses)


@measure("thesis", RU, needs=("losses",), survives=ANY_SCALE)
def sotl_e50(run: TrainedRun) -> float:
    """Σ Lₜ over the last 50 epochs, or all if there are fewer."""
    return math.fsum(run.losses[-50:])


@measure("thesis", RU, needs=("losses",), survives=ANY_SCALE)
def tse_ema(run: TrainedRun, *, ema_gamma: Annotated[float, Setting(0.95, gt=0, le=1)]) -> float:
    """Σ γᵗLₜ, so that early epochs weigh most."""
    return math.fsum(ema_gamma**epoch * loss for epoch, loss in enumerate(run.losses, start=1))
