"""A torch.optim.Optimizer from the user's own function. Its state is its own, so its steps are never captured."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from worker import parts
from worker.config import RunConfig
from worker.errors import InputError, describe_error
from worker.networks import NETWORKS, trainable
from worker.seeds import derived_seed, seeded
from worker.training.calling import choose_call, without_closure
from worker.training.closure import step_with_closure
from worker.training.optimizer_state import MORE, load_state, save_state
from worker.training.optimizers import Optimizer, share_of_lr


class OwnOptimizer(Optimizer):
    def __init__(self, network: nn.Module, config: RunConfig, examples: int) -> None:
        super().__init__(trainable(network), config, examples)
        self.network = network
        with seeded(derived_seed(config.seed, "optimizer"), self.share.device):
            self.inner = self._build(self.weights)
            self.call_step = choose_call(self.inner, self._build, self.weights)
        self.rates = [group["lr"] for group in self.inner.param_groups]

    def begin_epoch(self, epoch: int) -> None:
        if self.config.schedule != "constant":
            for group, rate in zip(self.inner.param_groups, self.rates, strict=True):
                group["lr"] = rate * share_of_lr(self.config, epoch)

    def minimise(self, loss: Callable[[], Tensor]) -> Tensor:
        """One step. Returns the loss from before it."""

        @torch.enable_grad()
        def evaluate() -> Tensor:
            self.inner.zero_grad()
            value = loss()
            value.backward()
            return value.detach()

        if self.call_step is not without_closure:
            return step_with_closure(partial(self.call_step, self.inner), evaluate, self.network, self.weights)
        before = evaluate()
        self.inner.step()
        return before

    def saved(self) -> Any:
        return save_state(self.inner)

    def restore(self, saved: Any) -> None:
        if MORE not in saved and self.config.model in NETWORKS:  # an older checkpoint, in the network's own layout
            saved = tree_map_only(Tensor, Tensor.contiguous, saved)
        load_state(self.inner, saved)

    def _build(self, weights: list[Tensor]) -> torch.optim.Optimizer:
        name = self.config.optimizer
        try:
            built = parts.call(self.config.arguments("optimizer"), list(weights), lr=self.config.lr)
        except (InputError, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"The optimiser {name} raised {describe_error(error)}; mend it.") from error
        if not isinstance(built, torch.optim.Optimizer):
            raise InputError(f"The optimiser {name} returns {type(built).__name__}; return a torch.optim.Optimizer.")
        return built
