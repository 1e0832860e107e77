"""How many of the weights the training error can do without."""

import math
from itertools import pairwise
from typing import Annotated

import torch

from gensweep.errors import Undefined
from gensweep.worker.evaluation import score
from gensweep.worker.measures.inspection.copies import copy_for_outputs
from gensweep.worker.measures.registry import LABELS, Setting, measure
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.measures.weights.pruning import magnitude_ranks, prunable

# The shares pruned, from all down to none: steps of a tenth of what is kept, until those are steps of 0.01.
SHARES = (1.0, *(1 - 0.1 / 1.1**step for step in range(72, 0, -1)), *(step / 100 for step in range(90, -1, -1)))
FIRST_EXAMPLES = 128
SURE = 5  # standard errors
Rise = Annotated[float, Setting(0.1, gt=0, lt=1)]


@measure("robustness", "Kuhn et al. 2021", passes=3.5, direction="falls", needs=LABELS)
def prunability(run: TrainedRun, *, prunability_error: Rise) -> float:
    """The largest share of the weights that magnitude pruning removes for a rise of 0.1 in training error.

    The error can fall again as more is pruned, so halving an interval might miss the largest. It is scanned for.
    """
    run.require_classes()
    pruned = _PrunedNetwork(run, prunability_error)
    if pruned.is_allowed(1.0):
        raise Undefined(f"the training error is within {prunability_error:g} of that with every weight pruned")
    beyond, within = next(pair for pair in pairwise(SHARES) if pruned.is_allowed(pair[1]))
    high, low = pruned.rise(beyond), pruned.rise(within)
    return within + (beyond - within) * (prunability_error - low) / (high - low)


class _PrunedNetwork:
    """The rise in training error at each share, from as many examples as a question needs. None is passed twice."""

    def __init__(self, run: TrainedRun, allowed: float) -> None:
        self.run, self.allowed, self.network = run, allowed, copy_for_outputs(run)
        self.weights = [weight.detach() for weight in prunable(self.network)]
        self.whole = [weight.clone() for weight in self.weights]
        # Each laid out as its weight, since pruning is otherwise slower than judging a first batch.
        ranks = zip(self.weights, magnitude_ranks(self.weights), strict=True)
        self.ranks = [torch.empty_like(weight, dtype=rank.dtype).copy_(rank) for weight, rank in ranks]
        self.order, self.size = run.sample(run.train, None, "pruning"), sum(map(torch.numel, self.weights))
        self.count = 0  # of the weights that are pruned now
        # For each such count: the examples judged, the net gain in errors, and the errors gained or lost.
        self.tallies = {0: (len(self.order), 0.0, 0.0)}

    def is_allowed(self, share: float) -> bool:
        """Ever more examples are judged, until the rest could hardly change the verdict."""
        examples, total = FIRST_EXAMPLES, len(self.order)
        while True:
            judged, gained, changed = self._tally(share, examples)
            rise = gained / judged
            # No rise of the allowed size has a smaller variance, whatever a lucky sample says.
            variance = max(changed / judged - rise**2, self.allowed * (1 - self.allowed))
            if abs(rise - self.allowed) >= SURE * math.sqrt(variance * (1 / judged - 1 / total)):
                return rise <= self.allowed
            examples = 2 * judged

    def rise(self, share: float) -> float:
        """On the whole training set."""
        judged, gained, _ = self._tally(share, len(self.order))
        return gained / judged

    def _tally(self, share: float, examples: int) -> tuple[int, float, float]:
        count = round(share * self.size)
        judged, gained, changed = self.tallies.get(count, (0, 0.0, 0.0))
        if len(index := self.order[judged:examples]):
            self._prune(count)
            rises = score(self.network, self.run.train, index).errors - self.run.train_scores.errors[index]
            self.tallies[count] = judged + len(index), gained + rises.sum().item(), changed + rises.abs().sum().item()
        return self.tallies[count]

    def _prune(self, count: int) -> None:
        if count != self.count:
            for weight, whole, rank in zip(self.weights, self.whole, self.ranks, strict=True):
                torch.mul(whole, rank >= count, out=weight)
        self.count = count
