"""A torch.optim.Optimizer from the user's own function. Its state is its own, so its steps are never captured."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from worker import parts
from worker.config import RunConfig
from worker.errors import InputError, describe_error
from worker.training.optimizers import Optimizer, share_of_lr


class OwnOptimizer(Optimizer):
    def __init__(self, weights: list[Tensor], config: RunConfig, examples: int) -> None:
        super().__init__(weights, config, examples)
        try:
            self.inner = parts.call(config.arguments("optimizer"), weights, lr=config.lr)
        except Exception as error:
            raise InputError(f"The optimiser {config.optimizer} raised {describe_error(error)}; mend it.") from error
        if not isinstance(self.inner, torch.optim.Optimizer):
            raise InputError(
                f"The optimiser {config.optimizer} returns {type(self.inner).__name__}; return a torch.optim.Optimizer."
            )
        self.rates = [group["lr"] for group in self.inner.param_groups]
        closure = inspect.signature(self.inner.step).parameters.get("closure")
        self.needs_closure = closure is not None and closure.default is closure.empty

    def begin_epoch(self, epoch: int) -> None:
        if self.config.schedule != "constant":
            for group, rate in zip(self.inner.param_groups, self.rates, strict=True):
                group["lr"] = rate * share_of_lr(self.config, epoch)

    def minimise(self, loss: Callable[[], Tensor]) -> Tensor:
        """One step. Returns the loss from before it."""

        @torch.enable_grad()
        def closure() -> Tensor:
            self.inner.zero_grad()
            value = loss()
            value.backward()
            return value.detach()

        before = closure()
        self.inner.step(*[closure] * self.needs_closure)
        return before

    def saved(self) -> Any:
        return tree_map_only(Tensor, lambda tensor: tensor.detach().to("cpu", copy=True), self.inner.state_dict())

    def restore(self, saved: Any) -> None:
        self.inner.load_state_dict(saved)
