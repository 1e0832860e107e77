"""Measures by a plain loop over examples, written from their definitions. It shares no code with gensweep."""

import copy

import numpy as np
import torch
from torch.nn import functional as F


def call(model, inputs):
    returned = model(**inputs) if isinstance(inputs, dict) else model(inputs)
    return getattr(returned, "logits", returned)


def each_example(model, inputs, targets, loss=F.cross_entropy):
    """Each example's outputs and flat gradient. `loss` gives a batch's mean."""
    model = copy.deepcopy(model).eval()
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    for i in range(len(targets)):
        one = (
            {key: value[i : i + 1] for key, value in inputs.items()} if isinstance(inputs, dict) else inputs[i : i + 1]
        )
        outputs = call(model, one)
        gradients = torch.autograd.grad(loss(outputs.double(), targets[i : i + 1]), weights)
        yield outputs.detach()[0], torch.cat([gradient.flatten() for gradient in gradients]).double()


def by_a_loop(model, inputs, targets, loss=F.cross_entropy):
    theta = torch.cat([weight.detach().flatten() for weight in model.parameters() if weight.requires_grad]).double()
    total, squares, along, margins = torch.zeros_like(theta), [], [], []
    for (outputs, gradient), target in zip(each_example(model, inputs, targets, loss), targets, strict=True):
        total += gradient
        squares.append(float(gradient @ gradient))
        along.append(float(gradient @ theta))
        if not target.is_floating_point() and not target.ndim:
            margins.append(float(outputs[target] - torch.cat([outputs[:target], outputs[target + 1 :]]).max()))
    values = {
        "final_grad_variance": np.mean(squares) - float(total @ total) / len(targets) ** 2,
        "fisher_rao_norm": np.sqrt(np.mean(np.square(along))),
    }
    return values | ({"margin": np.quantile(margins, 0.05)} if margins else {})


def mean_cosine(model, inputs, targets, loss=F.cross_entropy):
    units = F.normalize(torch.stack([gradient for _, gradient in each_example(model, inputs, targets, loss)]))
    return float(((units @ units.T).sum() - len(units)) / len(units) / (len(units) - 1))
