"""The marginal likelihood as training estimates it: each example is predicted before it is learnt."""

from gensweep.errors import Undefined
from gensweep.worker.measures.registry import ANY_SCALE, measure
from gensweep.worker.measures.trained_run import TrainedRun


@measure("evidence", "Lyle et al. 2020", needs=("losses",), survives=ANY_SCALE)
def prequential_loss(run: TrainedRun) -> float:
    """L₁, the mean loss of the first epoch, in which every example is new."""
    if run.settings.get("objective") or run.settings.get("label_smoothing"):
        raise Undefined("under an objective or label smoothing, the recorded losses are not those of predictions")
    return run.losses[0]
