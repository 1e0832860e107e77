"""The training loss, with the digits that float32 loses on an example that is fitted well."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gensweep.errors import Undefined
from gensweep.worker.inputs import averaged_outputs
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.networks.user_network import is_refusal
from gensweep.worker.task import Task, mse

LEAST_LOSS = 100  # times the rounding error of 1, so that the examples whose 1 − p is lost hold under 1% of it
WORST = 4  # examples


def precise_losses(task: Task, outputs: Tensor, targets: Tensor) -> Tensor:
    """One an example, in float64."""
    return _losses(task, outputs, targets).double()


@torch.no_grad()
def require_digits(run: TrainedRun, network: nn.Module) -> None:
    """Raises Undefined if a loss on classes is so near zero that rounding takes its curvature."""
    task, stored = run.train.task, run.train_scores.losses.abs()
    if task.is_softmax_classification or task.loss is mse or run.train.targets.is_floating_point():
        return
    inputs, targets = run.train.batch(stored.topk(min(WORST, len(stored))).indices.to(run.train.device))
    losses = _losses(task, averaged_outputs(network, inputs), targets)
    mean = max(stored.mean(), losses.abs().sum() / len(stored))  # the stored ones may all have been rounded to zero
    if mean < LEAST_LOSS * torch.finfo(losses.dtype).eps:
        kind = str(losses.dtype).removeprefix("torch.")
        raise Undefined(f"the loss is computed in {kind}, and is so near zero that rounding takes its curvature")


def _losses(task: Task, outputs: Tensor, targets: Tensor) -> Tensor:
    if task.is_softmax_classification and outputs.shape[1] > 1:
        # ln(1 + the odds of a mistake). The usual form takes 1 − p for a p that has been rounded to 1.
        logits, is_true = outputs.double(), torch.arange(outputs.shape[1], device=outputs.device) == targets[:, None]
        log_odds = logits.masked_fill(is_true, -math.inf).logsumexp(1) - logits.where(is_true, 0).sum(1)
        return F.softplus(log_odds)
    try:
        return task.losses(outputs.double(), targets.double() if targets.is_floating_point() else targets)
    except RuntimeError as error:  # a user's loss may hold float32 constants, such as the classes' weights
        if task.has_built_in_loss or not is_refusal(error):
            raise
        return task.losses(outputs, targets)
