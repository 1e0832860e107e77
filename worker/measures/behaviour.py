"""Whether a network gives each image one output, whatever its batch. Layers' types cannot tell, so it is tried."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gensweep.worker.networks import trainable
from gensweep.worker.networks.user_network import is_refusal
from gensweep.worker.seeds import next_draws, seeded

LEAST_IMAGES, MOST_IMAGES = 4, 128
FEW = 5  # images that are tried one by one
REPEATS = 100  # for a network that draws random numbers, and may use them only now and then
GATE_NOISE = 0.01  # on the weights, to open a branch that a weight of zero shuts
ROUNDING_NOISE = 1e-6  # relative; about ten times float32's rounding
# Shares of the largest logit that count as rounding. Another size of batch may get another kernel.
SAME_KERNELS, OTHER_KERNELS = 1e-5, 1e-3


class Behaviour(NamedTuple):
    """In evaluation mode. The defaults are those of an ordinary network."""

    is_random: bool = False  # the same batch gives other outputs the next time
    depends_on_batch: bool = False
    fails_alone: bool = False  # it raises or goes wrong on a batch of one, as after `squeeze()`
    caches_weights: bool = False  # it keeps what its first pass made of the weights, and misses a change to them


@torch.no_grad()
def try_network(make_copy: Callable[[], nn.Module], images: Tensor) -> Behaviour:
    """At its weights, and near them: a branch that is shut still has a gradient, and weight noise opens it."""
    network = make_copy()
    here = _try(network, images)
    with _with_noise(network):
        of_used_copy = _logits(network, images)
    network = make_copy()
    with _with_noise(network):
        of_new_copy = _logits(network, images)
        near = _try(network, images)
    found = Behaviour(*(first or second for first, second in zip(here, near, strict=True)))
    if found.is_random or of_new_copy is None:
        return found
    change = _distances(of_used_copy, of_new_copy).max().item()
    return found._replace(caches_weights=change > SAME_KERNELS * _largest(of_new_copy))


def pair_lone_examples(network: nn.Module) -> None:
    """From now on, the network gets a single image twice, and its second output is dropped."""
    is_paired = False

    def pair(_: nn.Module, inputs: tuple[Tensor]) -> Tensor | None:
        nonlocal is_paired
        is_paired = len(inputs[0]) == 1
        return torch.cat([inputs[0], inputs[0]]) if is_paired else None

    network.register_forward_pre_hook(pair, prepend=True)
    network.register_forward_hook(lambda _, inputs, logits: logits[:1] if is_paired else None)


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


def _with_noise(network: nn.Module) -> AbstractContextManager[None]:
    weights, draws = trainable(network), torch.Generator().manual_seed(1)
    return changed(weights, (weight + GATE_NOISE * noise_like(weight, draws) for weight in weights))


def _try(network: nn.Module, images: Tensor) -> Behaviour:
    logits, draws = _logits(network, images), torch.Generator().manual_seed(0)
    if logits is None:  # nothing to compare with
        return Behaviour()
    size = _largest(logits)
    if _distances(_logits(network, images), logits).max() > SAME_KERNELS * size:
        return Behaviour(is_random=True, fails_alone=_logits(network, images[:1]) is None)  # even under one seed
    rounding = 10 * _response_to_rounding(network, images, logits, draws)
    tight, loose = SAME_KERNELS * size + rounding, OTHER_KERNELS * size + rounding

    is_random = _depends_on_seed(network, images, logits, tight)
    depends_on_batch = _depends_on_other_images(network, images, logits, tight, draws)
    if not is_random:  # or another size or order would deal its random numbers out differently
        depends_on_batch = depends_on_batch or _depends_on_size_or_order(network, images, logits, loose)
    if is_random or depends_on_batch:
        return Behaviour(is_random, depends_on_batch, fails_alone=_logits(network, images[:1]) is None)
    return Behaviour(fails_alone=bool(_one_by_one(network, images, logits, copies=1).max() > loose))


def _response_to_rounding(network: nn.Module, images: Tensor, logits: Tensor, draws: torch.Generator) -> float:
    """How far a typical image's logits move when the last digits change: far, in a deep or half-precision network."""

    def jittered(tensor: Tensor) -> Tensor:
        return tensor * (1 + ROUNDING_NOISE * noise_like(tensor, draws))

    weights = trainable(network)
    with changed(weights, map(jittered, weights)):
        return _distances(_logits(network, jittered(images)), logits).nan_to_num(posinf=0).median().item()


def _depends_on_seed(network: nn.Module, images: Tensor, logits: Tensor, allowed: float) -> bool:
    with seeded(0, images.device):
        untouched = next_draws(images.device)
    with seeded(0, images.device):
        network(images.clone())
        if next_draws(images.device) == untouched:
            return False
    return any(_distances(_logits(network, images, seed), logits).max() > allowed for seed in range(1, REPEATS))


def _depends_on_other_images(
    network: nn.Module, images: Tensor, logits: Tensor, allowed: float, draws: torch.Generator
) -> bool:
    """Half of the images keep their places, and the rest become copies of one. The shapes, and so the kernels, stay."""
    half = (torch.randperm(len(images), generator=draws) % 2 == 0).to(images.device)
    for kept in (half, ~half):
        batch = torch.where(kept.view(-1, 1, 1, 1), images, images[kept][:1])
        if _distances(_logits(network, batch), logits)[kept].max() > allowed:
            return True
    return False


def _depends_on_size_or_order(network: nn.Module, images: Tensor, logits: Tensor, allowed: float) -> bool:
    """By the median image, since other rounding may tip a few over a threshold."""
    half = max(2, len(images) // 2)
    trials = [
        _distances(_logits(network, images.roll(1, 0)), logits.roll(1, 0)),
        _distances(_logits(network, images[-half:]), logits[-half:]),
        _one_by_one(network, images, logits, copies=2),
    ]
    return any(distances.median() > allowed for distances in trials)


def _one_by_one(network: nn.Module, images: Tensor, logits: Tensor, copies: int) -> Tensor:
    """The distances of a few images' logits, each from a batch of its own copies."""
    batches = (image.repeat(copies, 1, 1, 1) for image in images[:FEW])
    return torch.stack([_distances(_logits(network, b), logits[i : i + 1])[0] for i, b in enumerate(batches)])


def _logits(network: nn.Module, images: Tensor, seed: int = 0) -> Tensor | None:
    """None if the network fails on this batch. What is not finite becomes zero."""
    try:
        with seeded(seed, images.device):
            logits = network(images.clone())
    except Exception as error:
        if not is_refusal(error):
            raise
        return None
    if logits.ndim != 2 or len(logits) != len(images):
        return None
    return logits.double().nan_to_num(0, 0, 0)


def _largest(logits: Tensor) -> float:
    """Of those that differ between images, which leaves out a class that is masked by -1e9."""
    return logits.where(logits != logits[0], 0).abs().max().item()


def _distances(found: Tensor | None, expected: Tensor) -> Tensor:
    """The greatest change of a logit, for each image; infinite where the network failed."""
    if found is None or found.shape[1] != expected.shape[1]:
        return torch.full_like(expected[:, 0], torch.inf)
    return (found - expected).abs().amax(1)
