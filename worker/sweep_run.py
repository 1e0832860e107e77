"""A run of a sweep, as the measures get it."""

from collections.abc import Callable
from functools import cache

from torch import Tensor, nn

from gensweep.errors import Undefined
from gensweep.format.layout import MOMENTS
from gensweep.worker.config import RunConfig
from gensweep.worker.data.examples import Examples
from gensweep.worker.data.info import DatasetInfo
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.networks import build_network
from gensweep.worker.seeds import generator


def sweep_run(
    config: RunConfig,
    losses: list[float],
    weights_at: Callable[[str], dict[str, Tensor]],
    train: Examples,
    test: Examples,
    state: str = "converged",
    info: DatasetInfo | None = None,
) -> TrainedRun:
    weights_at = cache(weights_at)

    def network_at(moment: str) -> nn.Module:
        if moment not in MOMENTS:
            raise Undefined(f"it needs the weights at {moment!r}, and only these are saved: {', '.join(MOMENTS)}")
        network = build_network(config, train.device, info)
        network.load_state_dict(weights_at(moment))
        return network.eval()

    # Logit averaging is part of the predictor, and so applies everywhere; augmentation is not.
    if config.views > 1:
        train = train.transformed(config, generator(config.seed, "measure", "train views"))
        test = test.transformed(config, generator(config.seed, "measure", "test views"))
    return TrainedRun(
        network_at,
        train,
        test,
        losses=losses,
        settings=config.settings()
        | {"data_seed": config.effective_data_seed, "order_seed": config.effective_order_seed},
        seed=config.seed,
        has_diverged=state == "diverged",
    )
