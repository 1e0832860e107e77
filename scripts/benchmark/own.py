"""Seconds for measures of a user's copy of `skipinit` and of ours, taking turns on the same plain tensors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn

from gensweep.worker.config import RunConfig
from gensweep.worker.data.cache import load_images
from gensweep.worker.data.examples import Examples
from gensweep.worker.data.images import to_device
from gensweep.worker.device import prepare_device
from gensweep.worker.measures import MeasureConfig, TrainedRun, compute_measure, requests
from gensweep.worker.networks import build_network
from gensweep.worker.training.trainer import Trainer
from scripts.benchmark.cases import first
from scripts.benchmark.timing import seconds, spread
from scripts.benchmark.twin import twin_of

EXAMPLES = {"cpu": 512, "cuda": 16_384}
TIMED = MeasureConfig(
    measures=("value_sensitivity", "final_grad_variance", "gradient_confusion"), noise_draws=2, pair_examples=64
)


def time_own(config: RunConfig, data: str | None, repeats: int) -> dict[str, Any]:
    """Each turn starts afresh. `trials` is paid once a run, whatever the number of examples; nothing is scaled up."""
    device = prepare_device()
    images = to_device(first(EXAMPLES[device.type], load_images(config.dataset, data)[0]), device)[0]
    trainer = Trainer(config, images.first(4 * config.batch_size))
    trainer.train_epoch()
    train = Examples(images.inputs.permute(0, 3, 1, 2).clone(memory_format=torch.contiguous_format), images.targets)

    def ours(moment: str) -> nn.Module:
        network = build_network(config, device)
        network.load_state_dict(trainer.weights["final"])
        return network.eval()

    built = ours("final")
    networks: dict[str, Callable[[str], nn.Module]] = {"ours": ours, "own": lambda moment: twin_of(built)}
    times: dict[str, dict[str, list[float]]] = {}
    values: dict[str, dict[str, float]] = {}

    def take(request: Any, run: TrainedRun, whose: str) -> None:
        values.setdefault(request.name, {})[whose] = compute_measure(request, run)["value"]

    for request in requests(TIMED):  # a first call loads parts of torch
        take(request, TrainedRun(ours, train.first(8)), "ours")
    for _ in range(repeats):
        for whose, network_at in networks.items():
            run = TrainedRun(network_at, train)
            work: dict[str, Callable[[], object]] = {"trials": run.working_copy}
            work["training loss"] = partial(getattr, run, "train_scores")
            work |= {request.name: partial(take, request, run, whose) for request in requests(TIMED)}
            for name, function in work.items():
                times.setdefault(name, {}).setdefault(whose, []).append(seconds(function))
    return {
        "examples": len(train),
        "seconds": {name: {whose: spread(turns) for whose, turns in both.items()} for name, both in times.items()},
        "values": values,
    }
