"""How a measure asks for the run to be trained again. Whoever makes the `TrainedRun` knows how it was trained."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor, nn


@dataclass(frozen=True, kw_only=True)
class Retraining:
    """From the first weights, as the run was trained and for as many epochs, but for these changes."""

    after: int = 0  # the last epoch that is as the run's
    order_seed: int | None = None  # of the later epochs; None is the run's
    masks: Mapping[str, Tensor] = field(default_factory=dict)  # by a weight's name; where False, it is held at zero
    # Whether to stop at the milestone. If the run did not get that far, what it did get to stands in for it.
    to_milestone: bool = False
    milestone: float | None = None  # a training loss, in place of the run's milestone


class Retrained(NamedTuple):
    weights: dict[str, Any] | None  # the state dict, on the CPU; None if it diverged
    has_reached_milestone: bool = False


Retrain = Callable[[Retraining], Retrained]  # raises Undefined if it cannot be done


def has_finite_weights(network: nn.Module) -> bool:
    return all(weight.isfinite().all() for weight in network.parameters())
