"""Slow and obvious versions, written from the definitions. They share no code with `worker`."""

import math

import torch
from torch.nn import functional as F
from torchvision.transforms.v2 import functional as transforms


class Network:
    """Takes the weights in the order in which they are used; a block's α comes before its convolutions."""

    def __init__(self, config, state):
        self.config = config
        self.weights = [x.clone().contiguous().requires_grad_() for name, x in state.items() if _is_weight(name)]
        self.means = [x.clone() for name, x in state.items() if name.endswith("running_mean")]
        self.variances = [x.clone() for name, x in state.items() if name.endswith("running_var")]

    def __call__(self, x, training=False):
        weights, statistics = iter(self.weights), zip(self.means, self.variances, strict=True)

        def conv(x, stride=1):
            return F.conv2d(x, next(weights), stride=stride, padding=1)

        def norm(x):
            return F.batch_norm(x, *next(statistics), training=training)

        if self.config.model == "mlp":
            x = x.movedim(1, -1).reshape(len(x), -1)
            for _ in range(1 + self.config.depth):
                x = F.relu(x @ next(weights).T)
            return x @ next(weights).T

        skipinit = self.config.model == "skipinit"
        x = conv(x) if skipinit else F.relu(norm(conv(x)))
        for stage in range(3):
            for block in range(self.config.depth if skipinit else math.ceil(1.5 * self.config.depth)):
                stride, shortcut = 1, x
                if stage > 0 and block == 0:
                    stride, shortcut = 2, F.avg_pool2d(x, 1, stride=2)
                    shortcut = torch.cat([shortcut, torch.zeros_like(shortcut)], dim=1)
                if skipinit:
                    x = shortcut + next(weights) * conv(F.relu(conv(F.relu(x), stride)))
                else:
                    x = F.relu(shortcut + norm(conv(F.relu(norm(conv(x, stride))))))
        return F.adaptive_avg_pool2d(F.relu(x), 1).flatten(1) @ next(weights).T

    def logits(self, inputs, training=False):
        """`inputs` is (examples, views, channels, height, width)."""
        each = self(torch.cat(list(inputs)), training)
        return torch.stack([views.mean(0) for views in each.split(inputs.shape[1])])


def _is_weight(name):
    return name.endswith(("weight", "alpha"))


def inputs(pixels, train_pixels, views=None, padding=0, dtype=torch.float32):
    """torchvision's pad, crop, flip and normalise, on uint8 images, as (examples, views, channels, height, width)."""
    images = torch.from_numpy(pixels).permute(0, 3, 1, 2)
    if views is None:
        images = images[:, None]
    else:
        pairs = zip(images, views.tolist(), strict=True)
        images = torch.stack([torch.stack([_view(image, padding, *v) for v in own]) for image, own in pairs])
    mean, deviation = (list(moment(axis=(0, 1, 2)) / 255) for moment in (train_pixels.mean, train_pixels.std))
    return transforms.normalize(images.double() / 255, mean, deviation).to(dtype)


def _view(image, padding, down, right, flipped):
    crop = transforms.crop(transforms.pad(image, [padding]), padding + down, padding + right, *image.shape[1:])
    return transforms.horizontal_flip(crop) if flipped else crop


class SGLD:
    def __init__(self, weights, lr, temperature, examples):
        self.weights, self.lr, self.temperature, self.examples = weights, lr, temperature, examples
        self.squares = [torch.ones_like(weight) for weight in weights]

    @torch.no_grad()
    def step(self, gradients, noises):
        for weight, v, g, noise in zip(self.weights, self.squares, gradients, noises, strict=True):
            v.copy_(0.95 * v + 0.05 * g**2)
            p = (v + 1e-8) ** -0.5
            weight += -self.lr / 2 * p * g + (self.lr * p * self.temperature / self.examples).sqrt() * noise


def example_gradients(network, inputs, labels):
    rows = []
    for views, label in zip(inputs, labels, strict=True):
        loss = F.cross_entropy(network.logits(views[None]), label[None])
        rows.append(torch.cat([part.flatten() for part in torch.autograd.grad(loss, network.weights)]))
    return torch.stack(rows).double()


@torch.no_grad()
def under_noise(network, inputs, labels, sigma, draws, generator):
    """The loss and the error on all of `inputs`, for each of `draws` fresh draws of noise."""
    clean, losses, errors = network.weights, [], []
    for _ in range(draws):
        network.weights = [weight + sigma * torch.randn(weight.shape, generator=generator) for weight in clean]
        logits = network(inputs)
        losses.append(F.cross_entropy(logits, labels))
        errors.append((logits.argmax(1) != labels).double().mean())
    network.weights = clean
    return torch.stack(losses), torch.stack(errors)


def pac_bayes_sigma(network, inputs, labels, generator):
    """15 halvings × 10 draws × the training set."""
    own_error = (network(inputs).argmax(1) != labels).double().mean()
    low, high = 0.0, 2.0
    for _ in range(15):
        sigma = (low + high) / 2
        _, errors = under_noise(network, inputs, labels, sigma, 10, generator)
        low, high = (sigma, high) if errors.mean() - own_error <= 0.1 else (low, sigma)
    return (low + high) / 2
