"""Copies of a run's network for the built-in measures. Each refuses a network that would give a wrong number.

In all of them θ, the trainable weights, leaves out those that no output depends on.
"""

from collections.abc import Sequence

from torch import nn

from gensweep.errors import Undefined
from gensweep.worker.measures.inspection.usage import Usage, find_usage
from gensweep.worker.measures.sharing import shared
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.networks import trainable

NAMES_SHOWN = 4


def copy_for_weights(run: TrainedRun, moment: str = "final") -> nn.Module:
    """θ is the same weights at every moment: those that the final network uses."""
    return _without_unused(run.working_copy(moment), unused_weights(run))


def copy_for_outputs(run: TrainedRun, moment: str = "final") -> nn.Module:
    """Each example has one output, in a batch of any size."""
    require_own_outputs(run, moment)
    _require_no_cache(run, moment)
    return _without_unused(run.working_copy(moment), _usage(run, moment).unused)


def copy_for_example_gradients(run: TrainedRun, moment: str = "final") -> nn.Module:
    require_own_outputs(run, moment)
    return copy_for_batch_gradients(run, moment)


def copy_for_batch_gradients(run: TrainedRun, moment: str = "final") -> nn.Module:
    """An example's output may depend on its batch."""
    _require_repeatable(run, moment)
    _require_no_cache(run, moment)
    found = _usage(run, moment)
    if found.backward_error:
        raise Undefined(f"the network's backward pass fails in evaluation mode ({found.backward_error})")
    if found.detached:
        run.notes.add(f"no gradient reaches {listed(found.detached)}, so the measures take that gradient as zero")
    return _without_unused(_differentiable_copy(run, moment), found.unused)


def require_own_outputs(run: TrainedRun, moment: str = "final") -> None:
    """For whatever takes the data a slice at a time, or speaks of one example's loss."""
    _require_repeatable(run, moment)
    if run.behaviour(moment).depends_on_batch:
        raise Undefined("an example's output depends on its batch, even in evaluation mode")


def unused_weights(run: TrainedRun) -> tuple[str, ...]:
    """For counts and norms, which they would change. So the run's note names them."""
    if unused := _usage(run, "final").unused:
        _require_no_cache(run, "final")  # behind which a weight only seems to be unused
        run.notes.add(f"the measures leave out {listed(unused)}, which no output in evaluation mode depends on")
    return unused


@shared
def _usage(run: TrainedRun, moment: str) -> Usage:
    return Usage() if run.is_plain(moment) else find_usage(_differentiable_copy(run, moment), *run.splits.values())


def _require_repeatable(run: TrainedRun, moment: str) -> None:
    if run.behaviour(moment).is_random:
        raise Undefined("the network's output changes from one pass to the next, even in evaluation mode")


def _require_no_cache(run: TrainedRun, moment: str) -> None:
    if run.behaviour(moment).caches_weights:
        raise Undefined("the network caches or rewrites its weights in a forward pass, and so misses a change to them")


def _differentiable_copy(run: TrainedRun, moment: str) -> nn.Module:
    network = run.working_copy(moment)
    for layer in network.modules():
        if isinstance(layer, nn.RNNBase):  # cuDNN has no backward pass in evaluation mode; only dropout differs
            layer.training, layer.dropout = True, 0.0
    return network


def _without_unused(network: nn.Module, unused: Sequence[str]) -> nn.Module:
    for name in unused:
        network.get_parameter(name).requires_grad_(False)
    if not trainable(network):
        raise Undefined("in evaluation mode, the network's output depends on none of its trainable weights")
    if any(weight.is_complex() for weight in trainable(network)):
        raise Undefined("it is not defined for a network with complex weights")
    return network


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more
