"""The products gᵢ·gⱼ of a sample's gradients, in bounded memory, and without forming them where that is cheaper."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

from gensweep.worker.data.examples import Examples
from gensweep.worker.measures.example_gradients.gradient_paths import GradientPath
from gensweep.worker.measures.example_gradients.layer_gradients import Factored, Formed, Gradients, LookedUp, added_up
from gensweep.worker.measures.example_gradients.layer_rules import NotLayerwise
from gensweep.worker.memory import halved

BLOCK_BYTES = {"cpu": 512 << 20, "cuda": 1 << 30}  # of a block's gradients; three times that is held at the most
PAIRED_ROWS = 1 << 22  # products of rows at a time
STRETCH = 1 << 14  # numbers of a gradient that are summed in its own precision; the rest of the sum is in float64
FIELDS = {Formed: ("values",), Factored: ("deltas", "inputs"), LookedUp: ("deltas", "tokens")}  # a row an example


def block_size(path: GradientPath, examples: Examples, index: Tensor) -> int:
    """How many examples' gradients may be held at a time."""
    parts = _gradients(path, examples, index[:1])
    size = sum(getattr(part, name).nbytes for part in parts for name in FIELDS[type(part)])
    return halved(min(len(index), max(1, BLOCK_BYTES[examples.device.type] // size)))


def gram_matrix(path: GradientPath, samples: Sequence[tuple[Examples, Tensor]], size: int) -> Tensor:
    """Of one sample after another. A block of `size` examples is held while each later one's are taken.

    It is in float64, and on the CPU, since a full device could not halve it.
    """
    blocks = [(examples, part) for examples, index in samples for part in index.split(size)]
    ends = list(accumulate(len(part) for _, part in blocks))
    places = [slice(start, end) for start, end in pairwise([0, *ends])]
    gram = torch.zeros(ends[-1], ends[-1], dtype=torch.float64)
    for first, rows in enumerate(places):
        held = _gradients(path, *blocks[first])
        gram[rows, rows] = _summed_products(held, held)
        for columns, block in zip(places[first + 1 :], blocks[first + 1 :], strict=True):
            gram[rows, columns] = _summed_products(held, _gradients(path, *block))
            gram[columns, rows] = gram[rows, columns].T
        del held
    return gram


def _gradients(path: GradientPath, examples: Examples, index: Tensor) -> list[Gradients]:
    return [_joined(parts) for parts in zip(*path.gradients(examples, index, _cheapest_form), strict=True)]


def _cheapest_form(gradients: Gradients) -> Gradients:
    if not isinstance(gradients, Factored):
        return gradients
    _, rows, outputs = gradients.deltas.shape
    inputs = gradients.inputs.shape[2]
    return replace(gradients, outputs=None) if rows**2 * (outputs + inputs) < outputs * inputs else gradients.formed()


def _joined(chunks: tuple[Gradients, ...]) -> Gradients:
    _require_alike(*chunks)
    if len(chunks) == 1:
        return chunks[0]
    fields: Any = {name: torch.cat([getattr(chunk, name) for chunk in chunks]) for name in FIELDS[type(chunks[0])]}
    return replace(chunks[0], **fields)


def _require_alike(*chunks: Gradients) -> None:
    forms = {(type(chunk), *(getattr(chunk, name).shape[1:] for name in FIELDS[type(chunk)])) for chunk in chunks}
    if len(forms) > 1:
        raise NotLayerwise("a layer's input has another shape from batch to batch")


def _summed_products(first: list[Gradients], second: list[Gradients]) -> Tensor:
    return reduce(Tensor.add_, map(_products, first, second)).cpu()


@torch.no_grad()
def _products(first: Any, second: Any) -> Tensor:
    """Those of one weight's gradients, as (the first's examples, the second's)."""
    _require_alike(first, second)
    if isinstance(first, Formed):
        left, right = (part.values.flatten(1).split(STRETCH, dim=1) for part in (first, second))
        total = (left[0] @ right[0].T).double()
        for columns, others in zip(left[1:], right[1:], strict=True):
            total += columns @ others.T
        return total
    if isinstance(first, LookedUp):
        tables = (added_up(*pair, len(first.weight)) for pair in zip(first.deltas, first.tokens, strict=True))
        return torch.stack([(table[second.tokens] * second.deltas).sum((1, 2)) for table in tables]).double()
    count, rows, _ = second.deltas.shape
    step, products = max(1, PAIRED_ROWS // (count * rows**2)), []
    for deltas, inputs in zip(first.deltas.split(step), first.inputs.split(step), strict=True):
        pairs = deltas.flatten(0, 1) @ second.deltas.flatten(0, 1).T
        pairs *= inputs.flatten(0, 1) @ second.inputs.flatten(0, 1).T
        products.append(pairs.view(-1, rows, count, rows).sum(1).sum(2))
    return torch.cat(products).double()
