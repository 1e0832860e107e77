"""An epoch's steps. All that a step reads or writes stays at one place on the device, so it can be replayed."""

from collections.abc import Callable, Collection

import torch
from torch import Tensor, nn

from gensweep.worker.config import RunConfig
from gensweep.worker.data.examples import Examples
from gensweep.worker.networks.unsaved import unsaved_buffers
from gensweep.worker.precision import training_arithmetic
from gensweep.worker.seeds import derived_seed, generator, seed_process
from gensweep.worker.training.kept_state import KeptState, kept_state
from gensweep.worker.training.masks import Masks
from gensweep.worker.training.updates import make_update


class Steps:
    def __init__(self, config: RunConfig, network: nn.Module, examples: Examples, pruned: Collection[str] = ()) -> None:
        self.config, self.network = config, network
        self.optimizer, self.update = make_update(config, network, examples)
        self.masks = Masks(network, pruned)
        self.examples = examples.transformed(config, generator(config.effective_order_seed))
        self.batch_size = min(config.batch_size, len(examples))
        self.order = torch.arange(len(examples), device=examples.device)
        self.cursor = torch.arange(self.batch_size, device=examples.device)  # the next batch's places in `order`
        self.loss_sum = torch.zeros((), dtype=torch.float64, device=examples.device)
        self.replay: Callable[[], None] | None = None  # a captured full step, where there is one
        self.first_kept_state: KeptState | None = None  # after one step, which may well set some, once
        self._unsaved_buffers = unsaved_buffers(network)

    @property
    def state(self) -> list[Tensor]:
        """Everything that a step changes."""
        network, optimizer = self.network.state_dict().values(), self.optimizer
        buffers = [buffer for name, buffer in self.network.named_buffers() if name in self._unsaved_buffers]
        return [*network, *buffers, *optimizer.state, *optimizer.draws, self.cursor, self.loss_sum]

    def begin_epoch(self, epoch: int) -> None:
        """Draw the epoch's order, crops and noise from (order seed, epoch) alone, which makes resuming exact."""
        draws = generator(self.config.effective_order_seed, "epoch", epoch)
        self.order.copy_(torch.randperm(len(self.order), generator=draws))
        if (views := self.examples.transformed(self.config, draws).views) is not None:
            assert self.examples.views is not None
            self.examples.views.copy_(views)
        seed_process(derived_seed(self.config.effective_order_seed, "noise", epoch), self.examples.device)
        self.cursor.copy_(torch.arange(self.batch_size))
        self.loss_sum.zero_()
        self.optimizer.begin_epoch(epoch)
        self.network.train()

    def step(self, size: int | None = None) -> None:
        """Train on the next batch, or its first `size` examples, and read nothing back to the host."""
        index = self.order.index_select(0, self.cursor if size is None else self.cursor[:size])
        self.optimizer.begin_step()
        with training_arithmetic(self.config.precision):
            self.loss_sum += self.update(*self.examples.batch(index))
        self.masks.apply()
        self.cursor += self.batch_size
        if self.first_kept_state is None:
            self.first_kept_state = kept_state(self.config)

    def run_epoch(self, epoch: int) -> float:
        """Train for an epoch, and return the mean of its batch losses."""
        self.begin_epoch(epoch)
        full_batches, rest = divmod(len(self.order), self.batch_size)
        full_step = self.replay or self.step
        for _ in range(full_batches):
            full_step()
        if rest:
            self.step(rest)
        return self.loss_sum.item() / (full_batches + bool(rest))
