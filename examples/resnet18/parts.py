"""A network and a measure of one's own."""

import torch
import torchvision


def resnet18(shape, classes, zero_init_residual=False):
    network = torchvision.models.resnet18(num_classes=classes, zero_init_residual=zero_init_residual)
    network.conv1 = torch.nn.Conv2d(shape[0], 64, 3, padding=1, bias=False)  # for small images
    return network


def output_entropy(run, temperature=1.0):
    """The mean entropy of the network's predictions on its training set."""
    network, entropies = run.network(), []
    with torch.no_grad():
        for images, _ in run.batches("train"):
            log_probabilities = (network(images) / temperature).log_softmax(1)
            entropies.append(-(log_probabilities.exp() * log_probabilities).sum(1))
    return torch.cat(entropies).mean()
