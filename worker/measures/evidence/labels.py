"""The labels' kernel on a sample, and which of an example's positions count."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from gensweep.errors import Undefined
from gensweep.worker.data.examples import Examples
from gensweep.worker.task import IGNORED, cross_entropy, mse

MOST_BLOCKS = 2048  # each takes an eigendecomposition


class Block(NamedTuple):
    """The positions at which the same examples of a sample count. With no ignored target, one block has them all."""

    members: Tensor  # places in the sample
    products: Tensor  # yᵢ·yⱼ, where y is the targets less their mean over the members
    share: float  # of the `used_positions`


def used_positions(examples: Examples) -> Tensor:
    """Whether any example counts at each position. On the CPU."""
    return _counted(examples, examples.targets).any(0).cpu()


def length_scales(examples: Examples, index: Tensor) -> Tensor:
    """Turns a kernel's mean over the `used_positions` into its sum over √(nᵢnⱼ), where nᵢ positions of example i count.

    So a short example weighs as much as a long one, as it does in the loss.
    """
    lengths = _counted(examples, _targets(examples, index)).sum(1).clamp_min(1)
    scales = (used_positions(examples).sum().double() / lengths).sqrt()
    return scales.outer(scales)


def has_two_targets(examples: Examples, index: Tensor) -> bool:
    """Whether two of these examples differ at a position where both count. If not, the labels' kernel is zero."""
    rows = _targets(examples, index)
    counts = _counted(examples, rows)
    first_counted = rows.gather(0, counts.byte().argmax(0, keepdim=True))
    return bool(((rows != first_counted) & counts).any())


def label_blocks(examples: Examples, index: Tensor) -> Iterator[Block]:
    """A class stands for its one-hot vector."""
    rows, used = _targets(examples, index), int(used_positions(examples).sum())
    if not (_are_classes(examples) or rows.is_floating_point() or examples.task.loss is mse):
        raise Undefined("its loss is your own and its targets are whole numbers, which may be classes or amounts")
    patterns, blocks = _counted(examples, rows).T.unique(dim=0, return_inverse=True)
    if len(patterns) > MOST_BLOCKS:
        raise Undefined(f"over {MOST_BLOCKS} positions each have a different set of examples with an ignored target")
    for block, pattern in enumerate(patterns):
        if pattern.any():
            part = rows[:, blocks == block][pattern]
            yield Block(pattern.nonzero()[:, 0], centred(_products(examples, part)), part.shape[1] / used)


def label_kernel(examples: Examples, index: Tensor) -> Tensor:
    """yᵢ·yⱼ over the positions at which both count, scaled as the tangent kernel is, and centred."""
    kernel = torch.zeros(len(index), len(index), dtype=torch.float64)
    for members, products, _ in label_blocks(examples, index):
        kernel[members[:, None], members] += products
    return centred(kernel * length_scales(examples, index))


def centred(kernel: Tensor) -> Tensor:
    """The kernel of the features less their mean."""
    return kernel - kernel.mean(0) - kernel.mean(1, keepdim=True) + kernel.mean()


def _targets(examples: Examples, index: Tensor) -> Tensor:
    """As (examples, positions), on the CPU."""
    return examples.targets[index.to(examples.targets.device)].cpu().reshape(len(index), -1)


def _counted(examples: Examples, targets: Tensor) -> Tensor:
    """Whether each of these targets counts, as (examples, positions)."""
    rows = targets.reshape(len(targets), -1)
    return rows != IGNORED if _are_classes(examples) else torch.ones_like(rows, dtype=torch.bool)


def _are_classes(examples: Examples) -> bool:
    task = examples.task
    return task.has_classes or (task.loss is cross_entropy and not examples.targets.is_floating_point())


def _products(examples: Examples, rows: Tensor) -> Tensor:
    if _are_classes(examples):
        return torch.stack([(rows == row).sum(1) for row in rows]).double()
    values = rows.double() - rows.double().mean(0)
    return values @ values.T
