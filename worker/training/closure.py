"""One step of a user's optimiser, with a closure that acts as it would in a plain PyTorch loop.

Optimisers are written for one of two loops: `step(closure)` alone, or `loss.backward()` and then `step`. Nothing
declares which. So the batch is always evaluated first, and what the optimiser does before it calls the closure shows
whether that evaluation can stand for the call, was a separate one, or must be undone.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

Closure = Callable[[], Tensor]  # clears the gradients, evaluates the batch with a backward pass, and returns the loss
# What `zero_grad(set_to_none=False)` does with a gradient, none of which reads it.
CLEARING = (Tensor.zero_, torch._foreach_zero_, Tensor.requires_grad_, Tensor.grad_fn.__get__)  # type: ignore[union-attr]


def step_with_closure(
    step: Callable[[Closure], object], evaluate: Closure, network: nn.Module, weights: list[Tensor]
) -> Tensor:
    """Returns the loss at the weights from before the step."""
    undo = _Undo(network, weights[0].device)
    loss = evaluate()
    undo.note_generators()
    watch, is_first_call = _Watch(weights), True

    def closure() -> Tensor:
        nonlocal is_first_call
        if is_first_call:
            is_first_call = False
            watching.close()
            if watch.evaluation_stands():
                return loss.clone()
            if not watch.used_gradients:
                undo.apply()
        return evaluate()

    with ExitStack() as watching:
        watching.enter_context(watch)
        step(closure)
    return loss


class _Watch(TorchFunctionMode):
    """Sees what an optimiser does to the weights and their gradients."""

    def __init__(self, weights: list[Tensor]) -> None:
        super().__init__()
        self.weights = weights
        self.gradients = {id(weight.grad): weight.grad for weight in weights if weight.grad is not None}
        self.used_gradients = False
        self.before: list[tuple[int, Tensor]] = []  # copied only if needed: torch's optimisers call the closure at once

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not self.used_gradients:
            tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
            if tensors and not self.before:
                self.before = [(weight._version, weight.detach().clone()) for weight in self.weights]
            self.used_gradients = function not in CLEARING and any(id(tensor) in self.gradients for tensor in tensors)
        return function(*args, **kwargs or {})

    def evaluation_stands(self) -> bool:
        """Whether the weights are unmoved and still have gradients. Clipped ones, say, must not be replaced."""
        if not self.before:
            return True
        # A move by zero shows only in the version, and one through `.data` only in the values.
        unmoved = all(
            weight._version == version and torch.equal(weight, values)
            for weight, (version, values) in zip(self.weights, self.before, strict=True)
        )
        self.before = []
        return unmoved and any(weight.grad is not None and weight.grad.any() for weight in self.weights)


class _Undo:
    """Takes back what an evaluation does to running statistics, and the random numbers that dropout draws."""

    def __init__(self, network: nn.Module, device: torch.device) -> None:
        self.device = device
        self.buffers = [
            (layer, name, buffer, buffer.clone())
            for layer in network.modules()
            for name, buffer in layer.named_buffers(recurse=False)
        ]
        self.before = self.after = self._generators()

    def note_generators(self) -> None:
        self.after = self._generators()

    @torch.no_grad()
    def apply(self) -> None:
        for layer, name, buffer, values in self.buffers:
            setattr(layer, name, buffer.copy_(values))  # the layer may have put another tensor in its place
        if all(map(torch.equal, self.after, self._generators())):  # else the optimiser's own draws would come twice
            torch.set_rng_state(self.before[0])
            if self.device.type == "cuda":
                torch.cuda.set_rng_state(self.before[1], self.device)

    def _generators(self) -> list[Tensor]:
        on_gpu = [torch.cuda.get_rng_state(self.device)] if self.device.type == "cuda" else []
        return [torch.get_rng_state(), *on_gpu]
