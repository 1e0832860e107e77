"""One weight's gradients gᵢ on a batch, in the form that its layer gives them, and what follows from each form."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

FORMED_NUMBERS = {"cpu": 1 << 20, "cuda": 1 << 24}  # at a time; on a CPU they stay in its cache
FORMING_COST = 10  # of writing and reading one of those numbers, in multiplications
CANCELLED, TINY = 0.1, 1e-25  # under this share of its terms, or this size, float32 may lose a sum's digits


class Sums(NamedTuple):
    squares: Tensor  # each example's ‖gᵢ‖²
    total: Tensor  # Σgᵢ; for a whole network flat, in the order of its trainable weights
    along: Tensor  # each example's θ·gᵢ


def joined(chunks: Iterable[Sums]) -> Sums:
    """The sums of all these chunks' examples, with the total in float64."""
    first = next(chunks := iter(chunks))
    squares, total, along = [first.squares], first.total.to(torch.float64, copy=True), [first.along]
    for chunk in chunks:
        squares.append(chunk.squares)
        along.append(chunk.along)
        total += chunk.total
    return Sums(torch.cat(squares), total, torch.cat(along))


def _unchanged(values: Tensor) -> Tensor:
    return values


@dataclass(frozen=True)
class Formed:
    """The gᵢ themselves."""

    weight: Tensor  # with its numbers in the order of the gᵢ's
    values: Tensor  # (examples, rows, columns)
    restore: Callable[[Tensor], Tensor] = _unchanged  # from the shape of `weight` to that of the network's own

    def sums(self) -> Sums:
        is_small = self.values.shape[1] == 1  # as a bias is, so that float64 costs nothing
        squares = self.values.norm(dim=2, dtype=torch.float64 if is_small else None).double().square().sum(1)
        total = self.restore(self.values.sum(0).view(self.weight.shape))
        return Sums(squares, total, self.values.flatten(1) @ self.weight.flatten())

    def summed_squares(self) -> Tensor:
        """Σgᵢ², number by number."""
        return self.restore(self.values.square().sum(0).view(self.weight.shape))


@dataclass(frozen=True)
class Factored:
    """gᵢ = Σ δaᵀ over an example's rows: its views, positions or tokens."""

    weight: Tensor
    deltas: Tensor  # (examples, rows, outputs)
    inputs: Tensor  # (examples, rows, inputs)
    outputs: Tensor | None = None  # the rows' Wa, with which `sums` forms no gᵢ
    restore: Callable[[Tensor], Tensor] = _unchanged

    def formed(self) -> Formed:
        return Formed(self.weight, self.deltas.mT @ self.inputs, self.restore)

    def sums(self) -> Sums:
        if self.outputs is None:
            squares, total, along = joined(part.sums() for part in self._formed_parts())
            return Sums(squares, self.restore(total.to(self.weight.dtype)), along)
        squares = _squared_norms(self.deltas, self.inputs)
        along = (self.deltas * self.outputs.reshape(self.deltas.shape)).sum((1, 2))
        return Sums(squares, self._summed(self.deltas, self.inputs), along)

    def summed_squares(self) -> Tensor:
        if self.deltas.shape[1] == 1:
            return self._summed(self.deltas.square(), self.inputs.square())
        total = self.weight.new_zeros(self.weight.shape)
        for part in self._formed_parts():
            total += part.values.square_().sum(0).view(total.shape)
        return self.restore(total)

    def _summed(self, deltas: Tensor, inputs: Tensor) -> Tensor:
        return self.restore((deltas.flatten(0, 1).T @ inputs.flatten(0, 1)).view(self.weight.shape))

    def _formed_parts(self) -> Iterator[Formed]:
        step = max(4, FORMED_NUMBERS[self.weight.device.type] // self.weight.numel())
        weight = self.weight.contiguous()
        for deltas, inputs in zip(self.deltas.split(step), self.inputs.split(step), strict=True):
            yield Formed(weight, deltas.mT @ inputs)


@dataclass(frozen=True)
class LookedUp:
    """gᵢ has a row for each of an example's tokens: the sum of δ over that token's places."""

    weight: Tensor
    deltas: Tensor  # (examples, places, the table's columns)
    tokens: Tensor  # (examples, places)

    def sums(self) -> Sums:
        rows, _, places, repeats = self._distinct_rows()
        squares = (rows.norm(dim=1).double().square() / repeats)[places].sum(1)
        along = (self.deltas * self.weight[self.tokens]).sum((1, 2))
        return Sums(squares, added_up(self.deltas, self.tokens, len(self.weight)), along)

    def summed_squares(self) -> Tensor:
        rows, tokens, _, _ = self._distinct_rows()
        return added_up(rows.square(), tokens, len(self.weight))

    def _distinct_rows(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The rows of all gᵢ, their tokens, the row of each place, and how many places each row has."""
        examples = torch.ones_like(self.tokens[:, :1]).cumsum(0)
        keys = self.tokens + len(self.weight) * examples
        distinct, places, repeats = keys.unique(return_inverse=True, return_counts=True)
        return added_up(self.deltas, places, len(distinct)), distinct % len(self.weight), places, repeats


Gradients = Formed | Factored | LookedUp


def is_cheaper_unformed(rows: int, outputs: int, inputs: int) -> bool:
    """Whether ‖gᵢ‖² costs less from the pairs of an example's rows than from gᵢ."""
    return rows == 1 or rows**2 * (outputs + inputs) < FORMING_COST * outputs * inputs


def added_up(deltas: Tensor, rows: Tensor, count: int) -> Tensor:
    """As `index_add`, which on a GPU adds in another order each time."""
    return torch.ops.aten.embedding_dense_backward(deltas, rows, count, -1, False)


def _squared_norms(deltas: Tensor, inputs: Tensor) -> Tensor:
    """Each ‖gᵢ‖² in float64, as Σ (δ·δ′)(a·a′) over pairs of its rows."""
    if deltas.shape[1] == 1:
        return (deltas.norm(dim=2).double() * inputs.norm(dim=2).double()).square()[:, 0]
    terms = _pairs(deltas, inputs)
    squares = terms.sum((1, 2)).double()
    is_sure = squares.isfinite() & (squares > CANCELLED * terms.diagonal(dim1=1, dim2=2).sum(1) + TINY)
    if not is_sure.all():
        squares[~is_sure] = _pairs(deltas[~is_sure].double(), inputs[~is_sure].double()).sum((1, 2))
    return squares


def _pairs(deltas: Tensor, inputs: Tensor) -> Tensor:
    return (deltas @ deltas.mT).mul_(inputs @ inputs.mT)
