"""gᵢ, the gradient of example i's loss, for many examples at once and in bounded memory."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from gensweep.worker.data.examples import Examples
from gensweep.worker.inputs import Inputs, averaged_outputs, map_inputs
from gensweep.worker.measures.example_gradients.layer_gradients import Sums
from gensweep.worker.measures.inspection.usage import gradients_of
from gensweep.worker.memory import fitting_batch
from gensweep.worker.networks import trainable
from gensweep.worker.networks.user_network import is_refusal
from gensweep.worker.task import Loss

GRADIENT_BYTES = {"cpu": 64 << 20, "cuda": 2 << 30}  # of per-example gradients held at a time
MOST_EXAMPLES = {"cpu": 64, "cuda": 512}  # more are no faster


def example_gradients(
    network: nn.Module,
    examples: Examples,
    index: Tensor,
    looped: bool = False,
    loss: Loss | None = None,
    names: Sequence[str] | None = None,
) -> Iterator[list[Tensor]]:
    """For one chunk of `index` after another, the gradients of each weight, or of `names`, as (examples, its size).

    They are those of the task's loss, unless another is given.
    """
    losses = loss or examples.task.losses
    weights: dict[str, Tensor] = {
        n: w for n, w in network.named_parameters() if (n in names if names else w.requires_grad)
    }

    places = _places(network, weights)

    def loss_at(weights: dict[str, Tensor], views: Inputs, target: Tensor) -> Tensor:
        def with_weights(*arguments: Tensor, **named: Tensor) -> Any:
            placed = {place: weights[name] for place, name in places.items()}
            return functional_call(network, placed, arguments, named, tie_weights=False)

        return losses(
            averaged_outputs(with_weights, map_inputs(lambda tensor: tensor[None], views)), target[None]
        ).sum()

    kind = examples.device.type
    fitting = 1 if looped else GRADIENT_BYTES[kind] // sum(weight.nbytes for weight in weights.values())
    most = min(fitting * examples.view_count, MOST_EXAMPLES[kind])
    for inputs, targets in examples.batches(fitting_batch(network, examples, most, backward=True, copies=2), index):
        if looped:
            value = losses(averaged_outputs(network, inputs), targets).sum()
            gradients = gradients_of(value, list(weights.values()))
        else:
            with torch.no_grad():  # which `grad` overrides for itself alone
                gradients = list(vmap(grad(loss_at), in_dims=(None, 0, 0))(weights, inputs, targets).values())
        yield [gradient.reshape(len(targets), -1) for gradient in gradients]


def _places(network: nn.Module, weights: dict[str, Tensor]) -> dict[str, str]:
    """Each module's attribute that holds one of the weights, with that weight's name.

    torch's own tying would swap a module that is in two places twice, and then fail to put its weights back.
    """
    names = {weight: name for name, weight in weights.items()}
    return {
        place: names[weight]
        for prefix, module in network.named_modules()
        for place, weight in module.named_parameters(prefix, recurse=False, remove_duplicate=False)
        if weight in names
    }


def why_not_vectorised(network: nn.Module, examples: Examples) -> str | None:
    """A failed try may leave `network` unusable."""
    index = torch.zeros(2, dtype=torch.long, device=examples.device)

    def probe(outputs: Tensor, targets: Tensor) -> Tensor:
        """An output, as the loss's gradient is mostly rounding on a well-fitted example. The loss must run too."""
        return 0 * examples.task.losses(outputs, targets) + outputs.reshape(len(outputs), -1).amax(1)

    def first_gradient(looped: bool) -> Tensor:
        return torch.cat([part[0] for part in next(example_gradients(network, examples, index, looped, probe))])

    expected = first_gradient(looped=True)
    try:
        found = first_gradient(looped=False)
    except Exception as error:
        if not is_refusal(error):
            raise
        return str(error).strip().partition("\n")[0].partition(". ")[0]
    if (found - expected).norm() > 0.01 * expected.norm():  # it misses weights that are also kept in a plain list
        return "torch.func gives other gradients than a backward pass"
    return None


def per_example_sums(network: nn.Module, examples: Examples, index: Tensor, looped: bool = False) -> Iterator[Sums]:
    """For one chunk after another. Slower than `layerwise_sums`, but for any layers."""
    weights = [weight.detach().flatten() for weight in trainable(network)]
    for chunk in example_gradients(network, examples, index, looped):
        norms = torch.stack([part.norm(dim=1) for part in chunk])
        along = torch.stack([part @ weight for part, weight in zip(chunk, weights, strict=True)])
        yield Sums(norms.double().square().sum(0), torch.cat([part.sum(0) for part in chunk]), along.double().sum(0))
