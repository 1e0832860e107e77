"""A measure from the user's own function."""

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from worker import parts
from worker.measures.outcome import Estimate, Undefined
from worker.measures.trained import TrainedRun
from worker.precision import use_repeatable_float32
from worker.seeds import derived_seed


class RunView:
    """What the function is given. It hands out copies, so that no measure can change another's result."""

    def __init__(self, run: TrainedRun) -> None:
        self._run = run
        self.settings, self.losses = run.config.settings(), list(run.losses)

    def network(self, moment: str = "final") -> nn.Module:
        return self._run.network(moment)

    def batches(self, split: str = "train", size: int = 256) -> Iterator[tuple[Tensor, Tensor]]:
        """Standardised images, neither cropped nor flipped, and their labels, on the network's device."""
        if split not in ("train", "test"):
            raise ValueError(f"the split is 'train' or 'test', not {split!r}")
        batches = replace(getattr(self._run, split), views=None).batches(size)
        return ((inputs[:, 0].clone(memory_format=torch.contiguous_format), labels) for inputs, labels in batches)


def take_own(run: TrainedRun, settings: dict[str, Any]) -> Estimate:
    parts.load(settings["code"])
    use_repeatable_float32()  # whatever its file chose when it was imported
    seed = derived_seed(run.config.seed, "own measure")
    random.seed(seed), np.random.seed(seed % 2**32), torch.manual_seed(seed)
    with torch.enable_grad():  # which also undoes the function's own `set_grad_enabled`
        taken = parts.call(settings, RunView(run))
    if taken is None:
        raise Undefined("its function returned None")
    numbers = taken if isinstance(taken, tuple) and len(taken) == 2 else [taken]
    return Estimate(*(float(number.detach() if isinstance(number, Tensor) else number) for number in numbers))
