"""Whether a network gives each example one output, whatever its batch. Layers' types cannot tell, so it is tried."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from gensweep.worker.inputs import Inputs, as_outputs, copy_of, count_of, map_inputs, outputs_of, rows_of, tensors_of
from gensweep.worker.networks import trainable
from gensweep.worker.networks.user_network import is_refusal
from gensweep.worker.seeds import next_draws, seeded

LEAST_EXAMPLES, MOST_EXAMPLES = 4, 128
FEW = 5  # examples that are tried one by one
REPEATS = 100  # for a network that draws random numbers, and may use them only now and then
GATE_NOISE = 0.01  # on the weights, to open a branch that a weight of zero shuts
ROUNDING_NOISE = 1e-6  # relative; about ten times float32's rounding
# Shares of the largest output that count as rounding. Another size of batch may get another kernel.
SAME_KERNELS, OTHER_KERNELS = 1e-5, 1e-3


class Behaviour(NamedTuple):
    """In evaluation mode. The defaults are those of an ordinary network."""

    is_random: bool = False  # the same batch gives other outputs the next time
    depends_on_batch: bool = False
    fails_alone: bool = False  # it raises or goes wrong on a batch of one, as after `squeeze()`
    caches_weights: bool = False  # it keeps what its first pass made of the weights, and misses a change to them


@torch.no_grad()
def try_network(make_copy: Callable[[], nn.Module], inputs: Inputs) -> Behaviour:
    """At its weights, and near them: a branch that is shut still has a gradient, and weight noise opens it."""
    network = make_copy()
    here = _try(network, inputs)
    with with_noise(network):
        of_used_copy = _outputs(network, inputs)
    network = make_copy()
    with with_noise(network):
        of_new_copy = _outputs(network, inputs)
        near = _try(network, inputs)
    found = Behaviour(*(first or second for first, second in zip(here, near, strict=True)))
    if found.is_random or of_new_copy is None:
        return found
    change = _distances(of_used_copy, of_new_copy).max().item()
    return found._replace(caches_weights=change > SAME_KERNELS * _largest(of_new_copy))


def pair_lone_examples(network: nn.Module) -> None:
    """From now on, the network gets a single example twice, and its second output is dropped."""
    is_paired = False

    def pair(_: nn.Module, arguments: tuple, named: dict[str, Tensor]) -> tuple[tuple, dict] | None:
        nonlocal is_paired
        is_paired = count_of(named or arguments[0]) == 1
        return tree_map_only(Tensor, lambda x: torch.cat([x, x]), (arguments, named)) if is_paired else None

    network.register_forward_pre_hook(pair, prepend=True, with_kwargs=True)
    network.register_forward_hook(lambda _, inputs, returned: as_outputs(returned)[:1] if is_paired else None)


@contextmanager
def changed(weights: Sequence[Tensor], values: Iterator[Tensor]) -> Iterator[None]:
    """Gives the weights these values for a while."""
    saved = [weight.detach().clone() for weight in weights]
    try:
        for weight, value in zip(weights, values, strict=True):
            weight.detach().copy_(value)
        yield
    finally:
        for weight, value in zip(weights, saved, strict=True):
            weight.detach().copy_(value)


def noise_like(tensor: Tensor, draws: torch.Generator) -> Tensor:
    """Drawn on the CPU, so that every device is tried alike."""
    return torch.randn(tensor.shape, generator=draws).to(tensor)


def with_noise(network: nn.Module) -> AbstractContextManager[None]:
    weights, draws = trainable(network), torch.Generator().manual_seed(1)
    return changed(weights, (weight + GATE_NOISE * noise_like(weight, draws) for weight in weights))


def _try(network: nn.Module, inputs: Inputs) -> Behaviour:
    outputs, draws = _outputs(network, inputs), torch.Generator().manual_seed(0)
    if outputs is None:  # nothing to compare with
        return Behaviour()
    size = _largest(outputs)
    if _distances(_outputs(network, inputs), outputs).max() > SAME_KERNELS * size:
        return Behaviour(
            is_random=True, fails_alone=_outputs(network, rows_of(inputs, slice(1))) is None
        )  # even under one seed
    rounding = 10 * _response_to_rounding(network, inputs, outputs, draws)
    tight, loose = SAME_KERNELS * size + rounding, OTHER_KERNELS * size + rounding

    is_random = _depends_on_seed(network, inputs, outputs, tight)
    depends_on_batch = _depends_on_other_examples(network, inputs, outputs, tight, draws)
    if not is_random:  # or another size or order would deal its random numbers out differently
        depends_on_batch = depends_on_batch or _depends_on_size_or_order(network, inputs, outputs, loose)
    if is_random or depends_on_batch:
        return Behaviour(is_random, depends_on_batch, fails_alone=_outputs(network, rows_of(inputs, slice(1))) is None)
    return Behaviour(fails_alone=bool(_one_by_one(network, inputs, outputs, copies=1).max() > loose))


def _response_to_rounding(network: nn.Module, inputs: Inputs, outputs: Tensor, draws: torch.Generator) -> float:
    """How far a typical example's outputs move when the last digits change: far, in a deep network."""

    def jittered(tensor: Tensor) -> Tensor:
        return tensor * (1 + ROUNDING_NOISE * noise_like(tensor, draws)) if tensor.is_floating_point() else tensor

    weights = trainable(network)
    with changed(weights, map(jittered, weights)):
        return _distances(_outputs(network, map_inputs(jittered, inputs)), outputs).nan_to_num(posinf=0).median().item()


