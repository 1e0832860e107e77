"""A run of a sweep, as the measures get it."""

from collections.abc import Callable
from functools import lru_cache

from torch import Tensor, nn

from gensweep.errors import Undefined
from gensweep.format.layout import MOMENTS, epoch_of, moment_of
from gensweep.worker.config import RunConfig
from gensweep.worker.data.examples import Examples
from gensweep.worker.data.info import DatasetInfo
from gensweep.worker.measures.trained_run import Reasons, TrainedRun
from gensweep.worker.networks import build_network
from gensweep.worker.seeds import generator
from gensweep.worker.sweep_retraining import BeforeEpoch, SweepRetrainer


def sweep_run(
    config: RunConfig,
    losses: list[float],
    weights_at: Callable[[str], dict[str, Tensor]],
    train: Examples,
    test: Examples,
    state: str = "converged",
    info: DatasetInfo | None = None,
    before_epoch: BeforeEpoch | None = None,
) -> TrainedRun:
    """The run after as many epochs as it has `losses`. `weights_at("final")` gives the weights of that time.

    `before_epoch` is called while a measure trains it again.
    """
    weights_at = lru_cache(len(MOMENTS) + 1)(weights_at)
    retrain = SweepRetrainer(config, len(losses), weights_at, train, info, before_epoch)

    def network_at(moment: str) -> nn.Module:
        epoch = epoch_of(f"{moment}.pt", len(losses))
        if epoch is None:
            raise Undefined(f"it needs the weights at {moment!r}, which is no epoch and none of {', '.join(MOMENTS)}")
        if epoch > len(losses):
            raise Undefined(f"it needs the weights after epoch {epoch}, and the run has not got that far")
        network = build_network(config, train.device, info)
        network.load_state_dict(weights_at(moment if moment in MOMENTS else moment_of(epoch, len(losses))))
        return network.eval()

    # Logit averaging is part of the predictor, and so applies everywhere; augmentation is not.
    if config.views > 1:
        train = train.transformed(config, generator(config.seed, "measure", "train views"))
        test = test.transformed(config, generator(config.seed, "measure", "test views"))
    return TrainedRun(
        network_at,
        train,
        test,
        losses=losses or None,
        settings=config.settings()
        | {"data_seed": config.effective_data_seed, "order_seed": config.effective_order_seed},
        seed=config.seed,
        has_diverged=state == "diverged",
        reasons=Reasons(no_losses="it needs an epoch's training loss, and none has been trained yet"),
        retrain=retrain,
    )
