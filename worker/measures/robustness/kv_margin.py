"""The margin in the first layer's features, over how widely each class is spread there."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Annotated, NamedTuple

import torch
from torch import Tensor, nn

from gensweep.errors import Undefined
from gensweep.worker.evaluation import evaluation_batch
from gensweep.worker.measures.estimate import Estimate, mean_of
from gensweep.worker.measures.inspection.copies import copy_for_example_gradients
from gensweep.worker.measures.inspection.watching import require_unscripted
from gensweep.worker.measures.registry import ANY_SCALE, LABELS, Setting, measure
from gensweep.worker.measures.robustness.classes import classes_with_pairs
from gensweep.worker.measures.robustness.features import first_layer
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.memory import fitting_batch
from gensweep.worker.networks.user_network import is_refusal
from gensweep.worker.tracebacks import describe_error

ROUNDS, CLASSES_A_ROUND = 8, 16
COLUMNS = 4096  # of the features, in float64 at a time
ClassExamples = Annotated[int, Setting(200, ge=2, le=4096)]


class Group(NamedTuple):
    """A sample of one class."""

    weight: float  # the class's size, over its chance of being drawn
    margins: Tensor  # each over the norm of its gradient
    distance: float  # W₁ between its halves


@measure("robustness", "Chuang et al. 2021", passes=1, direction="falls", needs=LABELS, survives=ANY_SCALE)
def kv_margin(run: TrainedRun, *, kv_class_examples: ClassExamples) -> Estimate:
    """The median of margin/‖∇ₕ margin‖, over Σ p_c·W₁(two halves of class c), in the first layer's features h."""
    rounds = list(_rounds(run, kv_class_examples))
    of_each = torch.tensor(list(map(_ratio, rounds)), dtype=torch.float64)
    return Estimate(_ratio([group for each in rounds for group in each]), mean_of(of_each).standard_error)


def wasserstein(features: Tensor) -> float:
    """W₁ between the first and the second half of the rows: the mean distance of the best matching."""
    from scipy.optimize import linear_sum_assignment  # here, since loading it would slow the start of every run

    half = len(features) // 2
    squares = features.new_zeros(half, half, dtype=torch.float64)
    for columns in features.split(COLUMNS, dim=1):
        one, other = (columns[: 2 * half].double() - columns[0]).split(half)  # so that a large mean does not cancel
        squares += (one.norm(dim=1, keepdim=True).square() + other.norm(dim=1).square()).addmm_(one, other.T, alpha=-2)
    if not squares.isfinite().all():
        raise Undefined("the first layer's output is not finite")
    distances = squares.clamp_min(0).sqrt().cpu().numpy()
    return float(distances[linear_sum_assignment(distances)].mean())


def _ratio(groups: list[Group]) -> float:
    """Each class weighs as much as in the training set."""
    spread = sum(group.weight * group.distance for group in groups) / sum(group.weight for group in groups)
    if not spread:
        raise Undefined("the first layer gives all examples of a class the same output, as when its units are dead")
    margins, order = torch.cat([group.margins for group in groups]).sort()
    weights = torch.cat([torch.full_like(group.margins, group.weight / len(group.margins)) for group in groups])
    shares = weights[order].cumsum(0) / weights.sum()
    # The mean of the two in the middle, if the middle falls between them.
    median = margins[torch.searchsorted(shares, shares.new_tensor([0.5 - 1e-12, 0.5 + 1e-12]))].mean().item()
    if not math.isfinite(median):
        raise Undefined("most examples' margins do not change with the first layer's output")
    return median / spread


def _rounds(run: TrainedRun, count: int) -> Iterator[list[Group]]:
    """Independent samples. Each takes only some of many classes, so that its halves can be as large as for few."""
    classes, draws = classes_with_pairs(run), run.generator("kv margin")
    network = copy_for_example_gradients(run)
    size = fitting_batch(network, run.train, evaluation_batch(run.train.device), backward=True, copies=2)
    require_unscripted(network)
    network.requires_grad_(False)

    def group(members: Tensor, chance: float) -> Group:
        index = members[torch.randperm(len(members), generator=draws)[:count]].to(run.train.device)
        features, margins = _features_and_margins(run, network, index, size)
        return Group(len(members) / chance, margins, wasserstein(features))

    chances = _chances(torch.tensor([len(members) for members in classes], dtype=torch.float64))
    for _ in range(ROUNDS):
        yield [group(classes[at], chances[at].item()) for at in _draw_classes(chances, draws).tolist()]


def _chances(sizes: Tensor) -> Tensor:
    """Each class's chance of being in a round: in proportion to its size, but at most 1."""
    chances, is_certain = torch.ones_like(sizes), torch.zeros_like(sizes, dtype=torch.bool)
    if len(sizes) > CLASSES_A_ROUND:
        for _ in range(CLASSES_A_ROUND):  # what a class has over 1 goes to the others, which may then pass 1 too
            others, places = sizes[~is_certain], CLASSES_A_ROUND - is_certain.sum()
            chances[~is_certain] = (places * others / others.sum()).clamp_max(1)
            is_certain = chances == 1
    return chances


def _draw_classes(chances: Tensor, draws: torch.Generator) -> Tensor:
    """Systematic sampling: the chances lie end to end in a random order, and points one apart pick the classes."""
    order = torch.randperm(len(chances), generator=draws)
    if len(order) <= CLASSES_A_ROUND:
        return order
    points = torch.rand((), generator=draws, dtype=torch.float64) + torch.arange(CLASSES_A_ROUND)
    return order[torch.searchsorted(chances[order].cumsum(0)[:-1], points, right=True)]


def _features_and_margins(run: TrainedRun, network: nn.Module, index: Tensor, size: int) -> tuple[Tensor, Tensor]:
    layer, features, margins = first_layer(run), [], []
    for inputs, labels in run.train.batches(size, index):
        try:
            rows, plain, gradients = layer.with_gradient(network, inputs, partial(_margins, labels=labels[:, None]))
        except RuntimeError as error:
            if not is_refusal(error):
                raise
            raise Undefined(f"the gradient by the first layer's output fails ({describe_error(error)})") from error
        features.append(rows)
        margins.append((plain.double() / gradients.norm(dim=1)).where(plain != 0, 0))
    return torch.cat(features), torch.cat(margins).cpu()


def _margins(outputs: Tensor, labels: Tensor) -> Tensor:
    return outputs.gather(1, labels)[:, 0] - outputs.scatter(1, labels, -math.inf).max(1).values
