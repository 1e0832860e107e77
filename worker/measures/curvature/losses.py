"""The training loss, with the digits that float32 loses on an example that is fitted well."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from gensweep.worker.task import Task


def precise_losses(task: Task, outputs: Tensor, targets: Tensor) -> Tensor:
    """One an example, in float64. A user's loss may hold float32 constants, so it gets the outputs as they are."""
    if task.is_softmax_classification and outputs.shape[1] > 1:
        # ln(1 + the odds of a mistake). The usual form takes 1 − p for a p that has been rounded to 1.
        logits, is_true = outputs.double(), torch.arange(outputs.shape[1], device=outputs.device) == targets[:, None]
        log_odds = logits.masked_fill(is_true, -math.inf).logsumexp(1) - logits.where(is_true, 0).sum(1)
        return F.softplus(log_odds)
    return task.losses(outputs.double() if task.has_built_in_loss else outputs, targets).double()
