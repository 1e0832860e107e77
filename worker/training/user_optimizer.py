"""A torch.optim.Optimizer from the user's own function. Its state is its own, so its steps are never captured."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from gensweep.errors import InputError
from gensweep.worker import plugins
from gensweep.worker.config import RunConfig
from gensweep.worker.networks import NETWORKS, trainable
from gensweep.worker.seeds import derived_seed, seeded
from gensweep.worker.training.blame import blaming
from gensweep.worker.training.calling import choose_call, without_closure
from gensweep.worker.training.closure import step_with_closure
from gensweep.worker.training.optimizer_state import MORE, load_state, save_state, with_wrapped
from gensweep.worker.training.optimizers import Optimizer
from gensweep.worker.training.schedule import share_of_lr

HALF_WITH_CLOSURE = (
    "it began under the first release, which gave its optimiser no closure, and was resumed with one, which the "
    "optimiser uses; so its numbers are of neither method: train it again in a new store"
)
SCHEDULER_RESTARTED = (
    "it was resumed, and the scheduler on its optimiser then started again unless the optimiser's state_dict holds "
    "it; use `schedule`, or set the rate in `step` from a count that the optimiser keeps"
)


class UserOptimizer(Optimizer):
    def __init__(self, network: nn.Module, config: RunConfig, examples: int) -> None:
        super().__init__(trainable(network), config, examples)
        self.network = network
        with seeded(derived_seed(config.effective_order_seed, "optimizer"), self.share.device):
            self.inner = self._build(self.weights)
            self.call_step = choose_call(self.inner, self._build, self.weights)
        self.rates = [group["lr"] for group in self.inner.param_groups]
        self.epoch_share, self.steps_begun = 1.0, 0
        self.was_resumed = self.began_without_closure = False

    @property
    def torch_optimizers(self) -> list[torch.optim.Optimizer]:
        return with_wrapped(self.inner)

    @property
    def has_scheduler(self) -> bool:
        return any("initial_lr" in group for group in self.inner.param_groups)  # a scheduler's mark

    def begin_epoch(self, epoch: int) -> None:
        if self.was_resumed and self.has_scheduler:
            self.notes.add(SCHEDULER_RESTARTED)
        self.epoch_share, self.steps_begun = share_of_lr(self.config, epoch), (epoch - 1) * self.steps_an_epoch
        if self.config.schedule != "constant":
            self._set_share(self.epoch_share)

    def begin_step(self) -> None:
        """After the warm-up the rate is left alone, for an optimiser that sets its own."""
        if self.steps_begun < self.warmup_steps:
            self.steps_begun += 1
            self._set_share(self.epoch_share * min(1, self.steps_begun / self.warmup_steps))

    def minimise(self, loss: Callable[[], Tensor]) -> Tensor:
        """One step. Returns the loss from before it."""
        evaluations = 0

        @torch.enable_grad()
        def evaluate() -> Tensor:
            nonlocal evaluations
            evaluations += 1
            if evaluations > 1 and self.began_without_closure:
                self.notes.add(HALF_WITH_CLOSURE)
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
        saved = save_state(self.inner)
        saved[MORE]["began_without_closure"] = self.began_without_closure
        return saved

    def restore(self, saved: Any) -> None:
        if MORE not in saved and self.config.model in NETWORKS:  # an older checkpoint, in the network's own layout
            saved = tree_map_only(Tensor, Tensor.contiguous, saved)
        load_state(self.inner, saved)
        self.was_resumed = True
        if MORE in saved:
            self.began_without_closure = saved[MORE].get("began_without_closure", False)
        else:  # the first release gave a closure only to a `step` that required one
            closure = inspect.signature(self.inner.step).parameters.get("closure")
            self.began_without_closure = closure is None or closure.default is not closure.empty

    def _set_share(self, share: float) -> None:
        for group, rate in zip(self.inner.param_groups, self.rates, strict=True):
            group["lr"] = rate * share

    def _build(self, weights: list[Tensor]) -> torch.optim.Optimizer:
        name = self.config.optimizer
        with blaming("optimiser", name):
            built = plugins.call(self.config.arguments("optimizer"), list(weights), lr=self.config.lr)
        if not isinstance(built, torch.optim.Optimizer):
            raise InputError(f"The optimiser {name} returns {type(built).__name__}; return a torch.optim.Optimizer.")
        return built
