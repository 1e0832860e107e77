"""How well the pattern of active ReLUs tells inputs apart, before any training."""

from typing import Annotated

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gensweep.errors import Undefined
from gensweep.worker.inputs import Inputs, outputs_of
from gensweep.worker.measures.estimate import Estimate
from gensweep.worker.measures.initialisation.batches import (
    examples_at_a_time,
    first_distinct,
    mean_over_batches,
    note_padding,
    shuffles,
    use_batch_statistics,
)
from gensweep.worker.measures.inspection.copies import copy_for_batch_gradients
from gensweep.worker.measures.inspection.watching import RELUS, Call, Watch, few_inputs
from gensweep.worker.measures.registry import ANY_SCALE, Setting, measure
from gensweep.worker.measures.trained_run import TrainedRun

SINGULAR = 1e-12  # of the largest eigenvalue
UNITS = 1 << 12  # at a time, so few that float32 counts them exactly
NO_ROWS = "the network's ReLUs do not have the same units for each example"
Batch = Annotated[int, Setting(128, ge=2, le=4096)]


@measure(
    "initialisation",
    "Mellor et al. 2021",
    passes=0.2,
    direction="falls",
    is_logarithm=True,
    needs=("inputs", "first weights"),
    survives=ANY_SCALE,
)
def nwot(run: TrainedRun, *, nwot_batch: Batch) -> Estimate:
    """ln det K at the first weights, where Kᵢⱼ counts the ReLUs that inputs i and j of a batch turn both on or off."""
    network, values = copy_for_batch_gradients(run, "initial"), []
    size, dimensions = examples_at_a_time(run, network, nwot_batch, "nwot_batch"), _example_dimensions(run, network)
    use_batch_statistics(network)
    note_padding(run)
    for order in shuffles(run, nwot_batch, "nwot"):
        if len(batch := first_distinct(run, order, nwot_batch)) < 2:
            raise Undefined("all training inputs are the same")
        codes = torch.cat([_codes(run, network, index, dimensions) for index in batch.split(size)])
        values.append(_log_determinant(_agreements(codes)))
    return mean_over_batches(values)


def _agreements(codes: Tensor) -> Tensor:
    kernel = codes.new_full((len(codes), len(codes)), codes.shape[1] / 2, dtype=torch.float64)
    for some in codes.split(UNITS, dim=1):
        signs = some.float() - 0.5
        kernel += 2 * (signs @ signs.T)
    return kernel.cpu()


def _log_determinant(kernel: Tensor) -> float:
    values = torch.linalg.eigvalsh(kernel)
    if values[0] <= SINGULAR * values[-1]:
        raise Undefined(
            f"the network has too few ReLUs to tell {len(kernel)} inputs apart, so its kernel is singular; "
            "lower nwot_batch"
        )
    return values.log().sum().item()


def _codes(run: TrainedRun, network: nn.Module, index: Tensor, dimensions: list[int]) -> Tensor:
    """Whether each ReLU is on: a row an example."""
    gates = _gates(network, run.train.plain_batch(index)[0])
    if len(gates) != len(dimensions):
        raise Undefined(NO_ROWS)
    rows = [gate.movedim(dimension, 0) for gate, dimension in zip(gates, dimensions, strict=True)]
    if any(len(each) not in (len(index), max(2, len(index))) for each in rows):  # a lone example may be passed twice
        raise Undefined(NO_ROWS)
    return torch.cat([each[: len(index)].reshape(len(index), -1) for each in rows], dim=1)


def _example_dimensions(run: TrainedRun, network: nn.Module) -> list[int]:
    """For each call of a ReLU. A transformer may have the examples second."""
    of_two, of_three = (_gates(network, few_inputs(run, count)) for count in (2, 3))
    if not of_two:
        raise Undefined("the network has no ReLU")
    dimensions = []
    for two, three in zip(of_two, of_three, strict=False):
        changed = [
            (at, *sizes) for at, sizes in enumerate(zip(two.shape, three.shape, strict=False)) if len({*sizes}) > 1
        ]
        if len(changed) != 1 or changed[0][1:] != (2, 3):
            raise Undefined(NO_ROWS)
        dimensions.append(changed[0][0])
    return dimensions


@torch.no_grad()
def _gates(network: nn.Module, inputs: Inputs) -> list[Tensor]:
    """A ReLU's output is positive where its input was, which one in place has overwritten."""
    gates = []

    def after(call: Call) -> None:
        is_relu6 = call.function is F.hardtanh and call.named.get("min_val") == 0
        if call.function in RELUS or is_relu6:
            gates.append(call.output > 0)

    with Watch(after):
        outputs_of(network, inputs)
    return gates
