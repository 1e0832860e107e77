"""Lottery tickets, by iterative magnitude pruning with rewinding."""

from collections.abc import Iterator
from typing import Annotated, Any

import torch
from torch import Tensor

from gensweep.errors import Undefined
from gensweep.worker.measures.estimate import Estimate, WithCurve
from gensweep.worker.measures.inspection.copies import copy_for_outputs
from gensweep.worker.measures.registry import Setting, measure
from gensweep.worker.measures.retraining.twins import RetrainingEpoch
from gensweep.worker.measures.train_again import Retraining
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.measures.weights.pruning import magnitude_ranks, prunable

MISSES_IN_A_ROW = 2  # end the search. One may be luck, since the run itself only just reached its milestone


def _one_a_round(settings: dict[str, Any]) -> int:
    return settings["ticket_rounds"] + (1 if settings["retraining_epoch"] else 0)


@measure(
    "retraining",
    "Frankle and Carbin 2019",
    passes=1,
    direction="falls",
    needs=("labels", "first weights", "milestone", "retraining"),
    trainings=_one_a_round,
)
def ticket_sparsity(
    run: TrainedRun,
    *,
    retraining_epoch: RetrainingEpoch,
    ticket_rounds: Annotated[int, Setting(8, ge=1, le=64)],
    ticket_share: Annotated[float, Setting(0.4, gt=0, lt=1)],
    ticket_milestone: Annotated[float | None, Setting(None, ge=0)],
) -> WithCurve:
    """Prune by magnitude, rewind to epoch k, train, and repeat: the greatest sparsity that still reaches the milestone
    in the run's epochs."""
    tickets = list(_tickets(run, retraining_epoch, ticket_rounds, ticket_share, ticket_milestone))
    greatest = max((sparsity for sparsity, has_reached in tickets if has_reached), default=0.0)
    curve = [{"sparsity": sparsity, "reached": float(has_reached)} for sparsity, has_reached in tickets]
    return WithCurve(Estimate(greatest), curve)


def _tickets(
    run: TrainedRun, epoch: int, rounds: int, share: float, milestone: float | None
) -> Iterator[tuple[float, bool]]:
    """Each round's sparsity, and whether it reached the milestone."""
    masks, misses = _full_masks(run), 0
    total = sum(mask.numel() for mask in masks.values())
    # Other hardware rounds its way to other weights at epoch k, and the masks must come from the weights that follow.
    weights = run.retrained(Retraining(after=epoch)).weights if epoch else run.network().state_dict()
    if weights is None:
        raise Undefined("it diverged when it was trained again")
    for done in range(1, rounds + 1):
        count = round(total * (1 - (1 - share) ** done))
        ranks = magnitude_ranks([weights[name].cpu() for name in masks])
        masks = {name: masks[name] & (rank >= count) for name, rank in zip(masks, ranks, strict=True)}
        ticket = run.retrained(Retraining(after=epoch, masks=masks, to_milestone=True, milestone=milestone))
        yield sum(int((~mask).sum()) for mask in masks.values()) / total, ticket.has_reached_milestone
        weights, misses = ticket.weights, 0 if ticket.has_reached_milestone else misses + 1
        if weights is None or misses == MISSES_IN_A_ROW:
            return


def _full_masks(run: TrainedRun) -> dict[str, Tensor]:
    network = copy_for_outputs(run)
    names: dict[Tensor, str] = {weight: name for name, weight in network.named_parameters()}
    return {names[weight]: torch.ones(weight.shape, dtype=torch.bool) for weight in prunable(network)}
