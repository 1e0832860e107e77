"""Each example's part in the trace of the Gauss-Newton matrix.

It is E‖JᵀR·mix‖² for random signs as the mix (see `likelihoods`). That is a gradient's squared norm, so one backward
pass gives every example a probe of its own.
"""

from contextlib import suppress

import torch
from torch import Tensor

from gensweep.worker.data.examples import Examples
from gensweep.worker.inputs import outputs_of
from gensweep.worker.measures.curvature.sampling import doubt, shares_of, uniform
from gensweep.worker.measures.example_gradients.layer_rules import NotLayerwise
from gensweep.worker.measures.example_gradients.layerwise import layerwise_sums, why_not_layerwise
from gensweep.worker.measures.example_gradients.likelihoods import (
    Gaussian,
    likelihood_of,
    random_mixes,
    with_root_as_loss,
)
from gensweep.worker.measures.example_gradients.per_example import per_example_sums
from gensweep.worker.measures.gradients import needs_loop
from gensweep.worker.measures.inspection.copies import copy_for_example_gradients
from gensweep.worker.measures.sharing import shared
from gensweep.worker.measures.trained_run import TrainedRun


class ExampleTraces:
    """A user's own loss counts as the squared error, which serves only to find the examples with steep outputs."""

    def __init__(self, run: TrainedRun) -> None:
        self.run, self.network = run, copy_for_example_gradients(run)
        self.is_layerwise = why_not_layerwise(self.network, run.train, run.sample(run.train, None, "traces")) is None
        with torch.no_grad():
            outputs = outputs_of(self.network, run.train.first_inputs(1))
        is_known = run.train.task.has_built_in_loss
        self.likelihood = likelihood_of(run, outputs) if is_known else Gaussian(outputs.numel(), 0, 0.0)

    def draw(self, index: Tensor, *labels: object) -> Tensor:
        """An estimate without bias for each of these examples."""
        mixes = random_mixes(self.run, self.likelihood.columns, *labels)
        examples = with_root_as_loss(self.run.train, self.likelihood, mixes)
        return self._squared_norms(examples, index) * self.likelihood.loss_scales(index)

    def _squared_norms(self, examples: Examples, index: Tensor) -> Tensor:
        if self.is_layerwise:
            with suppress(NotLayerwise):
                return torch.cat([sums.squares for sums in layerwise_sums(self.network, examples, index)])
            self.is_layerwise = False
        network = copy_for_example_gradients(self.run)  # an earlier pass may have left the other unusable
        chunks = per_example_sums(network, examples, index, needs_loop(self.run, "final"))
        return torch.cat([sums.squares for sums in chunks])


@shared
def importance(run: TrainedRun) -> Tensor:
    """Mostly each example's trace, so that no sample misses one that is far more curved than the rest."""
    traces = ExampleTraces(run).draw(torch.arange(len(run.train), device=run.train.device), "importance")
    return 0.6 * shares_of(traces) + 0.35 * doubt(run) + 0.05 * uniform(run)
