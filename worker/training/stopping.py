"""When a run stops, and what its checks show of when another rule would have stopped it."""

import math
from collections.abc import Mapping
from functools import cached_property

from torch import Tensor, nn

from gensweep.format.snapshots import Milestone
from gensweep.worker.config import RunConfig
from gensweep.worker.data.examples import Examples
from gensweep.worker.data.info import DatasetInfo
from gensweep.worker.evaluation import means_up_to
from gensweep.worker.networks import build_network
from gensweep.worker.precision import use_repeatable_float32
from gensweep.worker.seeds import derived_seed, generator, seed_process

Floors = dict[str, float]  # lower bounds on the training "loss" and "error", as far as they are known
STOPPING_SETTINGS = ("stop_on", "milestone", "max_epochs")


def milestone_of(config: RunConfig) -> Milestone:
    return Milestone(config.stop_on, config.milestone)


def check(milestone: Milestone, network: nn.Module, examples: Examples, config: RunConfig, epoch: int) -> Floors:
    """The means over the training set after `epoch`, as `means_up_to` gives them. They depend on the weights alone."""
    # New crops: the network has just been fitted to this epoch's.
    examples = examples.transformed(config, generator(config.effective_order_seed, "milestone", epoch))
    seed_process(derived_seed(config.effective_order_seed, "check", epoch), examples.device)
    return means_up_to(milestone.value, milestone.quantity, network.eval(), examples)


def state_after(epoch: int, checked: Floors, config: RunConfig) -> str:
    if not math.isfinite(checked[config.stop_on]):
        return "diverged"
    if checked[config.stop_on] <= config.milestone:
        return "converged"
    return "max_epochs" if epoch >= config.max_epochs else "running"


def lowest(floors: Floors, checked: Floors) -> Floors:
    return {quantity: min(floor, checked[quantity]) for quantity, floor in floors.items() if quantity in checked}


def was_missed_before(epoch: int, milestone: Milestone, config: RunConfig, floors: Floors) -> bool:
    """Whether a run that got to `epoch`, with these floors until then, is known not to have reached `milestone`."""
    is_tighter = milestone.quantity == config.stop_on and milestone.value <= config.milestone
    return epoch == 1 or is_tighter or floors.get(milestone.quantity, -math.inf) > milestone.value


class Checker:
    """Checks weights in a network of its own, since even a pass in evaluation mode can change a user's."""

    def __init__(self, config: RunConfig, examples: Examples, info: DatasetInfo | None) -> None:
        self.config, self.examples, self.info = config, examples, info

    def check(self, milestone: Milestone, weights: Mapping[str, Tensor], epoch: int) -> Floors:
        self._network.load_state_dict(weights)
        return check(milestone, self._network, self.examples, self.config, epoch)

    def has_reached(self, milestone: Milestone, weights: Mapping[str, Tensor], epoch: int) -> bool:
        return self.check(milestone, weights, epoch)[milestone.quantity] <= milestone.value

    @cached_property
    def _network(self) -> nn.Module:
        network = build_network(self.config, self.examples.device, self.info)
        use_repeatable_float32()  # whatever the user's code has chosen in building it
        return network
