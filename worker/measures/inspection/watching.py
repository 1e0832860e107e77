"""The calls of torch that a network makes, whether through layers, functions or a tensor's methods."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from gensweep.errors import Undefined
from gensweep.worker.inputs import Inputs
from gensweep.worker.measures.trained_run import TrainedRun

RELUS = {F.relu, torch.relu, torch.relu_, Tensor.relu, Tensor.relu_, F.relu6, F.leaky_relu, F.leaky_relu_}


class Call(NamedTuple):
    function: Any
    arguments: tuple
    named: dict[str, Any]
    outputs: list[Tensor]

    @property
    def tensors(self) -> list[Tensor]:
        """Those that it takes."""
        return _tensors_in([*self.arguments, *self.named.values()])

    @property
    def output(self) -> Tensor:
        return self.outputs[0]


class Watch(TorchFunctionMode):
    """While it is entered, `after` gets each call that has returned a tensor, but not the calls within that."""

    def __init__(self, after: Callable[[Call], None]) -> None:
        super().__init__()
        self.after = after

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        returned = function(*args, **kwargs or {})
        if outputs := _tensors_in([returned]):
            self.after(Call(function, args, kwargs or {}, outputs))
        return returned


def require_unscripted(network: nn.Module) -> None:
    if any(isinstance(part, torch.jit.ScriptModule) for part in network.modules()):
        raise Undefined("TorchScript hides the network's layers; give the network as it was before scripting")


def few_inputs(run: TrainedRun, count: int) -> Inputs:
    """Exactly `count`, even of a smaller set. Two counts show which dimension of a tensor holds the examples."""
    return run.train.plain_batch(torch.arange(count, device=run.train.device) % len(run.train))[0]


def _tensors_in(values: Iterable[Any]) -> list[Tensor]:
    nested = (_tensors_in(value) if isinstance(value, list | tuple) else [value] for value in values)
    return [each for some in nested for each in some if isinstance(each, Tensor)]
