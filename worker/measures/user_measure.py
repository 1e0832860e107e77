"""A measure from the user's own function."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from gensweep.errors import Undefined
from gensweep.worker import plugins
from gensweep.worker.measures.estimate import Estimate
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.precision import use_repeatable_float32
from gensweep.worker.seeds import derived_seed, seeded


class RunView:
    """What the function is given. It hands out copies, so that no measure can change another's result."""

    def __init__(self, run: TrainedRun) -> None:
        self._run = run
        self.settings, self.losses = copy.deepcopy(run.config.settings()), list(run.losses)

    def network(self, moment: str = "final") -> nn.Module:
        network = self._run.network(moment)
        if self._run.is_built_in:
            _use_torchs_layout(network)
        return network

    def batches(self, split: str = "train", size: int = 256) -> Iterator[tuple[Tensor, Tensor]]:
        """Standardised images, neither cropped nor flipped, and their labels, on the network's device."""
        if split not in ("train", "test"):
            raise ValueError(f"the split is 'train' or 'test', not {split!r}")
        batches = replace(getattr(self._run, split), views=None).batches(size)
        return ((inputs[:, 0].clone(memory_format=torch.contiguous_format), labels) for inputs, labels in batches)


def take_own(run: TrainedRun, settings: dict[str, Any]) -> Estimate:
    plugins.load(settings["code"])
    use_repeatable_float32()  # whatever its file chose when it was imported
    dtype = torch.get_default_dtype()
    try:
        # `enable_grad` also undoes the function's own `set_grad_enabled`.
        with seeded(derived_seed(run.config.seed, "own measure"), run.train.device), torch.enable_grad():
            taken = plugins.call(settings, RunView(run))
    finally:
        torch.set_default_dtype(dtype)  # or later measures and runs would build their networks in another
    if taken is None:
        raise Undefined("its function returned None")
    numbers = taken if isinstance(taken, tuple) and len(taken) == 2 else [taken]
    return Estimate(*(float(number.detach() if isinstance(number, Tensor) else number) for number in numbers))


def _use_torchs_layout(network: nn.Module) -> None:
    """Our networks store their weights transposed or channels-last, for speed, and `view` fails on those."""
    for weight in network.parameters():
        # `contiguous()` would leave a kernel of one input channel as it is, and so its output channels-last.
        weight.data = weight.data.clone(memory_format=torch.contiguous_format)
    network.register_forward_pre_hook(_with_contiguous_gradient)


def _with_contiguous_gradient(network: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor | None:
    """The MLP reads its pixels channels-last. Going back through these reshapes puts their gradient in order."""
    return inputs[0].flatten().view(inputs[0].shape) if inputs else None
