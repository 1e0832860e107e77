"""The winning entry of the PGDL competition: answers between a class's examples, and how far the classes overlap."""

from collections.abc import Iterator
from typing import Annotated

import torch
from torch import Tensor

from gensweep.errors import Undefined
from gensweep.worker.evaluation import evaluation_batch
from gensweep.worker.inputs import Inputs, averaged_outputs
from gensweep.worker.measures.estimate import Estimate, mean_of
from gensweep.worker.measures.inspection.copies import copy_for_outputs
from gensweep.worker.measures.registry import ANY_SCALE, LABELS, Setting, measure
from gensweep.worker.measures.robustness.classes import classes_with_pairs
from gensweep.worker.measures.robustness.features import first_layer
from gensweep.worker.measures.sharing import shared
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.memory import fitting_batch

NATEKAR = "Natekar and Sharma 2020"
MOST_PAIRS_AN_EXAMPLE = 10  # past which the luck of a small set outweighs that of the draws
SAME_CENTRE = 1e-6  # of the centres' norm
Pairs = Annotated[int, Setting(20_000, ge=2)]


@measure("robustness", NATEKAR, passes=0.5, direction="falls", needs=LABELS, survives=ANY_SCALE, shares="midpoints")
def mixup_accuracy(run: TrainedRun, *, mixup_pairs: Pairs) -> Estimate:
    """The accuracy on midpoints of two training inputs of one class."""
    return mean_of(1 - _midpoint_errors(run, mixup_pairs))


@measure("robustness", NATEKAR, passes=2.5, needs=LABELS, survives=ANY_SCALE, shares="midpoints")
def dbi_mixup(run: TrainedRun, *, mixup_pairs: Pairs) -> Estimate:
    """The Davies-Bouldin index of the classes in the first layer's pooled output, times 1 − `mixup_accuracy`."""
    errors = _midpoint_errors(run, mixup_pairs)
    return mean_of(davies_bouldin_index(run) * errors)


@shared
@torch.no_grad()
def _midpoint_errors(run: TrainedRun, pairs: int) -> Tensor:
    first, second = _draw_pairs(run, min(pairs, MOST_PAIRS_AN_EXAMPLE * len(run.train)))
    network, train, errors = copy_for_outputs(run), run.train, []
    size = fitting_batch(network, train, evaluation_batch(train.device), copies=2)
    for (one, labels), (other, _) in zip(train.batches(size, first), train.batches(size, second), strict=True):
        outputs = averaged_outputs(network, _midpoint(one, other))
        errors.append((outputs.argmax(1) != labels) | ~outputs.isfinite().all(1))
    return torch.cat(errors).cpu().double()


def _draw_pairs(run: TrainedRun, count: int) -> tuple[Tensor, Tensor]:
    """Any example, and any other of its class."""
    classes, draws = classes_with_pairs(run), run.generator("mixup")
    members, sizes = torch.cat(classes), torch.tensor([len(each) for each in classes])
    first = torch.randint(len(members), (count,), generator=draws)
    start, size = (each.repeat_interleave(sizes)[first] for each in (sizes.cumsum(0) - sizes, sizes))
    step = 1 + torch.randint(1 << 62, (count,), generator=draws) % (size - 1)
    second = start + (first - start + step) % size
    return members[first].to(run.train.device), members[second].to(run.train.device)


def _midpoint(one: Inputs, other: Inputs) -> Inputs:
    """Changes `one`."""
    if isinstance(one, dict):
        return {name: _midpoint(part, other[name]) for name, part in one.items()}
    if one.is_floating_point() or one.is_complex():
        return one.add_(other).div_(2)
    if not torch.equal(one, other):
        raise Undefined("the inputs hold whole numbers, such as tokens, which have no midpoint")
    return one


def davies_bouldin_index(run: TrainedRun) -> float:
    """The mean over classes i of max (sᵢ + sⱼ)/‖cᵢ − cⱼ‖, for centres c and mean distances s from them.

    It takes two passes, so as to hold only the centres.
    """
    network, layer, train = copy_for_outputs(run), first_layer(run), run.train
    _, labels, counts = (
        each.to(train.device) for each in train.targets.unique(return_inverse=True, return_counts=True)
    )
    if len(counts) < 2:
        raise Undefined("the training set has only one class")
    size = fitting_batch(network, train, evaluation_batch(train.device), copies=2)
    classes = labels.argsort(stable=True).split(counts.tolist())

    def features(members: Tensor) -> Iterator[Tensor]:
        return (layer.pooled(network, inputs).double() for inputs, _ in train.batches(size, members))

    def centre_and_spread(members: Tensor) -> tuple[Tensor, Tensor]:
        centre = torch.as_tensor(sum(rows.sum(0) for rows in features(members))) / len(members)
        return centre.cpu(), torch.cat([(rows - centre).norm(dim=1) for rows in features(members)]).mean().cpu()

    centres, spreads = map(torch.stack, zip(*map(centre_and_spread, classes), strict=True))
    distances = torch.cdist(centres, centres).fill_diagonal_(torch.inf)
    if distances.min() <= SAME_CENTRE * centres.norm(dim=1).max():
        raise Undefined("two classes have the same mean in the first layer's output, as when its units are dead")
    return ((spreads + spreads[:, None]) / distances).amax(1).mean().item()
