"""Work on the examples' gradients of any function of the outputs, by the fastest path that is right for the network."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from torch import Tensor, nn

from gensweep.worker.data.examples import Examples
from gensweep.worker.measures.example_gradients.layer_gradients import Formed, Gradients
from gensweep.worker.measures.example_gradients.layer_rules import NotLayerwise
from gensweep.worker.measures.example_gradients.layerwise import layerwise_gradients, why_not_layerwise
from gensweep.worker.measures.example_gradients.per_example import example_gradients
from gensweep.worker.measures.gradients import needs_loop
from gensweep.worker.measures.inspection.copies import copy_for_example_gradients
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.networks import trainable

T = TypeVar("T")


@dataclass(frozen=True)
class GradientPath:
    network: nn.Module
    is_layerwise: bool
    is_looped: bool = False

    def gradients(self, examples: Examples, index: Tensor, take: Callable[[Gradients], T]) -> Iterator[list[T]]:
        """What `take` makes of each weight's gradients of the examples' loss, a chunk of `index` at a time."""
        if self.is_layerwise:
            yield from layerwise_gradients(self.network, examples, index, take)
            return
        weights = trainable(self.network)
        for chunk in example_gradients(self.network, examples, index, self.is_looped):
            yield [take(Formed(weight, part[:, None])) for weight, part in zip(weights, chunk, strict=True)]


def by_fastest_path(run: TrainedRun, moment: str, work: Callable[[GradientPath], T]) -> T:
    """`work` starts again if the layerwise path fails on the way."""
    network = copy_for_example_gradients(run, moment)
    if why_not_layerwise(network, run.train, run.sample(run.train, None, "gradient examples")) is None:
        with suppress(NotLayerwise):
            return work(GradientPath(network, is_layerwise=True))
    network = copy_for_example_gradients(run, moment)  # a failed pass may have left the other unusable
    return work(GradientPath(network, is_layerwise=False, is_looped=needs_loop(run, moment)))
