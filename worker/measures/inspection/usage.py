"""Which of a network's weights its output depends on, in evaluation mode, and which of them a gradient reaches."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gensweep.worker.data.examples import Examples
from gensweep.worker.evaluation import for_each_example
from gensweep.worker.inputs import outputs_of
from gensweep.worker.measures.inspection.behaviour import changed, noise_like
from gensweep.worker.networks.user_network import is_refusal
from gensweep.worker.seeds import seeded
from gensweep.worker.tracebacks import describe_error

FEW, MANY = 4, 256  # examples that clear most weights of suspicion, before the whole sets are tried


class Usage(NamedTuple):
    """Weights by name. The defaults are those of an ordinary network."""

    unused: tuple[str, ...] = ()  # no output depends on them
    detached: tuple[str, ...] = ()  # trainable, and outputs depend on them, but no gradient reaches them
    backward_error: str | None = None


def find_usage(network: nn.Module, train: Examples, *others: Examples) -> Usage:
    """A weight that gets no gradient may still be used, under `no_grad` or by other examples. So it is changed."""
    weights = {name: weight for name, weight in network.named_parameters() if weight.is_floating_point()}
    few, many = (replace(train.first(count), views=None) for count in (FEW, MANY))
    error = _try_backward(network, few)
    suspects = [name for name, weight in weights.items() if weight.grad is None]
    network.zero_grad()
    unused = _without_effect(network, suspects, few)
    detached = [name for name in suspects if name not in unused and weights[name].requires_grad]
    for examples in (many, train, *others):
        unused = _without_effect(network, unused, examples)
    return Usage(tuple(unused), tuple(detached), error)


def gradients_of(loss: Tensor, weights: Sequence[Tensor], retain_graph: bool = False) -> list[Tensor]:
    """Zero for a weight that the loss does not reach. By `backward`, since a reentrant checkpoint refuses `grad`."""
    for weight in weights:
        weight.grad = None
    loss.backward(retain_graph=retain_graph)
    return [torch.zeros_like(weight) if weight.grad is None else weight.grad.to_dense() for weight in weights]


def _try_backward(network: nn.Module, examples: Examples) -> str | None:
    try:
        with seeded(0, examples.device), torch.enable_grad():
            outputs_of(network, examples.first_inputs(len(examples))).sum().backward()
    except Exception as error:
        if not is_refusal(error):
            raise
        return describe_error(error)
    return None


@torch.no_grad()
def _without_effect(network: nn.Module, names: list[str], examples: Examples) -> list[str]:
    """Those of the weights that can be changed without changing any of these examples' outputs."""
    if not names:
        return []
    weights, draws = dict(network.named_parameters()), torch.Generator().manual_seed(0)

    def outputs() -> Tensor:
        with seeded(0, examples.device):
            return for_each_example(_projection, network, examples, join_last=True)[0]

    expected = outputs()
    allowed = 10 * (outputs() - expected).abs().max()  # zero, unless a kernel adds in any order

    def search(group: list[str]) -> list[str]:
        chosen = [weights[name] for name in group]
        with changed(chosen, (weight + noise_like(weight, draws) for weight in chosen)):
            if (outputs() - expected).abs().max() <= allowed:
                return group
        half = len(group) // 2
        return search(group[:half]) + search(group[half:]) if half else []

    return search(names)


def _projection(outputs: Tensor, _: Tensor) -> list[Tensor]:
    """One number an example, which changes with any of its outputs. All of a language model's would not fit."""
    rows = outputs.reshape(len(outputs), -1).double().nan_to_num(0, 0, 0)
    return [rows @ torch.arange(1, rows.shape[1] + 1).double().sin().to(rows.device)]
