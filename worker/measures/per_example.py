"""gᵢ, the gradient of example i's loss, for many examples at once and in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap
from torch.nn import functional as F

from gensweep.worker.data.examples import Examples
from gensweep.worker.evaluation import averaged_outputs
from gensweep.worker.measures.layerwise import Sums
from gensweep.worker.measures.usage import gradients_of
from gensweep.worker.memory import fitting_batch
from gensweep.worker.networks import trainable
from gensweep.worker.networks.user_network import is_refusal

GRADIENT_BYTES = {"cpu": 64 << 20, "cuda": 2 << 30}  # of per-example gradients held at a time
MOST_IMAGES = {"cpu": 64, "cuda": 512}  # more are no faster

Loss = Callable[[Tensor, Tensor], Tensor]  # of the logits and labels of a batch of one


def example_gradients(
    network: nn.Module,
    examples: Examples,
    index: Tensor,
    looped: bool = False,
    loss: Loss = F.cross_entropy,
    names: Sequence[str] | None = None,
) -> Iterator[list[Tensor]]:
    """For one chunk of `index` after another, the gradients of each weight, or of `names`, as (examples, its size)."""
    weights: dict[str, Tensor] = {
        n: w for n, w in network.named_parameters() if (n in names if names else w.requires_grad)
    }

    def loss_at(weights: dict[str, Tensor], views: Tensor, label: Tensor) -> Tensor:
        return loss(averaged_outputs(partial(functional_call, network, weights), views[None]), label[None])

    kind = examples.device.type
    fitting = 1 if looped else GRADIENT_BYTES[kind] // sum(weight.nbytes for weight in weights.values())
    most = min(fitting * examples.view_count, MOST_IMAGES[kind])
    for inputs, labels in examples.batches(fitting_batch(network, examples, most, backward=True, copies=2), index):
        if looped:
            value = loss(averaged_outputs(network, inputs), labels)
            gradients = gradients_of(value, list(weights.values()))
        else:
            with torch.no_grad():  # which `grad` overrides for itself alone
                gradients = list(vmap(grad(loss_at), in_dims=(None, 0, 0))(weights, inputs, labels).values())
        yield [gradient.reshape(len(labels), -1) for gradient in gradients]


def why_not_vectorised(network: nn.Module, examples: Examples) -> str | None:
    """A failed try may leave `network` unusable."""
    index = torch.zeros(2, dtype=torch.long, device=examples.device)

    def first_gradient(looped: bool) -> Tensor:
        # Of a logit: the loss's gradient is mostly rounding on an example that is fitted well.
        return torch.cat([part[0] for part in next(example_gradients(network, examples, index, looped, F.nll_loss))])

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