def _depends_on_seed(network: nn.Module, inputs: Inputs, outputs: Tensor, allowed: float) -> bool:
    with seeded(0, outputs.device):
        untouched = next_draws(outputs.device)
    with seeded(0, outputs.device):
        outputs_of(network, copy_of(inputs))
        if next_draws(outputs.device) == untouched:
            return False
    return any(_distances(_outputs(network, inputs, seed), outputs).max() > allowed for seed in range(1, REPEATS))


def _depends_on_other_examples(
    network: nn.Module, inputs: Inputs, outputs: Tensor, allowed: float, draws: torch.Generator
) -> bool:
    """Half of the examples keep their places, and the rest become copies of one. So the kernels stay the same."""
    half = (torch.randperm(count_of(inputs), generator=draws) % 2 == 0).to(outputs.device)
    places = torch.arange(len(half), device=half.device)
    for kept in (half, ~half):
        batch = rows_of(inputs, torch.where(kept, places, places[kept][:1]))
        if _distances(_outputs(network, batch), outputs)[kept].max() > allowed:
            return True
    return False


def _depends_on_size_or_order(network: nn.Module, inputs: Inputs, outputs: Tensor, allowed: float) -> bool:
    """By the median example, since other rounding may tip a few over a threshold."""
    half = max(2, count_of(inputs) // 2)
    trials = [
        _distances(_outputs(network, map_inputs(lambda tensor: tensor.roll(1, 0), inputs)), outputs.roll(1, 0)),
        _distances(_outputs(network, rows_of(inputs, slice(-half, None))), outputs[-half:]),
        _one_by_one(network, inputs, outputs, copies=2),
    ]
    return any(distances.median() > allowed for distances in trials)


def _one_by_one(network: nn.Module, inputs: Inputs, outputs: Tensor, copies: int) -> Tensor:
    """The distances of a few examples' outputs, each from a batch of its own copies."""
    batches = (rows_of(inputs, torch.full((copies,), i, device=outputs.device)) for i in range(min(FEW, len(outputs))))
    return torch.stack([_distances(_outputs(network, b), outputs[i : i + 1])[0] for i, b in enumerate(batches)])


def _outputs(network: nn.Module, inputs: Inputs, seed: int = 0) -> Tensor | None:
    """None if the network fails on this batch. What is not finite becomes zero."""
    try:
        with seeded(seed, tensors_of(inputs)[0].device):
            outputs = outputs_of(network, copy_of(inputs))
    except Exception as error:
        if not is_refusal(error):
            raise
        return None
    if not outputs.ndim or len(outputs) != count_of(inputs):
        return None
    return outputs.reshape(len(outputs), -1).double().nan_to_num(0, 0, 0)


def _largest(outputs: Tensor) -> float:
    """Of those that differ between examples, which leaves out a class that is masked by -1e9."""
    return outputs.where(outputs != outputs[0], 0).abs().max().item()


def _distances(found: Tensor | None, expected: Tensor) -> Tensor:
    """The greatest change of an output, for each example; infinite where the network failed."""
    if found is None or found.shape[1] != expected.shape[1]:
        return torch.full_like(expected[:, 0], torch.inf)
    return (found - expected).abs().amax(1)
