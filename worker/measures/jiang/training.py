"""How fast the loss fell, and how sure the network ended. Neither is scaled by the number of examples."""

from typing import Annotated

from gensweep.errors import Undefined
from gensweep.worker.measures.inspection.copies import require_own_outputs
from gensweep.worker.measures.jiang.terms import JIANG
from gensweep.worker.measures.registry import ANY_SCALE, Setting, measure
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.task import mse


@measure("jiang", JIANG, needs=("losses",), survives=ANY_SCALE)
def epochs_to_loss(run: TrainedRun, *, loss_to_reach: Annotated[float, Setting(0.1, gt=0)]) -> float:
    """The first epoch whose mean batch loss is at most 0.1."""
    for epoch, loss in enumerate(run.losses, start=1):
        if loss <= loss_to_reach:
            return epoch
    raise Undefined(f"no epoch's training loss is as low as {loss_to_reach:g}")


@measure("jiang", JIANG, needs=("inputs",), survives=("rescaling",))
def negative_entropy(run: TrainedRun) -> float:
    """The mean, over the training set, of Σ p ln p, where p is the softmax of the outputs."""
    require_own_outputs(run)
    if run.train.task.loss is mse:
        raise Undefined("it needs logits, and the outputs of a network that is trained by mse are none")
    return -run.train_entropies.mean().item()
