"""gᵢ, the gradient of example i's loss, for many examples at once and in bounded memory."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap
from torch.nn import functional as F

from worker.data.examples import Examples
from worker.evaluation import averaged_logits

GRADIENT_BYTES = {"cpu": 64 << 20, "cuda": 2 << 30}  # of per-example gradients held at a time
MOST_IMAGES = {"cpu": 64, "cuda": 512}  # which bounds the activations


def example_gradients(network: nn.Module, examples: Examples, index: Tensor) -> Iterator[list[Tensor]]:
    """For one chunk of `index` after another, each parameter's gradients as (examples, its size)."""
    weights = {name: weight.detach() for name, weight in network.named_parameters()}

    def loss(weights: dict[str, Tensor], views: Tensor, label: Tensor) -> Tensor:
        logits = averaged_logits(lambda images: functional_call(network, weights, (images,)), views[None])
        return F.cross_entropy(logits, label[None])

    kind = examples.device.type
    fitting = GRADIENT_BYTES[kind] // sum(weight.nbytes for weight in weights.values())
    for inputs, labels in examples.batches(min(fitting * examples.view_count, MOST_IMAGES[kind]), index):
        gradients = vmap(grad(loss), in_dims=(None, 0, 0))(weights, inputs, labels)
        yield [gradient.reshape(len(labels), -1) for gradient in gradients.values()]


def per_example_sums(network: nn.Module, examples: Examples, index: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """For one chunk after another, each ‖gᵢ‖² and the flat Σgᵢ. Slower than `layerwise_sums`, but for any layers."""
    for chunk in example_gradients(network, examples, index):
        norms = torch.stack([part.norm(dim=1) for part in chunk])
        yield norms.double().square().sum(0), torch.cat([part.sum(0) for part in chunk])
