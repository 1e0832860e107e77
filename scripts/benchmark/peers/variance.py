"""The gradient variance, mean ‖gᵢ‖² − ‖mean gᵢ‖², beside BackPACK and `torch.func.vmap`."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from scripts.benchmark.peers.race import Race, taking_turns
from scripts.benchmark.peers.subjects import Pair, Subject, take
from scripts.benchmark.timing import seconds

# For each network and rival: the examples, and the batch sizes among which the rival's best is sought.
CASES: dict[str, dict[str, tuple[int, tuple[int, ...]]]] = {
    "convolutional": {"BackPACK": (16384, (32, 64, 128, 256, 512)), "`vmap`": (16384, (32, 64, 128, 256, 512))},
    "resnet18": {"BackPACK": (2048, (8, 64, 128, 256)), "`vmap`": (256, (2, 4, 8, 16))},
    "transformer": {"BackPACK": (8192, ()), "`vmap`": (8192, (32, 64, 128, 256, 512))},
}
NO_RULES = "it has no rule for attention, `LayerNorm` or a bare parameter"
Variance = Callable[[Pair, int], float]  # of the examples, in batches of that size


def races(subject: Subject, repeats: int) -> Iterator[Race]:
    for rival, find_ways in {"BackPACK": _backpack_ways, "`vmap`": _vmap_ways}.items():
        count, sizes = CASES[subject.name][rival]
        yield _race(subject.first(count), rival, find_ways(subject) if sizes else {}, sizes, repeats)


def _race(subject: Subject, rival: str, ways: dict[str, Variance], sizes: tuple[int, ...], repeats: int) -> Race:
    race = partial(Race, "gradient variance", subject.name, len(subject.train[1]), rival)
    values: dict[str, float] = {}

    def ours() -> Callable[[], object]:
        run = subject.run()
        return lambda: values.update(ours=take(run, "final_grad_variance")["final_grad_variance"]["value"])

    if not ways:
        return race(taking_turns(repeats, ours)[0], [], NO_RULES)
    way = min(ways, key=lambda way: _pace(ways[way], subject, sizes[0]))
    size = min(sizes, key=partial(_pace, ways[way], subject))
    turns = taking_turns(repeats, ours, lambda: lambda: values.update(theirs=ways[way](subject.train, size)))
    difference = abs(values["theirs"] / values["ours"] - 1)
    return race(turns[0], turns[1], f"{way}, batches of {size}; the values differ by {difference:.0e}")


def _pace(variance: Variance, subject: Subject, size: int) -> float:
    """Seconds an example, by the better of two tries on a part of them."""
    count = size * max(1, len(subject.train[1]) // 16 // max(size, 128))
    return min(seconds(partial(variance, subject.first(count).train, size)) for _ in range(2)) / count


def backpack_variance(network: nn.Module, by_norms: bool, examples: Pair, size: int) -> float:
    """`network` has been extended. `by_norms` takes BatchL2Grad, and otherwise Variance."""
    from backpack import backpack, extend
    from backpack.extensions import BatchL2Grad, Variance

    loss, squares = extend(nn.CrossEntropyLoss(reduction="sum")), 0.0
    weights: list = list(network.parameters())
    totals = [torch.zeros_like(weight) for weight in weights]
    for inputs, targets in _batches(examples, size):
        network.zero_grad()
        with backpack(BatchL2Grad() if by_norms else Variance()), warnings.catch_warnings(action="ignore"):
            loss(network(inputs), targets).backward()
        for weight, total in zip(weights, totals, strict=True):
            total += weight.grad
            if by_norms:
                squares += weight.batch_l2.sum().item()
            else:
                squares += (len(targets) * weight.variance.sum() + weight.grad.square().sum() / len(targets)).item()
    return _variance(squares, totals, len(examples[1]))


def vmap_variance(network: nn.Module, examples: Pair, size: int) -> float:
    weights = {name: weight.detach() for name, weight in network.named_parameters()}

    def loss(weights: dict[str, Tensor], image: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(functional_call(network, weights, image[None]), target[None])

    squares, totals = 0.0, [torch.zeros_like(weight) for weight in weights.values()]
    for inputs, targets in _batches(examples, size):
        with sdpa_kernel(SDPBackend.MATH):  # vmap would loop over the fused kernel
            gradients = vmap(grad(loss), in_dims=(None, 0, 0))(weights, inputs, targets)
        for gradient, total in zip(gradients.values(), totals, strict=True):
            total += gradient.sum(0)
            squares += torch.linalg.vector_norm(gradient, dim=tuple(range(1, gradient.ndim))).square().sum().item()
    return _variance(squares, totals, len(examples[1]))


def _backpack_ways(subject: Subject) -> dict[str, Variance]:
    from backpack import extend

    network = subject.network()
    for layer in network.modules():
        if isinstance(layer, nn.ReLU):
            layer.inplace = False  # which its hooks refuse
    network = extend(network, use_converter=subject.name == "resnet18").eval()
    return {
        "BatchL2Grad and the gradient": partial(backpack_variance, network, True),
        "Variance": partial(backpack_variance, network, False),
    }


def _vmap_ways(subject: Subject) -> dict[str, Variance]:
    return {"`vmap(grad)`": partial(vmap_variance, subject.network())}


def _batches(examples: Pair, size: int) -> Iterator[Pair]:
    return zip(examples[0].split(size), examples[1].split(size), strict=True)


def _variance(squares: float, totals: list[Tensor], count: int) -> float:
    return squares / count - sum((total / count).square().sum().item() for total in totals)
