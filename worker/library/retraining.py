"""The caller's model, trained again by the caller's own function."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils._pytree import tree_map_only

from gensweep.errors import InputError, Undefined
from gensweep.worker.data.examples import Examples
from gensweep.worker.evaluation import for_each_example
from gensweep.worker.measures.train_again import Retrained, Retraining, has_finite_weights
from gensweep.worker.precision import use_repeatable_float32
from gensweep.worker.seeds import seeded
from gensweep.worker.training.masks import Masks

NO_EPOCHS = (
    "`retrain` is not divided into epochs; leave `retraining_epoch` at 0, pass that epoch's weights as `initial`, and "
    "let `retrain` do the later epochs"
)


def require_usable(retrain: Any) -> None:
    remedy = "give a function (network, seed) that trains the network in place"
    try:
        inspect.signature(retrain).bind("the network", "the seed")
    except (TypeError, ValueError) as error:
        raise InputError(f"`retrain` cannot be called ({error}); {remedy}.") from error


@dataclass(frozen=True)
class OwnRetrainer:
    function: Callable[[nn.Module, int], Any]
    networks: Callable[[str], nn.Module]
    examples: Examples
    seed: int  # stands for the order in which the model was trained

    def __call__(self, asked: Retraining) -> Retrained:
        if asked.after:
            raise Undefined(NO_EPOCHS)
        network = self._trained(asked)
        if not has_finite_weights(network):
            return Retrained(None)
        weights = tree_map_only(Tensor, partial(Tensor.to, device="cpu", copy=True), network.state_dict())
        if not asked.to_milestone:
            return Retrained(weights)
        own = self._loss(self.networks("final"))
        return Retrained(
            weights, self._loss(network) <= (own if asked.milestone is None else max(own, asked.milestone))
        )

    def _trained(self, asked: Retraining) -> nn.Module:
        network, seed = self.networks("initial").train(), self.seed if asked.order_seed is None else asked.order_seed
        masks = Masks(network, asked.masks)
        masks.prune(asked.masks)
        before = _on_cpu(network)
        # The first hook is for updates that are written by hand, and the second for loops that call the layers.
        with (
            network.register_forward_pre_hook(masks.apply),
            register_optimizer_step_post_hook(masks.apply),
            seeded(seed, self.examples.device),
            torch.enable_grad(),
        ):
            self.function(network, seed)
        use_repeatable_float32()  # whatever the function has chosen
        masks.apply()
        is_cut = not all(mask.any() for mask in asked.masks.values())  # a layer is gone, and all gradients may be zero
        if not is_cut and all(map(torch.equal, _on_cpu(network), before)):
            raise Undefined("`retrain` left the weights as they were; make it train the network that it is given")
        return network.to(self.examples.device)

    def _loss(self, network: nn.Module) -> float:
        with seeded(0, self.examples.device):
            losses, _ = for_each_example(self.examples.task.loss_and_error, network.eval(), self.examples, None, True)
        return losses.mean().item()


def _on_cpu(network: nn.Module) -> list[Tensor]:
    return [weight.detach().to("cpu", copy=True) for weight in network.parameters()]
